"""One or several numbers for each example, under a Gaussian log loss."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from probing.core.examples import Examples, Floats, Labels
from probing.core.objectives.base import Objective, Predictions, spread
from probing.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# A probe computes in float32, so an error below this share of the labels' spread is rounding.
_LEAST_ERROR = 1e-6


class Numbers(Objective):
    """A probe gives each column's mean. The variance around it is the squared error on dev.

    The prior's variance is set in the same way, so a probe that gives the training mean holds no
    information, even where dev and test are more spread out than train.
    """

    scales_labels = True
    output = "numeric column"

    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        rows = [value if isinstance(value, list | tuple) else [value] for value in values]
        for row in rows:
            if len(row) != len(rows[0]) or not all(map(is_number, row)):
                shown = row[0] if len(row) == 1 else row
                raise InputError(
                    f"{name} has {shown!r:.80}, but the objective numbers needs "
                    f"{len(rows[0])} finite number(s) for each example"
                )
        labels = np.array(rows, dtype=np.float64)
        columns = labels.shape[1]
        return tuple(f"{name} {at}" for at in range(columns)) if columns > 1 else (name,), labels

    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        for name, column in zip(names, train.T, strict=True):
            if column.min() == column.max():
                return f"{name} is {column[0]:g} in every training example: nothing to predict"
        return None

    def prior(self, train: Labels, outputs: int) -> Floats:
        return np.asarray(train.mean(0))

    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        variance = ((dev.outputs - dev.labels) ** 2).mean(-2, keepdims=True)
        variance = np.maximum(variance, (_LEAST_ERROR * spread(dev.labels)[..., None, :]) ** 2)
        errors = (scored.outputs - scored.labels) ** 2
        return np.asarray((np.log(2 * math.pi * variance) + errors / variance).sum(-1) / 2)

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return (outputs - targets).square().sum(1).mean() / 2

    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        return (outputs - targets.mT).div_(outputs.shape[2])

    def as_columns(self, labels: Labels, outputs: int) -> Any:
        """Return each column's ranks, with ties at their mean rank."""
        ordered = zip(np.sort(labels, 0).T, labels.T, strict=True)
        ranks = [by.searchsorted(own) + by.searchsorted(own, "right") for by, own in ordered]
        return np.stack(ranks, 1) / (2 * len(labels))

    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        return generator.choice(examples.labels[examples.splits["train"]], count)


def is_number(value: Any) -> bool:
    try:
        # float() would read 1_000, a tag in some corpora, as a thousand.
        return math.isfinite(float(value)) and not (isinstance(value, str) and "_" in value)
    except (TypeError, ValueError):
        return False
