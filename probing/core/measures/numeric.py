"""Scores of numeric targets. With several columns, each is the mean over them."""

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.measures.measure import Computed, Measure, by_block, jackknife
from probing.core.objectives import Outputs, Predictions

_ROUNDING = 1e-12  # a variance below this share of the mean square is that of a constant


def _moments(labels: Floats, outputs: Outputs, blocks: Ints) -> list[Floats]:
    """Return each block's n, and its sums of y, y^2, x, x^2 and xy, for labels y and outputs x."""
    centre = labels.mean(0)
    y, x = labels - centre, outputs - centre
    return [by_block(each, blocks) for each in (np.ones_like(y), y, y * y, x, x * x, x * y)]


def _scatter(n: Floats, total: Floats, squares: Floats) -> Floats:
    scatter = squares - total**2 / n
    return np.where(scatter > _ROUNDING * squares, scatter, 0)


def r2(scored: Predictions, blocks: Ints) -> Computed | None:
    def formula(n: Floats, y: Floats, yy: Floats, x: Floats, xx: Floats, xy: Floats) -> Floats:
        return 1 - (yy - 2 * xy + xx) / _scatter(n, y, yy)

    return jackknife(formula, *_moments(scored.labels, scored.outputs, blocks), support=len(blocks))


def correlation(scored: Predictions, blocks: Ints) -> Computed | None:
    def formula(n: Floats, y: Floats, yy: Floats, x: Floats, xx: Floats, xy: Floats) -> Floats:
        return (xy - x * y / n) / np.sqrt(_scatter(n, y, yy) * _scatter(n, x, xx))

    return jackknife(formula, *_moments(scored.labels, scored.ranked, blocks), support=len(blocks))


def mae(scored: Predictions, blocks: Ints) -> Computed | None:
    errors = np.abs(scored.outputs - scored.labels)
    sums = by_block(errors, blocks), by_block(np.ones_like(errors), blocks)
    return jackknife(np.divide, *sums, support=len(blocks))


MEASURES = (
    Measure("r2", "R2", "", high=1, objective="numbers", compute=r2),
    Measure(
        "mae", "mean absolute error", "the labels' units", low=0, is_error=True,
        objective="numbers", compute=mae,
    ),
    Measure("correlation", "correlation", "", -1, 1, objective="numbers", compute=correlation),
)  # fmt: skip
