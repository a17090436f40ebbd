"""The runs of analyze.py: one for the report and, on request, one for each setting."""

import logging
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from probing.core.solvers import STRENGTHS
from probing.tracking.runs import LoggerSpec, open_run, tolerated
from probing.tracking.tables import log_answer, log_tables, log_warnings, plain

if TYPE_CHECKING:
    from wandb import Run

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


def track_report(spec: LoggerSpec, findings: "Findings", report: "Report", *, folder: Path) -> None:
    """Log the report's tables, figures and page, under `folder`/wandb."""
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
