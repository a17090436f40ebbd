"""The paper's identities, and what each measure must give where the answer is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import probing
from probing.core.spec import Fit, Optimizer, Probe
from probing.core.tasks import CONTROL_TASKS, counterpart
from probing.engine.sources.synthetic import SyntheticSource, SyntheticSpec
from tests.blobs import VECTORS, blobs, fit, train

QUICK = {"layers": 0, "lr": 1e-2, "max_steps": 1500, "seeds": (1, 2)}


def two_gaussians(count, distance=1.0, share=0.5):
    """R = +-distance + N(0, 1) on its first axis, beside two axes of noise."""
    random = np.random.default_rng(0)
    labels = (random.random(count) < share).astype(int)
    vectors = random.standard_normal((count, 3))
    vectors[:, 0] += distance * (2 * labels - 1)
    return vectors, labels


def information(distance):
    """I(T;R) = h(R) - h(R|T) for equally likely classes, by quadrature."""

    def density(x):
        return (stats.norm.pdf(x, distance) + stats.norm.pdf(x, -distance)) / 2

    return integrate.quad(lambda x: special.entr(density(x)), -15, 15)[0] - stats.norm.entropy()


def only(evaluation, unit="token"):
    (row,) = evaluation.criteria.query("unit == @unit").itertuples()
    return row


def test_loss_is_entropy_minus_information_plus_kl():
    workload = blobs(train=64, other=100_000, classes=2)
    vectors, labels = two_gaussians(200_064)
    padded = np.pad(vectors, [(0, 0), (0, VECTORS.width - 3)]).astype(np.float32)
    examples = replace(workload.examples, labels=labels)
    workload = replace(workload, examples=examples, vectors={VECTORS: padded})
    (trained,) = train([fit(layers=0, max_steps=10)], workload)  # poorly, so that KL matters

    test, weights = examples.splits["test"], trained.weights
    logits = padded[test] @ weights["0.weight"].numpy().T + weights["0.bias"].numpy()
    p = special.expit(2 * vectors[test, :1] * [-1, 1])
    kl = special.rel_entr(p, special.softmax(logits, axis=1)).sum(1).mean()
    assert kl > 0.1
    assert trained.result.test.loss == pytest.approx(math.log(2) - information(1) + kl, abs=0.005)


@pytest.mark.parametrize("signal", [0, 2])
def test_synthetic_posteriors_are_the_true_ones(signal):
    """Only under the true p(Y|X) does the loss on sampled labels equal H(Y|X) + KL."""
    source = SyntheticSource(SyntheticSpec(signal=signal, forms=30, test_words=40_000))
    (vectors,) = source.describe([0])
    probe = Fit(source.data, vectors, Probe(1, 16), Optimizer(1e-2), max_steps=250)
    controls = [
        counterpart(probe, task, unit=unit, task_seed=0)
        for task in CONTROL_TASKS
        for unit in ("token", "type")
    ]
    workload = source.load([vectors], "cpu")
    for each in train([probe, *controls], workload):
        truth, loss = each.result.test.truth, each.result.test.loss
        assert truth.kl > 0
        assert loss == pytest.approx(truth.conditional_entropy + truth.kl, abs=0.015)
        if each.result.fit.unit == "token":
            assert truth.entropy == pytest.approx(truth.conditional_entropy)
    posterior, labels = workload.posterior.tags, workload.examples.labels
    assert log_loss(labels, posterior) == pytest.approx(
        stats.entropy(posterior, axis=1).mean(), abs=0.01
    )


def test_equation_3():
    """With trained probes and token controls, t_ent - f_ent = ln K - H(T)."""
    row = only(probing.evaluate(*two_gaussians(30_000, share=0.2), **QUICK))
    assert row.t_ent - row.f_ent == pytest.approx(math.log(2) - stats.entropy([1, 4]), abs=0.02)


@pytest.mark.parametrize("distance", [0.5, 1.5])
def test_gain_recovers_a_known_information(distance):
    row = only(probing.evaluate(*two_gaussians(50_000, distance), **QUICK))
    assert row.f_ent == pytest.approx(information(distance), abs=0.03)


def test_independent_labels_give_no_gain_and_no_compression():
    row = only(probing.evaluate(*two_gaussians(6000, distance=0), codelength=True, **QUICK))
    assert row.f_ent_low < 0 < row.f_ent_high
    assert row.compression == pytest.approx(1, abs=0.03)


def test_word_identity_gains_nothing_over_the_type_control_function():
    random = np.random.default_rng(0)
    words = random.integers(20, size=8000)
    labels = np.where(random.random(8000) < 0.8, words % 4, random.integers(4, size=8000))
    vectors = random.standard_normal((20, 40))[words]
    evaluation = probing.evaluate(vectors, labels, words=words, **QUICK)
    assert only(evaluation, "token").f_ent > 0.5
    assert only(evaluation, "type").f_ent == pytest.approx(0, abs=0.01)


def test_layer_conditioned_on_itself_adds_nothing_and_on_noise_its_information():
    vectors, labels = two_gaussians(30_000)
    itself = only(probing.evaluate(vectors, labels, baseline=vectors, **QUICK))
    assert itself.conditional_bits == pytest.approx(0, abs=0.01)
    noise = only(probing.evaluate(vectors, labels, baseline=vectors[:, 1:], **QUICK))
    assert noise.conditional_bits == pytest.approx(information(1) / math.log(2), abs=0.03)


@pytest.mark.parametrize("decay", [0.01, 0.3])
def test_converged_linear_probe_matches_scikit_learn(decay):
    random = np.random.default_rng(0)
    labels = random.integers(4, size=9000)
    vectors = random.standard_normal((4, 10))[labels] + 1.5 * random.standard_normal((9000, 10))
    splits = np.repeat(["train", "dev", "test"], 3000)
    options = {"layers": 0, "lr": 1e-3, "max_steps": None, "seeds": 1, "weight_decay": decay}
    ours = only(probing.evaluate(torch.tensor(vectors), labels, splits=splits, **options))

    # Adam's decay is on the mean loss and covers the bias, so that becomes a constant feature.
    standardised = (vectors - vectors[:3000].mean(0)) / vectors[:3000].std(0)
    padded = np.column_stack([standardised, np.ones(9000)])
    judge = LogisticRegression(C=1 / (decay * 3000), fit_intercept=False, tol=1e-8, max_iter=1000)
    theirs = judge.fit(padded[:3000], labels[:3000]).predict_proba(padded[6000:])
    assert ours.test_loss == pytest.approx(log_loss(labels[6000:], theirs), abs=0.01)
