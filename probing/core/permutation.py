"""Permutation tests of whether labels go with vectors, or with a probe's predictions.

Rows of one group are not independent, so each test has two parts. Between groups, whole groups swap
their mean labels. Within groups, rows swap labels with their own group's rows. Every statistic is
standardised over the shuffles, and the largest counts (Westfall and Young's max-T). The same
maximum over several sites allows for the choice among them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.objectives import Objective, Predictions
from probing.core.streams import Stream

SHUFFLES = 999
MOST_ROWS = 10_000  # a test reads a sample of more rows than this
_MOST_COLUMNS = 16  # wider labels are projected at random
_MOST_CELLS = 40_000  # rows times columns in a test of predictions, which every fit is given
_FEWEST_GROUPS = 200  # that a sample keeps, if there are as many
_CELLS_AT_ONCE = 2**22
_PENALTIES = np.array([0.1, 1, 10, 100])  # of ridge, in units of the mean eigenvalue


class _Part(NamedTuple):
    """Centred inputs and labels, whose rows may be swapped within a stratum."""

    inputs: Floats
    labels: Floats
    strata: Ints  # never decreasing


def vector_evidence(
    vectors: Callable[[Ints], Any], labels: Any, groups: Ints, shuffles: int, seed: int
) -> Floats:
    """Return how much of the labels ridge explains: for the true ones, then for each shuffle.

    Class means differ exactly when a linear probe can beat the prior (Belrose et al. 2023), so this
    tests the right thing for linear probes. Any statistic gives a valid test, so it needs no folds.

    Args:
        vectors: gives the vectors of some rows.
        labels: from the objective's `as_columns`.
    """
    generator = Stream.PERMUTED.generator(seed)
    rows = _sample(groups, MOST_ROWS, generator)
    columns = labels[rows] @ _projection(labels.shape[1], generator)
    statistics = []
    for part in _parts(np.asarray(vectors(rows)), columns, groups[rows]):
        axes, variances = _principal_axes(part.inputs)
        # Ridge keeps the share v / (v + penalty) of the labels along an axis of variance v.
        kept = variances / (variances + _PENALTIES[:, None] * variances.mean())
        # A row's share in its own fit shows only how extreme it is, and so is left out.
        leverages = kept @ np.square(axes).T
        explained = [
            kept @ np.square(np.tensordot(axes, sets, (0, 1))).sum(2)
            - leverages @ np.square(sets).sum(2).T
            for sets in _shuffled(part, shuffles, generator)
        ]
        statistics += list(np.hstack(explained))
    return _largest(statistics, shuffles)


def prediction_evidence(
    objective: Objective, scored: Predictions, groups: Ints, shuffles: int, seed: int
) -> Floats:
    """Return how well held-out predictions agree with the true labels, then with each shuffle."""
    generator, outputs = Stream.PERMUTED.generator(seed), scored.outputs.shape[1]
    projection = _projection(outputs, generator)
    rows = _sample(groups, min(MOST_ROWS, _MOST_CELLS // projection.shape[1]), generator)
    guesses = objective.bounded(scored.ranked[rows]) @ projection
    labels = objective.as_columns(scored.labels[rows], outputs) @ projection
    statistics = [
        np.hstack(
            [np.tensordot(each, part.inputs) for each in _shuffled(part, shuffles, generator)]
        )
        for part in _parts(guesses, labels, groups[rows])
    ]
    return _largest(statistics, shuffles)


def p_value(by_site: Iterable[Floats]) -> float:
    """Return the share of label sets whose best evidence is as strong as the true labels'."""
    best = np.max(list(by_site), axis=0)
    return float(np.mean(best >= best[0] - 1e-4))  # a tie, up to rounding, counts against them


def _sample(groups: Ints, most: int, generator: np.random.Generator) -> Ints:
    """Return at most `most` rows, in order: whole groups if there are many."""
    if len(groups) <= most:
        return np.arange(len(groups))
    distinct = generator.permutation(np.unique(groups))
    wanted = max(_FEWEST_GROUPS, len(distinct) * most // len(groups))
    return np.sort(generator.permutation(np.flatnonzero(np.isin(groups, distinct[:wanted])))[:most])


def _projection(columns: int, generator: np.random.Generator) -> Floats:
    if columns <= _MOST_COLUMNS:
        return np.eye(columns)
    return generator.standard_normal((columns, _MOST_COLUMNS))


def _parts(inputs: Any, labels: Any, groups: Ints) -> Iterator[_Part]:
    """Yield the parts between and within groups, where both inputs and labels vary."""
    _, first, group, sizes = np.unique(groups, True, True, True)
    # Relative to one row, so that what is constant becomes exactly 0 and not rounding.
    sides = [np.asarray(each - each[0], np.float64) for each in (inputs, labels)]
    means = [np.add.reduceat(each, first) / sizes[:, None] for each in sides]
    weights = _group_weights(means[0], sizes)
    between = [_exchangeable(each, weights) for each in means]
    within = [each - mean[group] for each, mean in zip(sides, means, strict=True)]
    for own, strata in (between, np.zeros_like(sizes)), (within, group):
        sizes_of = (np.abs(each).max() for each in own)
        if all(
            size > 1e-9 * np.abs(all_).max() for size, all_ in zip(sizes_of, sides, strict=True)
        ):
            yield _Part(own[0].astype(np.float32), own[1].astype(np.float32), strata)


def _exchangeable(means: Floats, weights: Floats) -> Floats:
    """Weight and centre the groups' means, such that a shuffle leaves them centred.

    Centring makes the columns orthogonal to the weights, which a shuffle would undo. A reflection
    makes them orthogonal to the ones instead, and keeps all inner products (Huh and Jhun 2001).
    """
    centred = weights[:, None] * (means - np.average(means, 0, weights**2))
    mirror = weights / np.linalg.norm(weights) + len(weights) ** -0.5
    return np.asarray(centred - np.outer(mirror, mirror @ centred) * 2 / (mirror @ mirror))


def _group_weights(means: Floats, sizes: Ints) -> Floats:
    """Return the factors that give the means of small and large groups the same variance.

    Otherwise small groups would be extreme in both inputs and labels, and look like a signal. A
    mean's variance is a + b / size, and the two terms are fitted to the means themselves.
    """
    spread = np.square(means - np.average(means, 0, sizes)).sum(1)
    if sizes.min() == sizes.max() or not spread.any():
        return np.ones(len(sizes))
    slope, intercept = np.polyfit(1 / sizes, spread, 1).clip(min=0)
    variances = intercept + slope / sizes
    return np.asarray(np.sqrt(variances.mean() / variances))


def _principal_axes(inputs: Floats) -> tuple[Floats, Floats]:
    """Return the left singular vectors [n, r] and the squared singular values."""
    wide = inputs.shape[1] > len(inputs)
    variances, axes = np.linalg.eigh(inputs @ inputs.T if wide else inputs.T @ inputs)
    real = variances > 1e-6 * variances[-1]
    variances, axes = variances[real], axes[:, real]
    return axes if wide else inputs @ axes / np.sqrt(variances), variances


def _shuffled(part: _Part, shuffles: int, generator: np.random.Generator) -> Iterator[Floats]:
    """Yield label sets [some, n, K]: the true labels first, and then `shuffles` others."""
    yield part.labels[None]
    at_once = max(1, _CELLS_AT_ONCE // part.labels.size)
    for start in range(0, shuffles, at_once):
        keys = part.strata + generator.random((min(at_once, shuffles - start), len(part.strata)))
        yield part.labels.take(keys.argsort(1), 0)


def _largest(statistics: list[Floats], shuffles: int) -> Floats:
    """Standardise each statistic over the label sets, and return each set's largest."""
    varied = [each for each in statistics if each.std() > 1e-5 * np.abs(each).max()]
    standardised = [(each - each.mean()) / each.std() for each in varied]
    return np.max(standardised, axis=0) if varied else np.full(1 + shuffles, -np.inf)
