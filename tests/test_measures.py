"""Each score equals scikit-learn's, on all examples and without each block."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

import probing
from probing.core.measures import MEASURES
from probing.core.objectives import Predictions


def recall(labels, logits):
    false, true, _ = metrics.roc_curve(labels, logits[:, 1] - logits[:, 0], drop_intermediate=False)
    return true[false <= 0.01].max()


def auroc(labels, logits):
    if logits.shape[1] == 2:
        return metrics.roc_auc_score(labels, logits[:, 1] - logits[:, 0])
    return metrics.roc_auc_score(labels, special.softmax(logits, 1), multi_class="ovr")


JUDGES = {
    "balanced_acc": lambda y, x: metrics.balanced_accuracy_score(y, x.argmax(1)),
    "macro_f1": lambda y, x: metrics.f1_score(y, x.argmax(1), average="macro"),
    "auroc": auroc,
    "r2": metrics.r2_score,
    "mae": metrics.mean_absolute_error,
    "correlation": lambda y, x: stats.pearsonr(y, x).statistic.mean(),
}


def sample(objective, columns, seed=0, count=400):
    random = np.random.default_rng(seed)
    if objective == "numbers":
        labels = 1e4 + random.standard_normal((count, columns))
        return Predictions(labels + random.standard_normal(labels.shape), labels)
    labels = random.choice(columns, count, p=random.dirichlet([8] * columns))
    logits = np.eye(columns)[labels] + random.standard_normal((count, columns))
    return Predictions(logits.round() if columns == 2 else logits, labels)  # with ties


@pytest.mark.parametrize("name", JUDGES)
@pytest.mark.parametrize("columns", [2, 4])
def test_score_and_its_jackknife_equal_scikit_learn(name, columns):
    scored, blocks = sample(MEASURES[name].objective, columns), np.arange(400) ** 2 % 401 % 7
    found = MEASURES[name].compute(scored, blocks)
    assert found.value == pytest.approx(JUDGES[name](scored.labels, scored.outputs))
    rest = [JUDGES[name](scored.labels[blocks != b], scored.outputs[blocks != b]) for b in range(7)]
    assert found.left_out == pytest.approx(rest)


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("name", ["balanced_acc", "macro_f1"])
def test_classes_that_are_never_seen_or_only_guessed(name):
    scored = Predictions(np.eye(5)[[0, 0, 1, 2, 1, 0]], np.array([0, 1, 1, 0, 3, 0]))
    found = MEASURES[name].compute(scored, np.arange(6))
    assert found.value == pytest.approx(JUDGES[name](scored.labels, scored.outputs))


def test_recall_equals_the_roc_curve_and_its_interval_covers():
    truth, covered = stats.norm.sf(stats.norm.isf(0.01) - 2.5), []
    for seed in range(300):
        labels = np.arange(2000) % 2
        scores = 2.5 * labels + np.random.default_rng(seed).standard_normal(2000)
        scored = Predictions(np.column_stack([0 * scores, scores]), labels)
        found = MEASURES["recall_at_1pct_fpr"].compute(scored, labels)
        assert found.value == pytest.approx(recall(labels, scored.outputs))
        covered.append(found.interval[0] <= truth <= found.interval[1])
    assert 0.93 <= np.mean(covered) < 1


@pytest.mark.parametrize(
    "options", [{"probe": "logistic"}, {"layers": 1, "max_steps": 50, "seeds": 1}]
)
def test_a_result_holds_the_scores_of_its_own_probe(options):
    scored, splits = sample("classes", 3, count=900), np.repeat(["train", "dev", "test"], 300)
    names = np.array(["b", "c", "d"])[scored.labels]
    result = probing.evaluate(scored.outputs, names, splits=splits, **options)
    model, test = result.recommended.model, result.recommended.test
    labels, chances = scored.labels[600:], model.predict_proba(scored.outputs[600:])
    for name in ("balanced_acc", "macro_f1", "auroc"):
        assert test[name].low < test[name].value < test[name].high
        assert test[name].value == pytest.approx(JUDGES[name](labels, np.log(chances)))
    prior = np.tile(np.bincount(scored.labels[:300]) / 300, (300, 1))
    gain = metrics.log_loss(labels, prior) - metrics.log_loss(labels, chances)
    assert test["information"].value == pytest.approx(gain, abs=1e-5)
    theirs = metrics.confusion_matrix(names[600:], model.predict(scored.outputs[600:]))
    counts = result._findings.confusion.pivot(index="label", columns="predicted", values="count")
    assert counts.fillna(0).to_numpy().tolist() == theirs.tolist()
