"""The recipe of a change inside a running model, and what steering and interchange measure.

Sums are by block of test inputs, as a probe's scores are, so that they have intervals.
"""

from dataclasses import dataclass
from typing import Literal

Direction = Literal["probe", "means", "trained", "given"]
Sums = tuple[float, ...]

DIFFERENCE = (
    "difference"  # where texts differ: as a position the last token, as a pooling the first
)
FEWEST_CONTROLS = 19  # ranking an effect among fewer could not give p <= 0.05


@dataclass(frozen=True)
class Intervention:
    """The part of an intervention's recipe that its data and its place in the model leave open."""

    beyond: tuple[str, ...] = ()  # the confounds whose part of the labels is not erased
    position: str = ""  # of the token that is interchanged: a number, or DIFFERENCE
    direction: Direction | None = None  # along which it is interchanged
    draws: int = 0  # the controls that this one result holds
    digest: str = ""  # of whatever else was given: confounds, a probe, answers or strengths


@dataclass(frozen=True)
class Dosed:
    """What one direction does to a model at each strength."""

    change_sums: tuple[Sums, ...]  # of the behaviour, less that of the model left alone
    costs: tuple[float, ...]  # nats of KL divergence a token of neutral text; empty if unknown


@dataclass(frozen=True)
class Steered:
    """A behaviour as a probe's direction is added in doses, and as control directions are."""

    behaviour: str
    strengths: tuple[float, ...]  # rising, with 0 among them
    counts: tuple[int, ...]  # of the texts in each block
    own: Dosed
    controls: tuple[Dosed, ...]
    probe_p_value: float | None  # of the test that found the probe's labels decodable, or did not
    prompts: tuple[str, ...]
    generations: tuple[tuple[str, ...], ...]  # by strength, then by prompt
    repeated: tuple[float, ...]  # by strength: the share of generated tokens that repeat a phrase


@dataclass(frozen=True)
class Swapped:
    """How far a model's answer moves towards the source's when the base is given a part of it."""

    answer: str  # what was measured
    counts: tuple[int, ...]  # of the test pairs in each block
    gap_sums: Sums  # the source's own answer, less the base's
    whole_sums: Sums  # the shift when the whole vector is swapped
    own_sums: Sums  # the shift when only the direction is
    control_sums: tuple[Sums, ...]  # the shifts along the directions of meaningless labels
    task_sums: tuple[Sums, ...]  # a trained direction's shifts of arbitrary answers
    flipped: float | None  # the share of pairs that then prefer the source's answer, if named
    moved: float  # the share of the pairs' squared difference that the direction swaps
    control_moved: float  # the controls' mean
    probe_p_value: float  # of a probe of the labels on these very vectors
    probe_accuracy: float
    own_accuracy: float  # of the nearest class mean along the direction alone
    axes: tuple[tuple[float, ...], ...]  # orthonormal rows that span the direction
