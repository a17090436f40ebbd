"""A caller's arrays, as the source of a workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from probing.corpus.cells import Column, cells, complete
from probing.corpus.repeats import identities
from probing.corpus.rows import Rows, Splits
from probing.examples import Examples, Ints
from probing.features.reading import Vectors
from probing.features.vectors import as_table
from probing.grouping import group_by
from probing.objectives.numbering import number
from probing.spec import Data, Representation, content_hash
from probing.training.workload import Workload


@dataclass(frozen=True)
class ArraySource:
    workload: Workload

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        return self.workload

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return "", 0, True


def as_vectors(name: str, values: Any, rows: int) -> tuple[Representation, Vectors]:
    vectors = as_table(name, values, rows)
    return Representation(name, content_hash(vectors), vectors.shape[1]), vectors


def as_examples(
    rows: Rows, words: Column | None, splits: Splits | None, seed: int, index: Any = None
) -> tuple[Data, Examples]:
    forms = None
    rows.check_classes_recur()
    if words is not None:
        forms = number("words", complete("words", cells("words", words, rows.total)))[0]
    split = rows.drawn_splits(seed) if splits is None else rows.given_splits(splits, index)
    return rows.data(split, forms, seed if splits is None else None), rows.examples(split, forms)


def sentence_identities(examples: Examples) -> Ints:
    """For each row, a number that is equal where the words of two groups are."""
    forms, same = examples.example_forms().tolist(), examples.word_forms().copy()
    groups = group_by(range(len(forms)), examples.sentences.tolist().__getitem__)
    texts = {group: tuple(forms[at] for at in own) for group, own in groups.items()}
    numbers = dict(zip(texts, identities(texts.values()), strict=True))
    same[examples.rows[:, 0]] = [numbers[group] for group in examples.sentences.tolist()]
    return same
