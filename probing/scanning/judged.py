"""Held-out predictions as the scores and intervals that every other result has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Ints, dealt_blocks
from probing.core.measures import MEASURES
from probing.core.objectives import Objective, Outputs
from probing.core.spec import Scores
from probing.findings import scores
from probing.findings.intervals import Estimate, Tally, contrast
from probing.findings.scores import Evidence
from probing.scanning.validation import HeldOut, some_rows
from probing.training.scoring import block_scores, with_statistics


@dataclass(frozen=True, eq=False)
class Judged:
    """One predictor on some rows. Several `runs` are shuffles of the labels, and are averaged."""

    objective: Objective
    runs: Sequence[HeldOut]
    priors: Sequence[HeldOut]  # for each run
    groups: Ints
    f1_without: tuple[int, ...] = ()  # the classes that F1 ignores

    @cached_property
    def scores(self) -> list[Scores]:
        blocks, found = dealt_blocks(self.groups), []
        for run, prior in zip(self.runs, self.priors, strict=True):
            own = block_scores(self.objective, run.predictions, run.losses, prior.losses, blocks)
            level = _levelled(run.predictions.outputs, prior.predictions.outputs)
            scored = replace(run.predictions, f1_without=self.f1_without, levelled=level)
            found.append(with_statistics(own, self.objective, scored, blocks))
        return found

    @cached_property
    def evidence(self) -> Evidence:
        labels = self.runs[0].predictions.labels
        counts = np.bincount(labels).tolist() if self.scores[0].hits else []
        least = self.objective.least_constant_loss(labels)
        return Evidence(len(np.unique(self.groups)), tuple(counts), least)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        own = [name for name, measure in MEASURES.items() if not measure.less]
        names = [n for n in own if all(scores.value(run, n) is not None for run in self.scores)]
        information = self._tally("information").mean
        return {
            name: self.evidence.interval(
                MEASURES[name], self._tally(name), self.scores[0], information
            )
            for name in names
        }

    @property
    def shows_information(self) -> bool:
        values = {name: each.value for name, each in self.estimates.items()}
        return self.evidence.shows_information(self.estimates["information"], values)

    def only(self, rows: NDArray[np.bool_]) -> "Judged":
        runs, priors = (
            [HeldOut(some_rows(run.predictions, rows), run.losses[rows]) for run in own]
            for own in (self.runs, self.priors)
        )
        return replace(self, runs=runs, priors=priors, groups=self.groups[rows])

    def minus(self, other: "Judged", name: str) -> Estimate:
        """Paired, on the same rows."""
        found = contrast([self._tally(name)], [other._tally(name)])
        return self.evidence.difference(MEASURES[name], found, self.scores[0])

    def _tally(self, name: str) -> Tally:
        return scores.tally(self.scores, tuple(range(len(self.runs))), name)


def _levelled(outputs: Outputs, priors: Outputs) -> Outputs | None:
    """A fold whose labels are high was trained on lower ones, so its outputs lie low.

    Pooled as they are, the folds would rank noise clearly below chance. So all get one prior.
    """
    if (priors == priors[0]).all():
        return None
    return np.asarray((outputs - priors.astype(np.float64)) + priors.mean(0))
