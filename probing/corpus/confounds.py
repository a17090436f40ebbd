"""Other facts about each row, as features from which a linear model can learn any shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np

from probing.core.examples import Floats, Ints, Labels, are_classes
from probing.core.objectives.numbering import number
from probing.core.objectives.numbers import is_number
from probing.core.spec import content_hash
from probing.corpus.cells import cells, is_missing
from probing.corpus.rows import is_categorical
from probing.errors import InputError

MOST_CURVED = 8  # columns of numbers; a wider array is taken as it is
MOST_FEATURES = 1000
_MOST_KNOTS = 12
_ROWS_A_VALUE = 5  # numbers that recur this often are classes too, since any function of them is


@dataclass(frozen=True, eq=False)
class Confound:
    """Something that may explain a label, as centred features [examples, q]."""

    name: str
    features: Floats
    cells: Floats  # finer features, which a test can afford but a model would overfit
    whole: bool  # False if it had too many classes or columns, and only the main ones are here

    @classmethod
    def of(cls, name: str, values: Any, total: int, rows: Ints) -> Self:
        """Read classes, numbers or an array, given for `total` rows, and keep the given `rows`."""
        subject = f"beyond[{name!r}]"
        given = cells(subject, values, total, wide=True)
        table = [given[row] if isinstance(given[row], list) else [given[row]] for row in rows]
        if len(set(map(len, table))) > 1:
            raise InputError(f"{subject} needs as many values in every row")
        columns, most = list(zip(*table, strict=True)), min(MOST_FEATURES, len(rows) // 2)
        if len(columns) > MOST_CURVED:
            features, fine = _as_it_is(subject, table), np.zeros((len(rows), 0))
        else:
            declared = is_categorical(values)
            features = np.hstack([_of_column(subject, each, declared) for each in columns])
            fine = _cells(subject, columns)
        features = features - features.mean(0)
        if not features.any():
            raise InputError(f"{subject} has only one value, so it can explain nothing")
        if whole := features.shape[1] <= most:
            return cls(name, features, fine, whole)
        axes, sizes, _ = np.linalg.svd(features, full_matrices=False)
        return cls(name, (axes * sizes)[:, : most // 2], fine[:, :0], whole)

    @property
    def digest(self) -> str:
        return content_hash(np.ascontiguousarray(self.features.round(4) + 0.0, np.float32))


def label_features(labels: Labels) -> Floats:
    """Return features of encoded labels: their classes, or curves of each column of numbers."""
    if are_classes(labels):
        return _one_hot(labels)
    few = labels.shape[1] <= MOST_CURVED
    return np.hstack([curves(column) for column in labels.T]) if few else labels.astype(float)


def curves(values: Floats) -> Floats:
    """Return cubic splines of the values' ranks, which heavy tails cannot crowd into one piece."""
    from scipy import interpolate, stats  # slow to import

    distinct, classes = np.unique(values, return_inverse=True)
    if len(distinct) <= _MOST_KNOTS:
        return _one_hot(classes)
    count = int(np.clip(len(values) ** (1 / 3), 4, _MOST_KNOTS))
    knots = np.pad(np.linspace(0, 1, count), 3, "edge")
    ranks = (stats.rankdata(values) - 0.5) / len(values)
    splines = interpolate.BSpline.design_matrix(ranks, knots, 3).toarray()
    return np.column_stack([splines, (values - values.mean()) / values.std() / count])


def _of_column(subject: str, column: tuple[Any, ...], declared: bool) -> Floats:
    """Return the features of one column. A missing value is a class of its own."""
    missing = np.array([is_missing(value) for value in column])
    present = [value for value, gap in zip(column, missing, strict=True) if not gap]
    classes = number(subject, [None if is_missing(value) else value for value in column])[0]
    recur = classes.max() < len(column) / _ROWS_A_VALUE
    if present and not declared and all(type(v) is not str and is_number(v) for v in present):
        values = np.full(len(column), np.median(np.array(present, float)))
        values[~missing] = present
        return np.column_stack([curves(values), _one_hot(classes) if recur else missing])
    if classes.max() >= len(column) / 2:
        raise InputError(
            f"{subject} has {classes.max() + 1:,} distinct values in {len(column):,} rows, such as "
            f"{column[0]!r:.40}. It needs finite numbers, or classes that recur"
        )
    return _one_hot(classes)


def _cells(subject: str, columns: Sequence[tuple[Any, ...]]) -> Floats:
    """Return indicators of the columns' combinations, if those recur, or else of narrow ranges.

    They catch what smooth features of single columns miss: an interaction, or a sudden step.
    """
    ranks = [number(subject, [-inf if is_missing(v) else v for v in own])[0] for own in columns]
    rows, combined = len(ranks[0]), np.unique(ranks, axis=1, return_inverse=True)[1].ravel()
    most = min(rows // _ROWS_A_VALUE, MOST_FEATURES)
    if combined.max() < most:
        return _one_hot(combined)
    below = (np.sort(own).searchsorted(own) for own in ranks)  # equal values share a range
    return np.hstack([_one_hot(own * (most // len(columns)) // rows) for own in below])


def _as_it_is(subject: str, table: list[list[Any]]) -> Floats:
    if not all(is_number(value) for row in table for value in row):
        raise InputError(f"{subject} has over {MOST_CURVED} columns, so all must be finite numbers")
    array = np.array(table, float)
    return np.asarray(array / np.where(array.min(0) == array.max(0), np.inf, array.std(0)))


def _one_hot(classes: Ints) -> Floats:
    """Return a column for each class. Past the limit, the rarest classes get none."""
    present, sizes = np.unique(classes, return_counts=True)
    commonest = present[sizes.argsort(kind="stable")[::-1][: 2 * MOST_FEATURES]]
    return np.asarray(classes[:, None] == np.sort(commonest), float)
