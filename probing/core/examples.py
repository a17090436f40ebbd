"""Labelled examples as arrays: all that training needs to know of a corpus or a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probing.core.spec import Split
from probing.core.streams import Stream
from probing.errors import InputError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Labels = NDArray[Any]  # [N] numbers of classes, or [N, M] values

RUNNING_BLOCKS = 64
UNORDERED_BLOCKS = 256


def are_classes(labels: Labels) -> bool:
    """Return whether each example has one class, and not a row of numbers or flags."""
    return labels.ndim == 1


@dataclass(frozen=True, eq=False)
class Examples:
    """N examples over W words. A table's row counts as a word, and its group as a sentence.

    Words are numbered as the rows of the feature table are. Each split, and each sentence, is one
    run of examples.
    """

    classes: tuple[str, ...]  # for numbers, the names of their columns
    labels: Labels
    rows: Ints  # [N, 1]: the word; or [N, 2]: the word and its head
    sentences: Ints  # [N], never decreasing
    splits: dict[Split, slice]  # of the N examples
    forms: Ints | None  # [W], numbering the distinct case-sensitive forms from 0
    unlabelled: dict[Split, int]
    running_text: bool = True  # whether neighbouring sentences may belong together
    folds: Ints | None = None  # [N], where cross-validation divides the examples
    concept: Labels | None = None  # to erase: [N] classes or -1, or [N, M] numbers or NaN
    facts: Mapping[str, float] = field(default_factory=dict)  # for the warnings
    spellings: Sequence[str] | None = None  # [W], where results show some sentences
    fresh: NDArray[np.bool_] | None = None  # [N]: False where an earlier group has the same input
    as_independent: bool = False  # the user wants copies to count as independent
    given_rows: Ints | None = None  # [N]: each example's row in the user's table
    items: Ints | None = None  # [N]: the pair or question whose texts each example is set against

    def numbers(self, split: Split) -> Ints:
        return np.arange(len(self.labels))[self.splits[split]]

    def parts(self) -> Ints:
        """Return each example's fold, or else its split. No control's shuffle crosses these."""
        if self.folds is not None:
            return self.folds
        starts = [part.start for part in self.splits.values()]
        return np.searchsorted(starts, np.arange(len(self.labels)), side="right") - 1

    def with_concept(self, words: Ints, labels: Labels) -> Self:
        """Add the labels to erase, which are given for the `words` that have one."""
        size = max(words.max(), self.rows.max()) + 1
        by_word = np.full((size, *labels.shape[1:]), -1 if are_classes(labels) else np.nan)
        by_word[words] = labels
        if not np.isin(self.rows[self.splits["train"], 0], words).any():
            raise InputError("no training example has one of the labels to erase")
        return replace(self, concept=by_word[self.rows[:, 0]])

    def word_forms(self) -> Ints:
        if self.forms is None:
            raise ValueError("these examples have no word forms")
        return self.forms

    def example_forms(self) -> Ints:
        return self.word_forms()[self.rows[:, 0]]

    def unseen(self) -> NDArray[np.bool_]:
        """Return for each example whether no training example has its form."""
        if self.forms is None:
            return np.zeros(len(self.labels), dtype=bool)
        forms = self.example_forms()
        return ~np.isin(forms, forms[self.splits["train"]])

    def label_counts(self, split: Split) -> Ints:
        return np.bincount(self.labels[self.splits[split]], minlength=len(self.classes))

    def blocks(self, chosen: Ints) -> Ints:
        """Return the block of each chosen example. Intervals treat blocks as independent.

        Running text is cut into runs of sentences, which keeps most documents whole. Other rows
        are dealt out at random, so that sorting a table cannot change an interval.
        """
        sentences = self.sentences[chosen]
        sentence: Ints = np.cumsum(np.diff(sentences, prepend=sentences[0]) != 0)
        count = int(sentence[-1]) + 1
        if self.running_text:
            return sentence * min(RUNNING_BLOCKS, count) // count
        return dealt_blocks(sentence)


def dealt_blocks(groups: Ints) -> Ints:
    """Return each row's block, with whole groups dealt out at random."""
    distinct, group = np.unique(groups, return_inverse=True)
    return Stream.BLOCKS.generator().permutation(len(distinct))[group] % UNORDERED_BLOCKS
