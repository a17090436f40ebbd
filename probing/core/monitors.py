"""What a monitor stores: its threshold, and how often it flags each kind of text."""

from dataclasses import dataclass

BENIGN, HELD_OUT = "your benign texts", "held out in the scan"  # as the `data` of a rate


@dataclass(frozen=True)
class Rate:
    """The share of some texts that is flagged, with its 95% interval."""

    data: str
    positive: bool  # then the share is the recall, and otherwise the rate of false alarms
    lengths: tuple[int, int] | None  # the shortest and longest, if these are some of the data
    texts: int
    value: float
    low: float
    high: float
    of_groups: bool = False  # then `texts` counts groups, and the share is of those with any alarm

    @property
    def measure(self) -> str:
        if self.positive:
            return "recall"
        return "false alarms by group" if self.of_groups else "false alarms"


@dataclass(frozen=True)
class Shift:
    """How the benign texts differ from the negatives that the probe's scan held out."""

    auroc: float  # the chance that a benign text scores higher than such a negative
    p_value: float
    above_half: float  # the share of the benign texts with a probability over 0.5
    own_above_half: float
    outside: float  # the share whose vectors lie further out than 95% of those negatives'


@dataclass(frozen=True)
class Monitored:
    threshold: float  # in log odds
    false_alarms: float  # the rate that was asked for
    confidence: float | None  # with which this very threshold meets it; None for "on average"
    texts: int  # the benign ones that set it
    units: int  # how many of those count as independent
    grouped: bool  # whether the user gave groups
    trained_on: int  # further benign texts, which the probe had seen, and which no rate counts
    typical: float  # their median score
    longest: int  # 0 for vectors
    length_correlation: float  # Spearman's rho of their scores with their lengths
    rates: tuple[Rate, ...]
    shift: Shift | None
    probe_p_value: float | None
    unchecked: bool = False  # whether they were vectors, in which no training text can be known
    explained_by: tuple[str, ...] = ()  # the baselines or confounds that may explain the probe
