"""A scan's data sets: texts with their spans, and several sets joined into one."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probing.core.objectives.numbering import check_overlap
from probing.core.spec import SPLITS
from probing.corpus.cells import Column, cells, named_columns, shared_index
from probing.corpus.rows import Rows, is_categorical
from probing.corpus.span_rows import text_groups, with_spans
from probing.corpus.spans import Spanned, marks_in
from probing.corpus.split_names import split_of_each
from probing.errors import InputError
from probing.scanning.layers import own_layers
from probing.scanning.run import DATA_SET

OWN = "inputs"  # what the first data set is called
_OPEN = object()  # the split of an added row that was given none


class DataSet(NamedTuple):
    inputs: Any
    labels: Any
    groups: Column | None
    splits: list[Any] | None  # of each row

    def share_in(self, trained: "DataSet") -> float:
        """Of its rows, those whose group has training rows in the other data set."""
        if self.groups is None or trained.groups is None:
            return 0.0
        theirs = zip(
            cells("groups", trained.groups), trained.splits or repeat("train"), strict=False
        )
        known, own = {g for g, split in theirs if split == "train"}, cells("groups", self.groups)
        return sum(group in known for group in own) / max(len(own), 1)


def other_sets(argument: str, given: Any, spans: Any) -> dict[str, DataSet]:
    """Each one's spans are its fourth item, or else the scan's own marks."""
    if not isinstance(given or {}, Mapping):
        raise InputError(f'{argument} must be a dict, such as {{"negated": (texts, labels)}}')
    most = 5 if argument == "also_train" else 4  # all rows of also_test are tested
    return {n: _other(f"{argument}[{n!r}]", each, spans, most) for n, each in (given or {}).items()}


def _other(subject: str, given: Any, spans: Any, most: int) -> DataSet:
    if not isinstance(given, tuple | list) or not 2 <= len(given) <= most:
        raise InputError(f"{subject} must be (inputs, labels) or (inputs, labels, groups)")
    texts, labels, groups, own, splits = (*given, None, None, None)[:5]
    columns = named_columns(inputs=texts, labels=labels, groups=groups, spans=own, splits=splits)
    try:
        index = shared_index(dict(columns))
        if splits is not None:
            splits = split_of_each(splits, len(cells("labels", labels, wide=True)), index)
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    if own is not None or marks_in(spans):
        texts = with_spans(
            cells(subject, texts),
            spans if own is None else own,
            lambda row, cause: InputError(f"{subject}, row {row}: {cause}"),
        )
    return DataSet(texts, labels, groups, splits)


def with_whole_texts(given: DataSet) -> DataSet:
    """With groups such that a text with many spans stays in one."""
    texts = given.inputs
    if not isinstance(texts, list) or not any(isinstance(text, Spanned) for text in texts):
        return given
    return given._replace(groups=text_groups(texts, given.groups, given.splits))


def joined(
    first: DataSet, others: Mapping[str, DataSet], *, texts: bool
) -> tuple[DataSet, pd.MultiIndex]:
    """One data set, and an index of each row's set and its label there.

    Groups of one name are one group.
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
    inputs: Any = _vectors(sets, sizes) if not texts else []
    for name, each in sets.items() if texts else ():
        inputs += cells(name, each.inputs, sizes[name])
    rows: list[tuple[str, Any]] = []
    for name, each in sets.items():
        own = shared_index(dict(named_columns(**each._asdict())))
        rows += [(name, row) for row in (range(sizes[name]) if own is None else own)]
    index = pd.MultiIndex.from_tuples(rows, names=[DATA_SET, None])
    splits = [split for n, each in sets.items() for split in each.splits or [_OPEN] * sizes[n]]
    if first.splits is None and any(each.splits for each in others.values()):
        raise InputError("also_train has splits, so the first data set needs them too")
    ties = [groups or (), [getattr(text, "text", None) for text in inputs] if texts else ()]
    whole = DataSet(inputs, _labels(sets, labels), groups, first.splits and _settled(splits, ties))
    return whole, index


def _settled(splits: list[Any], ties: Sequence[Sequence[Any]]) -> list[Any]:
    """An open row trains, unless a row with its group, or with its spans' text, has a split."""
    for keys in filter(None, ties):
        pairs = list(zip(keys, splits, strict=True))
        known = {key: split for key, split in pairs if key is not None and split in SPLITS}
        splits = [known.get(key, split) if split is _OPEN else split for key, split in pairs]
    return ["train" if split is _OPEN else split for split in splits]


def check_common_labels(rows: Rows, index: Any) -> None:
    """Otherwise a probe would score by telling the data sets apart."""
    names, found = index.get_level_values(0)[rows.kept], {}
    for name in names.unique() if rows.objective != "numbers" else ():
        own = rows.labels[names == name]
        present = np.unique(own) if own.ndim == 1 else np.flatnonzero(own.any(0))
        found[name] = [rows.classes[at] for at in present]
    check_overlap([(name, own) for name, own in found.items() if len(own) > 1])


def _labels(sets: Mapping[str, DataSet], values: Mapping[str, list[Any]]) -> Any:
    """Columns with names are matched by those."""
    frames = [each.labels for each in sets.values() if isinstance(each.labels, pd.DataFrame)]
    if len(frames) < len(sets):
        labels = [label for own in values.values() for label in own]
        declared = is_categorical(sets[OWN].labels)
        return pd.Series(labels, dtype=object).astype("category") if declared else labels
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        raise InputError("also_train: the labels of all data sets need the same columns")
    return pd.concat(frames, ignore_index=True)


def _vectors(sets: Mapping[str, DataSet], sizes: Mapping[str, int]) -> Any:
    layers = {name: own_layers(name, each.inputs, sizes[name]) for name, each in sets.items()}
    widths = {
        n: {key: x.representation.width for key, x in own.items()} for n, own in layers.items()
    }
    if odd := [name for name, own in widths.items() if own != widths[OWN]]:
        raise InputError(f"also_train[{odd[0]!r}] needs the layers and widths that inputs has")
    found = {
        key: np.concatenate([own[key].vectors for own in layers.values()]) for key in layers[OWN]
    }
    return found.get(None, found)
