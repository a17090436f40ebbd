"""A sweep: every job is checked and planned before the first is launched."""

import time
from pathlib import Path

from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import CompactHydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from probing.cli.config import Job
from probing.cli.failures import RemoteFailures, cause
from probing.cli.job import check_job, plain_values
from probing.cli.launchers import secure_gpus, tie_workers
from probing.cli.overrides import Sweep
from probing.cli.plan import plan
from probing.cli.sweep_progress import SweepProgress, distinct, outline, show_news
from probing.engine.execute import Plan
from probing.engine.values import check_sweep_size
from probing.errors import InputError
from probing.progress import progress_bar
from probing.store import record_request


def run_sweep(
    sweep: Sweep, config: DictConfig, context: HydraContext, launcher: Launcher
) -> list[JobReturn]:
    if sweep.long_lists:
        _check_long_lists(sweep, config, context)
    jobs, plans = _planned(sweep, config, context)
    kept = distinct(plans)
    overrides, plans = [sweep.jobs[at] for at in kept], [plans[at] for at in kept]
    print(outline(plans), flush=True)
    if all(job.dry_run for job in jobs):
        return []
    secure_gpus(launcher, (job.trainer.accelerator for job in jobs))
    folder = Path(config.hydra.sweep.dir)
    folder.mkdir(parents=True, exist_ok=True)
    if wanted := [fit.key for each in plans if not each.trainer.trial for fit in each.fits]:
        record_request(folder, dict.fromkeys(wanted))
    OmegaConf.save(config, folder / "multirun.yaml")
    tie_workers(launcher)
    unseen = [RemoteFailures(folder)] if "submitit" in type(launcher).__module__ else []
    with show_news(SweepProgress(plans, time.monotonic()), *unseen):
        try:
            returns = list(launcher.launch(overrides, initial_job_idx=0))
        except Exception as error:  # a refused submission or a killed worker, not a job's own
            raise CompactHydraException(
                f"The launcher stopped with {type(error).__name__}: {error}\n"
                "Finished fits are kept, and the same command carries on."
            ) from error

    failures = [
        f"  #{number} {' '.join(job.overrides or [])}\n    {cause(job._return_value)}"
        for number, job in enumerate(returns)
        if job.status != JobStatus.COMPLETED
    ]
    if failures:
        heading = f"{len(failures)} of {len(returns)} jobs failed; their logs are in {folder}"
        raise CompactHydraException("\n".join([heading, *failures]))
    return returns


def _check_long_lists(sweep: Sweep, config: DictConfig, context: HydraContext) -> None:
    """Plan the first job with its long lists put in afterwards, so that a refusal is quick."""
    rest = [o for o in sweep.jobs[0] if o.partition("=")[0].lstrip("+") not in sweep.long_lists]
    values = plain_values(context.config_loader.load_sweep_config(config, rest))
    for key, listed in sweep.long_lists.items():
        group, _, name = key.rpartition(".")
        (values.setdefault(group, {}) if group else values)[name] = listed
    check_sweep_size(len(sweep.jobs), len(plan(Job.model_validate(values)).fits))


def _planned(
    sweep: Sweep, config: DictConfig, context: HydraContext
) -> tuple[list[Job], list[Plan]]:
    def checked(number: int) -> Job:
        own = context.config_loader.load_sweep_config(config, sweep.jobs[number])
        if own.hydra.sweeper.params != config.hydra.sweeper.params:
            raise InputError("each experiment has a grid of its own: run one a command")
        return check_job(own)

    order, fits = sweep.telling_first(), 0
    jobs = {number: checked(number) for number in order[:2]}  # before any corpus is read
    plans: dict[int, Plan] = {}
    with progress_bar("Checking", len(order), " jobs", leave=False, disable=None) as bar:
        for number in order:
            jobs[number] = jobs.get(number) or checked(number)
            plans[number] = plan(jobs[number])
            fits += len(plans[number].fits)
            check_sweep_size(len(order), fits / len(plans))
            bar.update()
    return list(jobs.values()), [plans[number] for number in sorted(plans)]
