"""The verdict on transfer, in worlds where it is known whether the vectors have moved."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import probing
from probing.core.measures.thresholds import threshold_gain
from probing.core.objectives import OBJECTIVES, Predictions

WIDTH = 12
QUICK = {"steering_controls": 0, "shuffles": 99}


def classes(seed, shares, *, rows=1500, signal=3, moved=0):
    """Each class but the first has a column of its own, and the second class's is `moved`."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    vectors = (
        random.normal(size=(rows, WIDTH)) + signal * np.eye(WIDTH)[labels] * (labels > 0)[:, None]
    )
    return vectors + moved * np.eye(WIDTH)[1], labels


def label_sets(seed, shares, moved=0):
    random = np.random.default_rng(seed)
    labels = random.random((1500, len(shares))) < shares
    vectors = random.normal(size=(1500, WIDTH)) + 3 * labels @ np.eye(len(shares), WIDTH)
    return vectors + moved * np.eye(WIDTH)[0], labels


def verdicts(own, others, **options):
    return [
        *probing.scan(*own, also_test=dict(enumerate(others)), **QUICK | options).transfer.verdict
    ]


@pytest.mark.parametrize("options", [{}, {"C": 1e-4}, {"probe": "means"}])
@pytest.mark.parametrize("shares", [(92, 8), (92, 3, 3, 2)])
def test_a_rare_class_or_other_shares_are_no_shift(shares, options):
    others = classes(1, shares, signal=2), classes(2, np.ones(len(shares)), signal=2)
    assert verdicts(classes(0, shares, signal=2), others, **options) == ["holds", "holds"]


@pytest.mark.parametrize("signal", [1.6, 3])
def test_a_shift_that_floods_or_silences_a_rare_class_is_found(signal):
    others = (classes(1, (92, 8), signal=signal, moved=moved) for moved in (3, -3))
    assert verdicts(classes(0, (92, 8), signal=signal), others) == ["shifted", "shifted"]


def test_a_shift_counts_only_if_it_harms_the_guesses():
    """A probe of a rare class is reluctant. On even classes, a push towards it is a help."""
    others = (classes(1, (1, 1), moved=moved) for moved in (1.2, -1))
    assert verdicts(classes(0, (95, 5)), others) == ["holds", "shifted"]


def test_missing_classes_neither_make_nor_hide_a_shift():
    others = (classes(1, (1, 1, 0, 0, 0, 0), moved=moved) for moved in (0, 4))
    assert verdicts(classes(0, np.ones(6)), others) == ["holds", "shifted"]


@pytest.mark.parametrize("new", [(1,), (5, 5, 5), (500,)])
def test_new_classes_neither_fail_a_probe_nor_hide_a_shift(new):
    others = {moved: classes(1, (500, 500, *new), moved=moved) for moved in (0, 3)}
    result = probing.scan(*classes(0, (1, 1)), also_test=others, **QUICK)
    assert [*result.transfer.verdict] == ["holds", "shifted"]
    vectors, labels = others[0]
    chances = result.best.probe.predict_proba(vectors[labels < 2])[:, 1]
    expected = roc_auc_score(labels[labels < 2], chances)
    assert result.transfer.trained_auroc[0] == pytest.approx(expected, abs=1e-4)
    assert "AUROC of the trained labels" in str(result)


def test_one_trained_class_beside_a_new_one_gives_no_verdict():
    """The new class looks like the first, so the probe cannot rank them, and is not wrong."""
    assert verdicts(classes(0, (1, 1)), [classes(1, (1, 0, 1))]) == ["unclear"]


def test_a_new_label_of_a_set_does_not_fail_a_probe():
    (vectors, labels), names = label_sets(1, [0.4, 0.3]), np.array(["a", "b"])
    other = [[*names[own], *(["c", "d"] if at % 9 else [])] for at, own in enumerate(labels)]
    own_vectors, own_labels = label_sets(0, [0.4, 0.3])
    assert verdicts((own_vectors, [[*names[own]] for own in own_labels]), [(vectors, other)]) == [
        "holds"
    ]


def test_of_many_labels_the_common_one_may_shift_alone():
    shares = [0.4, *[0.05] * 9]
    others = (label_sets(1, shares, moved) for moved in (0, -5))
    assert verdicts(label_sets(0, shares), others, objective="multilabel") == ["holds", "shifted"]


def test_few_numbers_do_not_shift_by_luck():
    def numbers(seed, rows, offset=0):
        random = np.random.default_rng(seed)
        vectors = random.normal(size=(rows, WIDTH))
        return vectors, vectors[:, 0] + random.normal(offset, 0.7, rows)

    *same, moved = verdicts(
        numbers(0, 500), [*(numbers(seed, 14) for seed in range(1, 41)), numbers(41, 100, 3)]
    )
    assert "shifted" not in same and moved == "shifted"


def test_the_gain_is_that_of_undoing_a_known_shift():
    random = np.random.default_rng(0)
    labels = random.choice(3, 600, p=[0.6, 0.3, 0.1])
    logits = random.normal(size=(600, 3)) + 2 * np.eye(3)[labels]
    moved = logits / 4 + [1, 0, 0.3] + random.normal(size=(600, 1))
    before, after = (f1_score(labels, each.argmax(1), average="macro") for each in (moved, logits))
    found = threshold_gain(
        OBJECTIVES["classes"], *(Predictions(x, labels) for x in (moved, logits))
    )
    assert found == pytest.approx(after - before, abs=1e-6) and found > 0.3
