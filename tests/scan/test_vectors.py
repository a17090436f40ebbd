"""`scan` on vectors, with plain scikit-learn loops as the judge."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probing
from probing.core.controls import CONTROLS
from probing.corpus.dataset import Dataset, draw_folds

STRENGTHS = [0.001, 0.03, 1]


def layers(rows=300, signals=(0, 0.9, 1, 0.3), seed=0):
    random = np.random.default_rng(seed)
    labels = random.permutation(rows) % 2
    vectors = random.standard_normal((len(signals), rows, 12))
    vectors[:, :, :3] += np.multiply.outer(signals, 2 * labels - 1)[..., None] / 1.5
    return (5 + 3 * vectors).astype(np.float32), labels


VECTORS, LABELS = layers()


def judge(vectors, labels, strength):
    model = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-9)
    return make_pipeline(StandardScaler(), model).fit(vectors.astype(float), labels)


def choose(trials):
    def loss(choice):
        vectors = VECTORS[choice[0]]
        return sum(
            log_loss(
                LABELS[held],
                judge(vectors[train], LABELS[train], choice[1]).predict_proba(vectors[held]),
                normalize=False,
            )
            for train, held in trials
        )

    return min(((layer, strength) for layer in range(4) for strength in STRENGTHS), key=loss)


@pytest.fixture(scope="module")
def result():
    return probing.scan(VECTORS, LABELS, C=STRENGTHS)


def test_it_equals_nested_cross_validation_by_hand(result):
    folds, chances = result.predictions.fold.to_numpy(), np.empty(300)
    for fold in range(5):
        rest = folds != fold
        layer, strength = choose(
            [(rest & (folds != k), folds == k) for k in set(range(5)) - {fold}]
        )
        model = judge(VECTORS[layer, rest], LABELS[rest], strength)
        chances[~rest] = model.predict_proba(VECTORS[layer, ~rest])[:, 1]
    assert result.predictions.p_1.to_numpy() == pytest.approx(chances, abs=1e-3)
    assert result.best.test["loss"].value == pytest.approx(log_loss(LABELS, chances), abs=1e-4)
    assert result.best.test["auroc"].value == pytest.approx(
        roc_auc_score(LABELS, chances), abs=1e-3
    )

    layer, strength = choose([(folds != k, folds == k) for k in range(5)])
    theirs = judge(VECTORS[layer], LABELS, strength).decision_function(VECTORS[layer])
    probe = result.best.probe
    assert result.best.layer == layer
    assert VECTORS[layer] @ probe.direction + probe.bias == pytest.approx(theirs, abs=1e-3)


def test_the_answer_and_its_tables(result):
    assert (result.decodable, result.p_value) == (True, 0.001)
    assert [line[-15:] for line in result.warnings] == ["Try a larger C."]
    assert probing.scan(VECTORS, LABELS).warnings == []
    assert result.layers.layer.tolist() == [0, 1, 2, 3]
    assert result.layers.clearly_worse[[0, 3]].all()
    baselines = result.baselines.set_index("baseline")
    assert list(baselines.index) == ["shuffled labels", "prior", "layer 0"]
    assert baselines.difference["prior"] == pytest.approx(result.best.test["information"].value)
    assert baselines.acc.tolist() == pytest.approx([0.5] * 3, abs=0.07)
    assert str(result).startswith("The labels are decodable from these vectors (p = 0.001).")
    assert [axes.get_xlabel() for axes in result.plot().axes] == ["layer"] * 2


@pytest.mark.parametrize("names", [("train", "train", "test"), ("tr", "validation", "TEST")])
def test_the_test_rows_choose_nothing(names):
    splits = np.repeat(names, 100)
    flipped = np.where(np.arange(300) < 200, LABELS, 1 - LABELS)
    options = {"splits": splits, "C": STRENGTHS, "folds": 5}
    one, other = (probing.scan(VECTORS, y, **options) for y in (LABELS, flipped))
    assert one.best.layer == other.best.layer
    assert np.array_equal(one.best.probe.direction, other.best.probe.direction)
    assert one.best.test["acc"].value == pytest.approx(1 - other.best.test["acc"].value)
    assert (one.decodable, other.decodable, one.predictions.index[0]) == (True, False, 200)
    train, strength = splits == names[0], one.layers.C[one.best.layer]
    vectors = VECTORS[one.best.layer]
    theirs = judge(vectors[train], LABELS[train], strength).predict_proba(vectors[200:])
    assert one.predictions.p_1.to_numpy() == pytest.approx(theirs[:, 1], abs=1e-3)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.slow
def test_noise_layers_are_seldom_decodable_and_the_best_is_not_optimistic(size):
    found, groups = [], np.arange(80) // size
    for seed in range(30):
        random = np.random.default_rng(seed)
        vectors = random.standard_normal((6, 80, 8))[:, groups] + 0.3 * random.standard_normal(
            (6, 80, 8)
        )
        result = probing.scan(vectors, groups % 2, groups=groups, C=0.1, seed=seed)
        found.append((result.p_value <= 0.05, result.best.test["acc"].value))
    significant, accuracy = np.mean(found, axis=0)
    assert significant <= 4 / 30  # a valid test passes this 98% of the time
    assert accuracy < 0.53


def test_one_vector_for_every_row_scores_at_chance():
    result = probing.scan(np.full((200, 9), 0.3), np.arange(200) % 2, groups=np.arange(200) // 2)
    assert [
        result.best.test[name].value for name in ("acc", "auroc", "information")
    ] == pytest.approx([0.5, 0.5, 0], abs=1e-6)
    assert (result.decodable, result.p_value) == (False, 1)


def test_any_container_gives_the_same_answer():
    def loss(inputs, labels=LABELS, **options):
        return probing.scan(inputs, labels, C=0.1, **options).best.test["loss"].value

    tensors = torch.tensor(VECTORS, requires_grad=True)
    named = {f"h.{8 + at}": pd.DataFrame(VECTORS[at]) for at in (3, 1, 2, 0)}
    assert {loss(x) for x in (tensors, tuple(tensors), VECTORS.tolist(), named)} == {loss(VECTORS)}
    assert probing.scan(named, LABELS, C=0.1).layers.layer.tolist() == [
        "h.8",
        "h.9",
        "h.10",
        "h.11",
    ]
    rows = (VECTORS[2], list(tensors[2]), pd.Series(list(VECTORS[2])), sparse.csr_array(VECTORS[2]))
    assert {loss(x) for x in rows} == {loss(VECTORS, layers=-2)}
    labels = (
        torch.tensor(LABELS),
        LABELS * 1.0,
        pd.Categorical(LABELS),
        LABELS[:, None],
        LABELS == 1,
    )
    assert {loss(VECTORS[2], y) for y in labels} == {loss(VECTORS[2])}


def test_missing_labels_are_left_out_and_predictions_keep_the_index():
    labels = pd.Series(np.array(["no", "yes"])[LABELS], index=[f"r{at}" for at in range(300)])
    labels.iloc[::10] = None
    result, kept = probing.scan(VECTORS, labels, C=1), labels.notna().to_numpy()
    assert result.best.test == probing.scan(VECTORS[:, kept], labels[kept], C=1).best.test
    assert result.predictions.label.equals(labels[kept].rename("label"))
    assert result.warnings == ["Left out as unlabelled: 30 examples with no label."]


def test_numbers_in_several_columns():
    values = pd.DataFrame(VECTORS[1, :, 4:6] + VECTORS[3, :, 4:6] / 2, columns=["x", "y"])
    is_test = pd.Series(np.arange(300) >= 200, name="is_test")
    result = probing.scan(VECTORS, values, splits=is_test, alpha=10, folds=5)
    model = make_pipeline(StandardScaler(), Ridge(10)).fit(VECTORS[1, :200], values[:200])
    theirs = model.predict(VECTORS[1, 200:])
    assert (result.best.layer, result.decodable) == (1, True)
    assert result.predictions[["prediction_x", "prediction_y"]].to_numpy() == pytest.approx(
        theirs, abs=1e-3
    )
    assert result.best.test["r2"].value == pytest.approx(r2_score(values[200:], theirs), abs=1e-4)


def test_an_mlp_finds_what_no_line_can():
    vectors = np.random.default_rng(0).standard_normal((1200, 2))
    labels, splits = vectors[:, 0] * vectors[:, 1] > 0, ["train"] * 6 + ["dev", "test"] * 2
    assert not probing.scan(vectors, labels, splits=splits * 120).decodable
    result = probing.scan(vectors, labels, splits=splits * 120, probe="mlp")
    assert result.decodable
    assert result.best.probe.predict([[1, 1], [1, -1]]).tolist() == [True, False]


def test_transfer_is_told_in_words():
    new, labels = layers(400, seed=1)
    moved = new + 6 * (np.arange(12) < 3)
    others = {"holds": new, "inverts": 10 - new, "shifted": moved, "fails": new[[0] * 4]}
    sets = {name: (vectors, labels) for name, vectors in others.items()}
    result = probing.scan(
        VECTORS, LABELS, C=1, also_test=sets | {"seen": (VECTORS[:, :50], LABELS[:50])}
    )
    assert result.transfer.verdict.tolist()[:4] == list(others)
    assert "On inverts, the direction inverts" in str(result)
    scores = result.best.probe.predict_proba(others["inverts"][result.best.layer])[:, 1]
    assert result.best.transfer["inverts"]["auroc"].value == pytest.approx(
        roc_auc_score(labels, scores)
    )
    assert result.warnings == ["The probe was trained on 100% of the inputs of seen."]
    by_set = {line.partition(",")[0]: line for line in str(result).splitlines()}
    assert "recall" in by_set["On holds"] and "recall" not in by_set["On seen"]  # 25 negatives


def test_a_label_that_training_lacks_is_scored_as_an_error():
    new, labels = layers(seed=1)
    labels = np.where(np.arange(300) < 30, 2, labels)
    result = probing.scan(VECTORS, LABELS, C=1, also_test={"x": probing.DataSet(new, labels)})
    right = result.best.probe.predict(new[result.best.layer]) == labels
    assert result.best.transfer["x"]["acc"].value == pytest.approx(right.mean())
    assert result.warnings == ["Labels in x but not in training: 2."]


def test_numeric_transfer_is_told_in_words():
    new = layers(seed=1)[0][0]
    labels = {
        "holds": new[:, 5],
        "inverts": -new[:, 5],
        "shifted": new[:, 5] + 9,
        "fails": new[:, 6],
    }
    sets = {name: (new, own) for name, own in labels.items()}
    result = probing.scan(
        VECTORS[0], VECTORS[0, :, 5] + VECTORS[1, :, 5] / 3 - 5 / 3, also_test=sets
    )
    assert result.transfer.verdict.tolist() == list(labels)


def test_repeats_across_folds_are_named_unless_they_share_a_group():
    rows = np.arange(300) % 30
    vectors, labels = VECTORS[0, rows], LABELS[rows]
    warning, *_ = probing.scan(vectors, labels, groups=False, C=1).warnings
    assert "100% of the test examples are also in train" in warning
    assert "also in train" not in str(probing.scan(vectors, labels, C=1))
    assert "also in train" not in str(probing.scan(vectors, labels, groups=rows, C=1))


def test_folds_keep_groups_whole_and_spread_a_rare_class():
    random = np.random.default_rng(0)
    groups, labels = random.integers(150, size=600), (np.arange(600) < 30).astype(int)
    folds = draw_folds(labels, groups, 5, seed=0)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.bincount(folds, labels).tolist() == [6] * 5
    assert np.ptp(np.bincount(folds)) <= 12


def test_a_shuffle_moves_whole_groups_that_have_one_label_and_stays_within_the_others():
    groups, labels = (
        np.arange(240) // 4,
        np.concatenate([np.arange(120) // 4 % 3, np.arange(120) % 3]),
    )
    examples = Dataset.of(labels, groups=groups, folds=5).examples
    shuffled = CONTROLS["shuffled_groups"].labels(examples, None, 1).reshape(60, 4)
    before = examples.labels.reshape(60, 4)
    assert (shuffled[:30] == shuffled[:30, :1]).all()
    assert np.array_equal(np.sort(shuffled[30:]), np.sort(before[30:]))
    assert min((shuffled != before)[half].mean() for half in (slice(30), slice(30, 60))) > 0.4
    for fold in range(5):
        own = examples.folds == fold
        assert sorted(shuffled.ravel()[own]) == sorted(examples.labels[own])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"inputs": ["a text"] * 300}, "name a model"),
        ({"inputs": VECTORS.transpose(1, 0, 2)}, r"\[layers, rows, width\]"),
        ({"layers": [1, 9]}, "layers has 9, but inputs has layers 0 to 3"),
        ({"groups": LABELS}, "2 groups"),
        ({"splits": ["train", "dev"] * 150}, "no test rows"),
        ({"splits": LABELS == 1}, "is_test"),
        ({"probe": "svm"}, "mlp, logistic, ridge, means"),
        ({"probe": "ridge"}, "objective="),
        ({"untrained": True}, "needs texts and a model"),
        ({"pooling": "mean"}, "for texts"),
        ({"shuffles": 5}, "19"),
        ({"labels": np.arange(300)}, 'objective="numbers"'),
        ({"also_test": {"x": (VECTORS, LABELS + 2)}}, "none of those of the training data"),
        ({"also_test": {"x": (VECTORS[:, :, :5], LABELS)}}, "width 12 for the layer 0"),
        ({"also_test": {"x": VECTORS}}, r"must be \(inputs, labels\)"),
    ],
)
def test_bad_input_is_named(given, shown):
    with pytest.raises(ValueError, match=shown):
        probing.scan(**{"inputs": VECTORS, "labels": LABELS, **given})


def test_a_pickled_scan_keeps_every_measure():
    random = np.random.default_rng(0)
    layers = random.standard_normal((3, 100, 4))
    result = probing.scan(layers, layers[1, :, 0] + 0.5, alpha=1)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).layers, result.layers)
