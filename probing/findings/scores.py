"""Reading a score, and its honest interval, from what results store."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from math import inf, isnan, log, log2, nan, sqrt
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from probing.core.measures import Measure
from probing.core.objectives.classes import log_prior
from probing.core.records import Result, Scores, Statistic, Summary
from probing.findings.intervals import (
    SIGNIFICANT,
    Estimate,
    Tally,
    contrast,
    estimate,
    reversible,
    within,
)

HeldOut = Literal["dev", "test"]
# The probe that a scan keeps differs from its folds' probes in confidence, but hardly in these.
_OF_GUESSES = "acc", "balanced_acc", "micro_f1", "macro_f1"


def scores_of(result: Result, split: HeldOut) -> Scores:
    scores = result.dev if split == "dev" else result.test
    assert scores is not None
    return scores


def statistic(scores: Scores, name: str) -> Statistic | None:
    return next((each for each in scores.statistics if each.name == name), None)


def value(scores: Scores, name: str) -> float | None:
    """Return the score with this name, or None if these scores lack it."""
    if name == "loss":
        return scores.loss
    if name == "acc":
        return scores.accuracy if scores.hits else None
    if name == "information":
        return (
            sum(scores.prior_sums) / sum(scores.words) - scores.loss if scores.prior_sums else None
        )
    found = statistic(scores, name)
    return found.value if found else None


def result_value(result: Result, split: HeldOut, name: str) -> float | None:
    scores = scores_of(result, split)
    if name == "information" and not scores.prior_sums:
        return counted_prior(result.summary, split)[0] - scores.loss
    return value(scores, name)


def tally(runs: Sequence[Scores], seeds: tuple[int, ...], name: str) -> Tally:
    if name in ("loss", "acc", "information"):
        sums = np.array([run.hits if name == "acc" else run.loss_sums for run in runs], np.float64)
        if name == "information":
            sums = np.array([run.prior_sums for run in runs]) - sums
        return Tally.of_sums(seeds, sums, np.array(runs[0].words, np.float64))
    found = [each for run in runs if (each := statistic(run, name))]
    return Tally(seeds, np.array([f.value for f in found]), np.array([f.left_out for f in found]))


def result_tally(results: Sequence[Result], seeds: tuple[int, ...], name: str) -> Tally:
    """Tally a test score. Format 1 kept no prior by block, so there its noise is added apart."""
    runs = [scores_of(result, "test") for result in results]
    if name != "information" or all(run.prior_sums for run in runs):
        inflation = runs[0].inflation
        if name in _OF_GUESSES:  # so the training noise counts once, and not twice
            inflation = sqrt((1 + inflation**2) / 2)
        return tally(runs, seeds, name).inflated(inflation)
    prior, error = counted_prior(results[0].summary, "test")
    loss = tally(runs, seeds, "loss")
    return Tally(seeds, prior - loss.by_seed, prior - loss.left_out, unpaired_error=error)


def counted_prior(summary: Summary, split: HeldOut) -> tuple[float, float]:
    """Return the training prior's loss on a split and its standard error, from label counts."""
    counts = np.array((summary.dev if split == "dev" else summary.test).label_counts)
    losses, total = -log_prior(summary.train.label_counts), counts.sum()
    mean = float(counts @ losses / total)
    return mean, sqrt(counts @ (losses - mean) ** 2) / total


def label_entropy(summary: Summary) -> float:
    """H(T) of the test labels, in nats."""
    return entropy(summary.test.label_counts)


def entropy(counts: Sequence[int]) -> float:
    return sum(n / sum(counts) * log(sum(counts) / n) for n in counts if n)


def code_bits(result: Result) -> tuple[float, float]:
    """Return the online code's length, and that of sending the same labels with no probe."""
    assert result.code is not None
    plain = result.code.plain_bits
    uniform = sum(result.code.words) * log2(len(result.summary.classes))
    return sum(result.code.bits), uniform if plain is None else plain


def compression(result: Result, bits: float) -> float:
    """Return how much shorter the online code is. NaN for numbers, where it depends on the unit."""
    return code_bits(result)[1] / bits if result.code and result.code.plain_bits is None else nan


@dataclass(frozen=True)
class Evidence:
    """How much a test set can show, which no interval may overstate."""

    groups: int  # independent sentences, groups or rows
    label_counts: tuple[int, ...]  # empty for numbers
    least_constant_loss: float | None = None

    @classmethod
    def of(cls, result: Result) -> Self:
        test = result.summary.test
        counts = () if test.majority_accuracy is None else test.label_counts
        return cls(test.sentences, counts, test.least_constant_loss)

    @property
    def minority(self) -> float:
        """The examples outside the most frequent class."""
        return sum(self.label_counts) - max(self.label_counts) if self.label_counts else inf

    def shows_information(self, information: Estimate, scores: Mapping[str, float]) -> bool:
        """Other labels in test than in train can make any probe beat the prior.

        So it must also beat the constant guess that suits the test labels best.
        """
        least = entropy(self.label_counts) if self.label_counts else self.least_constant_loss
        if least is not None:
            return information.low > 0 and scores["loss"] < least
        return information.low > 0 and scores.get("r2", inf) > 0

    def interval(
        self, measure: Measure, found: Tally, scores: Scores, information: float
    ) -> Estimate:
        """Return a measure's interval, held to what the test set can show."""
        bounded = self._interval(measure, found, scores, information)
        if scores.headroom and not isnan(bounded.low):
            factor = 1 + scores.headroom / ndtri(1 - SIGNIFICANT / 2)
            value, low, high = astuple(bounded)
            if measure.is_error:
                low = max(value - factor * (value - low), 0 if low >= 0 else -inf)
            else:
                high = min(value + factor * (high - value), measure.high)
            bounded = Estimate(value, float(low), float(high))
        if measure.name == "information" and self.label_counts:  # K classes hold at most log K
            most = log(len(self.label_counts))
            return Estimate(*(min(each, most) for each in astuple(bounded)))
        return bounded

    def _interval(
        self, measure: Measure, found: Tally, scores: Scores, information: float
    ) -> Estimate:
        own = statistic(scores, measure.name)
        # A gap from a control sets two trainings against each other, so other seeds must agree.
        plain = contrast([found], []) if measure.less else estimate(found)
        if own and own.interval:
            return Estimate(plain.value, *(end + plain.value - own.value for end in own.interval))
        if own and isnan(plain.low) and len(scores.words) > 1:  # one block holds a whole class
            return Estimate(plain.value, measure.low, measure.high)
        if measure.name == "loss":
            plain = reversible(plain, -max(information, 0), self._loss_support)
            discrete = self.label_counts or self.least_constant_loss is not None
            return within(plain, 0 if discrete else -inf, inf, self.groups)
        return self._bounded(measure, plain, own)

    def difference(self, measure: Measure, plain: Estimate, scores: Scores) -> Estimate:
        """Hold the interval of a paired difference, `plain`, to what the test set can show."""
        span = measure.high - measure.low
        gap = replace(measure, low=-span, high=span)
        return self._bounded(gap, plain, statistic(scores, measure.name))

    def _bounded(self, measure: Measure, plain: Estimate, own: Statistic | None) -> Estimate:
        if measure.unit in ("nats", "bits"):
            return reversible(plain, plain.value, self._loss_support)
        return within(
            plain, measure.low, measure.high, min(self.groups, own.support) if own else self.groups
        )

    @property
    def _loss_support(self) -> int:
        return int(min(self.groups, 2 * self.minority))


def new_labels_of(summary: Summary) -> Sequence[str]:
    """Return the labels that are tested, but that training lacks."""
    counts = summary.train.label_counts, summary.test.label_counts
    labels = zip(summary.classes, *counts, strict=False)
    return summary.untrained_labels or [name for name, seen, n in labels if n and not seen]
