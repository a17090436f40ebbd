"""Turning a user's values into numbers from 0."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probing.errors import InputError
from probing.examples import Ints


def number(name: str, values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Each value's number among the distinct values, which are sorted where they can be."""
    for row, value in enumerate(values):
        if not isinstance(value, Hashable):
            raise InputError(f"{name} has {value!r:.80} at row {row}, but needs one value a row")
    distinct = list(dict.fromkeys(values))
    with suppress(TypeError):
        distinct = sorted(distinct)
    numbers = {value: number for number, value in enumerate(distinct)}
    return np.array([numbers[value] for value in values], dtype=np.int64), distinct


def printed(classes: Sequence[Any]) -> tuple[str, ...]:
    """A name for each class that tells it from the others, even 1 from "1"."""
    distinct = len(set(map(str, classes))) == len(classes)
    return tuple(map(str if distinct else repr, classes))


def class_array(classes: Sequence[Any]) -> NDArray[Any]:
    """NumPy would turn 1 beside "a" into "1", and tuples into rows."""
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], str | int | float):
        return np.array(classes)
    return np.fromiter(classes, object)
