"""Maps of a caller's own vectors, against scikit-learn and worlds whose truth is known."""

import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

import probing
from probing.core.permutation import Shuffling, VectorTest
from probing.core.site_test import SiteTest
from probing.engine import map_details
from probing.engine.locator import Locator
from probing.engine.site_ridge import PENALTIES

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import worlds

QUICK = {"C": 1, "steering_controls": 0}


def world(seed=0, **options):
    return worlds.many_sites(np.random.default_rng(seed), **{"size": 4, "signal": 2} | options)


@pytest.mark.parametrize(("signal", "verdict"), [(2, "decodable"), (0, "inconclusive")])
def test_a_map_has_a_verdict_a_long_table_and_a_key_to_its_figure(signal, verdict):
    found = probing.locate(**world(signal=signal), **QUICK)
    rows = found.scores.query("measure == 'acc'").set_index("of")
    assert [*rows.index] == ["whole choice", *found.baselines.baseline]
    assert [*rows.value] == [found.best.test["acc"].value, *found.baselines.acc]
    assert (found.verdict, rows.verdict.iloc[0], rows.layer.iloc[0]) == (
        verdict, verdict, found.best.layer,
    )  # fmt: skip
    axes = Figure().subplots()
    for figure in found.plot(), found.plot(axes):
        assert "★ is the best" in " ".join(
            " ".join(t.get_text().split()) for t in figure.findobj(Text)
        )


@pytest.mark.parametrize("size", [1, 4])
def test_a_sites_scores_are_those_of_nested_ridge(size):
    given = world(size=size, grouping="within")
    found = probing.locate(**given, **QUICK)
    labels, folds = given["labels"], found.predictions.fold.to_numpy()

    def predicted(x, penalty, *left_out):
        train = ~np.isin(folds, left_out)
        model = Ridge(penalty * train.sum()).fit(x[train], labels[train])
        return model.predict(x[folds == left_out[-1]]), labels[train].mean()

    def inner_loss(x, penalty, fold):
        others = (each for each in range(5) if each != fold)
        return sum(
            np.square(predicted(x, penalty, fold, k)[0] - labels[folds == k]).sum() for k in others
        )

    for row in found.sites.iloc[[0, 7, -1]].to_numpy():
        x = scale(given["inputs"][row[0], :, row[1] * size :][:, :size])
        outputs, priors = np.zeros((2, len(x)))
        for fold in range(5):
            best = min(PENALTIES[: 1 if size == 1 else None], key=lambda p: inner_loss(x, p, fold))
            outputs[folds == fold], priors[folds == fold] = predicted(x, best, fold)
        explained = 1 - np.square(outputs - labels).sum() / np.square(priors - labels).sum()
        expected = (
            explained,
            np.mean((outputs > 0.5) == labels),
            roc_auc_score(labels, outputs - priors),
        )
        assert tuple(row[2:5]) == pytest.approx(expected, abs=2e-4)


def test_a_heads_evidence_is_that_of_the_test_of_its_vectors_alone():
    given = world(signal=0.5)
    table, labels = scale(given["inputs"][1]).astype(np.float32), given["labels"][:, None] * 1.0
    plan = Shuffling(np.arange(200), np.arange(200), 9999, 0)
    together = SiteTest(table.__getitem__, labels, plan).by_site(4)
    for head in (2, 5):
        alone = VectorTest(table[:, 4 * head : 4 * head + 4].__getitem__, labels, plan).evidence()
        assert together[head, 0] == pytest.approx(alone[0], rel=0.08, abs=0.05)


@pytest.mark.parametrize("by", ["head", "neuron", "position"])
def test_a_planted_site_is_found_alone_and_its_score_holds_on_new_rows(by):
    size = 1 if by == "neuron" else 4
    given = world(size=size, rows=5000)
    inputs, labels = given["inputs"], given["labels"]
    inputs = inputs if by == "neuron" else inputs.reshape(2, 5000, 24, 4)
    found = probing.locate(inputs[:, :300], labels[:300], by=by, groups=False)
    top = found.sites.iloc[0]
    assert (top.layer, top[by], top.chosen, top.p_value) == (1, 2, 1, 0.001)
    assert found.sites.significant.sum() == found.sites.as_good_as_best.sum() == 1
    assert (found.best.layer, found.best.site) == (1, 2)
    new = dict(enumerate(inputs[:, 300:]))
    true = np.mean(found.best.probe.predict(new) == labels[300:])
    assert found.best.test["acc"].low < true < found.best.test["acc"].high
    assert "1 of the 48" in repr(found) and f"layer 1, {by} 2, and 5 of 5 folds" in repr(found)


def test_the_best_of_many_null_sites_does_not_flatter_the_headline():
    found = [probing.locate(**world(seed, size=1, signal=0), **QUICK) for seed in range(12)]
    assert sum(each.decodable for each in found) <= 2
    assert np.mean([each.sites.auroc.max() for each in found]) > 0.57
    assert np.mean([each.best.test["auroc"].value for each in found]) < 0.53
    null = next(each for each in found if not each.decodable)
    assert repr(null).startswith("None of the 48 neurons") and null.suffice is None


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("options", [{"grouping": "between"}, {"confounded": True}])
def test_null_maps_seldom_hold_a_finding(size, options):
    worlds_ = (world(seed, size=size, signal=0, **options) for seed in range(30))
    assert sum(probing.locate(**each, **QUICK).decodable for each in worlds_) <= 5


def test_beyond_clears_the_sites_of_a_confound_and_keeps_the_labels_own():
    given = world(size=1, confounded=True, rows=400)
    found, plain = (probing.locate(**given | more, **QUICK) for more in ({}, {"beyond": None}))
    assert plain.sites.significant.sum() > 20
    assert found.sites.iloc[0, :2].tolist() == [1, 2] and found.sites.significant[0]
    assert found.sites.explained[1:].max() < 0.03 and found.sites.significant.sum() <= 2
    assert "the labels beyond known" in repr(found)


def test_rows_that_drift_along_the_file_get_no_verdict_until_their_order_is_said_to_mean_nothing():
    topic, vectors = np.arange(300) // 100, np.random.default_rng(0).normal(size=(300, 30))
    vectors += 2 * np.eye(3)[topic].repeat(10, 1)
    assert repr(probing.locate(vectors, topic == 1, **QUICK)).startswith("No verdict on the 30")
    assert probing.locate(vectors, topic == 1, groups=False, **QUICK).decodable


def test_rounding_that_goes_with_the_labels_is_no_finding():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    same = random.normal(size=(3, 16)) * np.geomspace(1, 1e-3, 16)
    vectors = same + 1e-7 * labels[:, None, None] * random.normal(size=same.shape)
    assert not probing.locate(vectors, labels, by="position", groups=False, **QUICK).decodable


def test_it_tells_a_few_neurons_from_a_direction_that_is_spread_over_all():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(800, 64))
    turn = np.linalg.qr(random.normal(size=(64, 64)))[0]
    labels = vectors[:, :4].sum(1)
    few, spread = (probing.locate(x, labels, groups=False) for x in (vectors, vectors @ turn))
    curves = few.concentration.set_index(["sites", "count"]).explained
    assert curves["the best"][[1, 2, 4]].tolist() == pytest.approx([0.25, 0.5, 1], abs=0.07)
    assert curves["random ones"][4] < 0.3 and curves["the whole layer"][64] > 0.99
    assert few.suffice == 4 and sorted(few.kept.neuron) == [0, 1, 2, 3] and spread.suffice >= 32
    assert "Single neurons are special" in repr(few) and "not shown to be special" in repr(spread)
    np.testing.assert_allclose(few.probe.predict(vectors), labels, atol=0.05)
    np.testing.assert_allclose(few.probe.predict(vectors[:, :4]), labels, atol=0.05)
    assert probing.locate(vectors, labels, top=2).probe.features == 2


def test_copies_of_the_best_site_cannot_be_told_from_it_and_a_weaker_one_can():
    random = np.random.default_rng(0)
    labels, vectors = random.integers(2, size=600), random.normal(size=(600, 20))
    vectors[:, :3] += labels[:, None] * [3, 3, 1]
    sites = probing.locate(vectors, labels, **QUICK).sites.set_index("neuron").sort_index()
    assert sites.significant[:3].all() and sites.as_good_as_best[:3].tolist() == [True, True, False]


def test_the_transfer_matrix_shows_where_a_direction_holds_and_where_it_inverts():
    random = np.random.default_rng(0)
    labels, vectors = random.integers(2, size=300), random.normal(size=(2, 300, 4, 6))
    vectors[1, :, :, 0] += labels[:, None] * [4, 3, -3, 0]
    found = probing.locate(vectors, labels, by="position", **QUICK).transfer
    assert found["position"].loc[0].tolist() == pytest.approx([1, 0.98, 0.02, 0.5], abs=0.07)
    assert found["layer"].loc[1].tolist() == pytest.approx([0.5, 1], abs=0.07)


def test_sparse_arrays_and_narrow_chunks_give_the_same_map(monkeypatch):
    given = world(size=1, sparse=True, signal=3)
    expected = probing.locate(**given, **QUICK).sites.set_index(["layer", "neuron"]).sort_index()
    monkeypatch.setattr(map_details, "_CHUNK_COLUMNS", 10)
    given["inputs"] = dict(enumerate(map(sparse.csr_matrix, given["inputs"])))
    found = probing.locate(**given, **QUICK)
    sites = found.sites.set_index(["layer", "neuron"]).sort_index()
    np.testing.assert_allclose(sites.explained, expected.explained, atol=2e-4)
    assert sites.significant.equals(expected.significant) and sites.significant[1, 2]
    assert found.probe.predict(given["inputs"]).shape == (200,)


@pytest.mark.parametrize(
    "labels",
    [
        np.arange(200) % 5,
        [{"a"}, {"a", "b"}, set(), {"b"}] * 50,
        np.c_[np.arange(200) % 5 + 0.5, np.arange(200) % 2],
    ],
)
def test_every_kind_of_label_and_given_splits(labels, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(200, 6, 3))
    vectors[:, 4] += 3 * np.c_[np.arange(200) % 5, np.arange(200) % 2, np.arange(200) % 4 > 1]
    vectors[:, 0] = 7  # a head that never varies
    splits = ["train"] * 140 + ["test"] * 60
    found = probing.locate(vectors, labels, by="head", splits=splits, groups=False)
    assert found.sites["head"][found.sites.significant].tolist() == [4]
    assert len(found.predictions) == 60 and found.report(tmp_path).exists()


def test_no_test_label_has_a_part_in_what_is_kept_and_a_site_must_hold_on_test():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    vectors = random.normal(size=(200, 32)) + labels[:, None] * (np.arange(32) < 8)
    options = QUICK | {"splits": ["train"] * 140 + ["test"] * 60}
    true, flipped = (
        probing.locate(vectors, np.r_[labels[:140], tested], **options)
        for tested in (labels[140:], 1 - labels[140:])
    )
    assert true.kept.neuron.tolist() == flipped.kept.neuron.tolist()
    assert true.probe.direction.tolist() == flipped.probe.direction.tolist()
    assert true.sites.significant.sum() == 8 and not flipped.decodable


def test_the_best_site_is_the_tables_first_and_holds_the_labels():
    labels, vectors = np.arange(120) % 2, np.random.default_rng(9).normal(size=(120, 6, 8))
    vectors[:, :, 0] += 0.55 * labels[:, None]
    found = probing.locate(vectors, labels, by="head", shuffles=199, **QUICK)
    assert found.best.site == found.sites["head"][0] and found.sites.significant[0]


def test_a_map_is_resumed_and_its_report_opens_again(tmp_path, monkeypatch):
    given, mapped, calls = world() | {"cache": tmp_path / "kept"}, Locator._mapped, []

    def interrupted_once(self, fit):
        calls.append(fit.representation.encoder)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return mapped(self, fit)

    monkeypatch.setattr(Locator, "_mapped", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        probing.locate(**given)
    found = probing.locate(**given)
    assert probing.locate(**given).sites.equals(found.sites) and calls == ["0", "1", "1"]
    first_screen = found.report(tmp_path / "report").read_text().split("</section>")[0]
    assert "1 of the 48 heads" in first_screen and "not what the model uses" in first_screen
    layers = dict(enumerate(given["inputs"]))
    for folder in ("report", "kept"):
        opened = probing.load_results(tmp_path / folder)
        assert opened.sites.equals(found.sites) and repr(opened) == repr(found)
        assert (opened.probe.classes, opened.probe.p_value) == ((0, 1), found.p_value)
        assert opened.probe.outputs(layers).tolist() == found.probe.outputs(layers).tolist()
    assert probing.load_results(tmp_path / "report").predictions.equals(found.predictions)
    assert probing.locate(**given | {"beyond": {"x": np.arange(200) % 3}}).key != found.key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": 7}, "does not divide"),
        ({"heads": None, "by": "head"}, "200 labels need|give heads="),
        ({"inputs": {0: np.eye(200, 24), 1: np.eye(200, 48)}}, "heads of one size"),
        (
            {"inputs": [np.ones((2, 4)), np.ones((3, 4))] * 100, "heads": None, "by": "position"},
            "as many positions",
        ),
        ({"by": "layer"}, "by"),
        ({"heads": None, "by": "step"}, "needs texts"),
        ({"positions": [-1]}, "positions= goes with"),
        ({"probe": "mlp"}, "needs a linear probe"),
        ({"labels": {"a": np.arange(200) % 2}}, "one column"),
        ({"groups": np.arange(200) % 6, "beyond": {"x": np.arange(200) % 7}}, "at least 8 groups"),
        ({"heads": None, "inputs": sparse.eye_array(200, format="csr") * np.inf}, "finite"),
        ({"heads": None, "inputs": ["a text"] * 200}, "name a model"),
    ],
)
def test_mistakes_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        probing.locate(**world() | options)
