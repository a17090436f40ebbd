"""95% intervals over both sources of noise: the sentences that were scored, and the seeds.

A per-word mean is resampled by leaving out one block of sentences at a time, and its spread over
seeds is added. With 2 to 4 seeds that spread is itself very uncertain, which a percentile
bootstrap ignores; so each variance gets its own Student quantile, and the two are weighted as
Cochran and Cox do. With one seed, the interval speaks for that seed alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import nan, sqrt

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval; the ends are NaN if there was only one block of sentences."""

    value: float
    low: float
    high: float

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor)


@dataclass(frozen=True, eq=False)
class Tally:
    """The sums behind a per-word mean."""

    seeds: tuple[int, ...]
    sums: Floats  # (seeds, blocks)
    words: Floats  # (blocks,)

    @property
    def by_seed(self) -> Floats:
        return np.asarray(self.sums.sum(axis=1) / self.words.sum())

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / self.words.sum() / len(self.seeds))


def estimate(tally: Tally) -> Estimate:
    return _weighted_sum([(1.0, tally)])


def contrast(these: Sequence[Tally], those: Sequence[Tally]) -> Estimate:
    """The mean of `these` minus the mean of `those`, all on the same blocks."""
    return _weighted_sum(
        [(1 / len(these), tally) for tally in these] + [(-1 / len(those), t) for t in those]
    )


def _weighted_sum(terms: Sequence[tuple[float, Tally]]) -> Estimate:
    # Terms with the same seeds pair up seed by seed. Others count as independent runs.
    paired: dict[tuple[int, ...], Floats] = {}
    for weight, tally in terms:
        paired[tally.seeds] = paired.get(tally.seeds, 0) + weight * tally.sums
    value = sum(weight * tally.mean for weight, tally in terms)
    words = terms[0][1].words
    blocks = int(np.count_nonzero(words))
    if blocks < 2:
        return Estimate(value, nan, nan)

    total, scale = words.sum(), (blocks - 1) / blocks
    variances = []  # with their degrees of freedom
    shifts, counted_twice = np.zeros(blocks), 0.0
    for seeds, sums in paired.items():
        totals = sums.sum(axis=1, keepdims=True)
        left_out = ((totals - sums) / (total - words))[:, words > 0]
        left_out -= left_out.mean(axis=1, keepdims=True)
        common = left_out.mean(axis=0)
        shifts += common
        if (count := len(seeds)) > 1:
            variances.append((float(totals.var(ddof=1)) / total**2 / count, count - 1))
            # Noise that is peculiar to one seed on one block shows in both variances.
            counted_twice += scale * float(((left_out - common) ** 2).sum()) / count / (count - 1)
    variances.append((max(scale * float(shifts @ shifts) - counted_twice, 0.0), blocks - 1))

    spread = sqrt(sum(variance for variance, _ in variances))
    margin = float(sum(_quantile(df) * v for v, df in variances)) / spread if spread else 0.0
    return Estimate(value, value - margin, value + margin)


@cache
def _quantile(degrees_of_freedom: int) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))
