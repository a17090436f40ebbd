"""Inputs that once gave plausible and wrong answers. benchmarks/calibration.py runs more sets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import probing
from probing.core.spec import SPLITS

QUICK = {"layers": 0, "lr": 0.05, "max_steps": 200, "seeds": 1}
SOLVED = {"probe": "logistic", "C": 0.1}


def signal(rows=900, classes=3, seed=0, width=10):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    return 2 * np.eye(classes, width)[labels] + random.standard_normal((rows, width)), labels


def warned(result, words, tmp_path=None):
    found = [line for line in result.warnings if words.lower() in line.lower()]
    assert all(line in str(result) for line in found)
    if found and tmp_path:
        page = result.report(tmp_path / "page.html").read_text("utf-8")
        assert words.replace('"', "&#34;").lower() in page.lower()
    return bool(found)


@pytest.mark.parametrize("options", [QUICK, {"probe": "logistic"}, {"probe": "means"}])
@pytest.mark.parametrize("classes", [2, 25])
def test_clean_data_raise_no_warning(options, classes):
    vectors, labels = signal(3000, classes, width=30)
    result = probing.evaluate(vectors, labels, **options)
    assert result.warnings == []
    assert result.recommendations[0].decodable


@pytest.mark.parametrize("options", [QUICK, {"probe": "logistic", "C": [0.001, 0.1, 10]}])
def test_noise_is_seldom_called_decodable(options):
    called = []
    for seed in range(40):
        random, rows = np.random.default_rng(seed), (100, 200, 600)[seed % 3]
        labels = random.permutation(rows) < rows * (0.5, 0.05)[seed % 2]
        vectors = random.standard_normal((rows, 16)) * (1, 30)[seed // 2 % 2]
        called.append(probing.evaluate(vectors, labels, **options).recommendations[0].decodable)
    assert sum(called) <= 2


@pytest.mark.slow
def test_the_interval_of_information_covers_the_probes_true_value():
    covered, splits = [], np.repeat(SPLITS, 200)
    for seed in range(200):
        vectors, labels = signal(10_600, 2, seed, width=4)
        choice = probing.evaluate(vectors[:600], labels[:600], splits=splits, **SOLVED).recommended
        prior = log_loss(labels[600:], np.full(10_000, labels[:200].mean()))
        truth = prior - log_loss(labels[600:], choice.model.predict_proba(vectors[600:]))
        covered.append(choice.test["information"].low <= truth <= choice.test["information"].high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_gain_from_a_control_that_misses_the_prior_is_marked(tmp_path):
    random = np.random.default_rng(0)
    vectors, labels = 2 + random.standard_normal((1000, 500)), random.random(1000) < 0.05
    options = {"layers": 0, "max_steps": 100, "seeds": 1, "controls": ["token", "shuffled"]}
    # The vectors' common offset lets the probe, but not its control, reach the prior in 100 steps.
    result = probing.evaluate(vectors, labels, standardize=False, **options)
    token, shuffled = (
        result.criteria.set_index("unit").loc[unit] for unit in ("token", "shuffled")
    )
    assert token.f_ent_low > 0.1 and token.t_acc_low > 0.2  # as the paper defines them
    assert token.f_ent_inflated and token.t_acc_inflated
    assert token.information_low < 0
    assert shuffled.t_acc == pytest.approx(0, abs=0.01)
    assert not any(answer.decodable for answer in result.recommendations)
    assert warned(result, "inflates the information gain", tmp_path)
    assert warned(result, "does not beat the majority class")


def test_a_probe_that_knows_less_than_the_words_do_is_called_out():
    vectors, labels = signal()
    words = [f"{label}-{at % 5}" for at, label in enumerate(labels)]
    assert warned(probing.evaluate(vectors, labels, words=words, **SOLVED), "the form lookup")


def test_models_of_different_widths_are_compared_on_information():
    vectors, labels = signal()
    table = probing.evaluate(
        {"narrow": vectors, "wide": np.tile(vectors, 40) / np.sqrt(40)},
        labels,
        standardize=False,
        **SOLVED,
    ).comparisons
    assert table.measure[0] == "information"
    table = table.set_index("measure")
    assert table.difference["information"] == pytest.approx(0, abs=1e-3)
    assert table.low["f_ent"] * table.high["f_ent"] > 0
    assert not table.distinct["f_ent"]
    assert "different widths" in table.note["f_ent"]


@pytest.mark.parametrize("rows", [600, 9000])
def test_the_order_of_the_rows_changes_no_interval(rows):
    vectors, labels = signal(rows)
    vectors[labels == 0] *= 0.1  # one class is much harder
    splits, widths = np.resize(SPLITS, rows), []
    for order in np.arange(rows), labels.argsort():
        test = probing.evaluate(
            vectors[order], labels[order], splits=splits[order], **SOLVED
        ).recommended.test
        widths.append([test[name].high - test[name].low for name in ("acc", "information")])
    assert widths[0] == pytest.approx(widths[1], rel=1e-3 if rows < 768 else 0.15)


def test_four_right_answers_prove_little(tmp_path):
    vectors, labels = signal(204, 2)
    splits = ["train"] * 100 + ["dev"] * 100 + ["test"] * 4
    result = probing.evaluate(vectors + 20 * np.eye(2, 10)[labels], labels, splits=splits, **SOLVED)
    test = result.recommended.test
    assert (test["acc"].value, test["acc"].high) == (1, 1)
    assert test["acc"].low == pytest.approx(0.025**0.25)  # Clopper and Pearson's
    assert -1 <= test["t_acc"].low < test["t_acc"].high <= 1
    assert not result.recommendations[0].decodable
    assert warned(result, "only 4 independent examples", tmp_path)


@pytest.mark.parametrize("factor", [300, 1e-3])
def test_the_size_of_the_vectors_matters_only_if_standardising_is_turned_off(factor, tmp_path):
    vectors, labels = signal()
    usual, scaled = (probing.evaluate(vectors * size, labels, **QUICK) for size in (1, factor))
    assert scaled.warnings == []
    assert sorted(scaled.fits.test_loss) == pytest.approx(sorted(usual.fits.test_loss), abs=1e-3)
    unscaled = probing.evaluate(vectors * factor, labels, standardize=False, **QUICK)
    assert warned(unscaled, "standardize was off", tmp_path)


def test_a_label_in_small_columns_is_found_by_default():
    labels, vectors = np.arange(600) % 2, np.random.default_rng(0).normal(size=(600, 32))
    vectors[:, :8] = 0.01 * (vectors[:, :8] + 3 * labels[:, None] / 8**0.5)
    result = probing.evaluate(vectors, labels, layers=1, seeds=1)
    assert result.recommended.test["acc"].value > 0.85  # the best possible is 0.93


def test_minus_100_is_no_label():
    vectors, labels = signal()
    unlabelled = np.arange(900) % 2 == 0
    result = probing.evaluate(vectors, np.where(unlabelled, -100, labels), **SOLVED)
    clean = probing.evaluate(vectors[~unlabelled], labels[~unlabelled], **SOLVED)
    assert result.recommended.test["loss"] == clean.recommended.test["loss"]
    assert warned(result, "450 examples with the label -100")
    among_others = probing.evaluate(vectors, np.array([-100, -50, 0])[labels], **SOLVED)
    assert among_others.recommended.model.classes == (-100, -50, 0)


@pytest.fixture
def shuffled():
    """A frame out of order, whose test rows have the opposite label."""
    vectors, labels = signal(600, 2)
    frame = pd.DataFrame(vectors + 20 * np.eye(2, 10)[labels]).assign(split=np.repeat(SPLITS, 200))
    frame["label"] = np.where(frame.split == "test", 1 - labels, labels)
    return frame.sample(frac=1, random_state=0)


def test_index_labels_give_the_users_rows_or_a_refusal(shuffled):
    vectors, masks = shuffled[range(10)], {name: shuffled.split == name for name in SPLITS}
    indexes = {name: shuffled.index[mask] for name, mask in masks.items()}
    for splits in indexes, masks, {name: np.flatnonzero(mask) for name, mask in masks.items()}:
        result = probing.evaluate(vectors.to_numpy(), shuffled.label, splits=splits, **SOLVED)
        assert result.recommended.test["acc"].value == 0
    for labels, splits in [
        (shuffled.label.to_numpy(), indexes),
        (shuffled.label, {name: index.tolist() for name, index in indexes.items()}),
    ]:
        with pytest.raises(ValueError, match="row numbers or the labels of a pandas index"):
            probing.evaluate(vectors.to_numpy(), labels, splits=splits)


@pytest.mark.parametrize("call", ["evaluate", "scan"])
@pytest.mark.parametrize("name", ["labels", "groups", "splits"])
def test_pandas_objects_in_different_orders_are_refused(shuffled, call, name):
    given = {"labels": shuffled.label, "groups": shuffled[0], "splits": shuffled.split}
    given[name] = given[name].sort_index()
    with pytest.raises(ValueError, match=f"{name}.* have different pandas indexes"):
        getattr(probing, call)(shuffled[range(10)], **given)


def test_repeats_are_named_with_their_share_also_through_rounding(tmp_path):
    random = np.random.default_rng(0)
    vectors, labels = random.standard_normal((600, 50)), random.integers(2, size=600)
    vectors[500:] = vectors[:100] * (1 + 1e-6 * random.standard_normal((100, 50)))
    result = probing.evaluate(vectors, labels, splits=np.repeat(SPLITS, 200), **SOLVED)
    assert warned(result, "50% of the test examples are also in train", tmp_path)


def test_words_may_recur_but_whole_sentences_may_not():
    random = np.random.default_rng(0)
    table, groups = random.standard_normal((40, 50)), np.arange(1200) // 6
    for words, expected in (random.integers(40, size=1200), False), (np.arange(1200) % 36, True):
        result = probing.evaluate(table[words], words % 3, words=words, groups=groups, **SOLVED)
        assert warned(result, "100% of the test examples") == expected


def test_a_rounded_measurement_that_could_be_class_ids_is_named(tmp_path):
    random = np.random.default_rng(0)
    values = random.uniform(-0.5, 29.5, 1500)
    vectors = values[:, None] / 10 + 0.3 * random.standard_normal((1500, 3))
    result = probing.evaluate(vectors, values.round().astype(int), **SOLVED)
    assert warned(result, 'objective="numbers"', tmp_path)


def test_a_best_strength_at_the_end_of_the_path_is_named():
    assert warned(probing.evaluate(*signal(), probe="logistic", C=[1e-5, 1e-4]), "Try a larger C")


def test_an_overflow_on_test_decides_nothing():
    vectors, labels = signal()
    options = {"splits": np.repeat(SPLITS, 300), **QUICK | {"layers": [0, 1], "lr": 1}}
    sound = probing.evaluate(vectors, labels, **options)
    vectors[-1] = 3e38
    spoilt = probing.evaluate(vectors, labels, **options)
    assert spoilt.recommended.name == sound.recommended.name
    assert "diverged" not in set(spoilt.fits.stop)
    assert warned(spoilt, "no finite test loss")
