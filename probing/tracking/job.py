"""One run for each training job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from probing.spec import Fit, Result, Scores
from probing.tracking.options import LoggerSpec
from probing.tracking.runs import open_run, tolerated

if TYPE_CHECKING:
    from wandb import Run


class Tracker:
    def __init__(self, run: "Run | None") -> None:
        self._run = run

    def watch(self, step: int, dev: dict[Fit, Scores]) -> None:
        if self._run is not None:
            with tolerated("log the dev curves"):
                self._run.log({"step": step, "loss": fmean(s.loss for s in dev.values())})

    def finish(self, results: list[Result]) -> None:
        if self._run is not None:
            with tolerated("log the results"):
                self._run.log({"fits": len(results)})


@contextmanager
def track_job(
    spec: LoggerSpec, *, config: dict[str, Any], group: str, name: str, folder: Path
) -> Iterator[Tracker]:
    with open_run(spec, folder, job_type="train", group=group, name=name, config=config) as run:
        yield Tracker(run)
