"""What every objective provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Floats, Labels
from probing.core.spec import SPLITS, Split, SplitSummary, Summary

if TYPE_CHECKING:
    from torch import Tensor

Outputs = NDArray[np.floating[Any]]  # [..., n, K]: logits, or values in the labels' own units


@dataclass(frozen=True, eq=False)
class Predictions:
    """A probe's outputs on some examples, beside their labels."""

    outputs: Outputs
    labels: Labels
    f1_without: tuple[int, ...] = ()  # the classes that F1 ignores
    neighbours_only: bool = False  # whether a predicted tree may not reach over punctuation
    levelled: Outputs | None = None  # if several probes gave the outputs, those on one level

    @property
    def ranked(self) -> Outputs:
        """The outputs for measures that compare one example's with another's."""
        return self.outputs if self.levelled is None else self.levelled


class Objective(ABC):
    """It has no state. K is the number of a probe's outputs."""

    scales_labels = False  # whether a probe is trained on standardised labels
    of_sentences = False  # whether a word's label means something only within its whole sentence
    scores_controls = False  # whether controls get the further scores, having no accuracy
    output = "label"  # what each of the K outputs is, to a reader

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

    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Of each member's `training_loss`, for outputs [B, K, n] and targets [B, n, ...]."""
        raise NotImplementedError("an objective that the MLP can learn needs this")

    @abstractmethod
    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Labels from the distribution of the training labels."""

    def draw_blind(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Labels that owe as little as possible to the true ones."""
        return self.draw_like(examples, count, generator)

    def from_draw(self, drawn: Labels, examples: Examples) -> Labels:
        """A control task's labels, from what was drawn for each example."""
        return drawn

    def prior_losses(self, prior: Floats, labels: Labels, dev_labels: Labels) -> Floats:
        return self.losses(constant(prior, labels), constant(prior, dev_labels))

    def least_constant_loss(self, labels: Labels) -> float | None:
        """Of the guess that suits these labels best, where no count or score of theirs tells it."""
        return None

    def rivals(self, prior: Floats, labels: Labels) -> dict[str, Predictions]:
        """Guesses that read no vector, by name, where there is no majority class."""
        return {}

    def scaling(self, train: Labels) -> tuple[Floats, Floats] | None:
        """The shift and scale from what a probe is trained to give to the labels' own units."""
        return (train.mean(0), spread(train)) if self.scales_labels else None

    def guesses(self, outputs: Outputs) -> Labels:
        return outputs

    def named(self, labels: Labels, classes: Sequence[Any]) -> NDArray[Any]:
        """Labels or guesses as a user would write them."""
        return labels[:, 0] if labels.shape[1:] == (1,) else labels

    def probabilities(self, outputs: Outputs) -> Floats | None:
        return None

    def hits(self, scored: Predictions) -> NDArray[np.bool_] | None:
        """Whether each guess is right, where that has a meaning."""
        return None

    def uniform_bits(self, outputs: int) -> float | None:
        """The cost of a label under a uniform code, if there is one."""
        return None

    def summary(self, examples: Examples) -> Summary:
        return summarise(examples, lambda split: ((len(examples.numbers(split)),), None, None))


def constant(outputs: Floats, labels: Labels) -> Predictions:
    """The same outputs for every example."""
    return Predictions(np.broadcast_to(outputs, (len(labels), len(outputs))), labels)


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
