"""Finding the tokens of a model's inputs that carry each example's label, and those to change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Examples, Ints
from probing.core.spec import Split
from probing.encoders.reading import ModelReading, Words
from probing.interventions.behaviour import Numbered, Observer

_SENTENCES_AT_ONCE = 512  # sorted by length together


class Marked(NamedTuple):
    """A batch. Its T open tokens, in order, are those that an eraser is fitted on and changes."""

    inputs: list[Numbered]
    open: Tensor  # [inputs, longest]
    tokens: Tensor  # [M], among the T: those that are pooled into an example's vector
    examples: Tensor  # [M]
    weights: Tensor  # [M], adding up to 1 for each example


class Marks:
    def __init__(
        self, reading: ModelReading, observer: Observer, words: Words, examples: Examples
    ) -> None:
        self._reading, self._observer, self._examples = reading, observer, examples
        self._starts = np.cumsum([0, *map(len, words)])
        self.sentence_of: Ints = self._starts.searchsorted(examples.rows[:, 0], "right") - 1
        self._example_of = np.full(self._starts[-1], -1)
        self._example_of[examples.rows[:, 0]] = np.arange(len(examples.rows))
        # A decoder's first position holds a huge vector that attention rests on, whatever the text.
        self._first = int(observer.causal)

    def batches(self, split: Split) -> Iterator[Marked]:
        sentences = np.unique(self.sentence_of[self._examples.splits[split]]).tolist()
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            some = sentences[start : start + _SENTENCES_AT_ONCE]
            inputs = [Numbered(at, each) for at in some for each in self._reading.inputs([at])]
            pieces = Counter(example for each in inputs for _, example in self._pooled(each))
            yield from (self._marked(batch, pieces) for batch in self._observer.batches(inputs))

    def spared_share(self) -> float:
        """Return the share of test examples that erasure spares, counting each by its pieces."""
        test, spared = self._examples.numbers("test"), 0.0
        for sentence in np.unique(self.sentence_of[test]).tolist() if self._first else ():
            for each in self._reading.inputs([sentence]):
                first = (row for at, row in zip(each.positions, each.rows, strict=True) if not at)
                labelled = (r for r in first if self._example_of[self._starts[sentence] + r] >= 0)
                spared += sum(1 / each.rows.count(row) for row in labelled)
        return spared / len(test)

    def _pooled(self, given: Numbered) -> list[tuple[int, int]]:
        """Return the input's positions that are pooled into an example, each with that example."""
        examples = self._example_of[self._starts[given.number] + np.array(given.input.rows, int)]
        pairs = zip(given.input.positions, examples.tolist(), strict=True)
        return [(at, example) for at, example in pairs if at >= self._first and example >= 0]

    def _marked(self, inputs: list[Numbered], pieces: Counter[int]) -> Marked:
        found = [(row, *pair) for row, each in enumerate(inputs) for pair in self._pooled(each)]
        rows, positions, examples = torch.tensor(found, dtype=torch.long).view(-1, 3).T
        opened = self._text_of(inputs)
        opened[rows, positions] = True
        tokens = opened.flatten().cumsum(0).view_as(opened)[rows, positions] - 1
        weights = torch.tensor([1 / pieces[each] for *_, each in found], dtype=torch.float64)
        return Marked(inputs, opened, tokens, examples, weights)

    def _text_of(self, inputs: Sequence[Numbered]) -> Tensor:
        positions = torch.arange(max(len(each.input.ids) for each in inputs))
        ends = torch.tensor([(each.input.text.start, each.input.text.stop) for each in inputs])
        return (positions >= ends[:, :1].clamp(min=self._first)) & (positions < ends[:, 1:])
