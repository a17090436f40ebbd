"""What every objective provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.records import SplitSummary, Summary
from probing.core.spec import SPLITS, Split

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
    items: Ints | None = None  # each example's pair or question, if they come in such
    untrained: tuple[int, ...] = ()  # on other data than the probe's own, the classes it never saw

    @property
    def ranked(self) -> Outputs:
        """The outputs for measures that compare one example's with another's."""
        return self.outputs if self.levelled is None else self.levelled

    def of_rows(self, rows: Any) -> "Predictions":
        levelled = None if self.levelled is None else self.levelled[rows]
        items = None if self.items is None else self.items[rows]
        outputs, labels = self.outputs[rows], self.labels[rows]
        return replace(self, outputs=outputs, labels=labels, levelled=levelled, items=items)


class Objective(ABC):
    """A kind of label, with its encoding, prior and loss. K is the number of a probe's outputs."""

    exclusive = False  # whether an example has exactly one class, so that its label is one number
    scales_labels = False  # whether a probe is trained on standardised labels
    of_sentences = False  # whether a word's label means something only within its whole sentence
    scores_controls = False  # whether controls get the further scores, having no accuracy
    output = "label"  # what each of the K outputs is, to a reader

    @abstractmethod
    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        """Return the names of the K outputs and the encoded labels, from a user's values."""

    @abstractmethod
    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        """Return why nothing can be learnt from these training labels, or None if something can."""

    @abstractmethod
    def prior(self, train: Labels, outputs: int) -> Floats:
        """Return the outputs [K] of a probe that reads no vector."""

    @abstractmethod
    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        """Return each example's loss [..., n] in nats. `dev` sets the probe's confidence."""

    @abstractmethod
    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the mean loss of a minibatch, for outputs [n, K]."""

    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the gradient of B probes' `training_loss` by their outputs [B, K, n]."""
        raise NotImplementedError("an objective that the MLP can learn needs this")

    @abstractmethod
    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Draw a control's labels from the distribution of the training labels."""

    def draw_blind(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        """Draw a control's labels such that they owe as little as possible to the true ones."""
        return self.draw_like(examples, count, generator)

    def from_draw(self, drawn: Labels, examples: Examples) -> Labels:
        """Turn what was drawn for each example into a control task's labels."""
        return drawn

    def as_columns(self, labels: Labels, outputs: int) -> Any:
        """Return labels as a dense or sparse table [n, K], in which no row is extreme."""
        return labels

    def tested_columns(self, labels: Labels, outputs: int) -> Any:
        """Return the columns that a test of vectors reads. Of two classes, one tells the other."""
        columns = self.as_columns(labels, outputs)
        return columns[:, 1:] if self.exclusive and columns.shape[1] == 2 else columns

    def bounded(self, outputs: Outputs) -> Floats:
        """Return a probe's outputs on the scale of `as_columns`."""
        found = self.probabilities(outputs)
        return self.as_columns(outputs, outputs.shape[1]) if found is None else found

    def widened(self, outputs: Outputs, prior: Floats) -> Outputs:
        """Give labels that the probe never saw the outputs that the wider `prior` has for them."""
        unseen = prior[outputs.shape[1] :]
        return np.hstack([outputs, np.broadcast_to(unseen, (len(outputs), len(unseen)))])

    def prior_losses(self, prior: Floats, labels: Labels, dev_labels: Labels) -> Floats:
        return self.losses(constant(prior, labels), constant(prior, dev_labels))

    def least_constant_loss(self, labels: Labels) -> float | None:
        """Return the loss of the best constant guess, unless label counts or a score tell it."""
        return None

    def rivals(self, prior: Floats, labels: Labels) -> dict[str, Predictions]:
        """Return guesses that read no vector, by name, for labels that have no majority class."""
        return {}

    def scaling(self, train: Labels) -> tuple[Floats, Floats] | None:
        """Return the shift and scale that take a probe's outputs to the labels' own units."""
        return (train.mean(0), spread(train)) if self.scales_labels else None

    def guesses(self, outputs: Outputs) -> Labels:
        return outputs

    def named(self, labels: Labels, classes: Sequence[Any]) -> NDArray[Any]:
        """Return labels or guesses as a user would write them."""
        return labels[:, 0] if labels.shape[1:] == (1,) else labels

    def probabilities(self, outputs: Outputs) -> Floats | None:
        return None

    def hits(self, scored: Predictions) -> NDArray[np.bool_] | None:
        """Return whether each guess is right, or None where that has no meaning."""
        return None

    def uniform_bits(self, outputs: int) -> float | None:
        """Return the bits that a label costs under a uniform code, if there is one."""
        return None

    def summary(self, examples: Examples) -> Summary:
        return summarise(examples, lambda split: ((len(examples.numbers(split)),), None, None))


def constant(outputs: Floats, labels: Labels) -> Predictions:
    """Return predictions that give every example the same outputs."""
    return Predictions(np.broadcast_to(outputs, (len(labels), len(outputs))), labels)


def summarise(
    examples: Examples, of: Callable[[Split], tuple[tuple[int, ...], float | None, float | None]]
) -> Summary:
    """Summarise each split. `of` gives its label counts and its majority and lookup accuracies."""
    parts = []
    for split in SPLITS:
        counts, majority, lookup = of(split)
        sentences = len(np.unique(examples.sentences[examples.splits[split]]))
        part = SplitSummary(sentences, counts, examples.unlabelled[split], majority, lookup)
        if examples.items is not None and len(items := examples.items[examples.splits[split]]):
            part = replace(part, chance=float(np.mean(1 / np.unique(items, return_counts=True)[1])))
        parts.append(part)
    return Summary(examples.classes, parts[0], parts[1], parts[2])


def spread(labels: Labels) -> Floats:
    """Return each column's standard deviation, or 1 for a constant column."""
    return np.where(labels.min(-2) == labels.max(-2), 1.0, labels.std(-2))
