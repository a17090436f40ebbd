"""Turning a user's values into numbers from 0."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Ints, Labels
from probing.core.spec import Data
from probing.errors import InputError


def number(name: str, values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Each value's number among the distinct values, which are sorted where they can be."""
    for row, value in enumerate(values):
        if not isinstance(value, Hashable):
            hint = ". For several labels, use the objective multilabel" * (name == "labels")
            raise InputError(
                f"{name} has {value!r:.80} at row {row}, but needs one value a row" + hint
            )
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
    """Each named data set must share a label with the first. Two may have one name."""
    for name, own in named[1:]:
        if {*own}.isdisjoint(named[0][1]):
            raise InputError(
                f"{name} has labels such as {own[0]!r}, and none of those of {named[0][0]}, such "
                f"as {named[0][1][0]!r}"
            )


def renumbered(labels: Labels, own: Sequence[Any], classes: Sequence[Any]) -> Labels:
    """Labels of `own` classes as labels of `classes`, which has all of those."""
    if tuple(own) == tuple(classes):
        return labels
    numbers = {name: at for at, name in enumerate(classes)}
    places = np.array([numbers[name] for name in own], np.int64)
    if labels.ndim == 1:
        return np.asarray(places[labels])
    flags = np.zeros((len(labels), len(classes)), labels.dtype)
    flags[:, places] = labels
    return flags
