"""A caller's arrays, as the source of a workload."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from probing.core.examples import Examples, Ints
from probing.core.objectives.numbering import number
from probing.core.spec import Data, Representation
from probing.corpus.cells import Column, cells, complete
from probing.corpus.repeats import identities
from probing.corpus.rows import Rows
from probing.corpus.split_names import Splits
from probing.encoders.vectors import dense
from probing.grouping import group_by
from probing.training.workload import OnDemand, Workload


class ArraySource:
    subject = None

    def __init__(self, examples: Examples, given: Mapping[Representation, Any]) -> None:
        self._given = given
        self._workload = Workload(examples, {})  # its copies share the controls that it draws

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        wanted = {name: self._given[name] for name in representations}
        return replace(self._workload, vectors=OnDemand(wanted, dense))

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return "", 0, True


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
