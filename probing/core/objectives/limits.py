"""How many classes, labels or numeric columns a probe may be asked to predict."""

import numpy as np

from probing.core.examples import Ints
from probing.errors import InputError

MAX_OUTPUTS = 100_000
MAX_FLAGS = 250_000_000  # rows times labels, where a row has several
MAX_SCANNED = 100_000_000  # rows times outputs; a scan holds them all, for every strength
# With more classes than the first number, a tenth of the rows must be in classes of the second.
_CLASS_SIZES = ((100, 3), (1_000, 5))


def check_outputs(name: str, outputs: int, unit: str) -> None:
    if outputs > MAX_OUTPUTS:
        raise InputError(f"{name} has {outputs:,} {unit}, and the limit is {MAX_OUTPUTS:,}")


def check_cells(rows: int, outputs: int, limit: int) -> None:
    if rows * outputs > limit:
        raise InputError(
            f"{rows:,} rows times {outputs:,} labels is more than {limit:,}, which is the limit. "
            "Use a sample of the rows, or only the commonest labels"
        )


def check_class_sizes(counts: Ints) -> None:
    """Refuse ids, such as those of pairs. A long tail of rare classes is fine."""
    for classes, size in _CLASS_SIZES:
        if len(counts) > classes and np.sum(counts[counts >= size]) < counts.sum() / 10:
            raise InputError(
                f"labels has {len(counts):,} classes, and nearly all have fewer than {size} rows; "
                f"the limit for such small classes is {classes:,}. If these are ids of related "
                'rows, give them as groups. For a measurement, use objective="numbers"'
            )
