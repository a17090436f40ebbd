"""Which fits are trained together."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from probing.core.solvers import is_stepped
from probing.core.spec import Fit, trajectories
from probing.core.tasks import TASKS
from probing.errors import InputError

# A member holds its weights about six times over, so this keeps a bank near 0.5 GB.
BANK_WEIGHTS = 20_000_000
BANK_MEMBERS = 256
MAX_WEIGHTS = 100_000_000  # of one probe; training holds about 2.4 GB for that many
USUAL_OUTPUTS = 20


def weight_count(fit: Fit, outputs: int = USUAL_OUTPUTS) -> int:
    features = fit.representation.width + (fit.baseline.width if fit.baseline else 0)
    sizes = [features, *[fit.probe.width] * fit.probe.layers, fit.probe.rank or outputs]
    return sum(below * above for below, above in pairwise(sizes))


def check_size(fit: Fit, outputs: int | None = None) -> None:
    """Refuse a probe with too many weights. `outputs` is None until the labels are known."""
    if (weights := weight_count(fit, outputs or USUAL_OUTPUTS)) > MAX_WEIGHTS:
        shape = f"{fit.probe.layers} layers of {fit.probe.width}"
        known = f" and {outputs:,} outputs" if outputs else ""
        raise InputError(
            f"{shape if fit.probe.layers else 'linear probes'} on {fit.representation.width} "
            f"features{known} have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}"
        )


def pack(fits: Iterable[Fit], outputs: int) -> list[list[Fit]]:
    """Divide the fits into banks, each of one probe shape and one representation.

    Taking the first banks' fits away leaves the others as they were, so after an interruption
    each bank finds its own checkpoint.
    """
    fits = list(fits)
    real = next((fit.representation for fit in fits if not TASKS[fit.task].random_vectors), None)
    groups: dict[object, list[Fit]] = {}
    for fit in fits:
        task, shape = TASKS[fit.task], replace(fit.probe, strength=None)
        reads = real if task.random_vectors else fit.representation
        apart = (fit.task, fit.task_seed) if task.online or fit.baseline else None
        groups.setdefault((fit.data, shape, fit.batch_size, reads, apart), []).append(fit)
    banks = []
    for group in groups.values():
        check_size(group[0], outputs)
        members = trajectories(group)
        size = max(1, min(BANK_MEMBERS, BANK_WEIGHTS // weight_count(group[0], outputs)))
        if not is_stepped(group[0]):  # one decomposition serves them all
            size = len(members)
        for start in range(0, len(members), size):
            banks.append([fit for member in members[start : start + size] for fit in member])
    return banks
