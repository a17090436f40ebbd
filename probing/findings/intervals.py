"""95% intervals over the examples that were scored, the seeds, and the draws of the controls.

A score is resampled by leaving out one block of examples at a time, and its spread over seeds and
draws is added. With 2 to 4 of those that spread is itself very uncertain, which a percentile
bootstrap ignores; so each variance gets its own Student quantile, and they are weighted as
Cochran and Cox do. With one seed or draw, the interval speaks for that one alone, and a score of
two seeds speaks for those two.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import inf, isfinite, isnan, nan, sqrt
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from probing.core.examples import Floats
from probing.grouping import group_by

SIGNIFICANT = 0.05
FEWEST_SEEDS = 3  # for a score's interval to speak for other seeds too


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval; the ends are NaN if there was only one block of examples."""

    value: float
    low: float
    high: float

    def __mul__(self, factor: float) -> "Estimate":
        low, high = (self.low, self.high) if factor >= 0 else (self.high, self.low)
        return Estimate(self.value * factor, low * factor, high * factor)


UNKNOWN = Estimate(nan, nan, nan)


@dataclass(frozen=True, eq=False)
class Tally:
    """A score under each seed: on all blocks, and without each one."""

    seeds: tuple[int, ...]
    by_seed: Floats  # (seeds,)
    left_out: Floats  # (seeds, blocks)
    draws: "Tally | None" = None  # the same score by draw of the controls, if there are several
    draws_averaged: int = 1  # how many of those `by_seed` is the mean of
    unpaired_error: float = 0.0  # the standard error of a part that has no blocks

    @classmethod
    def of_sums(cls, seeds: tuple[int, ...], sums: Floats, words: Floats) -> Self:
        """Tally a mean over examples, from its sums (seeds, blocks) and counts (blocks,)."""
        totals = sums.sum(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            return cls(seeds, totals[:, 0] / words.sum(), (totals - sums) / (words.sum() - words))

    def inflated(self, factor: float) -> Self:
        """Return the tally of a score that varies `factor` times as much as its blocks show."""
        if factor == 1 or not self.left_out.size:
            return self
        return replace(self, left_out=self.left_out + (factor - 1) * _centred(self.left_out))

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())


Term = tuple[float, Tally]


def estimate(tally: Tally) -> Estimate:
    """Estimate a score. That of two seeds is the score of those two probes.

    Two seeds hardly bound a third: Student's quantile is 12.7, which would hide what both probes
    plainly reach. So their spread counts as it is, and the interval holds the scores of both.
    """
    return _weighted_sum([(1.0, tally)], other_seeds=len(tally.seeds) >= FEWEST_SEEDS)


def contrast(these: Sequence[Tally], those: Sequence[Tally]) -> Estimate:
    """Estimate the mean of `these` minus the mean of `those`, all on the same blocks.

    One setting is better than another only if other seeds would agree, however few were run.
    """
    return _weighted_sum(
        [(1 / len(these), tally) for tally in these] + [(-1 / len(those), t) for t in those]
    )


def jointly(found: Estimate, count: int) -> Estimate:
    """Widen one of `count` intervals, such that all hold together (Bonferroni)."""
    factor = float(ndtri(1 - SIGNIFICANT / 2 / max(count, 1)) / ndtri(1 - SIGNIFICANT / 2))
    ends = (found.value + factor * (end - found.value) for end in (found.low, found.high))
    return Estimate(found.value, *ends)


def p_above_zero(found: Estimate, blocks: int) -> float:
    """Return the one-sided p-value of a score above 0, by Student's t over its blocks."""
    if isnan(found.low) or found.value <= 0:
        return 1.0
    error = (found.value - found.low) / _quantile(blocks - 1)
    return float(stdtr(blocks - 1, -found.value / error)) if error else 0.0


def within(found: Estimate, low: float, high: float, support: int) -> Estimate:
    """Fit an interval to a score between `low` and `high` that rests on `support` units.

    A jackknife sees no spread in a perfect score, and takes no note of the range. So the variance
    is made to shrink towards the ends, as in Wilson's interval, and outcomes that were never seen
    get the share that Clopper and Pearson allow them.
    """
    if isnan(found.low):
        return found
    value, span, unseen = found.value, high - low, _unseen_share(support)
    least, most = max(found.low, low), min(found.high, high)
    if isfinite(span):
        share = (value - low) / span
        if (variance := share * (1 - share)) > 1e-9:
            k = ((found.high - value) / span) ** 2 / variance
            half = sqrt(k * variance + k**2 / 4)
            least, most = (low + span * (share + k / 2 + end) / (1 + k) for end in (-half, half))
        least, most = (
            min(least, value - unseen * (value - low)),
            max(most, value + unseen * (high - value)),
        )
    return Estimate(value, min(max(least, low), value), max(min(most, high), value))


def reversible(found: Estimate, gain: float, support: int) -> Estimate:
    """Widen an interval for unseen outcomes, on which a `gain` might be as great a loss.

    So five examples that all agree prove nothing, just as in a sign test.
    """
    if isnan(found.low):
        return found
    end = found.value - 2 * _unseen_share(support) * gain
    return Estimate(found.value, min(found.low, end), max(found.high, end))


def _unseen_share(support: int) -> float:
    return float(1 - 0.025 ** (1 / support)) if support else 1.0


def _weighted_sum(terms: Sequence[Term], *, other_seeds: bool = True) -> Estimate:
    value = sum(weight * tally.mean for weight, tally in terms)
    blocks = terms[0][1].left_out.shape[1]
    if blocks < 2 or not all(np.isfinite(tally.left_out).all() for _, tally in terms):
        return Estimate(value, nan, nan)

    shifts = sum(weight * _centred(tally.left_out).mean(axis=0) for weight, tally in terms)
    seeds = _between_runs(terms, of_draws=False)
    runs = [(variance, df if other_seeds else inf, twice) for variance, df, twice in seeds]
    runs += _between_runs(terms, of_draws=True)
    own = (blocks - 1) / blocks * float(np.sum(shifts**2)) - sum(twice for _, _, twice in runs)
    unpaired = sum(weight * tally.unpaired_error for weight, tally in terms) ** 2
    variances = [(v, df) for v, df, _ in runs] + [(max(own, 0.0), blocks - 1), (unpaired, inf)]
    spread = sqrt(sum(variance for variance, _ in variances))
    margin = float(sum(_quantile(df) * v for v, df in variances)) / spread if spread else 0.0
    return Estimate(value, value - margin, value + margin)


def _between_runs(terms: Sequence[Term], *, of_draws: bool) -> Iterator[tuple[float, float, float]]:
    """Variances, each with its degrees of freedom and the part that the jackknife also counts.

    Terms with the same seeds (or draws) pair up one by one. Others count as independent runs.
    """
    runs = [
        (weight / sqrt(tally.draws_averaged if of_draws else len(tally.seeds)), own)
        for weight, tally in terms
        if (own := tally.draws if of_draws else tally)
    ]
    for seeds, paired in group_by(runs, lambda run: run[1].seeds).items():
        if len(seeds) > 1:
            values = np.sum([weight * tally.by_seed for weight, tally in paired], axis=0)
            left_out = np.sum([weight * _centred(t.left_out) for weight, t in paired], axis=0)
            # Noise that is peculiar to one run on one block shows in both variances.
            twice = (1 - 1 / left_out.shape[1]) * float(left_out.var(axis=0, ddof=1).sum())
            yield float(values.var(ddof=1)), len(seeds) - 1, twice


def _centred(left_out: Floats) -> Floats:
    return np.asarray(left_out - left_out.mean(axis=1, keepdims=True))


@cache
def _quantile(degrees_of_freedom: float) -> float:
    return float(stdtrit(degrees_of_freedom, 0.975))
