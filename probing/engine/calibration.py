"""Turning raw scores of two classes into log odds, on rows that their probe was not trained on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from probing.core.examples import Floats, Ints
from probing.core.objectives import Outputs, Predictions
from probing.engine.design import Round, Trial

_LEAST_SLOPE = 1e-2  # keeps the ranking of a probe that has found nothing
_MOST_STEPS = 50


class Line(NamedTuple):
    """The map from a raw score to log odds."""

    slope: float
    shift: float

    def __call__(self, outputs: Outputs) -> Outputs:
        return np.asarray(self.slope * outputs + np.array([-0.5, 0.5]) * self.shift)


def calibrated(
    found: Mapping[Trial, Predictions], rounds: Sequence[Round]
) -> tuple[dict[Trial, Predictions], list[Line]]:
    """Return all trials' predictions as log odds, and the line of each round.

    A round's line comes from its inner trials, and serves its outer one. A trial that only chooses
    has no inner trials, and sets its own line.
    """
    by_round = [_fitted([found[trial] for trial in each.inner]) for each in rounds]
    lines = {each.outer: line for each, line in zip(rounds, by_round, strict=True)}
    return {
        trial: Predictions((lines.get(trial) or _fitted([own]))(own.outputs), own.labels)
        for trial, own in found.items()
    }, by_round


def _fitted(held_out: Sequence[Predictions]) -> Line:
    scores = np.concatenate([np.diff(each.outputs)[:, 0] for each in held_out])
    return platt(scores.astype(np.float64), np.concatenate([each.labels for each in held_out]))


def platt(scores: Floats, labels: Ints) -> Line:
    """Return the rising line whose log odds fit the labels best (Platt 1999).

    The targets lie a little inside 0 and 1, so that separable classes give a finite slope.
    """
    positives, negatives = labels.sum(), len(labels) - labels.sum()
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    columns = np.column_stack([scores, np.ones(len(scores))])
    flat = np.array([0, special.logit(targets.mean())])

    def loss(line: Floats) -> float:
        odds = columns @ line
        return float((np.logaddexp(0, odds) - targets * odds).sum())

    line = flat
    for _ in range(_MOST_STEPS):  # Newton's method, with a step halved until it helps
        chances, before = special.expit(columns @ line), loss(line)
        hessian = (columns.T * (chances * (1 - chances))) @ columns + 1e-9 * np.eye(2)
        step = np.linalg.solve(hessian, columns.T @ (targets - chances))
        while np.abs(step).max() > 1e-6 and loss(line + step) > before:
            step /= 2
        line = line + step
        if not np.abs(step).max() > 1e-6:
            break
    return Line(*map(float, line)) if line[0] > _LEAST_SLOPE else Line(_LEAST_SLOPE, float(flat[1]))
