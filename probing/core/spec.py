"""What a fit is: the frozen recipes that are stored, and their keys."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields, is_dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal, TypeVar

from probing.core.interventions import DIFFERENCE as DIFFERENCE
from probing.core.interventions import Intervention

Default = TypeVar("Default")
Split = Literal["train", "dev", "test"]

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
MLP = "probing.MLP"
ADAM = "torch.optim.Adam"
TOKENS, POSITION = "tokens", "position"  # as poolings: all tokens, or the one at a `position`
# The poolings of a probe that scores each token: all that `generate` would read, or a last reply's.
EVERY_TOKEN, REPLY_TOKENS = "every token", "reply tokens"
ANSWER = "answer"  # as a pooling: the log probabilities that the model's head makes of its states
MATCHED = "matched"  # a control erasure of a meaningless label; one of shuffled labels has no unit


def added(default: Default) -> Default:
    """Declare a field that the first format lacked.

    While the field has this default, it is in no key and no file. So old keys survive it, and the
    default must never change.
    """
    return field(default=default, metadata={"added": True})


def plain(value: Any) -> Any:
    """Return a recipe or a result as JSON, without the added fields that have their default."""
    if isinstance(value, tuple):
        return [plain(item) for item in value] if value and is_dataclass(value[0]) else value
    if not (known := _fields(value.__class__)):
        return value
    found = ((name, getattr(value, name), unset) for name, unset in known)
    return {name: plain(item) for name, item, unset in found if item != unset}


@cache
def _fields(kind: Any) -> list[tuple[str, object]]:
    """List a dataclass's fields, each with its default if it was added. Other types have none."""
    own = fields(kind) if is_dataclass(kind) else ()
    return [(each.name, each.default if each.metadata else MISSING) for each in own]


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def digest(value: object) -> str:
    """Return 128 bits that identify any JSON value."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]


def content_hash(array: Any) -> str:
    return joint_hash([array])


def joint_hash(parts: Iterable[Any]) -> str:
    """Return the content hash of the array that these parts would make end to end."""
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
    folds: int = added(0)  # if set, cross-validation in so many folds takes the place of dev
    tests_folds: bool = added(False)  # each fold is tested in turn, as there is no test split
    positive: str = added("")  # the class to detect, if the user named it; it is the last class
    contrast: bool = added(False)  # rows are read against the others of their pair or question
    suite: int = added(1)  # how many paradigms were tested together, which p-values allow for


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
class Part:
    """Some heads or neurons of one layer."""

    vectors: "Representation"  # of them all
    size: int  # the columns of each
    numbers: tuple[int, ...]

    @property
    def columns(self) -> list[int]:
        return [number * self.size + at for number in self.numbers for at in range(self.size)]

    def __str__(self) -> str:
        return ", ".join(map(str, self.numbers))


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
    site: str = added("residual")  # or "attention", "mlp", "heads", "neurons", or a module's name
    final_norm: bool = added(True)  # False: the last layer is the last block's own output
    dtype: str = added("float32")  # in which the model ran
    storage: str = added("float32")  # to which the vectors were rounded, where they fit it
    spacing: str = added("")  # a digest of the sentences as written, if they were read so
    base_revision: str = added("")  # of the model under an adapter
    library: int = added(0)  # transformers' major version, where the vectors may depend on it
    erased: Erasure | None = added(None)
    mix: tuple["Representation", ...] = added(())  # the layers of which a probe learns a mean
    # A decoder's texts: position 0 holds one start token, or is not pooled anyway, and is left out.
    skips_first: bool = added(False)
    template_options: str = added("")  # given to a chat's template, as JSON
    position: int | str | None = added(None)  # a token's, from 0 or from the end; a region's name
    parts: tuple[Part, ...] = added(())  # if any, the vector is only these, side by side
    answers: str = added("")  # under the pooling ANSWER, those and their prompt, as JSON
    # The branch or tag that the user asked for. Files keep it for reports, but it is in no key.
    revision_name: str = field(default="", compare=False, metadata={"added": True})

    @staticmethod
    def of_parts(parts: tuple[Part, ...]) -> "Representation":
        width = sum(len(part.columns) for part in parts)
        layer = None if parts[1:] else parts[0].vectors.layer
        return replace(parts[0].vectors, width=width, layer=layer, parts=parts)

    @property
    def wholes(self) -> list["Representation"]:
        """The vectors that a model must give, for these to be taken from them."""
        return [part.vectors for part in self.parts] or [self]

    @property
    def by_token(self) -> bool:
        """Whether nothing is pooled, so that a probe gets a vector for each token."""
        return self.pooling in (TOKENS, EVERY_TOKEN, REPLY_TOKENS)

    @property
    def of_reply(self) -> bool:
        """Whether only the tokens of a chat's last reply count."""
        return self.pooling in ("reply", REPLY_TOKENS)

    def untouched(self) -> "Representation":
        """Return the vectors with nothing erased, as the model gives and the cache holds them."""
        return replace(self, erased=None) if self.erased else self

    def keyed(self) -> "Representation":
        """Return what keys are made of: the commit, whatever name it was asked for by."""
        if not self.revision_name:
            return self
        parts = tuple(replace(part, vectors=part.vectors.keyed()) for part in self.parts)
        mix = tuple(layer.keyed() for layer in self.mix)
        return replace(self, revision_name="", mix=mix, parts=parts)

    def without_layer(self) -> "Representation":
        """Return what all layers of one model share. Their width and `library` may differ."""
        return replace(self, layer=None, width=0, library=0, parts=())

    def randomised(self) -> "Representation":
        """Return what a control function keeps of these vectors: their width alone."""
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
    path: tuple[float, ...] = added(())  # the strengths from which a validated fit chooses
    # If it scores each token: the windows by which it combines those scores, or chooses to.
    windows: tuple[int, ...] = added(())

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
    """The recipe of a probe that is trained on one task, with one seed and one step budget."""

    data: Data
    representation: Representation
    probe: Probe = Probe()
    optimizer: Optimizer = Optimizer()
    max_steps: int | None = 24_000
    patience: int = 4
    batch_size: int = 32
    seed: int = 73
    task: str = "probing"  # a key of TASKS
    unit: str | None = None  # a key of CONTROLS; or MATCHED, for an ablation's control
    task_seed: int | None = None  # draws a control, or the order of the online code
    baseline: Representation | None = None  # of a conditional fit
    standardize: bool = added(False)
    centred: bool = added(True)  # False: standardising only scales, and keeps the origin
    # A fit with no step budget also ends once `patience` epochs lower its dev loss by less.
    least_gain: float = added(0.0)
    # A scan's fit is validated: trained in each round of its design, and tested by these shuffles.
    shuffles: int = added(0)
    # A procedure is a fit that chooses, in each round, among the validated fits with these keys.
    among: tuple[str, ...] = added(())
    rivals: str = added("")  # a digest of what else it is given: baselines, test sets, confounds
    intervention: Intervention | None = added(None)

    @property
    def validated(self) -> bool:
        return bool(self.shuffles)

    def without_strength(self) -> "Fit":
        """Return what all the fits of one solved path have in common."""
        return replace(self, probe=replace(self.probe, strength=None))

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


def built_in(probe: Probe, optimizer: Optimizer) -> bool:
    """Return whether these are our own probe and Adam, with no further options."""
    plain = probe.options == optimizer.options == "{}"
    return plain and probe.target == MLP and optimizer.target == ADAM


def trajectories(fits: Iterable[Fit]) -> list[list[Fit]]:
    """Group the fits that differ in step budget alone, since one training serves them all."""
    groups: dict[Fit, list[Fit]] = {}
    for fit in fits:
        groups.setdefault(fit.with_budget(None), []).append(fit)
    return list(groups.values())
