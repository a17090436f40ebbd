"""Sums over all blocks, and over all but each one, from which a statistic is taken at once."""

from collections.abc import Callable

import numpy as np

from probing.core.examples import Floats, Ints, Labels
from probing.core.measures.measure import Computed


def by_block(values: Labels, blocks: Ints) -> Floats:
    """Return each block's sums [B, M] of the values [n, M]."""
    return np.stack([np.bincount(blocks, column) for column in values.T], 1).astype(np.float64)


def jackknife(formula: Callable[..., Floats], *sums: Floats, support: int) -> Computed | None:
    """Return a formula's mean over the M columns where it is defined, and without each block.

    Each of `sums` is [B, M]. The formula gets them as [1 + B, M]: in all, and without each block.
    """
    return column_mean(formula, *(np.vstack([s.sum(0), s.sum(0) - s]) for s in sums), n=support)


def column_mean(formula: Callable[..., Floats], *totals: Floats, n: int) -> Computed | None:
    with np.errstate(divide="ignore", invalid="ignore"):
        values = formula(*totals)
        defined = np.isfinite(values)
        means = np.where(defined, values, 0).sum(1) / defined.sum(1)
    return Computed(float(means[0]), means[1:], n) if defined[0].any() else None
