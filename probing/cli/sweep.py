"""A sweep: every job is checked and planned before the first is launched."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import CompactHydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from probing.cli.job import check_job, compact_errors
from probing.errors import InputError
from probing.jobs.overview import distinct, outline
from probing.jobs.plan import plan
from probing.jobs.progress import show_progress
from probing.store import record_request


def run_sweep(
    overrides: Sequence[list[str]], config: DictConfig, context: HydraContext, launcher: Launcher
) -> list[JobReturn]:
    with compact_errors():
        configs = [context.config_loader.load_sweep_config(config, each) for each in overrides]
        grid = config.hydra.sweeper.params
        if any(each.hydra.sweeper.params != grid for each in configs):
            raise InputError("each experiment has a grid of its own: run one a command")
        jobs = [check_job(each) for each in configs]
        plans = [plan(job) for job in jobs]
        kept = distinct(plans)
        overrides, plans = [overrides[at] for at in kept], [plans[at] for at in kept]
        print(outline(plans), flush=True)
        if all(job.dry_run for job in jobs):
            return []
        folder = Path(config.hydra.sweep.dir)
        record_request(folder, dict.fromkeys(fit.key for each in plans for fit in each.fits))
        OmegaConf.save(config, folder / "multirun.yaml")
        with show_progress(plans):
            try:
                returns = list(launcher.launch(overrides, initial_job_idx=0))
            except Exception as error:  # a refused submission or a killed worker, not a job's own
                raise CompactHydraException(
                    f"The launcher stopped with {type(error).__name__}: {error}\n"
                    "Finished fits are kept, and the same command carries on."
                ) from error

    failures = [
        f"  #{number} {' '.join(job.overrides or [])}\n    {_cause(job._return_value)}"
        for number, job in enumerate(returns)
        if job.status != JobStatus.COMPLETED
    ]
    if failures:
        heading = f"{len(failures)} of {len(returns)} jobs failed; their logs are in {folder}"
        raise CompactHydraException("\n".join([heading, *failures]))
    return returns


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, CompactHydraException) else repr(error)
