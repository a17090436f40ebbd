"""Several labels for one example, and several data sets in one scan, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import probing
from probing.core.objectives import OBJECTIVES
from probing.errors import InputError

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.standard_normal((400, 6)).astype(np.float32)
FLAGS = (VECTORS[:, :3] + RANDOM.standard_normal((400, 3)) > [0, 0.5, 1.5]).astype(int)
SETS = [{name for name, flag in zip("abc", row, strict=True) if flag} for row in FLAGS]
SPLITS = ["train"] * 200 + ["dev"] * 80 + ["test"] * 120


def test_several_labels_are_one_against_the_rest(tmp_path):
    options = {"splits": SPLITS, "C": 0.1, "standardize": False, "f1_without": "b"}
    result = probing.scan(VECTORS, SETS, also_test={"same": (VECTORS[280:], SETS[280:])}, **options)
    theirs = OneVsRestClassifier(LogisticRegression(C=0.1, tol=1e-8)).fit(
        VECTORS[:200], FLAGS[:200]
    )
    chances, true = theirs.predict_proba(VECTORS[280:]), FLAGS[280:]
    assert result.predictions[["p_a", "p_b", "p_c"]].to_numpy() == pytest.approx(chances, abs=1e-3)
    assert result.decodable and result.transfer.verdict[0] == "holds"
    found = {name: each.value for name, each in result.best.test.items()}
    assert {
        name: each.value for name, each in result.best.transfer["same"].items()
    } == pytest.approx(found)
    for mean in "micro", "macro":
        expected = metrics.f1_score(true, chances > 0.5, average=mean, labels=[0, 2])
        assert found[f"{mean}_f1"] == pytest.approx(expected)
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(true, chances), abs=1e-3)
    losses = [metrics.log_loss(*pair) for pair in zip(true.T, chances.T, strict=True)]
    assert found["loss"] == pytest.approx(sum(losses), abs=1e-3)

    probe = probing.load_probe(result.report(tmp_path).with_name("probe.safetensors"))
    assert probe.predict(VECTORS[280:]).tolist() == result.predictions.prediction.tolist()
    assert [*map(set, result.predictions.label)] == SETS[280:]
    assert probe.direction == pytest.approx(
        np.vstack([m.coef_ for m in theirs.estimators_]), abs=1e-3
    )
    frame = pd.DataFrame(FLAGS, columns=list("abc"))
    assert (
        probing.scan(VECTORS, frame, objective="multilabel", **options).best.test
        == result.best.test
    )
    with pytest.raises(InputError, match="only 0 and 1"):
        probing.scan(VECTORS, frame * 2, objective="multilabel")


def test_a_shift_in_the_labels_alone_is_not_information():
    """The vectors tell only which split a row is in, and the labels are commoner in test."""
    late = np.arange(400) >= 280
    late[:20] = True
    flags = np.random.default_rng(1).random((400, 2)) < np.where(late, 0.8, 0.2)[:, None]
    result = probing.evaluate(
        late[:, None] * 1.0, flags, splits=SPLITS, objective="multilabel", probe="logistic",
        groups=False,
    )  # fmt: skip
    assert result.recommended.test["information"].low > 0
    assert not result.recommendations[0].decodable


def test_the_mlp_learns_several_labels_by_the_gradient_of_its_loss():
    objective, outputs = OBJECTIVES["multilabel"], torch.tensor(VECTORS[:9, :3], requires_grad=True)
    targets = torch.tensor(FLAGS[:9]).float()
    objective.training_loss(outputs, targets).backward()
    torch.testing.assert_close(
        objective.gradient(outputs.detach().T[None], targets[None])[0].T, outputs.grad
    )
    result = probing.evaluate(
        VECTORS, SETS, objective="multilabel", splits=SPLITS, layers=0, seeds=1, lr=0.02,
        codelength=True,
    )  # fmt: skip
    best_possible = metrics.roc_auc_score(FLAGS[280:], VECTORS[280:, :3])
    assert result.recommendations[0].decodable
    assert result.recommended.test["auroc"].value == pytest.approx(best_possible, abs=0.04)
    assert "clearly above the commonest labels" in " ".join(str(result).split())


def test_a_class_can_be_left_out_of_f1():
    labels = np.array(["Other", "x", "y", "z"])[FLAGS.sum(1)]
    result = probing.scan(VECTORS, labels, C=1, f1_without="Other")
    found = result.predictions
    for mean in "micro", "macro":
        expected = metrics.f1_score(found.label, found.prediction, average=mean, labels=list("xyz"))
        assert result.best.test[f"{mean}_f1"].value == pytest.approx(expected)
    with pytest.raises(InputError, match="f1_without has 'other'"):
        probing.scan(VECTORS, labels, f1_without="other")


def test_data_sets_train_together_as_if_they_were_joined():
    labels, groups = pd.Series(FLAGS[:, 0], 1000 + np.arange(400)), np.arange(400) % 200
    second = {"second": ({3: VECTORS[200:]}, labels[200:], groups[200:])}
    result = probing.scan(
        {3: VECTORS[:200]}, labels[:200], groups=groups[:200], also_train=second, C=1
    )
    assert result.best.test == probing.scan(VECTORS, labels, groups=groups, C=1).best.test
    own = result.predictions.loc["second"]
    assert own.index[0] == 1200 and own.fold.tolist() == result.predictions.fold["inputs"].tolist()
    assert f"rows of second: accuracy {(own.label == own.prediction).mean():.3f}" in str(result)


def test_an_added_row_never_trains_on_a_group_that_is_tested():
    labels, splits = FLAGS[:, 0], ["train"] * 150 + ["test"] * 50
    more = {"more": (VECTORS[200:], labels[200:], range(190, 390))}
    result = probing.scan(
        VECTORS[:200], labels[:200], groups=range(200), splits=splits, also_train=more, C=1
    )
    assert result.predictions.loc["more"].index.tolist() == list(range(10))
    with pytest.raises(InputError, match="for every data set, or for none"):
        probing.scan(VECTORS[:200], labels[:200], also_train=more)


def test_an_added_set_keeps_its_own_splits():
    labels, splits = FLAGS[:, 0], (["train"] * 150 + ["test"] * 50) * 2
    more = {"more": (VECTORS[200:], labels[200:], None, None, splits[200:])}
    result = probing.scan(VECTORS[:200], labels[:200], splits=splits[:200], also_train=more, C=1)
    assert result.best.test == probing.scan(VECTORS, labels, splits=splits, C=1).best.test
    with pytest.raises(InputError, match="the first data set needs them too"):
        probing.scan(VECTORS[:200], labels[:200], also_train=more)


def test_sets_with_no_label_in_common_are_refused():
    words = np.array(["false", "true"])[FLAGS[200:, 0]].tolist()
    with pytest.raises(InputError, match="b has labels such as 'false', and none of those of inp"):
        probing.scan(VECTORS[:200], FLAGS[:200, 0], also_train={"b": (VECTORS[200:], words)})


@pytest.mark.parametrize("write", [str, lambda row: "|".join(map(str, row))])
def test_rows_of_flags_in_one_cell_are_flags(write):
    _, flags = OBJECTIVES["multilabel"].encode([*map(write, FLAGS.tolist())], "labels")
    assert flags.tolist() == FLAGS.tolist()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, 2.1, 1.3], "at most one label in every row"),
        (["a,b", "", "b"], "at most one label in every row"),
        (["0|1|0", "1|0"], "differ in length"),
        (["a|b", None, "b"], "empty at row 1, which may mean"),
    ],
)
def test_labels_that_could_be_misread_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        probing.scan(VECTORS[:60], cells * (60 // len(cells)), objective="multilabel")


def test_combinations_that_are_read_as_classes_get_a_warning(caplog):
    probing.scan(VECTORS, [tuple(sorted(each)) for each in SETS], C=1)
    assert "each combination of labels is one class" in caplog.text


def test_columns_of_other_data_must_be_those_of_training():
    places = pd.DataFrame(VECTORS[:, :2], columns=["lat", "lon"])
    with pytest.raises(InputError, match=r"columns \('Lon', 'Lat'\), not \('lat', 'lon'\)"):
        other = pd.DataFrame(VECTORS[:, [1, 0]], columns=["Lon", "Lat"])
        probing.scan(VECTORS, places, also_test={"other": (VECTORS, other)})
    flags = pd.DataFrame(FLAGS, columns=list("abc"))
    with pytest.raises(InputError, match="2 columns, not 3"):
        probing.scan(VECTORS, SETS, also_test={"other": (VECTORS, flags[["a", "b"]])})


def test_other_data_with_the_groups_of_training_get_a_warning():
    labels, groups = FLAGS[:, 0], np.arange(200) // 2
    others = {
        "half": (VECTORS[200:], labels[200:], groups + 50),
        "new": (VECTORS[200:], labels[200:], groups + 100),
    }
    result = probing.scan(VECTORS[:200], labels[:200], groups=groups, also_test=others, C=1)
    (warning,) = (line for line in result.warnings if "groups" in line)
    assert "the groups of 50% of the rows of half" in warning
    assert "recall of '1' at 1% false positives" in str(result)


@pytest.mark.parametrize(("numeric", "score", "chance"), [(1, "correlation", 0), (0, "auroc", 0.5)])
def test_folds_do_not_rank_noise_below_chance(numeric, score, chance):
    """Each fold's mean is opposed to that of the others, on which its probe was trained."""
    groups, found = np.arange(240) // 20, []
    for random in map(np.random.default_rng, range(12)):
        labels = random.standard_normal(12)[groups] + 0.5 * random.standard_normal(240)
        labels, strength = (labels, {"alpha": 1e6}) if numeric else (labels > 0, {"C": 1e-6})
        result = probing.scan(random.standard_normal((240, 4)), labels, groups=groups, **strength)
        found.append(result.best.test[score].value)
    assert np.mean(found) == pytest.approx(chance, abs=0.06)
