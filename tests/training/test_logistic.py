"""The logistic solver's own parts and hard cases, judged in float64."""

import numpy as np
import pytest
import torch
from scipy import special
from sklearn.linear_model import LogisticRegression

import probing
from probing.findings import analyse
from probing.store import Store
from probing.training.inputs import Gathered
from probing.training.solvers import logistic, means, preconditioners, ridge, rows
from probing.training.solvers.linear import Problem
from probing.training.solvers.rows import principal_axes

PATH = [1e-3, 0.1, 1, 10, 100]


def table_of(vectors):
    return Gathered([torch.from_numpy(vectors)], torch.arange(len(vectors))[:, None])


def drawn(count, width, classes, apart):
    """Correlated columns away from zero, and a few rows that have a direction to themselves."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=count)
    vectors = random.standard_normal((count, width))
    vectors += apart * random.standard_normal((classes, width))[labels] / width**0.5
    vectors[:4] *= 8
    mixing = random.standard_normal((width, width)) / np.arange(1, width + 1)[:, None]
    return (vectors @ mixing + 3).astype(np.float32), labels


def assert_solved(vectors, label_sets, table=None):
    targets, classes = torch.from_numpy(np.stack(label_sets)), label_sets[0].max() + 1
    table = table or table_of(vectors)
    problem = Problem(table, torch.arange(len(vectors)), targets, classes, PATH)
    weights, biases, converged = (each.numpy() for each in logistic.solve(problem))
    assert converged.all()
    inputs = vectors.astype(float)
    for at, labels in enumerate(label_sets):
        for on, strength in enumerate(PATH):
            ours = special.softmax(inputs @ weights[at, on].T + biases[at, on], 1)
            judge = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-10)
            theirs = judge.fit(inputs, labels).predict_proba(inputs)
            assert np.abs(ours - theirs).max() < 1e-3


def by_type(vectors, count):
    """A table in which examples look up their word's vector, and some words are common."""
    forms = np.random.default_rng(1).zipf(1.3, count) % len(vectors)
    return Gathered([torch.from_numpy(vectors)], torch.from_numpy(forms)[:, None]), forms


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("most_copied", [rows.MOST_COPIED, 0])
def test_rows_give_the_products_of_the_turned_table(repeats, most_copied, monkeypatch):
    monkeypatch.setattr(rows, "MOST_COPIED", most_copied)
    vectors, _ = drawn(6000, 140, 2, 1)
    table = by_type(vectors, 6000)[0] if repeats else table_of(vectors)
    examples = torch.arange(5999, 1000, -1)
    axes = principal_axes(table, examples, torch.float32)
    ours, random = rows.rows_of(table, examples, axes), torch.Generator().manual_seed(0)
    assert type(ours) is (
        rows.Repeated if repeats else rows.Copied if most_copied else rows.Streamed
    )
    turned = (table[examples].double() - axes.mean) @ axes.directions.double().T
    turned = torch.cat([turned, turned.new_ones(len(turned), 1)], 1)
    weights, shares = (torch.rand(2, 3, size, generator=random) for size in turned.shape[::-1])
    chosen = torch.arange(0, len(examples), 2)
    some, own = turned[chosen, -135:], shares[0, 0, chosen]
    for found, wanted in [
        (ours.scatter, turned.square().sum(0)),
        (ours[chosen], turned[chosen]),
        (ours.logits(weights), weights.double() @ turned.T),
        (ours.sums(shares), shares.double() @ turned),
        (ours.products(chosen, own, 135), some.T * own @ some),
    ]:
        assert (found - wanted).abs().max() < 1e-5 * wanted.abs().max()


@pytest.mark.parametrize("classes", [2, 4])
def test_a_table_too_large_to_copy_is_solved(classes, monkeypatch):
    monkeypatch.setattr(rows, "MOST_COPIED", 0)
    monkeypatch.setattr(rows, "Copied", None)
    vectors, labels = drawn(4200, 16, classes, 4)
    assert_solved(vectors, [labels])


@pytest.mark.parametrize("classes", [2, 4])
def test_words_that_share_a_vector_are_solved(classes):
    vectors, usual = drawn(300, 16, classes, 4)
    table, forms = by_type(vectors, 3000)
    ambiguous = (forms % 3 == 0) & (np.arange(len(forms)) % 4 == 0)
    assert_solved(vectors[forms], [(usual[forms] + ambiguous) % classes], table)


@pytest.mark.parametrize("classes", [2, 4])
def test_separable_and_shuffled_labels_descend_together(classes, monkeypatch, caplog):
    made, by_logit = [], preconditioners.by_logit
    monkeypatch.setattr(
        preconditioners, "by_logit", lambda *a: made.append(by_logit(*a)) or made[-1]
    )
    monkeypatch.setattr(logistic, "CHEAP_STEP", 0)
    vectors, labels = drawn(200, 50, classes, 3)
    assert_solved(vectors, [labels, np.random.default_rng(0).permutation(labels), labels[::-1]])
    assert any(each.factors for each in made)
    assert not caplog.text


@pytest.mark.parametrize(
    ("solver", "classes"), [(logistic, 2), (logistic, 3), (means, 3), (ridge, 1)]
)
@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_callers_default_dtype_and_grad_mode_change_nothing(solver, classes, default, mode):
    vectors, labels = drawn(100, 30, classes, 3)
    targets = torch.from_numpy(vectors[None, :, :1] if solver is ridge else labels[None])
    problem = Problem(table_of(vectors), torch.arange(100), targets, classes, PATH)
    usual = solver.solve(problem)
    torch.set_default_dtype(default)
    try:
        with mode():
            found = solver.solve(problem)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, usual, rtol=0, atol=0)


def test_repeated_rows_with_mixed_labels_take_few_steps(monkeypatch):
    """Most rows keep their curvature, but a class that a word never has leaves a flat direction."""
    random, steps, sums = np.random.default_rng(0), [], rows.Copied.sums
    monkeypatch.setattr(rows.Copied, "sums", lambda *a: steps.append(1) or sums(*a))
    vectors = random.standard_normal((40, 90), np.float32)[random.integers(40, size=400)]
    targets = torch.from_numpy(random.integers(7, size=(3, 400)))
    logistic.solve(Problem(table_of(vectors), torch.arange(400), targets, 7, [*PATH, 1e4]))
    assert len(steps) < 600


def test_a_fit_that_runs_out_of_steps_is_named_by_its_penalty(monkeypatch, caplog):
    monkeypatch.setattr(logistic, "MOST_STEPS", 2)
    vectors, labels = drawn(300, 20, 3, apart=3)
    targets = torch.from_numpy(labels)[None]
    logistic.solve(Problem(table_of(vectors), torch.arange(300), targets, 3, [30, 100]))
    assert "C=30 has not converged in 2 steps" in caplog.text


@pytest.mark.parametrize("objective", ["classes", "multilabel"])
def test_a_fit_that_runs_out_of_steps_is_stored_as_such_and_not_chosen(
    monkeypatch, tmp_path, objective
):
    vectors, labels = drawn(300, 20, 3, apart=6)
    labels = labels if objective == "classes" else np.eye(3, dtype=int)[labels]
    options = {"probe": "logistic", "C": [1e-8, 1], "objective": objective}
    sound = probing.evaluate(vectors, labels, **options)
    assert set(sound.fits.stop) == {"solved"} and sound.recommended.probe.strength == 1

    monkeypatch.setattr(logistic, "MOST_STEPS", 4)
    result = probing.evaluate(vectors, labels, **options)
    fits = result.fits.query("task == 'probing'")
    assert dict(zip(fits.C, fits.stop, strict=True)) == {1e-8: "solved", 1: "unconverged"}
    assert result.recommended.probe.strength == 1e-8
    assert any("did not converge" in line for line in result.warnings)
    Store(tmp_path).write(result._findings.results)
    assert analyse(Store(tmp_path).read().values()).warnings == result._findings.warnings
