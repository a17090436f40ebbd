"""The probe and the optimizer that a job names. A user's own are tried out before any work."""

import inspect
import json
import pkgutil
from dataclasses import replace

from probing.cli.config import Job, ProbeGroup, SolvedProbeGroup
from probing.core.spec import Optimizer, Probe, built_in, digest
from probing.engine.grid import solved_probes
from probing.errors import InputError


def components(job: Job, features: int) -> tuple[list[Probe], Optimizer]:
    def options(extra: dict[str, object] | None) -> str:
        return json.dumps(extra or {}, sort_keys=True)

    own = job.probe
    if isinstance(own, SolvedProbeGroup):
        return solved_probes(own.solver, own.strengths), Optimizer()
    if isinstance(own, ProbeGroup):
        probe = Probe(own.layers, own.width, own.target, options(own.model_extra))
    else:
        probe = own.probe
    optimizer = Optimizer(
        lr=job.optimizer.lr[0],
        weight_decay=max(job.optimizer.weight_decay),
        target=job.optimizer.target,
        options=options(job.optimizer.model_extra),
    )
    if built_in(probe, optimizer):
        return [probe], optimizer

    from probing.training.probes import shape_arguments  # imports torch

    # A size that the class never sees must not make one probe look like several.
    shape = shape_arguments(probe)
    probe = replace(probe, layers=shape.get("layers", 0), width=shape.get("width", 0))
    _try_out(probe, optimizer, features)
    return (
        [replace(probe, source=_source(probe.target))],
        replace(optimizer, source=_source(optimizer.target)),
    )


def _try_out(probe: Probe, optimizer: Optimizer, features: int) -> None:
    import torch

    from probing.training.probes import make_optimizer, make_probe

    words, classes = 4, 3
    try:
        module = make_probe(probe, features, classes, seed=0)
        logits = module(torch.ones(words, features))
        if logits.shape != (words, classes):
            raise ValueError(f"{words} words of {classes} classes gave logits {list(logits.shape)}")
        logits.sum().backward()
        make_optimizer(optimizer, module).step()
    except Exception as error:  # the user's code can raise anything
        raise InputError(
            f"{probe.target} under {optimizer.target} failed a trial step: {error}"
        ) from error


def _source(target: str) -> str:
    """Editing one's own class, or a class it inherits from, must give new fits."""
    own = [
        inspect.getsource(base)
        for base in inspect.getmro(pkgutil.resolve_name(target))
        if base.__module__.partition(".")[0] not in ("builtins", "probing", "torch")
    ]
    return digest(own) if own else ""
