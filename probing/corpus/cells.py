"""A caller's columns and splits as plain lists, paired by position only where they mean that."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from probing.core.examples import Ints
from probing.errors import InputError

Column = Collection[Any]  # one value a row: a list, array, tensor or Series
Splits = Column | Mapping[str, Column]

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "va"), "dev"),
    **dict.fromkeys(("test", "testing", "te"), "test"),
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def cells(name: str, column: Any, rows: int | None = None, *, wide: bool = False) -> list[Any]:
    """Return a column as a list of Python's own values. A `wide` one may have a list a row."""
    sized = hasattr(column, "__len__") and getattr(column, "ndim", 1) != 0
    if isinstance(column, str | bytes | Mapping | set) or not sized:
        raise InputError(f"{name} must be a sequence with one value a row, not {column!r:.80}")
    if getattr(column, "ndim", 1) > 1 + wide:
        raise InputError(f"{name} has shape {tuple(column.shape)}, but needs one value a row")
    column = column.to_numpy() if isinstance(column, pd.DataFrame) else column
    values = column.tolist() if hasattr(column, "tolist") else list(column)
    if rows is not None and len(values) != rows:
        raise InputError(f"{name} has {len(values)} values, but there are {rows} labels")
    # Tensors hash by identity, so equal ones would count as different classes.
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def is_missing(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_missing, value))
    return not isinstance(value, int | str) and pd.api.types.is_scalar(value) and pd.isna(value)


def complete(name: str, values: list[Any], rows: Iterable[int] | None = None) -> list[Any]:
    """Return the values, and refuse a missing one among these rows (by default, all)."""
    for row in range(len(values)) if rows is None else rows:
        if is_missing(value := values[row]):
            raise InputError(f"{name} has {value!r} at row {row}; remove that row or fill it in")
    return values


def shared_index(columns: Mapping[str, Any]) -> "pd.Index[Any] | None":
    """Return the index of the pandas objects among these columns, which must agree on it.

    The default index 0, 1, 2, ... yields to another that has other labels: it says nothing of them.
    """
    found = {n: c.index for n, c in columns.items() if isinstance(c, pd.Series | pd.DataFrame)}
    if not found:
        return None
    first, index = next(((n, i) for n, i in found.items() if not _is_default(i)), ("", None))
    if index is None:
        return next(iter(found.values()))
    for name, other in found.items():
        unrelated = _is_default(other) and not other.isin(index).all()
        if len(other) == len(index) and not (other.equals(index) or unrelated):
            row = int(np.argmax(other.to_numpy() != index.to_numpy()))
            raise InputError(
                f"{first} and {name} have different pandas indexes (row {row} is "
                f"{index.tolist()[row]!r} and {other.tolist()[row]!r}), so their rows may not "
                "belong together. Align them with .loc, or pass .to_numpy() to pair by position"
            )
    return index


def positions(chosen: Mapping[str, Column], rows: int, index: Any) -> dict[str, Ints]:
    """Return each split's row numbers, from a mask, row numbers, or a pandas Index of labels."""
    found = {}
    for split, part in chosen.items():
        name = f"splits[{split!r}]"
        values = cells(name, part)
        masks = all(isinstance(value, bool) for value in values)
        if isinstance(part, pd.Index) and not masks and index is not None:
            found[split] = _by_label(name, part, index)
            continue
        if not masks and _may_be_labels(part, values, index):
            raise InputError(
                f"{name} may hold row numbers or the labels of a pandas index, and here those "
                "differ. Give a mask, or row numbers in rising order, or a pandas Index beside "
                "labels that are a Series"
            )
        try:
            found[split] = np.arange(rows)[values]
        except IndexError as error:
            raise InputError(f"{name} must be row numbers or a mask: {error}") from None
    return found


def _by_label(name: str, labels: "pd.Index[Any]", index: "pd.Index[Any]") -> Ints:
    if not index.is_unique:
        raise InputError(f"{name} holds index labels, but the index repeats some; give a mask")
    found = np.asarray(index.get_indexer(labels), dtype=np.int64)
    if (found < 0).any():
        raise InputError(f"{name} has {labels.tolist()[found.argmin()]!r}, which the index lacks")
    return found


def _may_be_labels(part: Column, values: list[Any], index: Any) -> bool:
    """Return whether row numbers may be index labels. Those from a mask or range would rise."""
    if pd.Index(values).is_monotonic_increasing:
        return False
    if index is None:
        return isinstance(part, pd.Index)
    return not _is_default(index) and bool(pd.Index(values).isin(index).all())


def _is_default(index: "pd.Index[Any]") -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def named_columns(**given: Any) -> Iterable[tuple[str, Any]]:
    """Yield each argument with its name, and each entry of those that are dicts."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            # Only a mask pairs with the rows; a Series of row numbers has an index of its own.
            rowwise = {k: v for k, v in value.items() if name != "splits" or _is_mask(v)}
            yield from ((f"{name}[{key!r}]", each) for key, each in rowwise.items())
        else:
            yield name, value


def _is_mask(column: Any) -> bool:
    return getattr(getattr(column, "dtype", None), "kind", "") == "b"


def split_names(values: Sequence[Any], column: object) -> list[Any]:
    """Respell splits as train, dev and test. A flag is read by its column's name, as `is_test`."""
    words = [str(value).strip().lower() for value in values]
    if not set(words) <= _FLAGS.keys():
        return [_SPLIT_NAMES.get(word, value) for word, value in zip(words, values, strict=True)]
    named = [split for split in ("train", "test") if split in str(column).lower()]
    if len(named) != 1 or re.search(r"(?<![a-z])no[nt]?(?![a-z])", str(column).lower()):
        raise InputError(
            f"the splits are true or false, and their name ({column!r}) does not say which is "
            "test. Call them is_test, or write train and test"
        )
    return ["test" if _FLAGS[word] == (named == ["test"]) else "train" for word in words]


def split_of_each(splits: Splits, rows: int, index: Any) -> list[Any]:
    """Return each row's split as train, dev or test. A row in no split has None."""
    if not isinstance(splits, Mapping):
        return split_names(cells("splits", splits, rows), getattr(splits, "name", None))
    names, usual = [None] * rows, split_names(list(splits), "splits")
    for name, part in zip(usual, positions(splits, rows, index).values(), strict=True):
        for row in part:
            if names[row] is not None:
                raise InputError(f"splits puts row {row} in {names[row]} and again in {name}")
            names[row] = name
    return names
