"""The runs of analyze.py."""

from pathlib import Path
from typing import TYPE_CHECKING

from probing.tracking.options import LoggerSpec
from probing.tracking.runs import open_run, tolerated

if TYPE_CHECKING:
    from probing.analysis import Analysis, Report


def track_report(spec: LoggerSpec, analysis: "Analysis", report: "Report", *, folder: Path) -> None:
    with open_run(spec, folder, job_type="report", group="report", name="report", config={}) as run:
        if run is not None:
            with tolerated("log the report"):
                run.log({"fits": len(analysis.results), "figures": len(report.figures)})
