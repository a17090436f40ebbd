"""A setting: a probing recipe less its seed, with the fits of every task that go with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import fmean
from typing import NamedTuple

from probing.core.solvers import SOLVERS
from probing.core.spec import Fit, Representation, Result, Summary, digest, plain
from probing.core.tasks import TRIPLE
from probing.findings.models import natural

Runs = Mapping[int, Result]  # by seed


class Draw(NamedTuple):
    """Which controls: their unit (None for no controls), and the task seeds that drew them."""

    unit: str | None
    seeds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Setting:
    """One recipe under one draw of the controls or, if `pooled`, under the mean of several."""

    fit: Fit  # the probing fit, with its seed set to 0
    unit: str | None  # None where there are no controls
    task_seed: int | None
    runs: Mapping[str, Runs]  # by task; only those with a stored fit, diverged or not
    baseline: Representation | None = None
    extra: bool = False  # holds only conditional fits, on a baseline other than the default
    draws: tuple["Setting", ...] = ()  # this recipe under each draw of this unit, if several

    @property
    def pooled(self) -> bool:
        return bool(self.draws) and self.task_seed is None

    @property
    def averaged(self) -> tuple["Setting", ...]:
        """The draws whose controls its criteria are the mean over."""
        return self.draws if self.pooled else (self,)

    @cached_property
    def draw(self) -> Draw:
        return Draw(self.unit, tuple(s.task_seed for s in self.averaged if s.task_seed is not None))

    @cached_property
    def id(self) -> str:
        # The letter keeps YAML and spreadsheets from reading an id such as 12e3 as a number.
        baseline = plain(self.baseline.keyed()) if self.extra and self.baseline else None
        drawn = self.draw.seeds if self.pooled else self.task_seed
        return "s" + digest([self.fit.key, self.unit, drawn, baseline])[:10]

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """The seeds behind the probing scores and the criteria."""
        return self.finished(*TRIPLE) if self.unit else self.finished("probing")

    def dev_loss(self, task: str = "probing") -> float:
        """Over all of the task's own seeds, so that no control has a say in it."""
        runs = self.runs.get(task, {}).values()
        return fmean([run.dev.loss for run in runs if run.dev] or [inf])

    @property
    def any_result(self) -> Result:
        return next(result for runs in self.runs.values() for result in runs.values())

    @property
    def summary(self) -> Summary:
        return self.any_result.summary

    def finished(self, *tasks: str) -> tuple[int, ...]:
        """The seeds that every one of `tasks` has a usable result for."""
        usable = [
            {seed for seed, result in draw.runs.get(task, {}).items() if result.stop != "diverged"}
            for task in tasks
            for draw in self.averaged
        ]
        return tuple(sorted(set.intersection(*usable)))

    def diverged(self, *tasks: str) -> bool:
        runs = (draw.runs.get(task, {}) for task in tasks for draw in self.averaged)
        return any(result.stop == "diverged" for each in runs for result in each.values())


def order(fit: Fit) -> tuple[object, ...]:
    """A total order that puts simpler and shorter fits first, so that ties go to them."""
    data, vectors, probe = fit.data, fit.representation, fit.probe
    path = SOLVERS[probe.solver].path
    weaker = -1 if path and path[0] > path[-1] else 1  # paths run from strong penalties to weak
    return (
        (data.lang, data.corpus, data.target, data.digest, data.labeller, str(data.split_seed)),
        (not vectors.encoder, natural(vectors.encoder)),
        (natural(vectors.revision_name), vectors.revision),
        -1 if vectors.untrained_seed is None else vectors.untrained_seed,
        (vectors.pooling, -1 if vectors.layer is None else vectors.layer, vectors.width),
        (probe.layers, probe.width, probe.solver, weaker * (probe.strength or 0)),
        (fit.max_steps or inf, fit.optimizer.weight_decay, fit.optimizer.lr),
        fit.key,
    )
