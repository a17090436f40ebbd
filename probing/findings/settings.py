"""Settings, and sorting results into them.

A setting is a probing recipe less its seed, with the fits of every task that go with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from statistics import fmean
from typing import NamedTuple

from probing.core.records import Result, Summary
from probing.core.solvers import SOLVERS
from probing.core.spec import Fit, Representation, digest, plain
from probing.core.tasks import CONDITIONAL, CONTROL_TASKS, TASKS, TRIPLE, counterpart
from probing.findings.models import natural
from probing.grouping import group_by

Runs = Mapping[int, Result]  # by seed
Stored = Mapping[Fit, Runs]  # by the fit with its seed set to 0
OneDraw = tuple[str | None, int | None]  # a control's unit and task seed


class Draw(NamedTuple):
    """Which controls: their unit (None for no controls), and the task seeds that drew them."""

    unit: str | None
    seeds: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Setting:
    """The fits of one recipe, under one draw of the controls or the mean of several (`pooled`)."""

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
        """Return a task's mean dev loss over all its own seeds, so that no control has a say."""
        runs = self.runs.get(task, {}).values()
        return fmean([run.dev.loss for run in runs if run.dev] or [inf])

    @property
    def any_result(self) -> Result:
        return next(result for runs in self.runs.values() for result in runs.values())

    @property
    def summary(self) -> Summary:
        return self.any_result.summary

    def finished(self, *tasks: str) -> tuple[int, ...]:
        """Return the seeds for which every one of `tasks` has a usable result."""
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
    """Return a sorting key that puts simpler and shorter fits first, so that ties go to them."""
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


def pair(results: Iterable[Result]) -> list[Setting]:
    """Sort results into settings. Each result is in at least one, complete or not."""
    stored: dict[Fit, dict[int, Result]] = defaultdict(dict)
    for result in results:
        stored[replace(result.fit, seed=0)][result.fit.seed] = result
    by_recipe = group_by(stored, _probing_fit)

    settings: list[Setting] = []
    for recipe, fits in by_recipe.items():
        if not all(TASKS[fit.task].shared for fit in fits):
            on_random = replace(recipe, representation=recipe.representation.randomised())
            draws = _draws(fits, by_recipe.get(on_random, []) if recipe in stored else [])
            settings += _settings_of(recipe, draws, fits, stored)

    # A shared fit that no recipe has claimed stands alone.
    claimed = {id(runs) for setting in settings for runs in setting.runs.values()}
    settings += [
        Setting(_probing_fit(fit), fit.unit, fit.task_seed, {fit.task: runs})
        for fit, runs in stored.items()
        if TASKS[fit.task].shared and id(runs) not in claimed
    ]
    return sorted(settings, key=lambda s: (order(s.fit), s.extra, s.unit or "", s.task_seed or 0))


def scored(attempts: Sequence[Setting]) -> list[Setting]:
    """Keep the settings that have scores. One whose controls are incomplete loses those."""
    settings: list[Setting] = []
    for siblings in group_by(attempts, lambda s: (s.fit, s.baseline)).values():
        controlled = [setting for setting in siblings if setting.unit and setting.seeds]
        kept = list(_with_pooled_draws(controlled))
        for setting in siblings:
            coded = bool(setting.finished("codelength"))
            if coded and all(other.task_seed != setting.task_seed for other in kept):
                kept.append(_without_controls(setting, setting.task_seed))
        bare = _without_controls(siblings[0], None)
        if not kept and (bare.seeds or bare.finished(*CONDITIONAL)):
            kept.append(bare)
        settings += kept
    return settings


def _probing_fit(fit: Fit) -> Fit:
    return fit if fit.task == "probing" else counterpart(fit, "probing")


def _draws(fits: Sequence[Fit], functions: Sequence[Fit]) -> set[OneDraw]:
    """Control tasks say which controls a recipe was given; failing those, control functions."""
    tasks = [fit for fit in fits if TASKS[fit.task].random_labels]
    draws = {(fit.unit, fit.task_seed) for fit in tasks or functions}
    coded = {fit.task_seed for fit in fits if TASKS[fit.task].online}
    draws |= {(None, seed) for seed in coded - {seed for _, seed in draws}}
    return draws or {(None, None)}


def _settings_of(
    recipe: Fit, draws: Iterable[OneDraw], fits: Sequence[Fit], stored: Stored
) -> Iterator[Setting]:
    """Yield a recipe's settings. Only the default baseline joins the other tasks, so ids hold."""

    def runs(
        tasks: Iterable[str], draw: OneDraw, baseline: Representation | None
    ) -> dict[str, Runs]:
        wanted = (
            counterpart(recipe, task, unit=draw[0], task_seed=draw[1], baseline=baseline)
            for task in tasks
        )
        return {fit.task: stored[fit] for fit in wanted if fit in stored}

    baselines = sorted(
        {f.baseline for f in fits if f.baseline}, key=lambda b: (b.layer or 0, repr(b))
    )
    default = baselines.pop(0) if baselines and not baselines[0].layer else None
    tasks = [name for name, task in TASKS.items() if default or not task.needs_baseline]
    for draw in draws:
        if found := runs(tasks, draw, default):
            yield Setting(recipe, *draw, found, default)
    for other in baselines:
        yield Setting(recipe, None, None, runs(CONDITIONAL, (None, None), other), other, extra=True)


def _with_pooled_draws(settings: Sequence[Setting]) -> Iterator[Setting]:
    for own in group_by(settings, lambda setting: setting.unit).values():
        runs = {task: runs for task, runs in own[0].runs.items() if not TASKS[task].online}
        pooled = replace(own[0], task_seed=None, runs=runs, draws=tuple(own))
        if len(own) > 1 and pooled.seeds:
            yield pooled
            yield from (replace(setting, draws=pooled.draws) for setting in own)
        else:
            yield from own


def _without_controls(setting: Setting, task_seed: int | None) -> Setting:
    runs = {task: runs for task, runs in setting.runs.items() if task not in CONTROL_TASKS}
    return replace(setting, unit=None, task_seed=task_seed, runs=runs)
