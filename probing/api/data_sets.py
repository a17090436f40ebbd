"""A scan's data sets: texts with their spans, and several sets joined into one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probing.corpus.cells import Column, cells, named_columns, positions, shared_index
from probing.corpus.rows import Splits
from probing.corpus.span_rows import text_groups, with_spans
from probing.corpus.spans import Spanned, marks_in
from probing.corpus.text_table import split_names
from probing.errors import InputError
from probing.scanning.layers import own_layers
from probing.scanning.run import DATA_SET

OWN = "inputs"  # what the first data set is called


class DataSet(NamedTuple):
    inputs: Any
    labels: Any
    groups: Column | None


def other_sets(argument: str, given: Any, spans: Any) -> dict[str, DataSet]:
    """Each one's spans are its fourth item, or else the scan's own marks."""
    if not isinstance(given or {}, Mapping):
        raise InputError(f'{argument} must be a dict, such as {{"negated": (texts, labels)}}')
    return {n: _other(f"{argument}[{n!r}]", each, spans) for n, each in (given or {}).items()}


def _other(subject: str, given: Any, spans: Any) -> DataSet:
    if not isinstance(given, tuple | list) or not 2 <= len(given) <= 4:
        raise InputError(f"{subject} must be (inputs, labels) or (inputs, labels, groups)")
    texts, labels, groups, own = (*given, None, None)[:4]
    try:
        shared_index(dict(named_columns(inputs=texts, labels=labels, groups=groups, spans=own)))
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    if own is not None or marks_in(spans):
        texts = with_spans(
            cells(subject, texts),
            spans if own is None else own,
            lambda row, cause: InputError(f"{subject}, row {row}: {cause}"),
        )
    return DataSet(texts, labels, groups)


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


def with_whole_texts(given: DataSet, splits: Sequence[Any] | None = None) -> DataSet:
    """With groups such that a text with many spans stays in one."""
    texts = given.inputs
    if not isinstance(texts, list) or not any(isinstance(text, Spanned) for text in texts):
        return given
    return given._replace(groups=text_groups(texts, given.groups, splits))


def joined(
    first: DataSet, others: Mapping[str, DataSet], splits: list[Any] | None, *, texts: bool
) -> tuple[DataSet, list[Any] | None, pd.MultiIndex]:
    """One data set, its splits, and an index of each row's set and its label there.

    Groups of one name are one group. An added row trains, unless its group has another split.
    """
    if OWN in others:
        raise InputError(f"also_train needs another name than {OWN!r}, which the first set has")
    sets = {OWN: first, **others}
    labels = {name: cells(f"{name}'s labels", s.labels, wide=True) for name, s in sets.items()}
    sizes = {name: len(own) for name, own in labels.items()}
    if len({each.groups is None for each in sets.values()}) > 1:
        raise InputError("also_train: give groups for every data set, or for none")
    groups = None
    if first.groups is not None:
        groups = [g for n, s in sets.items() for g in cells(f"{n}'s groups", s.groups, sizes[n])]
    if splits is not None:
        added = [None] * sum(sizes.values()) if groups is None else groups
        known = {g: s for g, s in zip(groups or (), splits, strict=False) if s is not None}
        splits = splits + [known.get(group, "train") for group in added[len(splits) :]]
    inputs: Any = _vectors(sets, sizes) if not texts else []
    for name, each in sets.items() if texts else ():
        inputs += cells(name, each.inputs, sizes[name])
    rows: list[tuple[str, Any]] = []
    for name, each in sets.items():
        own = shared_index(dict(named_columns(**each._asdict())))
        rows += [(name, row) for row in (range(sizes[name]) if own is None else own)]
    index = pd.MultiIndex.from_tuples(rows, names=[DATA_SET, None])
    return DataSet(inputs, _labels(sets, labels), groups), splits, index


def _labels(sets: Mapping[str, DataSet], values: Mapping[str, list[Any]]) -> Any:
    """Columns with names are matched by those."""
    frames = [each.labels for each in sets.values() if isinstance(each.labels, pd.DataFrame)]
    if len(frames) < len(sets):
        return [label for own in values.values() for label in own]
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        raise InputError("also_train: the labels of all data sets need the same columns")
    return pd.concat(frames, ignore_index=True)


def _vectors(sets: Mapping[str, DataSet], sizes: Mapping[str, int]) -> Any:
    layers = {name: own_layers(name, each.inputs, sizes[name]) for name, each in sets.items()}
    widths = {
        n: {key: x.representation.width for key, x in own.items()} for n, own in layers.items()
    }
    for name in (name for name, own in widths.items() if own != widths[OWN]):
        raise InputError(f"also_train[{name!r}] needs the layers and widths that inputs has")
    found = {
        key: np.concatenate([own[key].vectors for own in layers.values()]) for key in layers[OWN]
    }
    return found.get(None, found)
