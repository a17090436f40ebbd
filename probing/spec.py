"""What a fit is, and what it gives: frozen values shared by every stage."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from functools import cache, cached_property
from math import nan
from typing import Any, Literal, TypeVar

Split = Literal["train", "dev", "test"]
Stop = Literal["patience", "budget", "diverged", "solved"]
Default = TypeVar("Default")

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
_FIRST_TASKS = {
    *("probing", "control_task", "control_function", "codelength", "conditional", "baseline")
}
MLP = "probing.MLP"
ADAM = "torch.optim.Adam"
TOKENS = "tokens"  # as a pooling
OWN_BEHAVIOUR = "behaviour"  # what results call a function of the user's


def added(default: Default) -> Default:
    """A field that format 1 lacked. While it has this default, it is in no key and no file.

    So old keys survive it, and the default must never change.
    """
    return field(default=default, metadata={"added": True})


def plain(value: Any) -> Any:
    """A value of this module as JSON holds it, less the added fields that have their default."""
    if isinstance(value, tuple):
        return [plain(item) for item in value] if value and is_dataclass(value[0]) else value
    if not (known := _fields(value.__class__)):
        return value
    found = ((name, getattr(value, name), unset) for name, unset in known)
    return {name: plain(item) for name, item, unset in found if item != unset}


@cache
def _fields(kind: Any) -> list[tuple[str, object]]:
    """Each field's name, with its default if it was added. Empty for anything but a dataclass."""
    own = fields(kind) if is_dataclass(kind) else ()
    return [(each.name, each.default if each.metadata else MISSING) for each in own]


def _uses_added(value: Any) -> bool:
    return any(
        _uses_added(getattr(value, name)) if unset is MISSING else getattr(value, name) != unset
        for name, unset in _fields(value.__class__)
    )


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def digest(value: object) -> str:
    """128 bits that identify any JSON value."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]


def content_hash(array: Any) -> str:
    return joint_hash([array])


def joint_hash(parts: Iterable[Any]) -> str:
    """That of the array which these would make end to end."""
    found = hashlib.sha256()
    for part in parts:
        found.update(part.data)
    return found.hexdigest()[:32]


@dataclass(frozen=True)
class Data:
    """The labelled examples that a fit reads."""

    lang: str  # several are joined by +
    corpus: str  # its kind, such as "ud" or "sample"
    target: str
    digest: str  # of the words, their splits and their labels (or of the labeller's version)
    labeller: str = ""  # the model that made the labels, if one did
    split_seed: int | None = None  # set if we split the corpus ourselves
    objective: str = added("classes")  # a key of OBJECTIVES
    f1_without: tuple[str, ...] = added(())  # labels such as Other, sorted
    tested_on: str = added("")  # the `lang` of the test examples, if they are of other data


@dataclass(frozen=True)
class Erasure:
    """Other labels, erased from a fit's inputs by an eraser that saw its training examples."""

    name: str
    digest: str  # of those labels
    seed: int | None = None  # set if as many random directions are erased in their place

    @property
    def at_random(self) -> bool:
        return self.seed is not None

    def __str__(self) -> str:
        return "random directions" if self.at_random else self.name


@dataclass(frozen=True)
class Representation:
    """The vectors that a fit reads."""

    encoder: str
    revision: str  # the hub's commit, or a digest of local files
    width: int
    layer: int | None = None
    pooling: str = ""
    untrained_seed: int | None = None  # set if the weights are random
    bos: bool = added(False)  # a start token was put before each sentence
    truncate: bool = added(False)  # texts were cut to the model's window
    site: str = added("residual")  # or "attention", "mlp", or the name of a module
    final_norm: bool = added(True)  # False: the last layer is the last block's own output
    dtype: str = added("float32")  # in which the model ran
    storage: str = added("float32")  # to which the vectors were rounded, where they fit it
    spacing: str = added("")  # a digest of the sentences as written, if they were read so
    base_revision: str = added("")  # of the model under an adapter
    library: int = added(0)  # transformers' major version, where the vectors may depend on it
    erased: Erasure | None = added(None)
    mix: tuple["Representation", ...] = added(())  # the layers of which a probe learns a mean

    @property
    def by_token(self) -> bool:
        """Whether nothing is pooled, so that a probe can learn how to."""
        return self.pooling == TOKENS

    def untouched(self) -> "Representation":
        """As the model gives them, and as the cache holds them."""
        return replace(self, erased=None) if self.erased else self

    def without_layer(self) -> "Representation":
        """What all layers of one model share. They may differ in width, and in `library`."""
        return replace(self, layer=None, width=0, library=0)

    def randomised(self) -> "Representation":
        """What a control function keeps of this: its width alone."""
        return Representation(encoder="", revision="", width=self.width)


@dataclass(frozen=True)
class Probe:
    layers: int = 1
    width: int = 40
    target: str = MLP
    options: str = "{}"  # further arguments of the target, as JSON
    source: str = ""  # a digest of the target's code, if it is the user's own
    solver: str = added("mlp")  # a key of SOLVERS
    strength: float | None = added(None)  # the solver's C or alpha
    rank: int | None = added(None)  # of a structural probe

    def __post_init__(self) -> None:
        if self.target == MLP and self.layers == 0:
            object.__setattr__(self, "width", 0)


@dataclass(frozen=True)
class Optimizer:
    lr: float = 1e-3
    weight_decay: float = 0.0
    target: str = ADAM
    options: str = "{}"
    source: str = ""

    def __post_init__(self) -> None:
        # 0, 0.0 and -0.0 must give one key.
        object.__setattr__(self, "lr", float(self.lr))
        object.__setattr__(self, "weight_decay", self.weight_decay + 0.0)


@dataclass(frozen=True)
class Fit:
    """One probe, trained on one task with one seed and one step budget."""

    data: Data
    representation: Representation
    probe: Probe = Probe()
    optimizer: Optimizer = Optimizer()
    max_steps: int | None = 24_000
    patience: int = 4
    batch_size: int = 32
    seed: int = 73
    task: str = "probing"  # a key of TASKS
    unit: str | None = None  # a key of CONTROLS
    task_seed: int | None = None  # draws a control, or the order of the online code
    baseline: Representation | None = None  # of a conditional fit
    standardize: bool = added(False)

    @cached_property
    def key(self) -> str:
        return digest(plain(self))

    @property
    def format(self) -> Literal[1, 2]:
        """Of the files that hold this recipe: 1 whenever the first release could read it."""
        known = self.unit in (None, "token", "type") and self.task in _FIRST_TASKS
        return 1 if known and not _uses_added(self) else 2


def built_in(probe: Probe, optimizer: Optimizer) -> bool:
    """Whether these are our own probe and Adam, with no further options."""
    plain = probe.options == optimizer.options == "{}"
    return plain and probe.target == MLP and optimizer.target == ADAM


def trajectories(fits: Iterable[Fit]) -> list[list[Fit]]:
    """The fits in groups that differ in step budget alone, so that one training serves each."""
    groups: dict[Fit, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(replace(fit, max_steps=None), []).append(fit)
    return list(groups.values())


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
