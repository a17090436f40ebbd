"""Which split each row is in, however the user spells that."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from probing.corpus.cells import Column, cells, positions
from probing.errors import InputError

Splits = Column | Mapping[str, Column]

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "tr"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation", "va"), "dev"),
    **dict.fromkeys(("test", "testing", "te"), "test"),
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def split_names(values: Sequence[Any], column: object) -> list[Any]:
    """The usual spellings as train, dev and test. A flag is read by its name, as `is_test` is."""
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
    """Under the usual names. A row in no split has None."""
    if not isinstance(splits, Mapping):
        return split_names(cells("splits", splits, rows), getattr(splits, "name", None))
    names, usual = [None] * rows, split_names(list(splits), "splits")
    for name, part in zip(usual, positions(splits, rows, index).values(), strict=True):
        for row in part:
            if names[row] is not None:
                raise InputError(f"splits puts row {row} in {names[row]} and again in {name}")
            names[row] = name
    return names
