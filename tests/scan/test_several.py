"""Several labels for one example, and several data sets in one scan, against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

import probing
from probing.errors import InputError
from probing.objectives import OBJECTIVES

RANDOM = np.random.default_rng(0)
VECTORS = RANDOM.standard_normal((400, 6)).astype(np.float32)
FLAGS = (VECTORS[:, :3] + RANDOM.standard_normal((400, 3)) > [0, 0.5, 1.5]).astype(int)
SETS = [{name for name, flag in zip("abc", row, strict=True) if flag} for row in FLAGS]
SPLITS = ["train"] * 200 + ["dev"] * 80 + ["test"] * 120


def test_several_labels_are_one_against_the_rest(tmp_path):
    options = {"splits": SPLITS, "C": 0.1, "standardize": False, "f1_without": "b"}
    result = probing.scan(VECTORS, SETS, also_test={"part": (VECTORS[:50], SETS[:50])}, **options)
    theirs = OneVsRestClassifier(LogisticRegression(C=0.1, tol=1e-8)).fit(
        VECTORS[:200], FLAGS[:200]
    )
    chances, true = theirs.predict_proba(VECTORS[280:]), FLAGS[280:]
    assert result.predictions[["p_a", "p_b", "p_c"]].to_numpy() == pytest.approx(chances, abs=1e-3)
    assert result.decodable and result.transfer.verdict[0] == "holds"
    found = {name: each.value for name, each in result.best.test.items()}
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
        late[:, None] * 1.0, flags, splits=SPLITS, objective="multilabel", probe="logistic"
    )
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
        VECTORS, SETS, objective="multilabel", layers=0, seeds=1, lr=0.02, codelength=True
    )
    assert result.recommendations[0].decodable and result.recommended.test["auroc"].low > 0.7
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
