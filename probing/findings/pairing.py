"""Sorting results into settings.

`pair` gives every setting that was attempted. `scored` keeps those that have something to report,
and adds one for the mean over several draws of a control.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from probing.core.spec import Fit, Representation, Result
from probing.core.tasks import CONDITIONAL, CONTROL_TASKS, TASKS, counterpart
from probing.findings.settings import Runs, Setting, order
from probing.grouping import group_by

Stored = Mapping[Fit, Runs]  # by the fit with its seed set to 0
OneDraw = tuple[str | None, int | None]  # a control's unit and task seed


def pair(results: Iterable[Result]) -> list[Setting]:
    """Each result is in at least one setting, complete or not."""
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
    """A setting whose controls are incomplete loses them, and keeps its other scores."""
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
    """Only the default baseline joins the other tasks, so no later fit changes what an id means."""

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
