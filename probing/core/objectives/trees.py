"""A sentence's tree as geometry (Hewitt and Manning 2019).

A probe maps each word to a point. Squared distances between points stand for distances in the
tree, and squared norms for depths. The gold tree has exact points of this kind: give each edge an
axis, and each word a 1 on the edges between it and the root.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.objectives.base import Objective, Outputs, Predictions
from probing.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

# A word's label: its place in the sentence from 0, its head's (the root's own), and 1 or 0.
PLACE, HEAD, PUNCTUATION = range(3)
CHAIN = "chain of neighbours"
_MOST_PAIRS = 2**21  # held at once
_LEAST_ERROR = 1e-6
_ALONE = -1.0  # in place of the error of a word that is a sentence


def sentences_of(labels: Labels) -> list[slice]:
    starts = np.flatnonzero(labels[:, PLACE] == 0).tolist()
    return [*map(slice, starts, [*starts[1:], len(labels)])]


def by_length(places: Ints) -> Iterator[Ints]:
    """Yield the words of whole sentences, as [sentences, length], one length at a time."""
    starts = np.flatnonzero(places == 0)
    lengths = np.diff(starts, append=len(places))
    for length in np.unique(lengths).tolist():
        own, size = starts[lengths == length], max(1, _MOST_PAIRS // length**2)
        yield from (
            own[at : at + size, None] + np.arange(length) for at in range(0, len(own), size)
        )


def gold_points(heads: "Tensor") -> "Tensor":
    """Return the gold tree's points [S, T, T] for heads [S, T]. Each dependent has an axis."""
    import torch

    at = torch.arange(heads.shape[1], device=heads.device).expand_as(heads)
    points = torch.zeros(*heads.shape, heads.shape[1], device=heads.device)
    while (climbs := (above := heads.gather(1, at)) != at).any():
        points.scatter_add_(2, at[..., None], climbs[..., None].to(points))
        at = above
    return points


class Tree(Objective):
    """Training minimises the absolute error. Scoring reads it as a Laplace log loss, in nats.

    That distribution's scale is the error on dev, so the dev loss orders probes as the error does.
    """

    of_sentences = scores_controls = True
    output = ""

    @abstractmethod
    def read(self, points: "Tensor") -> "Tensor":
        """Return the distances [S, T, T] or depths [S, T, 1] that points [S, T, rank] imply."""

    @abstractmethod
    def by_word(self, values: Floats) -> Floats:
        """Return the mean [S, T] of each word's distances or depths."""

    def readings(self, scored: Predictions) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield the words of a few sentences at a time, with their gold and predicted values."""
        import torch

        for words, gold in self._gold(scored.labels):
            yield words, gold, self.read(torch.from_numpy(scored.outputs[words]).double()).numpy()

    def agreements(self, scored: Predictions) -> Floats:
        """Return for each sentence the correlation of its predicted values with the gold ones."""
        found = [np.zeros(0)]
        for words, *sides in self.readings(scored):
            if words.shape[1] > 2:
                length, columns = sides[0].shape[1:]  # a word's distance from itself is left out
                own = np.ones((length, 1), bool) if columns == 1 else ~np.eye(length, dtype=bool)
                gold, guess = (each[:, own] - each[:, own].mean(1, keepdims=True) for each in sides)
                size = np.linalg.norm(gold, axis=1) * np.linalg.norm(guess, axis=1)
                found.append((gold * guess).sum(1) / np.maximum(size, _LEAST_ERROR))
        return np.concatenate(found)

    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        raise InputError("trees are read from treebanks: use train.py with target=tree_distance")

    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        return None  # the reader of trees has checked them

    def prior(self, train: Labels, outputs: int) -> Floats:
        """Return the median value, which is the constant with the least absolute error."""
        golds = [gold for words, gold in self._gold(train) if words[0, 1:].size]
        words, median = sum(gold[..., 0].size for gold in golds), 0.0
        while (
            sum(self.by_word(np.where(gold <= median, 1.0, 0.0)).sum() for gold in golds)
            < words / 2
        ):
            median += 1
        return np.array([median])

    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        errors = self._errors(self.readings(scored), len(scored.labels))
        if dev.outputs is scored.outputs:
            return _laplace(errors, errors)
        return _laplace(errors, self._errors(self.readings(dev), len(dev.labels)))

    def prior_losses(self, prior: Floats, labels: Labels, dev_labels: Labels) -> Floats:
        def errors(own: Labels) -> Floats:
            return self._errors(((words, gold, prior) for words, gold in self._gold(own)), len(own))

        return _laplace(errors(labels), errors(dev_labels))

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        """Average each sentence's mean error, so that long ones count no more than short ones."""
        places = targets[:, PLACE]
        cells = (places == 0).cumsum(0) - 1, places

        def padded(values: "Tensor") -> "Tensor":
            shape = int(cells[0][-1]) + 1, int(places.max()) + 1, *values.shape[1:]
            return values.new_zeros(shape).index_put(cells, values)

        gold = self.read(gold_points(padded(targets[:, HEAD])))
        errors = (self.read(padded(outputs)) - gold).abs()
        real = padded(outputs.new_ones(len(outputs)))
        weights = real[:, :, None] * real[:, None, : errors.shape[2]]
        return ((errors * weights).sum((1, 2)) / weights.sum((1, 2))).mean()

    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        return generator.random(count)

    def from_draw(self, drawn: Labels, examples: Examples) -> Labels:
        """Build random trees: the word that drew highest is the root, and so on for each side."""
        labels, heights = examples.labels.copy(), drawn.tolist()
        for own in sentences_of(labels):
            labels[own, HEAD] = _cartesian_tree(heights[own])
        return labels

    def rivals(self, prior: Floats, labels: Labels) -> dict[str, Predictions]:
        """Return the chain of neighbouring words as a baseline, given as points on a line."""
        places = labels[:, [PLACE]].astype(np.float64)
        return {CHAIN: Predictions(places, labels, neighbours_only=True)}

    def guesses(self, outputs: Outputs) -> Labels:
        import torch

        return np.asarray(self.read(torch.from_numpy(outputs)[None])[0].numpy())

    def _gold(self, labels: Labels) -> Iterator[tuple[Ints, Floats]]:
        import torch

        for words in by_length(labels[:, PLACE]):
            yield words, self.read(gold_points(torch.from_numpy(labels[words, HEAD]))).numpy()

    def _errors(self, readings: Iterator[tuple[Ints, Floats, Floats]], count: int) -> Floats:
        errors = np.empty(count)
        for words, gold, predicted in readings:
            errors[words] = self.by_word(np.abs(predicted - gold)) if words[0, 1:].size else _ALONE
        return errors


class TreeDistance(Tree):
    def read(self, points: "Tensor") -> "Tensor":
        products = points @ points.mT
        squares = products.diagonal(dim1=1, dim2=2)
        return squares[:, :, None] + squares[:, None] - 2 * products

    def by_word(self, values: Floats) -> Floats:
        return np.asarray((values.sum(2) - values.diagonal(0, 1, 2)) / (values.shape[1] - 1))


class TreeDepth(Tree):
    def read(self, points: "Tensor") -> "Tensor":
        return points.square().sum(2, keepdim=True)

    def by_word(self, values: Floats) -> Floats:
        return values[..., 0]


def _laplace(errors: Floats, on_dev: Floats) -> Floats:
    """Return the Laplace log loss of each word's error. A sentence of one word costs nothing."""
    scale = np.maximum(np.mean(on_dev, where=on_dev != _ALONE), _LEAST_ERROR)
    return np.where(errors == _ALONE, 0, np.log(2 * scale) + errors / scale)


def _cartesian_tree(heights: Sequence[float]) -> list[int]:
    heads, spine = list(range(len(heights))), list[int]()
    for at, height in enumerate(heights):
        lower = None
        while spine and heights[spine[-1]] < height:
            lower = spine.pop()
        if lower is not None:
            heads[lower] = at
        heads[at] = spine[-1] if spine else at
        spine.append(at)
    return heads
