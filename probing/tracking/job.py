"""One run for each training job, with a few dev curves however many probes it trains."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from math import isfinite
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from probing.core.measures import CRITERIA, MEASURES
from probing.core.solvers import STRENGTHS
from probing.core.spec import Fit, Result, Scores
from probing.tracking.runs import LoggerSpec, open_run, tolerated
from probing.tracking.tables import log_answer, log_tables, plain

if TYPE_CHECKING:
    from wandb import Run

    from probing.findings import Findings

RECIPE = ("layer", "layers", "width", "lr", "weight_decay", "max_steps", *STRENGTHS)
SCORES = (
    "dev_loss",
    "dev_acc",
    "compression",
    *(m.column for m in MEASURES.values() if not m.control),
)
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


class Tracker:
    """The logger of one job's curves and results. With no run, it does nothing."""

    def __init__(self, run: "Run | None", folder: Path) -> None:
        self._run, self._folder = run, folder
        self._curves: Curves | None = Curves()

    def watch(self, step: int, dev: dict[Fit, Scores]) -> None:
        """Log a point of the dev curves: what a bank has just measured, at its own step."""
        if self._run is None or self._curves is None:
            return
        curves, self._curves = self._curves, None  # a failure warns once, not at every epoch
        with tolerated("log the dev curves"):
            self._run.log(curves.point(step, dev))
            self._curves = curves

    def finish(self, results: list[Result]) -> None:
        """Log the job's fits and criteria, whether it trained them or found them stored."""
        if self._run is None:
            return
        with tolerated("log the results"):
            from probing.findings import analyse

            findings = analyse(results)
            self._run.summary.update(_summary(findings))
            frames = {"fits": findings.fits, "criteria": findings.criteria}
            further = {"ablation": findings.ablation, "erasure": findings.erasure}
            frames |= {name: table for name, table in further.items() if len(table)}
            log_answer(self._run, findings, self._folder)
            log_tables(self._run, frames, self._folder)


def _summary(findings: "Findings") -> dict[str, Any]:
    """Return counts of fits, and the setting with the lowest dev loss with its criteria by unit."""
    from probing.findings.tables import still_improving

    summary: dict[str, Any] = {
        "fits": len(findings.results) + len(findings.ablations),
        "diverged": sum(result.stop == "diverged" for result in findings.results),
        "still_improving": sum(map(still_improving, findings.results)),
    }
    if findings.leaders:
        rows = {row["id"]: row for row in plain(findings.criteria).to_dict("records")}
        leader = findings.leader
        summary |= {
            f"best/{name}": rows[leader.setting.id].get(name) for name in (*RECIPE, *SCORES)
        }
        for group in findings.distinct_groups:
            if group.first.unit and (member := group.with_recipe(leader.fit)):
                names = (*CRITERIA, *(f"{name}_inflated" for name in CRITERIA))
                row = rows[member.setting.id]
                summary |= {f"best/{group.first.unit}/{name}": row[name] for name in names}
    return {key: value for key, value in summary.items() if value is not None}


@contextmanager
def track_job(
    spec: LoggerSpec, *, config: dict[str, Any], group: str, name: str, folder: Path
) -> Iterator[Tracker]:
    """Open the job's run under `folder`/wandb. It ends with the block, as failed if that raises."""
    with open_run(spec, folder, job_type="train", group=group, name=name, config=config) as run:
        if run is not None:
            with tolerated("set the curves' axis"):
                run.define_metric("dev/*", step_metric=X_AXIS)
        yield Tracker(run, folder)
