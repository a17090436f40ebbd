"""The fits that a setting needs and has no scores for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from probing.core.solvers import is_stepped
from probing.core.tasks import TASKS
from probing.findings.settings import Setting
from probing.grouping import group_by


@dataclass(frozen=True)
class Gap:
    setting: Setting
    task: str
    seed: int
    reason: str  # "not run" or "diverged"


def gaps(attempts: Sequence[Setting]) -> Iterator[Gap]:
    """Yield the missing fits. A setting should have every seed run on its data and layer."""
    alike = group_by(attempts, lambda s: (s.fit.data, s.fit.representation, is_stepped(s.fit)))
    for siblings in alike.values():
        seeds = {
            seed
            for setting in siblings
            for task, runs in setting.runs.items()
            for seed in runs
            if not TASKS[task].random_vectors
            or len(setting.runs) == 1  # it serves other layers too
        }
        for setting in siblings:
            for task in sorted({each for ran in setting.runs for each in TASKS[ran].partners}):
                for seed in sorted(seeds.difference(setting.finished(task))):
                    ran = seed in setting.runs.get(task, {})
                    yield Gap(setting, task, seed, "diverged" if ran else "not run")
