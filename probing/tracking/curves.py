"""A job's dev scores as a few curves, however many banks and probes it trains."""

from collections import defaultdict
from math import isfinite
from statistics import fmean

from probing.core.spec import Fit, Scores

X_AXIS = "job_step"


class Curves:
    """A job's dev curves. Banks lie end to end on one axis, as each counts its steps from zero."""

    def __init__(self) -> None:
        self._bank = self._bank_step = self._earlier_steps = 0
        # A probe that has stopped keeps its last scores, or the mean would jump as it left.
        self._latest: dict[Fit, Scores] = {}

    def point(self, step: int, dev: dict[Fit, Scores]) -> dict[str, float]:
        # The step alone cannot tell: a bank that resumes starts in the middle.
        if step <= self._bank_step or self._latest.keys().isdisjoint(dev):
            self._bank += 1
            self._earlier_steps += self._bank_step
            self._latest = {}
        self._bank_step = step
        self._latest |= dev

        by_task = defaultdict(list)
        for fit, scores in self._latest.items():
            if isfinite(scores.loss):
                by_task[f"{fit.task}_{fit.unit}" if fit.unit else fit.task].append(scores)
        point: dict[str, float] = {
            X_AXIS: self._earlier_steps + step,
            "bank": self._bank,
            "bank_step": step,
        }
        for task, found in by_task.items():
            point[f"dev/{task}/loss"] = fmean(scores.loss for scores in found)
            point[f"dev/{task}/lowest_loss"] = min(scores.loss for scores in found)
            point[f"dev/{task}/acc"] = fmean(scores.accuracy for scores in found)
        return point
