"""What a fit is, and what it gives: frozen values shared by every stage."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Literal

# `conditional` reads the baseline layer joined to the probed one; `baseline` reads it alone.
Task = Literal[
    "probing", "control_task", "control_function", "codelength", "conditional", "baseline"
]
Unit = Literal["token", "type"]
Split = Literal["train", "dev", "test"]
Stop = Literal["patience", "budget", "diverged"]

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
CONTROLS: tuple[Task, ...] = ("control_task", "control_function")
MLP = "probing.MLP"
ADAM = "torch.optim.Adam"


def digest(value: object) -> str:
    """128 bits that identify any JSON value."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Data:
    """The labelled words that a fit reads."""

    lang: str
    corpus: str  # its kind, such as "ud" or "sample"
    target: str
    digest: str  # of the words, their splits and their labels (or of the labeller's version)
    labeller: str = ""  # the model that made the labels, if one did
    split_seed: int | None = None  # set if we split the corpus ourselves


@dataclass(frozen=True)
class Representation:
    """The word vectors that a fit reads."""

    encoder: str
    revision: str  # the hub's commit, or a digest of local files
    width: int
    layer: int | None = None
    pooling: str = ""
    untrained_seed: int | None = None  # set if the weights are random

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


def built_in(probe: Probe, optimizer: Optimizer) -> bool:
    """Whether these are the MLP and Adam with no further options, which train as stacks."""
    plain = probe.options == optimizer.options == "{}"
    return plain and probe.target == MLP and optimizer.target == ADAM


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
    task: Task = "probing"
    unit: Unit | None = None  # of a control
    task_seed: int | None = None  # draws a control, or the order of the online code
    baseline: Representation | None = None  # of a conditional fit

    @cached_property
    def key(self) -> str:
        return digest(asdict(self))

    @property
    def control(self) -> tuple[Unit, int]:
        """The unit and the seed of this fit's control."""
        if self.unit is None or self.task_seed is None:
            raise ValueError(f"a {self.task} fit has no control")
        return self.unit, self.task_seed

    def counterpart(
        self,
        task: Task,
        *,
        unit: Unit | None = None,
        task_seed: int | None = None,
        baseline: Representation | None = None,
    ) -> "Fit":
        """The fit for `task` that goes with this probing fit.

        Whatever the task ignores is left out, so that equal work has equal keys.
        """
        representation = self.representation
        if task == "control_function":
            representation = representation.randomised()
        elif task == "baseline" and baseline is not None:
            representation = baseline
        return replace(
            self,
            task=task,
            representation=representation,
            unit=unit if task in CONTROLS else None,
            task_seed=task_seed if task in (*CONTROLS, "codelength") else None,
            baseline=baseline if task == "conditional" else None,
        )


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
class Scores:
    """A probe's scores on one split, by block of whole consecutive sentences (at most 64).

    The blocks depend on the data alone, so they pair up across all fits of one `Data`.
    """

    loss_sums: tuple[float, ...]  # nats
    hits: tuple[int, ...]
    words: tuple[int, ...]
    unseen_hits: int = 0  # among words whose form is not in the training examples
    unseen_words: int = 0
    truth: Truth | None = None

    @property
    def loss(self) -> float:
        return sum(self.loss_sums) / sum(self.words)

    @property
    def accuracy(self) -> float:
        return sum(self.hits) / sum(self.words)


@dataclass(frozen=True)
class OnlineCode:
    """The cost of sending the training labels, by non-empty block. The first is sent uniformly."""

    words: tuple[int, ...]
    bits: tuple[float, ...]


@dataclass(frozen=True)
class SplitSummary:
    sentences: int
    label_counts: tuple[int, ...]  # of the true labels, in the order of the classes
    unlabelled: int  # words that are context only
    majority_accuracy: float  # of the most frequent training label
    lookup_accuracy: float | None  # of each form's most frequent training label, given forms


@dataclass(frozen=True)
class Summary:
    """Facts about a `Data` that the report needs, so that it never reads the corpus."""

    classes: tuple[str, ...]
    train: SplitSummary
    dev: SplitSummary
    test: SplitSummary


@dataclass(frozen=True)
class Result:
    """A finished fit. One that diverged has no scores; a codelength fit has only `code`."""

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
