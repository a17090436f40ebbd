"""What a report and a training job log to W&B: the answer, whole tables, and a few dev curves."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from math import inf, isfinite
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from probing.core.measures import CRITERIA, MEASURES
from probing.core.records import Result, Scores
from probing.core.solvers import STRENGTHS
from probing.core.spec import Fit
from probing.tracking.runs import LoggerSpec, open_run, tolerated

if TYPE_CHECKING:
    import pandas as pd
    from wandb import Run, Table

    from probing.findings import Findings
    from probing.report.folder import Report

log = logging.getLogger(__name__)

ADVISED_RUNS = 10_000  # a project

# The columns of the criteria table that say what a setting is. The other numbers are its scores:
# one of those in the config would top every ranking of parameter importance.
CONFIG = (
    *("lang", "corpus", "target", "data", "model_labelled_by", "split_seed"),
    *("encoder", "layer", "representation", "pooling", "untrained_seed", "baseline"),
    *("unit", "task_seed", "loss_unit", "layers", "width", "probe_target", "probe_options"),
    *("lr", "weight_decay", "optimizer_target", "optimizer_options"),
    *("max_steps", "patience", "batch_size", "solver", "standardize", "objective", *STRENGTHS),
    *("least_gain", "centred"),
)
RECIPE = ("layer", "layers", "width", "lr", "weight_decay", "max_steps", *STRENGTHS)
SCORES = (
    "dev_loss",
    "dev_acc",
    "compression",
    *(m.column for m in MEASURES.values() if not m.control),
)
X_AXIS = "job_step"


def track_report(spec: LoggerSpec, findings: "Findings", report: "Report", *, folder: Path) -> None:
    """Log the report as one run under `folder`/wandb and, on request, each setting as another."""
    group = f"report_{datetime.now():%Y-%m-%d_%H-%M-%S}"
    config = {"loss_unit": findings.units}
    with open_run(spec, folder, job_type="report", group=group, name=group, config=config) as run:
        if run is None:
            return
        with tolerated("log the report"):
            # After one failure to connect, the settings must not each wait for their own.
            spec = spec.model_copy(update={"offline": run.offline})
            run.summary.update({"fits": len(findings.results), "settings": len(findings.criteria)})
            log_answer(run, findings, folder)
            log_tables(run, {n: t for n, t in report.tables.items() if n != "overview"}, folder)
            _log_media(run, report)
    if spec.settings:
        with tolerated("log the settings"):
            _log_settings(spec, findings, group, folder)


def _log_media(run: "Run", report: "Report") -> None:
    import wandb

    for name, path in list(report.figures.items())[:1]:
        run.log({"main_figure": wandb.Image(str(path), caption=name)})
    # One a step: a list would be cut at 108 images, and wants them all of one size.
    for name, path in report.figures.items():
        run.log({"figures": wandb.Image(str(path), caption=name)})
    page = report.page.read_text(encoding="utf-8")
    run.log({"page": wandb.Html(page, inject=False, data_is_not_path=True)})


def _log_settings(spec: LoggerSpec, findings: "Findings", group: str, folder: Path) -> None:
    from tqdm import tqdm

    from probing.findings.tables import READING

    recipe = (*CONFIG, *READING)
    rows = plain(findings.criteria).to_dict("records")
    if len(rows) > ADVISED_RUNS:
        log.warning(
            f"{len(rows):,} settings are more than the {ADVISED_RUNS:,} runs that W&B advises for "
            "a project; sweep=latest or sweep=DIR gives fewer"
        )
    for row in tqdm(rows, desc="W&B runs", unit=" settings", leave=False, disable=None):
        config = {name: row[name] for name in recipe if name in row}
        scores = {k: v for k, v in row.items() if k not in recipe and isinstance(v, float | bool)}
        with open_run(
            spec, folder, job_type="setting", group=group, name=row["id"], config=config
        ) as run:
            if run is None:
                return
            spec = spec.model_copy(update={"offline": run.offline})
            log_warnings(run, findings.warnings)
            run.log({str(name): value for name, value in scores.items()})


MOST_SITES = 1000  # of a map, in its table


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
            if findings.maps:
                further["sites"] = findings.maps[0].sites[:MOST_SITES].reset_index(drop=True)
            frames |= {name: table for name, table in further.items() if len(table)}
            log_answer(self._run, findings, self._folder)
            log_tables(self._run, frames, self._folder)


def _summary(findings: "Findings") -> dict[str, Any]:
    """Return counts of fits, and the setting with the lowest dev loss with its criteria by unit."""
    summary: dict[str, Any] = {
        "fits": len(findings.results) + len(findings.interventions),
        "diverged": sum(result.stop == "diverged" for result in findings.results),
        "still_improving": sum(result.still_improving for result in findings.results),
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


def plain(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return the frame in Python's types, with None for missing or infinite numbers, for JSON."""
    return frame.astype(object).where(frame.notna() & ~frame.isin([inf, -inf]), None)


def log_tables(run: "Run", frames: Mapping[str, "pd.DataFrame"], folder: Path) -> None:
    """Log each frame as `tables/<name>`. Rows past W&B's limit go to `tables/<name>_2`, etc."""
    import wandb

    most = wandb.Table.MAX_ARTIFACT_ROWS
    for name, frame in frames.items():
        with tolerated(f"log the table {name}"), _whole_and_under(folder):
            for part, start in enumerate(range(0, max(len(frame), 1), most), 1):
                key = f"tables/{name}" if part == 1 else f"tables/{name}_{part}"
                run.log({key: _table(frame.iloc[start : start + most])})


def log_answer(run: "Run", findings: "Findings", folder: Path) -> None:
    """Log the report's first screen. Its sentences are also a table, as no panel shows a string."""
    import pandas as pd

    from probing.report import answers
    from probing.report.catalogue import overview_table

    sentences = list(filter(None, [answers.flag(findings), *answers.sentences(findings)]))
    run.summary.update({"answer": " ".join(sentences)})
    log_warnings(run, findings.warnings)
    said = pd.DataFrame({"answer": [*sentences, *(f"Warning: {w}" for w in findings.warnings)]})
    log_tables(run, {"answer": said, "overview": overview_table(findings)}, folder)


def log_warnings(run: "Run", warnings: Sequence[str]) -> None:
    """Log the warnings in the run's summary, beside the numbers that they are about."""
    run.summary.update({"warning_count": len(warnings), "warnings": "\n".join(warnings)})


def _table(frame: "pd.DataFrame") -> "Table":
    import wandb

    rows = plain(frame).to_numpy().tolist()
    # W&B infers a type from each cell in turn, which is most of its time. One a column will do.
    sample = [
        next((v for v in column if v is not None), None) for column in zip(*rows, strict=True)
    ]
    table = wandb.Table(columns=list(frame.columns), data=[sample] if rows else [])
    table.data = rows
    return table


@contextmanager
def _whole_and_under(folder: Path) -> Iterator[None]:
    """Override two process-wide defaults, while a table is logged.

    A table is saved twice. The run's copy is silently cut at 10,000 rows. The artifact's copy
    waits for its upload in the home folder, which a cluster's nodes may not share or keep.
    """
    import wandb

    rows, chosen = wandb.Table.MAX_ROWS, "WANDB_DATA_DIR" in os.environ
    wandb.Table.MAX_ROWS = wandb.Table.MAX_ARTIFACT_ROWS
    os.environ.setdefault("WANDB_DATA_DIR", str(folder / "wandb"))
    try:
        yield
    finally:
        wandb.Table.MAX_ROWS = rows
        if not chosen:
            del os.environ["WANDB_DATA_DIR"]
