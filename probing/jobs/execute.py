"""Training what a plan still lacks, a bank at a time, and storing it."""

import logging
import shutil
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from filelock import FileLock

from probing.errors import InputError
from probing.jobs.plan import Plan, representations
from probing.spec import Fit, Result, Scores, digest
from probing.store import Store
from probing.training.options import device_name
from probing.training.packing import pack
from probing.training.workload import Workload

log = logging.getLogger(__name__)

Watcher = Callable[[int, dict[Fit, Scores]], None]

open_store = cache(Store)  # the jobs of one process read each result file once


def probe_path(root: Path, fit: Fit) -> Path:
    return root / "probes" / f"{fit.key}.safetensors"


def pending(plan: Plan, fits: Sequence[Fit]) -> list[Fit]:
    """Those with no result, or with no saved probe though one is asked for."""
    root = plan.job.paths.root
    stored = open_store(root).read()

    def lacks_probe(fit: Fit) -> bool:
        return stored[fit.key].test is not None and not probe_path(root, fit).exists()

    return [f for f in fits if f.key not in stored or (plan.job.save_probes and lacks_probe(f))]


def execute(plan: Plan, watcher: Watcher | None = None) -> list[Result]:
    """The plan's results: all of them, unless this is a trial run."""
    job = plan.job
    todo = pending(plan, plan.fits)
    log.info(
        "%d fits: %d finished, %d to train", len(plan.fits), len(plan.fits) - len(todo), len(todo)
    )
    if todo:
        import torch

        if job.trainer.threads:
            torch.set_num_threads(job.trainer.threads)
        needed, device = representations(todo), device_name(job.trainer)
        unknown = plan.source.load(needed, device).unknown_words  # all layers in one pass
        if count := max(unknown.values(), default=0):
            log.info("%s reads %d words as unknown", needed[0].encoder, count)
        for bank in pack(todo):
            # Mapped anew for each bank, so that a sweep over layers holds one at a time.
            if _train(plan, bank, plan.source.load(representations(bank), device), watcher):
                continue
            if not job.trainer.trial:
                raise InputError("trainer.max_time ran out. The same command carries on")
            log.warning("This is a trial run, so nothing is stored")
            break
    stored = open_store(job.paths.root).read()
    return [stored[fit.key] for fit in plan.fits if fit.key in stored]


def _train(plan: Plan, fits: list[Fit], workload: Workload, watcher: Watcher | None) -> bool:
    from probing.training.run import BankRun  # Lightning is slow to import
    from probing.training.saved import save_probe

    job, root = plan.job, plan.job.paths.root
    store = open_store(root)
    name = digest([sorted(fit.key for fit in fits), job.save_probes])
    checkpoints = root / "checkpoints" / name
    if checkpoints.exists():
        log.info("This bank has been begun: waiting for its process, or resuming it")
    with FileLock(root / "checkpoints" / "locks" / name):
        checkpoints.mkdir(exist_ok=True)
        if pending(plan, fits):  # or another process trained them while this one waited
            trained = BankRun(
                fits, workload, job.trainer, checkpoints, job.save_probes, watcher
            ).train()
            if not trained:
                return False
            for each in trained:
                if each.weights:
                    fit = each.result.fit
                    save_probe(
                        probe_path(root, fit), each.result, workload.width(fit), each.weights
                    )
            stored = store.read()
            if new := [each.result for each in trained if each.result.fit.key not in stored]:
                store.write(new)
            if diverged := sum(each.result.stop == "diverged" for each in trained):
                log.warning("%d fits diverged; try a lower optimizer.lr", diverged)
        shutil.rmtree(checkpoints, ignore_errors=True)
    return True
