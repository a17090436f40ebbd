"""Turning a user's labels into numbered classes, and the limits on how many there may be."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Ints, Labels, are_classes
from probing.core.spec import Data
from probing.errors import InputError

MAX_OUTPUTS = 100_000
MAX_FLAGS = 250_000_000  # rows times labels, where a row has several
MAX_SCANNED = 100_000_000  # rows times outputs; a scan holds them all, for every strength
# With more classes than the first number, a tenth of the rows must be in classes of the second.
_CLASS_SIZES = ((100, 3), (1_000, 5))
_PLAINLY_POSITIVE = {"1", "1.0", "+1", "true", "yes", "positive", "pos"}


def number(name: str, values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Return each value's number, and the distinct values, which are sorted where they can be."""
    for row, value in enumerate(values):
        if not isinstance(value, Hashable):
            hint = ". For several labels, use the objective multilabel" if name == "labels" else ""
            raise InputError(
                f"{name} has {value!r:.80} at row {row}, but needs one value a row" + hint
            )
    distinct = list(dict.fromkeys(values))
    with suppress(TypeError):
        distinct = sorted(distinct)
    numbers = {value: number for number, value in enumerate(distinct)}
    return np.array([numbers[value] for value in values], dtype=np.int64), distinct


def printed(classes: Sequence[Any]) -> tuple[str, ...]:
    """Return a name for each class that tells it from the others, even 1 from "1"."""
    distinct = len(set(map(str, classes))) == len(classes)
    return tuple(map(str if distinct else repr, classes))


def class_array(classes: Sequence[Any]) -> NDArray[Any]:
    """NumPy would turn 1 beside "a" into "1", and tuples into rows."""
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], str | int | float):
        return np.array(classes)
    return np.fromiter(classes, object)


def left_out_of_f1(data: Data, classes: Sequence[str]) -> tuple[int, ...]:
    if unknown := [name for name in data.f1_without if name not in classes]:
        known = ", ".join(map(repr, classes))
        raise InputError(f"f1_without has {unknown[0]!r}, but the labels are {known:.300}")
    if data.f1_without and data.objective not in ("classes", "multilabel"):
        raise InputError(f"f1_without has no meaning for {data.objective}, which have no F1")
    if len(data.f1_without) == len(classes):
        raise InputError("f1_without leaves no label to score")
    return tuple(map(classes.index, data.f1_without))


def check_overlap(named: Sequence[tuple[str, Sequence[Any]]]) -> None:
    """Refuse a named data set that shares no label with the first."""
    for name, own in named[1:]:
        if {*own}.isdisjoint(named[0][1]):
            raise InputError(
                f"{name} has labels such as {own[0]!r}, and none of those of {named[0][0]}, such "
                f"as {named[0][1][0]!r}"
            )


def renumbered(labels: Labels, own: Sequence[Any], classes: Sequence[Any]) -> Labels:
    """Renumber labels from their `own` classes to `classes`, which includes all of those."""
    if tuple(own) == tuple(classes):
        return labels
    numbers = {name: at for at, name in enumerate(classes)}
    places = np.array([numbers[name] for name in own], np.int64)
    if are_classes(labels):
        return np.asarray(places[labels])
    flags = np.zeros((len(labels), len(classes)), labels.dtype)
    flags[:, places] = labels
    return flags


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


def positive_class(data: Data, classes: Sequence[Any]) -> str | None:
    """Return the class to detect: the one that the user named, or else one that plainly is."""
    last = str(classes[-1])
    plain = len(classes) == 2 and last.lower() in _PLAINLY_POSITIVE
    return last if plain or data.positive else None
