"""Each verdict, in a world where it is true and one where it is false."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probing
from probing.core import permutation
from probing.core.permutation import SHUFFLES, Shuffling, VectorTest, p_value
from probing.errors import InputError
from tests.tiny_model import make_tiny_model

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import calibration
import worlds


def world(make, *arguments, seed=0, **options):
    found = make(np.random.default_rng(seed), *arguments, **options)
    found.pop("hidden", None)
    return found


def first_sentence(result):
    return str(result).splitlines()[0]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.mark.slow
def test_a_quick_calibration():
    draws = 3
    found = pd.DataFrame(
        {"true": c.true} | calibration.measure(c, draws) for c in calibration.CASES
    )
    false, true = found.said[~found.true], found.said[found.true]
    assert false.sum() * draws <= stats.binom.ppf(0.995, len(false) * draws, 0.05)
    assert false.max() < 1 and true.min() > 0 and true.mean() > 0.85
    compared = found.dropna(subset="simple test")
    assert compared.said.mean() >= compared["simple test"].mean() - 0.1
    assert np.nanmean(found[["information", "auroc", "acc", "r2"]]) > 0.85


def found_in(drawn, seed):
    plan = Shuffling(np.arange(len(drawn["groups"])), drawn["groups"], SHUFFLES, seed)
    test = VectorTest(drawn["inputs"].__getitem__, drawn["labels"][:, None] * 1.0, plan)
    return p_value([test.evidence()]) <= 0.05


def test_the_handicap_gains_power_where_only_groups_insides_can_show_an_effect(monkeypatch):
    draws = [world(worlds.mixed_groups, 0.8, seed=seed) for seed in range(600)]
    with_it = np.array([*map(found_in, draws, range(600))])
    monkeypatch.setattr(permutation, "_MOST_HANDICAP", 0)
    without = np.array([*map(found_in, draws, range(600))])
    gained, changed = (with_it & ~without).sum(), (with_it != without).sum()
    assert stats.binomtest(gained, changed, alternative="greater").pvalue < 0.05


def test_an_effect_between_groups_is_found_despite_its_handicap():
    draws = [world(worlds.only_between_groups, 2.5, seed=seed) for seed in range(200)]
    simple = np.mean([calibration.simple_test(each, each["groups"], True) for each in draws])
    assert np.mean([*map(found_in, draws, range(200))]) >= simple - 0.05


@pytest.mark.parametrize(
    "call", [probing.scan, lambda **w: probing.evaluate(w["inputs"], w["labels"], probe="logistic")]
)
@pytest.mark.parametrize(
    ("size", "rows", "verdict", "words"),
    [
        (2, 300, "decodable", "(p = 0.001)."),
        (0, 3000, "absent", "could have been missed"),
        (0, 100, "inconclusive", "would find or rule out 0.02 nats"),
        (0.2, 12_000, "decodable", "the effect is tiny"),
    ],
)
def test_three_answers(call, size, rows, verdict, words):
    result = call(**world(worlds.two_classes, size, rows, 6))
    assert (result.verdict, result.decodable) == (verdict, verdict == "decodable")
    assert words in first_sentence(result)


def test_the_limit_holds_the_true_information_and_the_rows_that_it_asks_for_suffice():
    def limit(size, rows, seed):
        found = probing.scan(**world(worlds.two_classes, size, rows, 10, seed=seed), C=1e-5)
        return found._findings.main.limit

    true = 0.4**2 / 8  # nats, for means that lie this little apart
    assert sum(limit(0.4, 200, seed).nats < true for seed in range(20)) <= 2
    needed = limit(0, 100, 0).rows_needed
    assert sum(limit(0, needed, seed).nats <= 0.02 for seed in range(10)) >= 7
    assert sum(limit(0, needed // 3, seed).nats <= 0.02 for seed in range(10)) <= 2


def test_with_fewer_rows_than_columns_nothing_is_called_absent():
    assert probing.scan(**world(worlds.two_classes, 0, 400, 500), C=1e-3).verdict == "inconclusive"


def test_one_row_overturns_nothing_and_is_named():
    given = world(worlds.two_classes, 8, 61)
    given["labels"] = [None, *given["labels"][1:]]
    given["labels"][17] = 1 - given["labels"][17]
    given["inputs"][17] *= 5
    result = probing.scan(**given)
    assert result.decodable and any(line.startswith("Row 17 alone") for line in result.warnings)
    numeric = probing.scan(**world(worlds.one_outlier, 2))
    assert numeric.decodable and numeric.warnings[0].startswith("Row 7 alone")


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (worlds.copies, {}, "210 rows are copies or near copies"),
        (worlds.copies, {"jitter": 0.2}, "210 rows are copies or near copies"),
        (worlds.ordered_rows, {}, "Neighbouring rows are alike"),
    ],
)
def test_dependence_is_found_unasked_unless_that_is_turned_off(make, options, words):
    given = world(make, 0, **options)
    found, naive = probing.scan(**given), probing.scan(**given, groups=False)
    assert not found.decodable and found.warnings[0].startswith(words)
    assert found.predictions.groupby("group").fold.nunique().max() == 1
    assert naive.decodable and "kept together" not in str(naive)
    assert not probing.evaluate(given["inputs"], given["labels"], probe="logistic").decodable
    assert probing.scan(**world(make, 5, **options)).decodable


def test_clean_sorted_and_clustered_rows_are_left_alone():
    random, sizes = np.random.default_rng(0), np.sort(np.random.default_rng(1).normal(size=300))
    tight = np.arange(200) % 20
    for inputs, labels in (
        world(worlds.sorted_by_label, 1).values(),
        (random.normal(size=(2000, 2)), np.arange(2000) % 2),
        (np.c_[sizes**2, np.sin(sizes)] + 0.1 * random.normal(size=(300, 2)), sizes),
        (np.eye(20)[tight] + 0.01 * random.normal(size=(200, 20)), tight),
        (np.eye(3)[tight % 3], tight % 3),
    ):
        assert "kept together" not in str(probing.scan(inputs, labels, probe=None, folds=3))


def test_with_given_splits_copies_of_training_rows_decide_nothing():
    given = world(worlds.two_classes, 0, 60, 80)
    new = world(worlds.two_classes, 0, 20, 80, seed=1)
    inputs = np.concatenate([given["inputs"], given["inputs"] + 0.01, new["inputs"]])
    labels = np.concatenate([given["labels"], given["labels"], new["labels"]])
    splits = ["train"] * 40 + ["dev"] * 20 + ["test"] * 80
    result = probing.scan(inputs, labels, splits=splits, C=1)
    assert result.best.test["auroc"].low > 0.5 and not result.decodable
    assert probing.scan(inputs, labels, splits=splits, C=1, groups=False).decodable


def test_texts_that_differ_in_case_or_a_word_stay_together(tiny):
    random = np.random.default_rng(0)
    stems = [" ".join(f"w{n}" for n in random.integers(9999, size=8)) for _ in range(40)]
    texts = [*stems, *map(str.upper, stems), *(f"{stem} indeed" for stem in stems)]
    labels = np.tile(np.arange(40) % 2, 3)
    folds = probing.scan(texts, labels, model=tiny, layers=1, C=1).predictions.fold
    assert folds[:40].tolist() == folds[40:80].tolist() == folds[80:].tolist()


@pytest.mark.parametrize("kind", ["number", "class"])
def test_beyond_tells_a_confound_that_explains_the_score_from_one_that_does_not(kind, tmp_path):
    guilty, innocent = (probing.scan(**world(worlds.confounded, size, kind)) for size in (0, 3))
    assert guilty.decodable and not guilty.beyond.adds[0] and innocent.beyond.adds[0]
    assert guilty.beyond.information_low[0] < 0 < innocent.beyond.information_low[0]
    assert "z alone may explain" in first_sentence(guilty)
    assert "explain" not in first_sentence(innocent)
    assert "Do the vectors add" in innocent.report(tmp_path).read_text()
    pd.testing.assert_frame_equal(probing.load_results(tmp_path).beyond, innocent.beyond)


def test_the_added_information_is_that_of_bayes_rule():
    random, labels = np.random.default_rng(0), np.arange(4000) % 2
    hint = np.where(random.random(4000) < 0.8, labels, 1 - labels)
    column = random.normal(size=4000) + 2 * labels
    by_hint = np.log(4) * (2 * hint - 1)
    alone, both = (
        np.logaddexp(0, -odds * (2 * labels - 1)).mean()
        for odds in (by_hint, by_hint + 2 * column - 2)
    )
    wide = np.c_[hint, random.normal(size=(4000, 11))]
    found = probing.scan(column[:, None], labels, beyond={"hint": hint, "array": wide}).beyond
    assert found.information.tolist() == pytest.approx([alone - both] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"beyond": np.arange(200)}, "must be a dict"),
        ({"beyond": {"z": [1, 2]}}, "has 2 values"),
        ({"beyond": {"z": [1] * 200}}, "only one value"),
        ({"beyond": {"z": [f"id{at}" for at in range(200)]}}, "classes that recur"),
        ({"beyond": {"z": np.arange(200)}, "probe": "mlp"}, "needs a linear probe"),
        ({"positive": "lie"}, "neither of the labels"),
        ({"positive": 1, "labels": np.arange(200) % 3}, "needs two classes"),
        ({"labels": np.arange(200) % 6, "groups": np.arange(200) % 6}, "no class that is tested"),
        (
            {"labels": np.arange(200) // 50, "splits": np.repeat(["train", "test"], 100)},
            "no class that is",
        ),
    ],
)
def test_questions_that_have_no_answer_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        probing.scan(**world(worlds.two_classes, 1) | given)


def test_transfer_is_set_against_probes_of_shuffled_labels(tmp_path):
    unrelated = probing.scan(**world(worlds.elsewhere, 0))
    assert ((unrelated.transfer.auroc_low > 0.5) | (unrelated.transfer.auroc_high < 0.5)).any()
    assert {*unrelated.transfer.verdict} <= {"fails", "unclear"}
    of_noise = probing.scan(**world(worlds.elsewhere, 0, size=0))
    assert {*of_noise.transfer.verdict} == {"unclear"} and "there is no verdict" in str(of_noise)

    given = world(worlds.elsewhere, -1)
    result, (vectors, labels) = probing.scan(**given), given["also_test"]["set 0"]
    assert (result.transfer.verdict[0], result.transfer.p_value[0]) == ("inverts", 0.01)
    table = result.transfer_predictions["set 0"]
    assert table.prediction.tolist() == result.best.probe.predict(vectors).tolist()
    assert table.label.tolist() == labels.tolist()
    assert table.loss.mean() == pytest.approx(result.transfer.loss[0], abs=1e-4)
    assert "The errors on set 0" in result.report(tmp_path).read_text()
    pd.testing.assert_frame_equal(
        probing.load_results(tmp_path).transfer_predictions["set 0"], table
    )


def test_the_first_sentence_names_a_baseline_that_explains_the_score(tiny):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), size)) for size in random.integers(3, 15, 120)]
    options = {"model": tiny, "layers": 2, "pooling": "last"}
    by_length = probing.scan(words, [len(word) > 8 for word in words], **options)
    assert "but length alone may explain that (accuracy 1.000" in first_sentence(by_length)

    capitals = np.arange(120) % 2
    cased = [
        word.title() if capital else word for word, capital in zip(words, capitals, strict=True)
    ]
    baselines = probing.scan(cased, capitals, **options).baselines.set_index("baseline").acc
    assert baselines["bag of words"] > 0.95 and baselines["length"] < 0.65


def test_layer_0_is_read_from_all_tokens_when_every_text_ends_alike(tiny):
    random, labels = np.random.default_rng(0), np.arange(120) % 2
    texts = [f"{'xy'[at]} {random.integers(100, 999)} ." for at in labels]
    result = probing.scan(texts, labels, model=tiny, layers=[0, 2], pooling="last", groups=False)
    assert result.layers.acc[0] == 0.5
    assert result.baselines.set_index("baseline").acc["layer 0"] > 0.9


def test_information_never_exceeds_what_the_classes_hold_and_few_groups_are_each_shown():
    result = probing.scan(**world(worlds.ten_groups, 8))
    assert result.best.test["information"].high <= np.log(2)
    assert "Accuracy by group: 0 1.00, 1 1.00" in str(result)


def test_recall_is_of_the_positive_class_whatever_its_name():
    given = world(worlds.two_classes, 3, 1000, 4)
    given["inputs"][given["labels"] == 1] *= 2
    flags = probing.scan(**given).best.test["recall_at_1pct_fpr"]
    for names in ["honest", "lie"], ["honest", "deceptive"]:
        named = given | {"labels": np.array(names)[given["labels"]]}
        assert "recall_at_1pct_fpr" not in probing.scan(**named).best.test
        result = probing.scan(**named, positive=names[1])
        assert result.best.test["recall_at_1pct_fpr"] == flags
        assert result.best.probe.classes == tuple(names)
    rates, recalls, _ = roc_curve(given["labels"], result.predictions.p_deceptive)
    assert flags.value == pytest.approx(recalls[rates <= 0.01].max(), abs=0.01)


def times_said(make, said, draws=5):
    return sum(bool(said(probing.scan(**make(np.random.default_rng(s))))) for s in range(draws))


def few_groups(random):
    groups = np.arange(240) // 40
    inputs = random.normal(size=(240, 20)) + 0.5 * random.normal(size=(6, 20))[groups]
    known = {"z": random.normal(size=240)}
    return {"inputs": inputs, "labels": groups % 2, "groups": groups, "beyond": known}


def random_walks(random):
    walks = random.normal(size=(300, 21)).cumsum(0)
    return {"inputs": walks[:, 1:], "labels": walks[:, 0], "beyond": {"z": random.normal(size=300)}}


def an_interaction(random):
    known = random.integers(2, size=(300, 2))
    inputs = random.normal(size=(300, 20)) + random.normal(size=(4, 20))[known @ [1, 2]]
    labels = known.prod(1) ^ (random.random(300) < 0.1)
    return {"inputs": inputs, "labels": labels, "beyond": {"z": known}}


def a_step(random):
    known = random.integers(5, 120, 300)
    inputs = random.normal(size=(300, 20)) + np.outer(known > 40, random.normal(size=20))
    labels = (known > 40) ^ (random.random(300) < 0.05)
    return {"inputs": inputs, "labels": labels, "beyond": {"z": known}}


@pytest.mark.parametrize("make", [few_groups, random_walks, an_interaction, a_step])
def test_vectors_that_add_nothing_are_not_said_to(make):
    assert times_said(make, calibration.adds) <= 1


def a_few_huge_values(random):
    rare, inputs = random.permutation(3000) < 12, random.normal(size=(3000, 10))
    inputs[:, 0] += 5 * rare
    return {"inputs": inputs, "labels": random.normal(size=3000) + 40 * rare}


def a_rare_class(random):
    labels = (random.permutation(3000) < 9) * 1
    return {"inputs": worlds.shifted(random, labels, 2, 10), "labels": labels}


@pytest.mark.parametrize("make", [a_few_huge_values, a_rare_class])
def test_what_lies_in_a_few_rows_is_neither_absent_nor_tiny(make):
    assert not times_said(make, lambda scan: calibration.absent(scan) or calibration.tiny(scan), 3)


def test_rows_whose_extraction_failed_hide_nothing_and_are_pointed_out():
    given = world(worlds.two_classes, 3, 600)
    given["inputs"][::100] = -9999
    result = probing.scan(**given)
    assert result.decodable and not calibration.tiny(result)
    assert any("1.0% of the vectors lie" in line for line in result.warnings)


def test_a_label_that_cannot_be_told_from_the_order_of_the_rows_is_said_to_be_so():
    walks = np.random.default_rng(0).normal(size=(300, 20)).cumsum(0)
    halves, times = (probing.scan(walks, y) for y in (np.arange(300) // 150, np.arange(300) / 7))
    assert "the order of the rows alone" in first_sentence(halves)
    assert any("sorted by their label" in line for line in times.warnings)


def test_an_interval_reaches_as_far_as_the_last_fold_took_the_probes():
    given = world(worlds.two_classes, 1.5, 600, 150)
    result = probing.scan(**given, C=0.01)
    inputs, labels, folds = given["inputs"], given["labels"], result.predictions.fold.to_numpy()

    def loss(tested, *unused):
        train, test = ~np.isin(folds, (tested, *unused)), folds == tested
        probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, tol=1e-8))
        chances = probe.fit(inputs[train], labels[train]).predict_proba(inputs[test])
        return log_loss(labels[test], chances)

    added = np.mean([loss(a, b) - loss(a) for a in range(5) for b in range(5) if a != b])
    found, errors = result.best.test["information"], result.best.test["loss"]
    assert added > 0.005
    assert (found.high - found.value) - (found.value - found.low) == pytest.approx(added, rel=0.05)
    assert errors.value - errors.low > errors.high - errors.value
