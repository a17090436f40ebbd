"""The fits that a job asks for. Planning loads no model and trains nothing."""

import inspect
import json
import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from probing.errors import InputError
from probing.jobs.job import Job
from probing.jobs.source import CorpusSource, read
from probing.jobs.synthetic import SyntheticSource, SyntheticSpec
from probing.spec import MLP, Fit, Optimizer, Probe, Representation, Task, Unit, built_in, digest
from probing.training.options import device_name

Source = CorpusSource | SyntheticSource


@dataclass(frozen=True)
class Plan:
    job: Job
    source: Source
    fits: tuple[Fit, ...]


def plan(job: Job) -> Plan:
    if not job.dry_run:
        device_name(job.trainer)  # a missing GPU is reported before any work
    probe, optimizer = _components(job)
    source: Source
    if isinstance(job.corpus, SyntheticSpec):
        source = SyntheticSource(job.corpus)
    else:
        corpus, data = read(job.lang, job.corpus, job.target, job.paths.cache, job.dry_run)
        source = CorpusSource(corpus, data, job.target, job.encoder.spec, job.paths.cache)
    probing = (
        Fit(
            source.data,
            representation,
            probe,
            replace(optimizer, lr=lr, weight_decay=decay),
            max_steps=max_steps,
            patience=job.stopping.patience,
            batch_size=job.batch_size,
            seed=seed,
        )
        for representation, decay, lr, seed, max_steps in product(
            source.describe(job.encoder.layer),
            job.optimizer.weight_decay,
            job.optimizer.lr,
            job.seed,
            job.stopping.max_steps,
        )
    )
    task = job.task
    conditional = "conditional" in task.names or "baseline" in task.names
    baseline = source.describe([task.baseline_layer])[0] if conditional else None
    return Plan(job, source, expand(probing, task.names, task.unit, task.seed, baseline))


def expand(
    probing: Iterable[Fit],
    tasks: Sequence[Task],
    units: Sequence[Unit],
    task_seed: int,
    baseline: Representation | None,
) -> tuple[Fit, ...]:
    """The distinct fits that these tasks need for each probing fit."""
    return tuple(
        dict.fromkeys(
            fit.counterpart(task, unit=unit, task_seed=task_seed, baseline=baseline)
            for fit, task, unit in product(probing, tasks, units)
        )
    )


def representations(fits: Iterable[Fit]) -> list[Representation]:
    """The real vectors that these fits read."""
    wanted = (
        representation
        for fit in fits
        if fit.task != "control_function"
        for representation in (fit.representation, fit.baseline)
    )
    return list(dict.fromkeys(filter(None, wanted)))


def _components(job: Job) -> tuple[Probe, Optimizer]:
    probe = Probe(job.probe.layers, job.probe.width, job.probe.target, _json(job.probe.model_extra))
    optimizer = Optimizer(
        lr=job.optimizer.lr[0],
        weight_decay=max(job.optimizer.weight_decay),
        target=job.optimizer.target,
        options=_json(job.optimizer.model_extra),
    )
    if built_in(probe, optimizer):
        return probe, optimizer

    from probing.training.probes import make_optimizer, make_probe  # imports torch

    try:
        make_optimizer(optimizer, make_probe(probe, features=768, classes=2, seed=0))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{probe.target} under {optimizer.target} cannot be built: {error}"
        ) from error
    return (
        replace(probe, source=_source(probe.target)),
        replace(optimizer, source=_source(optimizer.target)),
    )


def _json(options: dict[str, Any] | None) -> str:
    return json.dumps(options or {}, sort_keys=True)


def _source(target: str) -> str:
    """Editing one's own class must give new fits, not the stored ones."""
    if target == MLP or target.startswith("torch."):
        return ""
    return digest(inspect.getsource(pkgutil.resolve_name(target)))
