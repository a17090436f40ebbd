"""Checking a caller's arrays, and splitting them into examples."""

import hashlib
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from probing.corpus.examples import Examples, Ints
from probing.spec import SPLITS, Data, Representation, digest

MIN_ROWS = 30
MIN_GROUPS = 10
HELD_OUT = 0.15  # of the groups, for dev and again for test

Column = Collection[Any]  # one value a row: a list, array, tensor or Series
Splits = Column | Mapping[str, Column]


def as_vectors(name: str, values: Any, rows: int) -> tuple[Representation, NDArray[np.float32]]:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values  # NumPy lacks bfloat16
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            vectors = np.require(values, np.float32, ["C", "W", "E"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense table of real numbers: {error}") from None
    if vectors.ndim != 2 or len(vectors) != rows or not vectors.shape[1]:
        raise ValueError(
            f"{name} has shape {vectors.shape}, but {rows} labels need shape ({rows}, width)"
        )
    if not (finite := np.isfinite(vectors)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise ValueError(
            f"{name} has {np.asarray(values)[row, column]} at row {row}, column {column}; "
            "every value must be a finite float32"
        )
    return Representation(name, _hash(vectors), vectors.shape[1]), vectors


def as_examples(
    labels: Column, words: Column | None, groups: Column | None, splits: Splits | None, seed: int
) -> tuple[Data, Examples]:
    label_ids, classes = _number("labels", labels)
    count = len(label_ids)
    if count < MIN_ROWS:
        raise ValueError(f"there are {count} rows, and probing needs at least {MIN_ROWS}")
    if len(classes) > count / 2:
        raise ValueError(
            f"labels has {len(classes)} distinct values in {count} rows, such as {classes[0]!r}; "
            "probes need classes that recur"
        )
    forms = None if words is None else _number("words", words, count)[0]
    group, names = (np.arange(count), []) if groups is None else _number("groups", groups, count)
    split = _draw_splits(group, seed) if splits is None else _given_splits(splits, count)
    lowest = np.full(group.max() + 1, len(SPLITS))
    np.minimum.at(lowest, group, split)
    if (torn := np.flatnonzero(split != lowest[group])).size:
        raise ValueError(f"the group {names[group[torn[0]]]!r} has rows in more than one split")
    if len(seen := np.unique(label_ids[split == 0])) < 2:
        raise ValueError(
            f"the training labels are all {classes[seen[0]]!r}; probing needs two classes or more"
        )

    order = np.lexsort((group, split))
    ends = np.cumsum([0, *np.bincount(split)]).tolist()
    distinct = len(set(map(str, classes))) == len(classes)  # not so for 1 and "1"
    examples = Examples(
        classes=tuple(map(str if distinct else repr, classes)),
        labels=label_ids[order],
        rows=order[:, None],
        sentences=np.cumsum(np.diff(group[order], prepend=-1) != 0),
        splits={name: slice(*ends[at : at + 2]) for at, name in enumerate(SPLITS)},
        forms=forms,
        unlabelled=dict.fromkeys(SPLITS, 0),
    )
    content = [_hash(each) for each in (label_ids, group, split, forms) if each is not None]
    data = Data("data", "arrays", "label", digest(content), "", seed if splits is None else None)
    return data, examples


def _hash(array: NDArray[Any]) -> str:
    return hashlib.sha256(array.data).hexdigest()[:32]


def _values(name: str, column: Any, rows: int | None) -> list[Any]:
    if isinstance(column, str | Mapping | set) or not isinstance(column, Collection | torch.Tensor):
        raise ValueError(f"{name} must be a sequence with one value a row, not {column!r:.80}")
    shaped: Any = column
    if getattr(column, "ndim", 1) != 1:
        raise ValueError(f"{name} has shape {tuple(shaped.shape)}, but needs one value a row")
    values = shaped.tolist() if hasattr(column, "tolist") else list(column)
    if rows is not None and len(values) != rows:
        raise ValueError(f"{name} has {len(values)} values, but there are {rows} labels")
    # Tensors hash by identity, so equal ones would count as different classes.
    return [value.tolist() if isinstance(value, torch.Tensor) else value for value in values]


def _number(name: str, column: Column, rows: int | None = None) -> tuple[Ints, list[Any]]:
    """Each value's number among the distinct values, which are sorted where they can be."""
    values = _values(name, column, rows)
    for row, value in enumerate(values):
        if not isinstance(value, Hashable):
            raise ValueError(f"{name} has {value!r:.80} at row {row}, but needs one value a row")
        if pd.api.types.is_scalar(value) and pd.isna(value):
            raise ValueError(f"{name} has {value!r} at row {row}; remove that row or fill it in")
    distinct = list(dict.fromkeys(values))
    with suppress(TypeError):
        distinct = sorted(distinct)
    numbers = {value: number for number, value in enumerate(distinct)}
    return np.array([numbers[value] for value in values], dtype=np.int64), distinct


def _draw_splits(group: Ints, seed: int) -> Ints:
    count = int(group.max()) + 1
    if count < MIN_GROUPS:
        raise ValueError(
            f"groups has {count} distinct values, and a split needs {MIN_GROUPS}; or pass splits="
        )
    held = round(HELD_OUT * count)
    splits = np.repeat([0, 1, 2], [count - 2 * held, held, held])
    return np.random.default_rng(seed).permutation(splits)[group]


def _given_splits(splits: Splits, rows: int) -> Ints:
    names = _row_names(splits, rows) if isinstance(splits, Mapping) else splits
    values = _values("splits", names, rows)
    for row, name in enumerate(values):
        if name not in SPLITS:
            raise ValueError(f"splits has {name!r} for row {row}, not one of {', '.join(SPLITS)}")
    if missing := [name for name in SPLITS if name not in values]:
        raise ValueError(f"splits has no {missing[0]} rows; it needs {', '.join(SPLITS)}")
    return np.array([SPLITS.index(name) for name in values])


def _row_names(splits: Mapping[str, Column], rows: int) -> list[str | None]:
    names: list[str | None] = [None] * rows
    for name, chosen in splits.items():
        try:
            numbers = np.arange(rows)[_values(f"splits[{name!r}]", chosen, None)]
        except IndexError as error:
            raise ValueError(f"splits[{name!r}] must be row numbers or a mask: {error}") from None
        for row in numbers:
            if names[row] is not None:
                raise ValueError(f"splits puts row {row} in {names[row]} and again in {name}")
            names[row] = name
    return names
