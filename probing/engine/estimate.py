"""How long fits will take on this CPU, and whether they can fit in memory, before any is trained.

Work is counted in the floating-point operations that a large matrix product does in the same time.
How many steps a fit needs depends on its data, so an estimate may be off by a factor of 3 or more.
"""

import time
from collections.abc import Sequence
from functools import cache

import numpy as np

from probing.core.solvers import is_stepped
from probing.core.spec import Fit, trajectories
from probing.core.tasks import TASKS
from probing.devices import check_memory
from probing.training.packing import weight_count

STEP_OVERHEAD = 10_000  # a step's fixed cost, in weights
UNLIMITED_STEPS = 200_000  # a guess at when patience ends a fit
_MOST_EPOCHS = 100  # the same, on few rows
_A_WEIGHT = 7  # operations for each weight and example of a step, at the share of the rate we reach
_DESCENT_STEPS = 800  # along a logistic path, allowing for products that are too narrow to be fast
_A_LOGIT = 400  # operations for the loss and gradient of one logit
_EIGH = 10  # times the cube of the size
_BRIEF = 1e12  # operations, which are not worth measuring the machine for


def training_seconds(fits: Sequence[Fit], rows: int, outputs: int) -> float:
    """Return roughly how long these fits take on `rows` examples, or 0 if that is only moments."""
    probes = [fit for fit in fits if not (fit.among or TASKS[fit.task].intervenes)]
    probes = [fit for fit in probes if fit.data == probes[0].data]  # further test sets reuse them
    stepped = trajectories(filter(is_stepped, probes))
    paths = {fit.without_strength() for fit in probes if not is_stepped(fit)}
    work = sum(_of_steps(own, rows, outputs) for own in stepped)
    work += sum(_of_path(fit, rows, outputs) for fit in paths)
    return work / _operations_a_second() if work > _BRIEF else 0.0


def check_room(fits: Sequence[Fit], rows: int, device: str) -> None:
    """Refuse solved probes whose decomposition alone is larger than the device's memory."""
    solved = (fit for fit in fits if fit.probe.solver in ("logistic", "ridge"))
    width = max((fit.representation.width for fit in solved), default=0)
    size = min(rows, width)
    check_memory(
        4 * (size**2 + size * width),  # a Gram matrix and the principal axes, in float32
        f"a solved probe of {rows:,} rows x {width:,} columns",
        "Give fewer rows or columns, or use an MLP probe",
        device,
    )


def _training_sets(fit: Fit) -> int:
    """Count the sets that a fit is trained on. Nested folds leave out each one, and each two."""
    folds = fit.data.folds
    return 1 + folds + fit.data.tests_folds * folds * (folds - 1) // 2


def _of_steps(budgets: Sequence[Fit], rows: int, outputs: int) -> float:
    fit, steps = budgets[0], max(each.max_steps or UNLIMITED_STEPS for each in budgets)
    examples = min(steps * fit.batch_size, _MOST_EPOCHS * rows)
    return _training_sets(fit) * examples * _A_WEIGHT * (weight_count(fit, outputs) + STEP_OVERHEAD)


def _of_path(fit: Fit, rows: int, outputs: int) -> float:
    width, size = fit.representation.width, min(rows, fit.representation.width)
    decomposition = 4 * rows * width * size + _EIGH * size**3
    if fit.probe.solver != "logistic":
        return decomposition
    logits = _training_sets(fit) * rows * (1 if outputs == 2 else outputs)
    return decomposition + _DESCENT_STEPS * logits * (4 * width + _A_LOGIT)


@cache
def _operations_a_second() -> float:
    square, seconds = np.ones((1024, 1024), np.float32), []
    for _ in range(3):
        start = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - start)
    return 2 * len(square) ** 3 / min(seconds)
