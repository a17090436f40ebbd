"""What becomes of a probe on other data: a scan's `also_test` set, or a sweep's `test_on`."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from probing.core.measures.ranking import FALSE_POSITIVES
from probing.findings.intervals import SIGNIFICANT, Estimate
from probing.findings.measured import Measured
from probing.findings.scores import new_labels_of

TransferVerdict = Literal[
    "holds", "fails", "shifted", "inverts", "unclear", "only negatives", "only positives"
]

# The measures of the ranking alone, each with its value by chance. The first that is there counts.
RANKING = {"trained_auroc": 0.5, "auroc": 0.5, "pair_acc": 0.5, "correlation": 0.0}
KEPT_SHARE = 0.5  # of its lead over chance that a ranking must keep to count as holding
SHIFT = 0.1  # of F1 that new thresholds would add


def ranking_of(*scored: Measured) -> str | None:
    """Return the measure of the ranking that all these have. One class alone, say, has none."""
    return next((name for name in RANKING if all(name in each.test for each in scored)), None)


def chance_of(scored: Measured, ranking: str) -> float:
    """Return what a measure of the ranking is by chance, which for a choice of four is 0.25."""
    return scored.chance if ranking == "pair_acc" else RANKING[ranking]


def can_set_threshold(scored: Measured) -> bool:
    """Return whether the negatives are so many that 1% false positives is at least one."""
    counts = scored.setting.summary.test.label_counts
    return bool(counts) and counts[0] * FALSE_POSITIVES >= 1


@dataclass(frozen=True, eq=False)
class Transfer:
    """One probe's scores on other data, beside those on its own."""

    there: Measured
    # Without scores on its own data it must keep the lead of a perfect probe, and never fails.
    here: Measured | None
    works: bool  # whether there is something to transfer, as far as is known
    # Against probes of shuffled labels. Where none were trained, only a large effect counts.
    p_value: float | None = None

    @property
    def ranking(self) -> str | None:
        """The measure of the ranking there, if the probe has one on both sides."""
        if new_labels_of(self.there.setting.summary) and "trained_auroc" not in self.there.test:
            return None
        return ranking_of(self.there) if self.here is None or ranking_of(self.here) else None

    @property
    def is_weaker(self) -> bool:
        """Whether the ranking is clearly worse than on the probe's own data."""
        if not (self.here and self.ranking and (own := ranking_of(self.here))):
            return False
        return self.there.estimate(self.ranking).high < self.here.estimate(own).low

    @property
    def has_checked_threshold(self) -> bool:
        """Whether a shift could be seen. Results of format 2 do not hold what that takes."""
        stored = (each.threshold_gain is not None for each in self.there.test_scores("probing"))
        return "r2" in self.there.test or all(stored)

    @property
    def flagged(self) -> Estimate | None:
        """The share that is taken for the second of two classes, if the rows have just one."""
        counts = self._label_counts
        if len(counts) != 2 or all(counts) or "acc" not in self.there.test:
            return None
        right = self.there.estimate("acc")
        return right if counts[1] else Estimate(1 - right.value, 1 - right.high, 1 - right.low)

    @cached_property
    def verdict(self) -> TransferVerdict:
        """How the probe does there. Only a probe that works on its own data gets a verdict."""
        if self.flagged is not None:
            return "only positives" if self._label_counts[1] else "only negatives"
        if not self.works or (name := self.ranking) is None:
            return "unclear"
        verdict = self._of_ranking(name)
        is_shifted = verdict == "holds" and name != "pair_acc" and self._has_shifted()
        return "shifted" if is_shifted else verdict

    @property
    def _label_counts(self) -> tuple[int, ...]:
        return self.there.setting.summary.test.label_counts

    def _of_ranking(self, name: str) -> TransferVerdict:
        """Return what becomes of the probe's ranking, whatever its threshold."""
        here, found, chance = self.here, self.there.estimate(name), chance_of(self.there, name)
        lead = 1.0
        if here and (at_home := ranking_of(here)):
            # As a share of the way to perfection, since items may have other sizes there.
            lead = (here.test[at_home] - chance_of(here, at_home)) / (1 - chance_of(here, at_home))
        own = chance + lead * (1 - chance)
        worth = chance + KEPT_SHARE * max(own - chance, 0)
        if self.p_value is None:
            beats_null = abs(found.value - chance) >= worth - chance
        else:
            beats_null = self.p_value <= SIGNIFICANT
        if beats_null and found.high < chance and found.value < chance - (worth - chance) / 2:
            return "inverts"
        if found.value < worth:
            return "fails" if here and found.high < own else "unclear"
        return "holds" if beats_null and found.low > chance else "unclear"

    def _has_shifted(self) -> bool:
        """Return whether shifting the outputs, or for numbers scaling them too, would gain much."""
        scores = self.there.test
        if "r2" in scores:
            name, gain, least = "r2", scores["correlation"] ** 2 - scores["r2"], 2 * SHIFT
        else:
            name, least = "macro_f1" if "acc" in scores else "micro_f1", SHIFT
            gain = fmean(each.threshold_gain or 0 for each in self.there.test_scores("probing"))
        # Few rows may give that much by luck, so it must also lead out of the score's interval.
        return gain > least and not scores[name] + gain <= self.there.estimate(name).high
