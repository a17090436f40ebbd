"""Which fits are trained together."""

from collections.abc import Iterable
from itertools import pairwise

from probing.spec import Fit, trajectories

# A member holds its weights about six times over, so this keeps a bank near 0.5 GB.
BANK_WEIGHTS = 20_000_000
BANK_MEMBERS = 256


def weight_count(fit: Fit) -> int:
    """About how many weights the probe has. The classes are few, and not known before labelling."""
    features = fit.representation.width + (fit.baseline.width if fit.baseline else 0)
    sizes = [features, *[fit.probe.width] * fit.probe.layers, 20]
    return sum(below * above for below, above in pairwise(sizes))


def pack(fits: Iterable[Fit]) -> list[list[Fit]]:
    """Banks of one probe shape that read one representation.

    Taking the first banks' fits away leaves the others as they were, so after an interruption
    each bank finds its own checkpoint.
    """
    fits = list(fits)
    real = next((fit.representation for fit in fits if fit.task != "control_function"), None)
    groups: dict[object, list[Fit]] = {}
    for fit in fits:
        reads = real if fit.task == "control_function" else fit.representation
        kind = (fit.task, fit.task_seed) if fit.task in ("codelength", "conditional") else None
        groups.setdefault((fit.data, fit.probe, fit.batch_size, reads, kind), []).append(fit)
    banks = []
    for group in groups.values():
        members = trajectories(group)
        size = max(1, min(BANK_MEMBERS, BANK_WEIGHTS // weight_count(group[0])))
        for start in range(0, len(members), size):
            banks.append([fit for member in members[start : start + size] for fit in member])
    return banks
