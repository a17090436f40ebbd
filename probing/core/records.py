"""What a fit gives: the frozen scores and results that are stored."""

from dataclasses import dataclass
from math import nan
from typing import Literal

from probing.core.interventions import Steered, Swapped
from probing.core.maps import Located, Mapped
from probing.core.monitors import Monitored
from probing.core.spec import Fit, added

OWN_BEHAVIOUR = "behaviour"  # what results call a function of the user's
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
class Limit:
    """The most information that a linear probe could find in some vectors, at 95% confidence."""

    nats: float | None  # None if the rows are too few to set any limit
    rows_needed: int  # roughly, to find or rule out a small effect; 0 if no number would do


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
    p_value: float | None = added(None)  # of a permutation test of the labels
    limit: Limit | None = added(None)  # kept where little or nothing was found
    # On other data than the probe's own: the F1 that new thresholds would add.
    threshold_gain: float | None = added(None)
    # An example that outweighs all others: its row or -1, and the information without it.
    dominant: tuple[int, float] | None = added(None)
    # The factor by which cross-validated scores vary more than their blocks show.
    inflation: float = added(1.0)
    # The standard errors by which the probe of all folds may do better than the folds' own.
    headroom: float = added(0.0)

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
    # Of a control: the factor on its change, and how far its classes' frequencies are off.
    stretch: float = added(1.0)
    frequency_gap: float = added(0.0)
    of_forms: bool = added(False)  # its label is one for each word form, and not a random readout


@dataclass(frozen=True)
class SplitSummary:
    sentences: int
    label_counts: tuple[int, ...]  # of the true labels by class; for numbers, their total
    unlabelled: int  # words that are context only
    majority_accuracy: float | None  # of the most frequent training label
    lookup_accuracy: float | None  # of each form's most frequent training label, given forms
    rivals: tuple[tuple[str, str, float], ...] = added(())  # a guess with no vectors, score, value
    least_constant_loss: float | None = added(None)
    chance: float | None = added(None)  # for pairs and choices, the share that a guess gets right


@dataclass(frozen=True)
class Summary:
    """Facts about a `Data` that the report needs, so that it never reads the corpus."""

    classes: tuple[str, ...]  # for numbers, the names of their columns
    train: SplitSummary
    dev: SplitSummary
    test: SplitSummary
    # Under cross-validation each split counts all rows, so these classes are listed apart: some
    # fold is tested on them, but was not trained on them.
    untrained_labels: tuple[str, ...] = added(())


@dataclass(frozen=True)
class Baseline:
    """A rival of a scan's probe, scored on the same rows."""

    name: str
    runs: tuple[Scores, ...]  # several are averaged


@dataclass(frozen=True)
class OtherRows:
    """A scan's scores on a transfer set, or on one of the data sets that were joined."""

    name: str
    scores: Scores
    summary: Summary
    facts: dict[str, float]  # for the warnings


@dataclass(frozen=True)
class Conditioned:
    """A model of one confound, alone and together with the vectors."""

    name: str
    alone: Scores
    together: Scores  # its p-value is that of the vectors' adding anything
    # False if that test is not enough: the groups were few, or the confound too wide to use whole.
    exact: bool


@dataclass(frozen=True)
class PairLengths:
    """What the lengths of pairs, in tokens, may do to a model's preference."""

    unequal: float  # the share of the pairs whose texts differ in length
    shorter: float  # the pair accuracy of always choosing the shorter text
    equal_pairs: int
    right_if_equal: float | None  # the model's pair accuracy on those


@dataclass(frozen=True)
class Breakdown:
    """A scan's held-out scores for each value of a column."""

    column: str
    parts: tuple[OtherRows, ...]
    answers: tuple[OtherRows, ...]  # the same for the model's own answer, if it has one


@dataclass(frozen=True)
class Procedure:
    """What a scan found by choosing among its sites, beside the scores of that whole choice."""

    chosen: str  # the key of the fit that all rows outside a test split prefer
    baselines: tuple[Baseline, ...] = ()
    transfer: tuple[OtherRows, ...] = ()
    parts: tuple[OtherRows, ...] = ()
    attended: tuple[tuple[str, float], ...] = ()  # tokens, and the share of rows that they lead
    beyond: tuple[Conditioned, ...] = ()
    breakdowns: tuple[Breakdown, ...] = added(())
    lengths: PairLengths | None = added(None)
    # The word that best tells pairs apart, and the shares in which it marks the good and the bad.
    giveaway: tuple[str, float, float] | None = added(None)


@dataclass(frozen=True)
class Result:
    """A finished fit. One that diverged has no scores; some tasks have another outcome."""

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
    path_losses: tuple[float, ...] = added(())  # the dev loss along `Probe.path`, until it ended
    strength: float | None = added(None)  # the one of them that was chosen
    window_losses: tuple[float, ...] = added(())  # the lowest dev loss of each of `Probe.windows`
    window: int | None = added(None)  # the one of them that was chosen
    procedure: Procedure | None = added(None)
    steered: Steered | None = added(None)
    swapped: Swapped | None = added(None)
    mapped: Mapped | None = added(None)
    located: Located | None = added(None)
    monitored: Monitored | None = added(None)

    @property
    def still_improving(self) -> bool:
        """Whether the budget ended the fit while its latest dev loss was its best."""
        return self.stop == "budget" and self.dev is not None and self.best_step == self.steps
