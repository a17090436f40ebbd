"""A caller's data sets: texts with their spans, arrays by layer, and several sets joined."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from probing.core.examples import are_classes
from probing.core.objectives.numbering import check_overlap
from probing.core.spec import SPLITS, Representation
from probing.corpus.cells import cells, named_columns, shared_index, split_of_each
from probing.corpus.chats import is_chat
from probing.corpus.passages import with_passages
from probing.corpus.rows import Rows, is_categorical
from probing.corpus.span_rows import with_spans
from probing.corpus.spans import marks_in
from probing.encoders.vectors import dense, identify_vectors
from probing.errors import InputError
from probing.findings.models import UNNAMED, natural

OWN = "inputs"  # what the first data set is called
DATA_SET = "data set"  # the first level of the index, where several were joined
_OPEN = object()  # the split of an added row that was given none


class DataSet(NamedTuple):
    """A data set for `also_test` or `also_train`. Its parts are as the arguments of `scan`.

    A plain tuple in this order is the short form. All rows of `also_test` are tested, so only
    `also_train` takes `splits`.
    """

    inputs: Any
    labels: Any
    groups: Any = None
    spans: Any = None
    splits: Any = None

    def share_in(self, trained: "DataSet") -> float:
        """Return the share of its rows whose group has training rows in the other data set."""
        if self.groups is None or trained.groups is None:
            return 0.0
        theirs = zip(
            cells("groups", trained.groups), trained.splits or repeat("train"), strict=False
        )
        known, own = {g for g, split in theirs if split == "train"}, cells("groups", self.groups)
        return sum(group in known for group in own) / max(len(own), 1)


def checked(given: DataSet, *, by_token: bool = False, **others: Any) -> tuple[DataSet, Any]:
    """Put the spans into the texts and name each row's split. Also return any pandas index.

    For a probe that works `by_token`, spans are passages to train on. `others` are further columns
    whose rows must be the same.
    """
    index = shared_index(dict(named_columns(**given._asdict(), **others)))
    inputs, labels, groups, spans, splits = given
    if spans is not None or splits is not None:
        rows = len(cells("labels", labels, wide=True))
        attach = with_passages if by_token else with_spans
        inputs = inputs if spans is None else attach(cells("inputs", inputs, rows), spans)
        splits = None if splits is None else split_of_each(splits, rows, index)
    return DataSet(inputs, labels, groups, None, splits), index


def other_sets(
    argument: str, given: Any, spans: Any, label: Any, *, by_token: bool = False
) -> dict[str, DataSet]:
    """Check the sets of `also_test` or `also_train`. One without spans takes the scan's marks.

    If the scan has several labels, each set must have them too, and `label` picks one.
    """
    if not isinstance(given or {}, Mapping):
        raise InputError(f'{argument} must be a dict, such as {{"negated": (texts, labels)}}')
    found = {}
    for name, each in (given or {}).items():
        subject = f"{argument}[{name!r}]"
        if not isinstance(each, tuple | list) or not 2 <= len(each) <= len(DataSet._fields):
            raise InputError(f"{subject} must be (inputs, labels), or a probing.DataSet")
        own = DataSet(*each)
        if argument == "also_test" and own.splits is not None:
            raise InputError(f"{subject} takes no splits, since all its rows are tested")
        if label is not None:
            if not isinstance(own.labels, Mapping | pd.DataFrame) or label not in own.labels:
                raise InputError(f"{subject} needs its labels by name too, such as {label!r}")
            own = own._replace(labels=own.labels[label])
        if own.spans is None and marks_in(spans):
            own = own._replace(spans=spans)
        try:
            found[str(name)] = checked(own, by_token=by_token)[0]
        except InputError as error:
            raise InputError(f"{subject}: {error}") from None
    return found


def own_arrays(name: str, inputs: Any, rows: int) -> dict[Hashable, tuple[Representation, Any]]:
    """Check and name an array, a dict of arrays, or [layers, rows, width], in the keys' order."""
    if isinstance(inputs, Mapping):
        arrays = {key: inputs[key] for key in sorted(inputs, key=in_key_order)}
    elif (depth := _dimensions(inputs)) == 3:
        if len(inputs[0]) != rows:
            raise InputError(
                f"{name} has {len(inputs)} layers of {len(inputs[0])} rows, but there are {rows} "
                "labels. Its axes must be [layers, rows, width]"
            )
        arrays = dict(enumerate(inputs))
    elif depth in (1, 2) and any(isinstance(each, str) or is_chat(each) for each in _rows(inputs)):
        raise InputError(f'{name} holds texts, so name a model to read them: model="gpt2"')
    else:
        arrays = {None: inputs}
    if not arrays:
        raise InputError(f"{name} holds no array")
    found = {}
    for key, values in arrays.items():
        subject, encoder = (name, UNNAMED) if key is None else (f"{name}[{key!r}]", str(key))
        found[key] = identify_vectors(subject, values, rows, encoder), values
    return found


def joined(
    first: DataSet, others: Mapping[str, DataSet], *, texts: bool
) -> tuple[DataSet, pd.MultiIndex]:
    """Return one data set, and an index of each row's set and its label there.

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
    settled = first.splits and _settled(splits, ties)
    return DataSet(inputs, _labels(sets, labels), groups, None, settled), index


def _settled(splits: list[Any], ties: Sequence[Sequence[Any]]) -> list[Any]:
    """Give each open row the split of a row with its group or its spans' text, or else train."""
    for keys in filter(None, ties):
        pairs = list(zip(keys, splits, strict=True))
        known = {key: split for key, split in pairs if key is not None and split in SPLITS}
        splits = [known.get(key, split) if split is _OPEN else split for key, split in pairs]
    return ["train" if split is _OPEN else split for split in splits]


def check_common_labels(rows: Rows, index: Any) -> None:
    """Refuse data sets that share no label: a probe would score by telling them apart."""
    names, found = index.get_level_values(0)[rows.kept], {}
    for name in names.unique() if rows.objective != "numbers" else ():
        own = rows.labels[names == name]
        present = np.unique(own) if are_classes(own) else np.flatnonzero(own.any(0))
        found[name] = [rows.classes[at] for at in present]
    check_overlap([(name, own) for name, own in found.items() if len(own) > 1])


def _labels(sets: Mapping[str, DataSet], values: Mapping[str, list[Any]]) -> Any:
    """Join the sets' labels. Columns that have names are matched by those."""
    frames = [each.labels for each in sets.values() if isinstance(each.labels, pd.DataFrame)]
    if len(frames) < len(sets):
        labels = [label for own in values.values() for label in own]
        declared = is_categorical(sets[OWN].labels)
        return pd.Series(labels, dtype=object).astype("category") if declared else labels
    if len({frozenset(frame.columns) for frame in frames}) > 1:
        raise InputError("also_train: the labels of all data sets need the same columns")
    return pd.concat(frames, ignore_index=True)


def _vectors(sets: Mapping[str, DataSet], sizes: Mapping[str, int]) -> Any:
    arrays = {name: own_arrays(name, each.inputs, sizes[name]) for name, each in sets.items()}
    widths = {n: {key: named.width for key, (named, _) in own.items()} for n, own in arrays.items()}
    if odd := [name for name, own in widths.items() if own != widths[OWN]]:
        raise InputError(f"also_train[{odd[0]!r}] needs the layers and widths that inputs has")
    found = {
        key: np.concatenate([dense(own[key][1]) for own in arrays.values()]) for key in arrays[OWN]
    }
    return found.get(None, found)


def _rows(values: Any) -> Any:
    """Return the rows that might be texts. A table has none."""
    return () if getattr(values, "ndim", 1) == 2 else values


def _dimensions(values: Any) -> int:
    if isinstance(values, list | tuple):
        return 1 + (_dimensions(values[0]) if values else 0)
    return int(getattr(values, "ndim", 0))


def in_key_order(key: Hashable) -> tuple[str | float, ...]:
    return ("", float(key)) if isinstance(key, int | float | np.number) else natural(str(key))
