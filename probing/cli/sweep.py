"""A sweep: every job is checked and planned before any is launched, and one answer ends it."""

import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import CompactHydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from tqdm.contrib.logging import logging_redirect_tqdm

from probing.cli.config import Job
from probing.cli.failures import RemoteFailures, cause
from probing.cli.job import check_job, plain_values
from probing.cli.job_log import keep_jobs_quiet, launcher_quiet
from probing.cli.launchers import secure_gpus, tie_workers
from probing.cli.overrides import Sweep
from probing.cli.plan import plan
from probing.cli.sweep_progress import SweepProgress, distinct, outline, show_news
from probing.engine.execute import Plan, open_store
from probing.engine.values import check_sweep_size
from probing.errors import InputError
from probing.printable import visible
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
    if several := len(plans) > 1:
        keep_jobs_quiet(config)
    logs = folder / "*" / f"{config.hydra.job.name}.log"
    print(visible(f"Each job's log and tables: {logs}"), flush=True)
    unseen = [RemoteFailures(folder)] if "submitit" in type(launcher).__module__ else []
    with launcher_quiet(), show_news(SweepProgress(plans, time.monotonic()), *unseen):
        try:
            returns = list(launcher.launch(overrides, initial_job_idx=0))
        except Exception as error:  # a refused submission or a killed worker, not a job's own
            raise CompactHydraException(
                f"The launcher stopped with {type(error).__name__}: {error}\n"
                "Finished fits are kept, and the same command carries on."
            ) from error

    if several:
        _print_answer(plans, folder)
    failures = [
        f"  #{number} {visible(' '.join(job.overrides or []))}\n    {cause(job._return_value)}"
        for number, job in enumerate(returns)
        if job.status != JobStatus.COMPLETED
    ]
    if failures:
        heading = f"{len(failures)} of {len(returns)} jobs failed; their logs are in {folder}"
        raise CompactHydraException("\n".join([visible(heading), *failures]))
    return returns


def _print_answer(plans: Sequence[Plan], folder: Path) -> None:
    """Print what the jobs found together. If some failed, the answer says that it is incomplete."""
    wanted = {(each.root, fit.key) for each in plans for fit in each.fits if not each.trainer.trial}
    stored = {root: open_store(root).read() for root in {root for root, _ in wanted} if root}
    if not (results := [stored[at][key] for at, key in wanted if at and key in stored[at]]):
        return
    from probing.findings import analyse  # pandas is slow to import
    from probing.report.terminal import sweep_summary

    findings = analyse(results, requests={str(folder): {key for _, key in wanted}})
    print(f"\n{sweep_summary(findings)}\n")
    for root in sorted(stored):
        print(visible(f"For the tables and the page: {_analyze_command(root, folder)}"), flush=True)


def _analyze_command(root: Path, sweep: Path) -> str:
    """Return the command that reports on one sweep, quoted for Hydra and for the shell."""
    script = "python analyze.py" if sys.argv[0].endswith(".py") else "probing-analyze"
    values = {"sweep": sweep.name if sweep.parent == root.absolute() / "sweeps" else str(sweep)}
    if root.absolute() != Path("outputs").absolute():
        values["paths.root"] = str(root)
    overrides = (
        f"{key}={value if re.fullmatch(r'[A-Za-z0-9_./-]+', value) else _quoted(value)}"
        for key, value in values.items()
    )
    return f"{script} {shlex.join(overrides)}"


def _quoted(value: str) -> str:
    return QuotedString(value, Quote.double).with_quotes()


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
    bar = progress_bar("Checking", len(order), "job", leave=False)
    with bar, logging_redirect_tqdm():  # news of the corpora then stands above the bar
        for number in order:
            jobs[number] = jobs.get(number) or checked(number)
            plans[number] = plan(jobs[number])
            fits += len(plans[number].fits)
            check_sweep_size(len(order), fits / len(plans))
            bar.update()
    return list(jobs.values()), [plans[number] for number in sorted(plans)]
