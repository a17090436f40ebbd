"""What is known of a monitor: its guarantee, the recall that is left, and where its rate breaks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probing.core.conformal import highest_rate
from probing.core.examples import Floats, Ints
from probing.core.measures.ranking import binomial_interval
from probing.core.monitors import BENIGN, HELD_OUT, Monitored, Rate
from probing.core.records import Result
from probing.findings.intervals import SIGNIFICANT, Estimate
from probing.findings.text import count

_FAR_AUROC = 0.2  # from 0.5
_MOSTLY_OUTSIDE = 0.5
_WITH_LENGTH = 0.2  # Spearman's rho


@dataclass(frozen=True)
class TokenScores:
    """One text with the score of each of its tokens."""

    about: str
    pieces: Sequence[str]
    scores: Floats
    score: float  # of the whole text
    flagged: bool
    alarm: int | None  # the token at which the alarm is first raised
    lead: str = ""  # the text's first token, where the probe does not read that


@dataclass(frozen=True, eq=False)
class Alarms:
    """A monitor's result, with some texts to show if they are at hand."""

    result: Result
    shown: Sequence[TokenScores] = ()

    @property
    def stored(self) -> Monitored:
        assert self.result.monitored
        return self.result.monitored

    @property
    def bound(self) -> float:
        """What the rate of this very threshold stays below, with 95% confidence."""
        return highest_rate(self.stored.units, self.stored.false_alarms, self.stored.confidence)

    @property
    def unit(self) -> str:
        """What lengths are counted in."""
        return "tokens" if self.result.fit.representation.by_token else "characters"

    def whole(self, *, positive: bool) -> list[Rate]:
        """Return the rate on each whole data set."""
        return [r for r in self.stored.rates if r.positive == positive and r.lengths is None]

    @property
    def recall(self) -> Rate | None:
        """The recall on the scan's held-out positives or, if it has none, on the first others."""
        return next(iter(self.whole(positive=True)), None)

    @property
    def own_negatives(self) -> Rate | None:
        return next((rate for rate in self.whole(positive=False) if rate.data == HELD_OUT), None)

    def breaks(self, rate: Rate) -> bool:
        """Return whether these false alarms are clearly more than the guarantee allows."""
        return not rate.positive and rate.low > max(self.bound, self.stored.false_alarms)

    @property
    def scores_differ(self) -> bool:
        """Whether the benign texts score far from the probe's own negatives."""
        shift = self.stored.shift
        return bool(shift and abs(shift.auroc - 0.5) > _FAR_AUROC and shift.p_value < 0.001)

    @property
    def vectors_differ(self) -> bool:
        return bool(self.stored.shift and self.stored.shift.outside > _MOSTLY_OUTSIDE)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"data": rate.data, "measure": rate.measure}
            | dict(zip(("shortest", "longest"), rate.lengths or (None, None), strict=True))
            | {"texts": rate.texts, "rate": rate.value, "low": rate.low, "high": rate.high}
            for rate in self.stored.rates
        ).astype({"shortest": "Int64", "longest": "Int64"})

    def warnings(self) -> Iterator[str]:
        stored = self.stored
        if (stored.probe_p_value or 0) > SIGNIFICANT:
            yield (
                "The scan did not show that the labels are decodable "
                f"(p = {stored.probe_p_value:.2g}), so this monitor may do no better than chance."
            )
        elif stored.explained_by:
            yield (
                f"The scan found that {' or '.join(stored.explained_by)} alone may explain the "
                "probe's score. The false-alarm rate holds all the same, but the probe may have "
                "learnt no more than that."
            )
        if stored.trained_on:
            yield (
                f"Left out of the rates on {BENIGN}: {count(stored.trained_on, 'text')} that the "
                "probe was trained or chosen on. The threshold holds with and without them."
            )
        if stored.unchecked:
            yield (
                "The probe was trained on texts, and cannot recognise those among vectors. The "
                "rates hold only if these vectors are of other texts."
            )
        if stored.length_correlation > max(_WITH_LENGTH, 3 / sqrt(stored.units)):
            yield (
                f"Benign scores rise with length (Spearman's rho {stored.length_correlation:.2f}), "
                "so long texts may take more than their share of the false alarms. The longest "
                f"here has {stored.longest:,} {self.unit}."
            )


def flagged_share(flags: NDArray[np.bool_], groups: Ints, probes: Ints) -> Estimate:
    """Return the share that is flagged, with Clopper and Pearson's interval.

    Its number of trials is that of as many independent texts as would vary this much (Korn and
    Graubard 1998). Where the probes of several folds stand in for the one that is kept, that one
    may differ from their mean as much as they do, which adds their variance beyond chance.
    """
    group = np.unique(groups, return_inverse=True)[1]
    share, sizes = float(flags.mean()), np.bincount(group)
    trials = len(flags) ** 2 / np.square(sizes).sum()  # if each group were flagged all or none
    if 0 < share < 1 and len(sizes) > 1:
        misses = np.bincount(group, flags - share)
        variance = np.square(misses).sum() * len(sizes) / (len(sizes) - 1) / len(flags) ** 2
        variance = max(variance, share * (1 - share) / len(flags))
        if (folds := len(np.unique(probes))) > 1:
            rarer = flags if share <= 0.5 else ~flags
            variance += _between_probes(rarer, group, probes) * (1 + 1 / folds)
        trials = share * (1 - share) / variance
    return Estimate(share, *binomial_interval(share, trials))


def _between_probes(flags: NDArray[np.bool_], groups: Ints, probes: Ints) -> float:
    """Return the variance of the probes' own rates, beyond chance.

    That is how much more often two unrelated texts are both flagged if one probe scored both. So
    a single alarm says nothing of it, however few texts its probe had.
    """

    def pairs(weights: Floats) -> tuple[float, float]:
        by_probe, by_group = (np.square(np.bincount(by, weights)).sum() for by in (probes, groups))
        return by_probe - by_group, weights.sum() ** 2 - by_probe

    (both_within, both_across), (within, across) = (
        pairs(flags.astype(float)),
        pairs(np.ones(len(flags))),
    )
    return max(both_within / within - both_across / across, 0) if within > 0 else 0.0
