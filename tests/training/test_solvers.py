"""The solved probes, with converged scikit-learn as the judge."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

import probing
from probing.core.spec import SPLITS, Data
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, label, load_corpus
from probing.engine.grid import Grid, solved_probes
from probing.training.solvers import logistic
from tests.blobs import VECTORS, assert_same, blobs, train


def skewed(rows, width, classes=2, seed=0):
    """Correlated columns of very different sizes, one of them constant."""
    random = np.random.default_rng(seed)
    labels = random.choice(classes, 3 * rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    hidden = random.standard_normal((3 * rows, 12)) + random.standard_normal((classes, 12))[labels]
    vectors = hidden @ random.standard_normal((12, width)) + random.standard_normal(
        (3 * rows, width)
    )
    vectors = vectors * np.exp(random.standard_normal(width)) + 20 * random.standard_normal(width)
    vectors[:, 0] = 7.3
    return vectors.astype(np.float32), labels, hidden, np.repeat(SPLITS, rows)


def converged(vectors, labels, strength):
    judge = LogisticRegression(C=strength, solver="newton-cg", tol=1e-10, max_iter=1000)
    return judge.fit(vectors, labels)


def scaled(vectors, splits):
    vectors = vectors.astype(np.float64)
    return StandardScaler().fit(vectors[splits == "train"]).transform(vectors)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(("rows", "width"), [(400, 30), (60, 200), (260, 250)])
@pytest.mark.parametrize("strength", [1e-3, 1, 100])
def test_logistic_matches_scikit_learn(classes, rows, width, strength):
    vectors, labels, _, splits = skewed(rows, width, classes)
    result = probing.evaluate(vectors, labels, splits=splits, probe="logistic", C=strength)
    inputs, test = scaled(vectors, splits), splits == "test"
    theirs = converged(inputs[:rows], labels[:rows], strength).predict_proba(inputs[test])
    assert result.recommended.model.predict_proba(vectors[test]) == pytest.approx(theirs, abs=1e-3)
    assert result.recommended.test["loss"].value == pytest.approx(
        log_loss(labels[test], theirs), abs=1e-3
    )


def test_repeated_rows_under_a_weak_penalty_end_at_the_solution(caplog):
    random = np.random.default_rng(0)
    forms = random.zipf(1.3, 1500) % 150
    vectors = (
        random.standard_normal((150, 120))[forms]
        + random.standard_normal((5, 120))[np.arange(1500) % 5]
    )
    labels, splits = np.where(random.random(1500) < 0.97, forms % 6, 0), np.repeat(SPLITS, 500)
    model = probing.evaluate(
        vectors, labels, splits=splits, probe="logistic", C=100
    ).recommended.model
    inputs = scaled(vectors, splits)
    theirs = converged(inputs[:500], labels[:500], 100).predict_proba(inputs[:500])
    assert model.predict_proba(vectors[:500]) == pytest.approx(theirs, abs=1e-3)
    assert "not converged" not in caplog.text


def test_logistic_without_standardising():
    vectors, labels, _, splits = skewed(300, 20, 3)
    options = {"probe": "logistic", "C": 0.01, "standardize": False}
    model = probing.evaluate(vectors, labels, splits=splits, **options).recommended.model
    theirs = converged(vectors[:300].astype(float), labels[:300], 0.01)
    assert model.predict_proba(vectors) == pytest.approx(theirs.predict_proba(vectors), abs=1e-3)
    assert model.direction == pytest.approx(theirs.coef_, abs=1e-3)


@pytest.mark.parametrize(("rows", "width"), [(400, 30), (60, 200)])
@pytest.mark.parametrize("strength", [0.01, 10, 1e4])
def test_ridge_matches_scikit_learn(rows, width, strength):
    vectors, _, hidden, splits = skewed(rows, width)
    values = hidden[:, :2] * [1, 5] + [100, -3]
    options = {"probe": "ridge", "alpha": strength, "objective": "numbers"}
    model = probing.evaluate(vectors, values, splits=splits, **options).recommended.model
    inputs = scaled(vectors, splits)
    theirs = Ridge(strength).fit(inputs[:rows], values[:rows]).predict(inputs)
    assert model.predict(vectors) == pytest.approx(theirs, abs=1e-3)
    assert vectors @ model.direction.T + model.bias == pytest.approx(theirs, abs=1e-3)


@pytest.fixture(scope="module")
def telugu(ud_root, tmp_path_factory):
    """mBERT on 1,200 training words, and on the first 300 of them: fewer rows than columns."""
    cache = tmp_path_factory.mktemp("cache")
    spec = CorpusSpec(root=ud_root, max_sentences=320)
    corpus = load_corpus(LangSpec(treebank="UD_Telugu-MTG"), spec, cache)
    tags, depths = (label(corpus, TargetSpec(kind=kind), cache) for kind in ("upos", "depth"))
    splits = np.array(SPLITS)[tags.parts()]
    return probing.embed(corpus.words, layers=4), tags.labels, depths.labels[:, 0], splits


@pytest.mark.parametrize("rows", [300, 1200])
def test_real_features_match_scikit_learn(telugu, rows):
    kept = (np.arange(len(telugu[0])) < rows) | (telugu[3] != "train")
    vectors, tags, depths, splits = (each[kept] for each in telugu)
    inputs, known = scaled(vectors, splits), splits == "train"
    model = probing.evaluate(
        vectors, tags, splits=splits, probe="logistic", C=0.1
    ).recommended.model
    judge = converged(inputs[known], tags[known], 0.1)
    # Only we give a class that training lacks a share, so the others are compared among themselves.
    ours = model.predict_proba(vectors)[:, np.isin(model.classes, judge.classes_)]
    assert ours / ours.sum(1, keepdims=True) == pytest.approx(judge.predict_proba(inputs), abs=1e-3)
    options = {"probe": "ridge", "alpha": 100, "objective": "numbers"}
    model = probing.evaluate(vectors, depths, splits=splits, **options).recommended.model
    theirs = Ridge(100).fit(inputs[known], depths[known]).predict(inputs)
    assert model.predict(vectors) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("standardize", [False, True])
def test_means_points_from_one_class_mean_to_the_other(standardize):
    vectors, labels, _, splits = skewed(300, 40)
    result = probing.evaluate(
        vectors, labels, splits=splits, probe="means", standardize=standardize
    )
    known, own = vectors[:300].astype(float), labels[:300]
    wanted = known[own == 1].mean(0) - known[own == 0].mean(0)
    wanted[1:] /= known.var(0)[1:] if standardize else 1
    direction = result.recommended.model.direction
    assert direction / np.linalg.norm(direction) == pytest.approx(
        wanted / np.linalg.norm(wanted), abs=1e-4
    )
    auroc = roc_auc_score(labels[600:], vectors[600:] @ wanted)
    assert result.recommended.test["auroc"].value == pytest.approx(auroc, abs=1e-3)


def test_means_gives_the_true_probabilities_of_round_gaussians_and_the_prior_on_wide_noise():
    random = np.random.default_rng(0)
    labels, centres = random.choice(3, 20_000, p=[0.6, 0.3, 0.1]), 1.5 * np.eye(3, 5)
    vectors = centres[labels] + random.standard_normal((20_000, 5))
    model = probing.evaluate(vectors, labels, probe="means", standardize=False).recommended.model
    truth = np.exp(vectors @ centres.T) * [0.6, 0.3, 0.1]
    assert np.abs(model.predict_proba(vectors) - truth / truth.sum(1, keepdims=True)).mean() < 0.01
    noise = probing.evaluate(random.standard_normal((300, 2000)), labels[:300], probe="means")
    assert noise.recommended.test["information"].value == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("probe", ["logistic", "means"])
def test_constant_vectors_give_the_prior_and_an_untrained_class_a_finite_loss(probe):
    labels = np.array([0, 0, 0, 1] * 25 + [0, 1, 2, 0] * 10)
    splits = ["train"] * 100 + ["dev", "test"] * 20
    result = probing.evaluate(np.full((140, 9), 0.1), labels, splits=splits, probe=probe)
    (chances,) = result.recommended.model.predict_proba(np.full((1, 9), 1e6))
    assert chances == pytest.approx([0.75, 0.25, 0.005], abs=0.006)
    assert result.recommended.test["information"].value == pytest.approx(0, abs=0.005)


def test_a_path_with_its_controls_is_one_problem_a_table_and_equals_each_fit_alone(monkeypatch):
    grid = Grid(solved_probes("logistic", [0.01, 1]), controls=["token", "type", "shuffled"])
    fits, calls = grid.fits(Data("xx", "arrays", "label", "0"), [VECTORS]), []
    axes = logistic.principal_axes
    monkeypatch.setattr(logistic, "principal_axes", lambda *a: calls.append(a) or axes(*a))
    together = train(fits)
    assert (len(fits), len(calls)) == (12, 3)  # the vectors, and two kinds of random ones
    for each in together:
        assert_same(each.result, train([each.result.fit])[0].result, tolerance=2e-3)


def test_standardising_uses_train_alone_and_equals_doing_it_by_hand():
    vectors, labels, _, splits = skewed(200, 10, 3)
    vectors[200:] *= 1.5
    by_hand = scaled(vectors, splits)
    by_hand[:, 0] = 0
    options = {"splits": splits, "layers": 1, "max_steps": 40, "seeds": 1}
    ours = probing.evaluate(vectors, labels, standardize=True, **options).recommended
    theirs = probing.evaluate(by_hand, labels, **options).recommended
    assert ours.test["loss"].value == pytest.approx(theirs.test["loss"].value, abs=1e-4)
    assert ours.model.predict_proba(vectors) == pytest.approx(
        theirs.model.predict_proba(by_hand), abs=1e-4
    )


def test_solved_online_code_equals_a_plain_loop():
    from probing.training.draws import code_blocks

    workload = blobs(train=2000, classes=2)
    grid = Grid(solved_probes("logistic", [0.1]), tasks=["codelength"], standardize=False)
    (trained,) = train(grid.fits(Data("xx", "arrays", "label", "0"), [VECTORS]), workload)
    vectors, labels = workload.vectors[VECTORS].astype(float), workload.examples.labels
    blocks = code_blocks(workload.examples, 0)
    for at in range(4, len(blocks)):
        before = np.concatenate(blocks[:at])
        chances = converged(vectors[before], labels[before], 0.1).predict_proba(vectors[blocks[at]])
        bits = log_loss(labels[blocks[at]], chances, normalize=False) / np.log(2)
        assert trained.result.code.bits[at] == pytest.approx(bits, rel=1e-3)
