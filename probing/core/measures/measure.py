"""What a measure is, and the sums by block from which its score and interval are computed."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, log
from typing import Literal, NamedTuple

import numpy as np

from probing.core.examples import Floats, Ints, Labels, are_classes
from probing.core.objectives import OBJECTIVES, Objective, Predictions
from probing.core.tasks import CONTROL_TASKS

LossUnit = Literal["nats", "bits"]


def per_nat(units: LossUnit) -> float:
    return 1 / log(2) if units == "bits" else 1.0


class Computed(NamedTuple):
    """A score and its value without each block (NaN if undefined), as `Statistic` stores them."""

    value: float
    left_out: Floats
    support: int
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Measure:
    """A number that a probe is judged by: one task's score, or that less another task's.

    A score is `acc`, `loss` or `information`, which every result holds by block, or else what
    `compute` gives for the test predictions and their blocks: None where it has no meaning.
    """

    name: str
    title: str
    unit: str  # "nats" follows the reader's choice of nats or bits; "" is a bare number
    low: float = -inf
    high: float = inf
    objective: str | tuple[str, ...] | None = None  # those that it applies to, if not all
    compute: Callable[[Predictions, Ints], Computed | None] | None = None
    of: str | None = None  # the score, if it has another name than the measure
    task: str = "probing"
    less: str | None = None
    detects: bool = False  # whether it is about the last class, and so needs a positive one
    of_items: bool = False  # whether it scores pairs or questions, which no other measure does
    is_error: bool = False  # whether less is better

    @property
    def score(self) -> str:
        return self.of or self.name

    @property
    def tasks(self) -> tuple[str, ...]:
        return (self.task, self.less) if self.less else (self.task,)

    @property
    def control(self) -> str | None:
        """The control task or function that the measure needs, if any."""
        return next((task for task in self.tasks if task in CONTROL_TASKS), None)

    @property
    def column(self) -> str:
        """The name of its test value's column in tables. Differences go by their bare names."""
        return self.name if self.less or self.name == "information" else f"test_{self.name}"

    def suits(self, objective: Objective) -> bool:
        """Return whether the measure applies. Classes are compared, as pickling copies objects."""
        names = [self.objective] if isinstance(self.objective, str) else self.objective
        return names is None or any(type(OBJECTIVES[name]) is type(objective) for name in names)

    def shown_in(self, units: LossUnit) -> str:
        return units if self.unit == "nats" else self.unit

    def scale(self, units: LossUnit) -> float:
        """Return the factor from the stored value to the one that is shown."""
        return per_nat("bits" if self.shown_in(units) == "bits" else "nats")


def is_multilabel(scored: Predictions) -> bool:
    """Return whether a classifier's labels are a column of 0 or 1 for each class."""
    return not are_classes(scored.labels)


def by_block(values: Labels, blocks: Ints) -> Floats:
    """Return each block's sums [B, M] of the values [n, M]."""
    return np.stack([np.bincount(blocks, column) for column in values.T], 1).astype(np.float64)


def jackknife(formula: Callable[..., Floats], *sums: Floats, support: int) -> Computed | None:
    """Return a formula's mean over the M columns where it is defined, and without each block.

    Each of `sums` is [B, M]. The formula gets them as [1 + B, M]: in all, and without each block.
    """
    return column_mean(formula, *(np.vstack([s.sum(0), s.sum(0) - s]) for s in sums), n=support)


def column_mean(formula: Callable[..., Floats], *totals: Floats, n: int) -> Computed | None:
    with np.errstate(divide="ignore", invalid="ignore"):
        values = formula(*totals)
        defined = np.isfinite(values)
        means = np.where(defined, values, 0).sum(1) / defined.sum(1)
    return Computed(float(means[0]), means[1:], n) if defined[0].any() else None
