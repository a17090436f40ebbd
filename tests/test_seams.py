"""Each kind that docs/architecture.md says how to add, added as it says."""

import sys
from functools import partial
from types import ModuleType

import numpy as np
import pytest
import torch
from scipy import special
from sklearn.linear_model import LinearRegression
from sklearn.metrics import brier_score_loss, log_loss

import probing
from probing.core.controls import CONTROLS, Control
from probing.core.measures import MEASURES, Measure
from probing.core.measures.measure import by_block, jackknife
from probing.core.objectives import OBJECTIVES, Objective
from probing.core.solvers import SOLVERS, Solver
from probing.training.solvers.linear import Solution, train_linear

VECTORS = np.random.default_rng(0).standard_normal((600, 4))
LABELS, SPLITS = VECTORS[:, 0] > VECTORS[:, 1] ** 2, np.repeat(["train", "dev", "test"], 200)


def test_a_measure(monkeypatch):
    def brier(scored, blocks):
        errors = (special.softmax(scored.outputs, 1)[:, 1:] - scored.labels[:, None]) ** 2
        sums = by_block(errors, blocks), by_block(np.ones_like(errors), blocks)
        return jackknife(np.divide, *sums, support=len(blocks))

    monkeypatch.setitem(MEASURES, "brier", Measure("brier", "Brier score", "", 0, 1, compute=brier))
    result = probing.evaluate(VECTORS, LABELS, splits=SPLITS, probe="logistic", C=1)
    (row,) = result.criteria.itertuples()
    theirs = brier_score_loss(
        LABELS[400:], result.recommended.model.predict_proba(VECTORS[400:])[:, 1]
    )
    assert row.test_brier_low < row.test_brier == pytest.approx(theirs)


def test_a_control(monkeypatch):
    class Flipped(Control):
        def labels(self, examples, objective, seed):
            return 1 - examples.labels

    monkeypatch.setitem(CONTROLS, "flipped", Flipped())
    choice = probing.evaluate(VECTORS, LABELS, probe="logistic", controls="flipped").recommended
    assert choice.test["t_ent"].value == pytest.approx(0, abs=1e-4)


def test_an_objective(monkeypatch, tmp_path):
    class Flags(Objective):
        def encode(self, values, name):
            return ("a", "b"), np.array(values, np.float32)

        def fault(self, train, names):
            return None

        def prior(self, train, outputs):
            return special.logit(train.mean(0))

        def losses(self, scored, dev):
            return np.logaddexp(0, scored.outputs * (1 - 2 * scored.labels)).sum(-1)

        def training_loss(self, outputs, targets):
            return torch.binary_cross_entropy_with_logits(outputs, targets).sum(1).mean()

        def gradient(self, outputs, targets):
            return (outputs.sigmoid() - targets.mT) / outputs.shape[2]

        def draw_like(self, examples, count, generator):
            return generator.choice(examples.labels[examples.splits["train"]], count)

    monkeypatch.setitem(OBJECTIVES, "flags", Flags())
    flags, options = VECTORS[:, :2] > 0, {"layers": 0, "lr": 0.05, "max_steps": 100, "seeds": 1}
    result = probing.evaluate(VECTORS, flags, splits=SPLITS, objective="flags", **options)
    chances = special.expit(result.recommended.model.predict(VECTORS[400:]))
    theirs = sum(log_loss(flags[400:, at], chances[:, at]) for at in (0, 1))
    assert result.recommended.test["loss"].value == pytest.approx(theirs, abs=1e-5)
    assert "are decodable" in result.report(tmp_path / "page.html").read_text("utf-8")


def test_a_solver(monkeypatch):
    def solve(problem):
        rows = torch.nn.functional.pad(problem.table[problem.examples], (0, 1), value=1)
        found = (rows.pinverse() @ problem.targets).mT[:, None]
        return Solution(found[..., :-1], found[..., -1])

    module = ModuleType("exact")
    module.train = partial(train_linear, solve)
    monkeypatch.setitem(sys.modules, "probing.training.solvers.exact", module)
    monkeypatch.setitem(SOLVERS, "exact", Solver("exact", "numbers"))
    values = np.exp(VECTORS[:, 0])
    choice = probing.evaluate(
        VECTORS, values, splits=SPLITS, probe="exact", objective="numbers"
    ).recommended
    theirs = LinearRegression().fit(VECTORS[:200], values[:200])
    assert (choice.name, choice.model.direction) == ("exact", pytest.approx(theirs.coef_, abs=1e-4))
