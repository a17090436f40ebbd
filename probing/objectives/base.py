"""What every objective provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probing.examples import Examples, Floats, Labels
from probing.spec import SPLITS, Split, SplitSummary, Summary

if TYPE_CHECKING:
    from torch import Tensor

Outputs = NDArray[np.floating[Any]]  # [..., n, K]: logits, or values in the labels' own units


@dataclass(frozen=True, eq=False)
class Predictions:
    """A probe's outputs on some examples, beside their labels."""

    outputs: Outputs
    labels: Labels


class Objective(ABC):
    """It has no state. K is the number of a probe's outputs."""

    scales_labels = False  # whether a probe is trained on standardised labels

    @abstractmethod
    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        """What the K outputs stand for, and the labels, from a user's value for each example."""

    @abstractmethod
    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        """Why nothing can be learnt from these training labels, if so."""

    @abstractmethod
    def prior(self, train: Labels, outputs: int) -> Floats:
        """[K]: the outputs of a probe that reads no vector."""

    @abstractmethod
    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        """[..., n] nats. `dev` is the same probe on held-out examples, to set its confidence."""

    @abstractmethod
    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """The mean over a minibatch, for outputs [n, K]."""

    @abstractmethod
    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Of each member's `training_loss`, for outputs [B, K, n] and targets [B, n, ...]."""

    @abstractmethod
    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Labels from the distribution of the training labels."""

    def draw_blind(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Labels that owe as little as possible to the true ones."""
        return self.draw_like(examples, count, generator)

    def scaling(self, train: Labels) -> tuple[Floats, Floats] | None:
        """The shift and scale from what a probe is trained to give to the labels' own units."""
        return (train.mean(0), spread(train)) if self.scales_labels else None

    def guesses(self, outputs: Outputs) -> Labels:
        return outputs

    def hits(self, scored: Predictions) -> NDArray[np.bool_] | None:
        """Whether each guess is right, where that has a meaning."""
        return None

    def uniform_bits(self, outputs: int) -> float | None:
        """The cost of a label under a uniform code, if there is one."""
        return None

    def summary(self, examples: Examples) -> Summary:
        return summarise(examples, lambda split: ((len(examples.numbers(split)),), None, None))


def summarise(
    examples: Examples, of: Callable[[Split], tuple[tuple[int, ...], float | None, float | None]]
) -> Summary:
    """`of` gives a split's label counts, and its majority and lookup accuracies."""
    parts = []
    for split in SPLITS:
        counts, majority, lookup = of(split)
        sentences = len(np.unique(examples.sentences[examples.splits[split]]))
        parts.append(SplitSummary(sentences, counts, examples.unlabelled[split], majority, lookup))
    return Summary(examples.classes, *parts)


def spread(labels: Labels) -> Floats:
    """Each column's standard deviation, or 1 if it has none."""
    return np.where(labels.min(-2) == labels.max(-2), 1.0, labels.std(-2))
