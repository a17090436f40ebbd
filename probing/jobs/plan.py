"""The fits that a job asks for. Planning loads no model and trains nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from probing.errors import InputError
from probing.jobs.components import components
from probing.jobs.job import Job
from probing.jobs.source import CorpusSource, read
from probing.jobs.synthetic import SyntheticSource, SyntheticSpec
from probing.spec import Fit, Representation, Task, Unit
from probing.training.options import device_name
from probing.training.packing import weight_count

MAX_FITS = 100_000  # of one job
MAX_WEIGHTS = 100_000_000  # of one probe; training holds about 2.4 GB for that many

Source = CorpusSource | SyntheticSource


@dataclass(frozen=True)
class Plan:
    job: Job
    source: Source
    fits: tuple[Fit, ...]


def plan(job: Job) -> Plan:
    if not job.dry_run:
        device_name(job.trainer)  # a missing GPU is reported before any work
    source: Source
    if isinstance(job.corpus, SyntheticSpec):
        source = SyntheticSource(job.corpus)
    else:
        corpus, data = read(job.lang, job.corpus, job.target, job.paths.cache, job.dry_run)
        source = CorpusSource(corpus, data, job.target, job.encoder.spec, job.paths.cache)
    vectors = source.describe(job.encoder.layer)
    probe, optimizer = components(job, vectors[0].width)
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
            vectors,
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
    fits: dict[Fit, None] = {}
    for fit in probing:
        if (weights := weight_count(fit)) > MAX_WEIGHTS:
            raise InputError(
                f"{fit.probe.layers} layers of {fit.probe.width} on {fit.representation.width} "
                f"features have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}"
            )
        for task, unit in product(tasks, units):
            fits[fit.counterpart(task, unit=unit, task_seed=task_seed, baseline=baseline)] = None
        if len(fits) > MAX_FITS:
            raise InputError(f"one job asks for more than {MAX_FITS:,} fits; split the grid")
    return tuple(fits)


def representations(fits: Iterable[Fit]) -> list[Representation]:
    """The real vectors that these fits read."""
    wanted = (
        representation
        for fit in fits
        if fit.task != "control_function"
        for representation in (fit.representation, fit.baseline)
    )
    return list(dict.fromkeys(filter(None, wanted)))
