"""Pairing fits into settings: each probing recipe, less its seed, with the fits that go with it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from math import inf
from typing import TypeVar

from probing.spec import CONTROLS, Fit, Representation, Result, Summary, Task, Unit, digest

TRIPLE: tuple[Task, ...] = ("probing", *CONTROLS)
CONDITIONAL: tuple[Task, ...] = ("baseline", "conditional")

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
Runs = Mapping[int, Result]  # by seed


@dataclass(frozen=True, eq=False)
class Setting:
    """One recipe under one draw of the controls; `unit` is None where there are no controls."""

    fit: Fit  # the probing fit, with its seed set to 0
    unit: Unit | None
    task_seed: int | None
    runs: Mapping[Task, Runs]  # only tasks with a stored fit, diverged or not
    baseline: Representation | None = None
    extra: bool = False  # holds only conditional fits, on a baseline other than the lowest layer

    @cached_property
    def id(self) -> str:
        # The letter keeps YAML and spreadsheets from reading an id such as 12e3 as a number.
        baseline = asdict(self.baseline) if self.baseline and self.extra else None
        return "s" + digest([self.fit.key, self.unit, self.task_seed, baseline])[:10]

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """The seeds behind the probing scores and the criteria."""
        return self.finished(*TRIPLE) if self.unit else self.finished("probing")

    @property
    def summary(self) -> Summary:
        return next(result for runs in self.runs.values() for result in runs.values()).summary

    def finished(self, *tasks: Task) -> tuple[int, ...]:
        """The seeds that every one of `tasks` has a usable result for."""
        usable = [
            {seed for seed, result in self.runs.get(task, {}).items() if result.stop != "diverged"}
            for task in tasks
        ]
        return tuple(sorted(set.intersection(*usable)))


@dataclass(frozen=True)
class Gap:
    """A fit that a setting needs and has no scores for."""

    setting: Setting
    task: Task
    seed: int
    reason: str  # "not run" or "diverged"


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def order(fit: Fit) -> tuple[object, ...]:
    """A total order that puts simpler and shorter fits first, so that ties go to them."""
    data, vectors, probe = fit.data, fit.representation, fit.probe
    return (
        (data.lang, data.corpus, data.target, data.digest, data.labeller, str(data.split_seed)),
        (not vectors.encoder, vectors.encoder, vectors.revision, str(vectors.untrained_seed)),
        (vectors.pooling, -1 if vectors.layer is None else vectors.layer, vectors.width),
        (probe.layers, probe.width, fit.max_steps or inf),
        (fit.optimizer.weight_decay, fit.optimizer.lr),
        fit.key,
    )


def pair(results: Iterable[Result]) -> list[Setting]:
    """Every setting that was attempted, complete or not. Each result is in at least one."""
    stored: dict[Fit, dict[int, Result]] = defaultdict(dict)
    for result in results:
        stored[replace(result.fit, seed=0)][result.fit.seed] = result

    recipes = group_by(stored, _probing_fit)
    # These tasks are shared between representations, so they do not say which one was meant.
    shared = ("control_function", "baseline")
    settings = [
        setting
        for fit, members in recipes.items()
        if any(member.task not in shared for member in members)
        for setting in _attempts(fit, members, stored, recipes)
    ]
    used = {_unseeded(runs) for setting in settings for runs in setting.runs.values()}
    settings += [
        Setting(_probing_fit(fit), fit.unit, fit.task_seed, {fit.task: runs})
        for fit, runs in stored.items()
        if fit.task in shared and fit not in used
    ]
    return sorted(settings, key=lambda s: (order(s.fit), s.extra, s.unit or "", s.task_seed or 0))


def scored(attempts: Sequence[Setting]) -> list[Setting]:
    """The settings that have something to report. One whose controls are incomplete loses them."""
    settings = []
    for siblings in group_by(attempts, lambda s: (s.fit, s.baseline)).values():
        kept = [setting for setting in siblings if setting.unit and setting.seeds]
        for setting in siblings:
            coded = bool(setting.finished("codelength"))
            if coded and all(other.task_seed != setting.task_seed for other in kept):
                kept.append(_without_controls(setting, setting.task_seed))
        plain = _without_controls(siblings[0], None)
        if not kept and (plain.seeds or plain.finished(*CONDITIONAL)):
            kept.append(plain)
        settings += kept
    return settings


def gaps(attempts: Sequence[Setting]) -> list[Gap]:
    """What each setting lacks, given the seeds that were run on its data and representation."""
    found = []
    for siblings in group_by(attempts, lambda s: (s.fit.data, s.fit.representation)).values():
        seeds = {
            seed
            for setting in siblings
            for task, runs in setting.runs.items()
            for seed in runs
            if task != "control_function" or len(setting.runs) == 1
        }
        for setting in siblings:
            needed = set(setting.runs)
            for tasks in (TRIPLE, CONDITIONAL):
                if needed.intersection(tasks):
                    needed.update(tasks)
            for task in sorted(needed):
                for seed in sorted(seeds.difference(setting.finished(task))):
                    ran = seed in setting.runs.get(task, {})
                    found.append(Gap(setting, task, seed, "diverged" if ran else "not run"))
    return found


def _unseeded(runs: Runs) -> Fit:
    return replace(next(iter(runs.values())).fit, seed=0)


def _probing_fit(fit: Fit) -> Fit:
    return fit if fit.task == "probing" else fit.counterpart("probing")


def _without_controls(setting: Setting, task_seed: int | None) -> Setting:
    runs = {task: runs for task, runs in setting.runs.items() if task not in CONTROLS}
    return replace(setting, unit=None, task_seed=task_seed, runs=runs)


def _attempts(
    fit: Fit, members: list[Fit], stored: Mapping[Fit, Runs], recipes: Mapping[Fit, list[Fit]]
) -> list[Setting]:
    draws = {(member.unit, member.task_seed) for member in members if member.task == "control_task"}
    if not draws and fit in stored:
        functions = recipes.get(replace(fit, representation=fit.representation.randomised()), [])
        draws = {(function.unit, function.task_seed) for function in functions}
    coded = {member.task_seed for member in members if member.task == "codelength"}
    draws |= {(None, seed) for seed in coded - {seed for _, seed in draws}}
    baselines = sorted(
        {member.baseline for member in members if member.baseline},
        key=lambda vectors: (vectors.layer or 0, repr(vectors)),
    )

    def gather(
        tasks: Iterable[Task],
        unit: Unit | None,
        task_seed: int | None,
        baseline: Representation | None,
    ) -> dict[Task, Runs]:
        fits = [
            fit.counterpart(t, unit=unit, task_seed=task_seed, baseline=baseline) for t in tasks
        ]
        return {wanted.task: stored[wanted] for wanted in fits if wanted in stored}

    lowest = baselines[0] if baselines else None
    tasks: tuple[Task, ...] = (*TRIPLE, "codelength", *(CONDITIONAL if lowest else ()))
    return [
        Setting(fit, unit, task_seed, gather(tasks, unit, task_seed, lowest), lowest)
        for unit, task_seed in draws or {(None, None)}
    ] + [
        Setting(fit, None, None, gather(CONDITIONAL, None, None, other), other, extra=True)
        for other in baselines[1:]
    ]
