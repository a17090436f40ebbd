"""What a fit gives."""

from dataclasses import dataclass
from math import nan
from typing import Literal

from probing.core.spec.identity import added
from probing.core.spec.recipes import Fit

# An "unconverged" solver ran out of steps: the scores are those of the weights that it had reached.
Stop = Literal["patience", "budget", "diverged", "solved", "unconverged"]


@dataclass(frozen=True)
class Truth:
    """Nats per word on synthetic data, for a fit's own labels Y and inputs X."""

    entropy: float  # H(Y)
    conditional_entropy: float  # H(Y|X)
    kl: float  # KL(p || q), from the true p(Y|X) to the probe's q(Y|X)


@dataclass(frozen=True)
class Statistic:
    """A score that is no mean over examples, with what its interval needs."""

    name: str
    value: float
    left_out: tuple[float, ...]  # its value without each block in turn
    support: int  # how many examples it rests on, in effect: few, if one class is rare
    interval: tuple[float, float] | None = None  # where a jackknife would not do


@dataclass(frozen=True)
class Parse:
    """A sentence with its gold and its predicted tree. An edge joins two places, from 0."""

    words: tuple[str, ...]
    gold: tuple[tuple[int, int], ...]
    predicted: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Scores:
    """A probe's scores on one split, by block of whole sentences or groups.

    The blocks depend on the data alone, so they pair up across all fits of one `Data`.
    """

    loss_sums: tuple[float, ...]  # nats
    hits: tuple[int, ...]  # empty if the labels are not classes
    words: tuple[int, ...]  # examples
    unseen_hits: int = 0  # among words whose form is not in the training examples
    unseen_words: int = 0
    truth: Truth | None = None
    prior_sums: tuple[float, ...] = added(())  # the loss of a guess that reads no vector
    statistics: tuple[Statistic, ...] = added(())
    confusion: tuple[tuple[int, int, int], ...] = added(())  # label, guess, count
    parses: tuple[Parse, ...] = added(())  # a few, to be drawn

    @property
    def loss(self) -> float:
        return sum(self.loss_sums) / sum(self.words)

    @property
    def accuracy(self) -> float:
        return sum(self.hits) / sum(self.words) if self.hits else nan


@dataclass(frozen=True)
class OnlineCode:
    """The cost of sending the training labels, by non-empty block. The first uses no probe."""

    words: tuple[int, ...]
    bits: tuple[float, ...]
    plain_bits: float | None = added(None)  # of all blocks with no probe, unless that is N log2 K


@dataclass(frozen=True)
class Ablated:
    """A model's behaviour on test, by block: as it is, and with one layer's states erased."""

    behaviour: str
    counts: tuple[int, ...]  # of the tokens or inputs that were measured
    intact_sums: tuple[float, ...]
    erased_sums: tuple[float, ...]
    rank: int  # how many directions were erased
    moved: float  # the share of the states' variance that this changed
    spared: float  # the share of the test examples that lie at a decoder's first position
    # Of a linear probe that is trained on dev, before the labels are erased and after.
    before: Scores | None = None
    after: Scores | None = None


@dataclass(frozen=True)
class SplitSummary:
    sentences: int
    label_counts: tuple[int, ...]  # of the true labels by class; for numbers, their total
    unlabelled: int  # words that are context only
    majority_accuracy: float | None  # of the most frequent training label
    lookup_accuracy: float | None  # of each form's most frequent training label, given forms
    rivals: tuple[tuple[str, str, float], ...] = added(())  # a guess with no vectors, score, value
    least_constant_loss: float | None = added(None)


@dataclass(frozen=True)
class Summary:
    """Facts about a `Data` that the report needs, so that it never reads the corpus."""

    classes: tuple[str, ...]  # for numbers, the names of their columns
    train: SplitSummary
    dev: SplitSummary
    test: SplitSummary


@dataclass(frozen=True)
class Result:
    """A finished fit. One that diverged has no scores; some tasks have only `code` or `ablated`."""

    fit: Fit
    stop: Stop
    steps: int
    best_step: int  # where the scored weights are from
    curve: tuple[tuple[int, float], ...]  # (step, dev loss) at each epoch end, and at the budget
    dev: Scores | None
    test: Scores | None
    summary: Summary
    provenance: dict[str, str]  # library versions and the device
    unknown_words: int = 0  # words that the encoder read as unknown
    code: OnlineCode | None = None
    facts: dict[str, float] | None = added(None)  # about the inputs, for the warnings
    ablated: Ablated | None = added(None)
    layer_weights: tuple[float, ...] = added(())  # that a mix has learnt; they sum to 1

    @property
    def format(self) -> int:
        """The format of this result's line: the earliest that can express it."""
        return 3 if self.stop == "unconverged" else self.fit.format
