"""What a fit is. Its key is a digest of these values alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from probing.core.spec.identity import added, digest, earliest_format, plain

Split = Literal["train", "dev", "test"]

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
_FIRST_TASKS = {
    *("probing", "control_task", "control_function", "codelength", "conditional", "baseline")
}
MLP = "probing.MLP"
ADAM = "torch.optim.Adam"
TOKENS = "tokens"  # as a pooling
OWN_BEHAVIOUR = "behaviour"  # what results call a function of the user's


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
    # A decoder's texts: position 0 holds one start token, or is not pooled anyway, and is left out.
    skips_first: bool = added(False, since=3)
    template_options: str = added("", since=3)  # given to a chat's template, as JSON
    # The branch or tag that the user asked for. Files keep it for reports, but it is in no key.
    revision_name: str = field(default="", compare=False, metadata={"since": 1})

    @property
    def by_token(self) -> bool:
        """Whether nothing is pooled, so that a probe can learn how to."""
        return self.pooling == TOKENS

    def untouched(self) -> "Representation":
        """As the model gives them, and as the cache holds them."""
        return replace(self, erased=None) if self.erased else self

    def keyed(self) -> "Representation":
        """Return what keys are made of: the commit, whatever name it was asked for by."""
        if not self.revision_name:
            return self
        return replace(self, revision_name="", mix=tuple(layer.keyed() for layer in self.mix))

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
    centred: bool = added(True, since=3)  # False: standardising only scales, and keeps the origin
    # A fit with no step budget also ends once `patience` epochs lower its dev loss by less.
    least_gain: float = added(0.0, since=3)

    def with_budget(self, max_steps: int | None) -> "Fit":
        """Return the fit that this one's trajectory gives when nothing but `max_steps` cuts it."""
        return replace(self, max_steps=max_steps, least_gain=0.0)

    @cached_property
    def key(self) -> str:
        keyed = self
        if self.representation.revision_name or (self.baseline and self.baseline.revision_name):
            baseline = self.baseline and self.baseline.keyed()
            keyed = replace(self, representation=self.representation.keyed(), baseline=baseline)
        return digest(plain(keyed))

    @property
    def format(self) -> int:
        """The format of the files that hold this recipe: the earliest that can express it."""
        known = self.unit in (None, "token", "type") and self.task in _FIRST_TASKS
        return max(1 if known else 2, earliest_format(self))


def built_in(probe: Probe, optimizer: Optimizer) -> bool:
    """Whether these are our own probe and Adam, with no further options."""
    plain = probe.options == optimizer.options == "{}"
    return plain and probe.target == MLP and optimizer.target == ADAM


def trajectories(fits: Iterable[Fit]) -> list[list[Fit]]:
    """The fits in groups that differ in step budget alone, so that one training serves each."""
    groups: dict[Fit, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(fit.with_budget(None), []).append(fit)
    return list(groups.values())
