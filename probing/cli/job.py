"""One Hydra job: its config checked and planned, then trained, tracked and shown."""

import math
from pathlib import Path
from statistics import fmean
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from probing.cli.config import Job
from probing.cli.failures import reported
from probing.cli.job_log import start_log, tell
from probing.cli.plan import plan
from probing.cli.sweep_progress import outline
from probing.devices import resolve_device
from probing.engine.execute import execute
from probing.errors import InputError
from probing.printable import visible
from probing.store import record_request
from probing.tracking.runs import check_login
from probing.tracking.trackers import track_job


def plain_values(config: DictConfig) -> dict[str, Any]:
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    return dict(values)


def check_job(config: DictConfig) -> Job:
    job = Job.model_validate(plain_values(config))
    if not job.dry_run:
        check_login(job.logger)
    return job


def run_job(config: DictConfig) -> float:
    hydra = HydraConfig.get()
    folder, swept = Path(hydra.runtime.output_dir), hydra.mode == RunMode.MULTIRUN
    heading = f"Job #{hydra.job.num} ({' '.join(hydra.overrides.task)})" if swept else None
    if heading:
        start_log(visible(heading), hydra.job.num)
    with reported(folder, heading):
        if not swept and hydra.sweeper.get("params") and not _replay(hydra):
            raise InputError("this config sweeps through hydra.sweeper.params: add -m")
        return _run(config, folder, folder.parent if swept else folder)


def _run(config: DictConfig, folder: Path, sweep: Path) -> float:
    job = check_job(config)
    if not job.dry_run:
        resolve_device(job.trainer.accelerator)  # a missing GPU is reported before any work
    planned = plan(job)
    if job.dry_run:
        print(outline([planned]))
        return math.nan
    if not job.trainer.trial:
        record_request(folder, (fit.key for fit in planned.fits))
    with track_job(
        job.logger,
        config=plain_values(config),
        group=sweep.name,
        name=str(folder.relative_to(sweep.parent)),
        folder=job.paths.root,
    ) as tracker:
        results = execute(planned, tracker.watch)
        tracker.finish(results)
    if planned.scanner and job.save_probes:
        _ = planned.scanner.probe  # which is stored as it is trained
    if results:
        from probing.findings import analyse  # pandas is slow to import
        from probing.report.terminal import summary

        tell(summary(analyse(results)))
    if results and job.mistakes:
        from probing.cli.mistakes import list_mistakes  # imports torch

        tell(list_mistakes(planned, results, job.mistakes))
    losses = [r.dev.loss if r.dev else math.inf for r in results if r.fit.task == "probing"]
    return fmean(losses) if losses else math.nan


def _replay(hydra: Any) -> bool:
    """Return whether the overrides settle every swept key, as those that a job saved do."""
    given = {override.partition("=")[0] for override in hydra.overrides.task}
    return given >= set(hydra.sweeper.params)
