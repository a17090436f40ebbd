"""What a scan found: the scores of its whole choice of site, its baselines, and its transfer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from probing.core.records import Conditioned, OtherRows, Procedure, Result, Scores
from probing.core.spec import Fit
from probing.findings.intervals import SIGNIFICANT, Estimate, p_above_zero
from probing.findings.measured import Measured
from probing.findings.models import natural
from probing.findings.settings import Setting
from probing.findings.transfer import Transfer

PROBED, UNTRAINED = "probed", "untrained"  # kinds of vectors that a scan reads, beside erased ones
EMBEDDINGS, BAG_OF_WORDS = "layer 0", "bag of words"  # baselines that sentences ask for by name
MODEL_ANSWER, CALIBRATED_ANSWER = "the model's answer", "the model's calibrated answer"
OWN_ANSWERS = MODEL_ANSWER, CALIBRATED_ANSWER


@dataclass(frozen=True, eq=False)
class Beyond:
    """What the vectors add to a flexible model of one confound."""

    alone: Measured
    together: Measured
    stored: Conditioned

    @property
    def added(self) -> Estimate:
        return self.together.contrast(self.alone, "information")

    @property
    def p_value(self) -> float:
        """The permutation test's or, where that is not enough, the held-out gain's if larger."""
        blocks, tested = len(self.stored.together.words), self.stored.together.p_value or 1
        found = tested if self.stored.exact else max(tested, p_above_zero(self.added, blocks))
        return self.together.over_suite(found)

    @property
    def adds(self) -> bool:
        return self.p_value <= SIGNIFICANT

    @property
    def is_faint(self) -> bool:
        """Whether the vectors add something that the probe does not clearly gain by."""
        return self.adds and not self.added.low > 0

    @property
    def verdict(self) -> str:
        if self.is_faint:
            return "they add, with no clear gain"
        return "they add" if self.adds else "not shown to add"


class Subset(NamedTuple):
    """The held-out scores on the rows that have one value of a column."""

    scores: Measured
    answer: Measured | None  # the model's own

    @property
    def rows(self) -> int:
        """How many rows there are, or how many pairs."""
        counts = self.scores.setting.summary.test.label_counts
        return counts[1] if self.scores.fit.data.contrast else sum(counts)


@dataclass(frozen=True, eq=False)
class Scanned:
    """A procedure that chose among sites in each round, and so is not flattered by the choice."""

    result: Result
    procedure: Procedure
    chosen: Fit  # the final choice

    @cached_property
    def measured(self) -> Measured:
        return self._measured([self.result])

    @cached_property
    def baselines(self) -> dict[str, Measured]:
        return {each.name: self._scored(each.runs) for each in self.procedure.baselines}

    @cached_property
    def parts(self) -> dict[str, Measured]:
        """The scores on the rows of each data set, if several were joined."""
        return {each.name: self._other(each) for each in self.procedure.parts}

    @cached_property
    def breakdowns(self) -> dict[str, dict[str, Subset]]:
        """The scores by column, and then by value."""
        return {
            each.column: {
                own.name: Subset(self._other(own), self._other(said) if said else None)
                for own, said in sorted(
                    zip_longest(each.parts, each.answers), key=lambda pair: natural(pair[0].name)
                )
            }
            for each in self.procedure.breakdowns
        }

    @cached_property
    def transfer(self) -> dict[str, Transfer]:
        """The best probe on each set of other rows. In a suite, p-values allow for all of it."""
        here = self.measured
        return {
            each.name: Transfer(self._other(each), here, here.decodable, p_value)
            for each in self.procedure.transfer
            for p_value in [each.scores.p_value and here.over_suite(each.scores.p_value)]
        }

    @cached_property
    def beyond(self) -> dict[str, Beyond]:
        return {
            each.name: Beyond(self._scored([each.alone]), self._scored([each.together]), each)
            for each in self.procedure.beyond
        }

    def lead(self, other: Measured, name: str = "information") -> Estimate:
        """Return the procedure's score less another's on the same rows, paired."""
        return self.measured.contrast(other, name)

    def beats(self, other: Measured) -> bool:
        """Return whether the procedure clearly has more information, beyond mere rounding."""
        return self.lead(other).low > 1e-4

    def _other(self, rows: OtherRows) -> Measured:
        return self._measured([replace(self.result, test=rows.scores, summary=rows.summary)])

    def _scored(self, runs: Sequence[Scores]) -> Measured:
        return self._measured([replace(self.result, test=scores) for scores in runs])

    def _measured(self, runs: Sequence[Result]) -> Measured:
        return Measured(Setting(self.chosen, None, None, {"probing": dict(enumerate(runs))}))


def transfer_key(scan: str, name: str) -> str:
    """Return the key under which findings hold a scan's predictions for one transfer set."""
    return f"{scan} {name}"


def scans_of(results: Mapping[str, Result]) -> dict[str, Scanned]:
    """Return the procedures among these results, by key, if their chosen fits are there too."""
    return {
        key: Scanned(result, procedure, replace(results[procedure.chosen].fit, seed=0))
        for key, result in results.items()
        if (procedure := result.procedure) and result.test and procedure.chosen in results
    }
