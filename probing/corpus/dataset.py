"""The one intake: from labels, groups and splits to examples that are divided for a run."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from probing.core.examples import Examples, Ints, Labels, are_classes
from probing.core.objectives.numbering import number
from probing.core.spec import SPLITS, Data, Erasure, content_hash, digest
from probing.core.streams import Stream
from probing.corpus.cells import Column, cells, complete
from probing.corpus.confounds import Confound
from probing.corpus.dependence import Dependence, sketch_texts, sketch_vectors
from probing.corpus.repeats import with_repeats
from probing.corpus.rows import Rows, is_categorical
from probing.corpus.span_rows import text_groups
from probing.corpus.spans import Spanned
from probing.errors import InputError

Groups = Column | Literal[False] | None
TRAIN, DEV = map(SPLITS.index, ("train", "dev"))
DEV_FOLDS = 6  # where no rows are given as dev, one of this many parts of train is
_MANY_CLASSES = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, each with its split or fold. `examples.rows` has the caller's row numbers."""

    data: Data
    examples: Examples
    rows: Rows
    erasure: Erasure | None = None

    @classmethod
    def of(
        cls,
        labels: Column,
        *,
        groups: Groups = None,
        splits: Sequence[Any] | None = None,
        objective: str | None = None,
        positive: Any = None,
        folds: int | None = None,
        seed: int = 0,
        texts: Sequence[str] | None = None,
        vectors: Iterable[Any] | None = None,
        words: Column | None = None,
        only_test: bool = False,
        known_splits: Mapping[Any, int] | None = None,
    ) -> Self:
        """Leave out the rows without a label, find which belong together, and divide them.

        | Given          | Without `folds`         | With `folds`                    |
        | nothing        | the groups, 70/15/15    | each fold is tested in turn     |
        | train and test | a sixth of train is dev | train's folds stand in for dev  |
        | all three      | as given                | as given                        |

        Args:
            groups: by default they are sought in the `texts`, or in the tables of `vectors`. False
                takes every row as independent, but for the spans of one text.
            splits: the name of each row's split.
            words: each row's word form.
            only_test: nothing will be trained on these rows, so without `splits` all are test.
            known_splits: where other data have put some of these groups, if ours are drawn.
        """
        as_independent, given = groups is False, None if groups is False else groups
        known = {} if given is None else known_splits or {}
        if isinstance(texts, list) and any(isinstance(text, Spanned) for text in texts):
            given = text_groups(texts, given, splits)
        rows, forms, found = Rows.of(labels, given, objective), None, None
        rows = rows if positive is None else rows.detecting(positive)
        if words is not None:
            forms = number("words", complete("words", cells("words", words, rows.total)))[0]
        if only_test:  # a test set may well have one row of each class
            split = rows.given_splits(splits or ["test"] * rows.total, ["test"])
        else:
            rows.check_classes_recur()
            split = np.full(len(rows.kept), TRAIN) if splits is None else rows.given_splits(splits)
        if given is None and not as_independent:
            found = _dependence(rows, texts, vectors, of_words=words is not None)
        if found:
            group = np.unique(found.groups + split * len(split), return_inverse=True)[1]
            rows = replace(rows, group=group, group_names=range(group.max() + 1))

        if only_test or DEV in split:
            made = cls(rows.data(split, forms, None), rows.examples(split, forms), rows)
        elif folds:
            made = cls.in_folds(rows, folds, seed, split, forms)
        else:
            split = _with_dev(rows, split, seed) if splits else _drawn(rows, known, seed)
            made = cls(rows.data(split, forms, seed), rows.examples(split, forms), rows)
        _check_classes_are_trained(made.examples)
        return made._knowing(found, as_independent, positive)

    def _knowing(self, found: Dependence | None, as_independent: bool, positive: Any) -> Self:
        """Note in the examples and their key what was found, and what the user has said of them."""
        data, examples = self.data, replace(self.examples, as_independent=as_independent)
        if found:
            by_row = np.zeros(self.rows.total, np.int64)
            by_row[self.rows.kept] = found.copies
            examples = replace(examples, facts={**examples.facts, **found.facts})
            examples = with_repeats(examples, [by_row])
            data = replace(data, digest=digest([data.digest, content_hash(by_row), found.facts]))
        if positive is not None:
            data = replace(data, positive=examples.classes[-1])
        return replace(self, data=data, examples=examples)

    @classmethod
    def in_folds(
        cls, rows: Rows, folds: int, seed: int, split: Ints | None = None, forms: Ints | None = None
    ) -> Self:
        """Divide the training rows, which by default are all, into folds."""
        split = np.full(len(rows.kept), TRAIN) if split is None else split
        train, fold = split == TRAIN, np.full_like(split, folds)  # test comes after the last fold
        fold[train] = draw_folds(rows.labels[train], rows.group[train], folds, seed)
        data = replace(rows.data(fold, forms, seed), folds=folds, tests_folds=bool(train.all()))
        return cls(data, rows.examples(split, forms, fold), rows)

    def confounds(self, given: Any) -> list[Confound]:
        """Return the features, for each example, of the confounds that `beyond` names."""
        if given is not None and not isinstance(given, Mapping):
            raise InputError('beyond must be a dict, such as {"length": lengths}')
        total, rows = self.rows.total, self.examples.rows[:, 0]
        return [Confound.of(str(name), each, total, rows) for name, each in (given or {}).items()]

    def erasing(self, values: Any, objective: str | None = None) -> Self:
        """Add the labels to erase, if any: a class or numbers for each row, perhaps with gaps."""
        if values is None:
            return self
        cells("erase", values, self.rows.total, wide=True)
        try:
            other = Rows.of(values, None, objective)
            other.check_classes_recur()
        except InputError as error:
            advice = str(error).replace('use objective="numbers"', "standardise it first")
            raise InputError(f"erase: {advice}") from None
        if len(np.unique(other.labels, axis=0)) < 2:
            raise InputError("erase has only one value, so there is nothing to erase")
        if objective is None and not is_categorical(values):
            _say_how_numbers_are_erased(other)
        examples = self.examples.with_concept(other.kept, other.labels)
        name = getattr(values, "name", None)
        if hasattr(values, "columns"):
            name = "+".join(map(str, values.columns))
        erasure = Erasure(str(name or "the other labels"), content_hash(examples.concept))
        return replace(self, examples=examples, erasure=erasure)


def _dependence(
    rows: Rows, texts: Sequence[str] | None, vectors: Iterable[Any] | None, *, of_words: bool
) -> Dependence | None:
    """Return what ties the rows together, if anything does. Single words recur by nature."""
    if texts is not None:
        sketch = sketch_texts([str(texts[row]) for row in rows.kept])
    elif vectors is not None:
        sketch = sketch_vectors(vectors)[rows.kept]
    else:
        return None
    found = Dependence.of(sketch, rows.labels, find_copies=not of_words)
    return found if found.facts else None


def _drawn(rows: Rows, known: Mapping[Any, int], seed: int) -> Ints:
    """Return each row's split: that of its group in other data, or else a random one."""
    there = np.array([known.get(name, -1) for name in rows.group_names])[rows.group]
    return np.where(there < 0, rows.drawn_splits(seed), there)


def _with_dev(rows: Rows, split: Ints, seed: int) -> Ints:
    """Return each row's split, with a sixth of train made dev."""
    train, split = split == TRAIN, split.copy()
    sixths = draw_folds(rows.labels[train], rows.group[train], DEV_FOLDS, seed)
    split[np.flatnonzero(train)[sixths == 0]] = DEV
    return split


def _check_classes_are_trained(examples: Examples) -> None:
    """Refuse a design in which no probe is ever tested on a class that it was trained on."""
    train, test = (examples.labels[examples.splits[name]] for name in ("train", "test"))
    if not (are_classes(train) and len(train)):
        return
    if len(test):
        shared = bool(np.isin(test, train).any())
    else:
        shared = len(set(zip(train, examples.parts(), strict=True))) > len(set(train))
    if not shared:
        raise InputError(
            "no class that is tested occurs in training, so no probe could be right. Each class "
            "needs rows in several groups, and in train as well as in test"
        )


def _say_how_numbers_are_erased(rows: Rows) -> None:
    if rows.whole_numbers:
        log.warning(
            "erase has %d different whole numbers, which are erased as one measurement. To erase "
            "each as a class, make them categorical (for train.py, erase.objective=classes)",
            rows.whole_numbers,
        )
    elif len(rows.classes) > _MANY_CLASSES and {*map(type, rows.classes)} <= {int, float}:
        log.warning(
            "erase has %d whole numbers, each erased as a class. If they measure something, "
            "standardise them first",
            len(rows.classes),
        )


def draw_folds(labels: Labels, groups: Ints, count: int, seed: int) -> Ints:
    """Return each row's fold, keeping groups whole and, where possible, the classes' shares.

    A group counts towards its rarest class, and joins the fold that has least of it.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(group)
    if len(sizes) < count:
        raise InputError(
            f"there are {len(sizes)} groups to divide, and {count} folds need as many. Use finer "
            "groups, fewer folds (at least 3), or give train, dev and test splits"
        )
    strata, weights, rarity = np.zeros_like(sizes), sizes, np.zeros_like(group)
    if are_classes(labels):
        rarity = np.bincount(labels).argsort(kind="stable").argsort()[labels]
        strata = np.full_like(sizes, rarity.max())
        np.minimum.at(strata, group, rarity)
        weights = np.bincount(group[rarity == strata[group]])
    order = np.lexsort((Stream.FOLDS.generator(seed).random(len(sizes)), -weights, strata))

    folds, totals, stratum = np.full_like(sizes, count), [0] * count, -1
    for each in order.tolist():
        if strata[each] != stratum:
            stratum = strata[each]  # some of its rows came with groups of rarer classes
            held = np.bincount(folds[group[rarity == stratum]], minlength=count).tolist()
        folds[each] = fold = min(zip(held, totals, range(count), strict=False))[2]
        held[fold] += int(weights[each])
        totals[fold] += int(sizes[each])
    return folds[group]
