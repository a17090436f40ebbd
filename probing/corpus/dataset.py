"""The one intake: from labels, groups and splits to examples that are divided for a run."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from probing.core.examples import Examples, Ints, Labels, are_classes
from probing.core.objectives.numbering import number
from probing.core.spec import SPLITS, Data, Erasure, content_hash
from probing.core.streams import Stream
from probing.corpus.cells import Column, cells, complete
from probing.corpus.rows import Rows, is_categorical
from probing.corpus.span_rows import text_groups
from probing.corpus.spans import Spanned
from probing.errors import InputError

TRAIN, DEV, TEST = range(len(SPLITS))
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
        groups: Column | None = None,
        splits: Sequence[Any] | None = None,
        objective: str | None = None,
        folds: int | None = None,
        seed: int = 0,
        texts: Any = None,
        words: Column | None = None,
        only_test: bool = False,
        known_splits: Mapping[Any, int] | None = None,
    ) -> Self:
        """Leave out the rows without a label, and divide the rest.

        | Given          | Without `folds`         | With `folds`                    |
        | nothing        | the groups, 70/15/15    | each fold is tested in turn     |
        | train and test | a sixth of train is dev | train's folds stand in for dev  |
        | all three      | as given                | as given                        |

        Args:
            splits: the name of each row's split.
            texts: if they have spans, the rows of one text stay together.
            words: each row's word form.
            only_test: nothing will be trained on these rows, so without `splits` all are test.
            known_splits: where other data have put some of these groups, if ours are drawn.
        """
        known = {} if groups is None else known_splits or {}
        if isinstance(texts, list) and any(isinstance(text, Spanned) for text in texts):
            groups = text_groups(texts, groups, splits)
        rows, forms = Rows.of(labels, groups, objective), None
        if words is not None:
            forms = number("words", complete("words", cells("words", words, rows.total)))[0]
        if only_test:  # a test set may well have one row of each class
            split = rows.given_splits(splits or ["test"] * rows.total, ["test"])
            return cls(rows.data(split, forms, None), rows.examples(split, forms), rows)
        rows.check_classes_recur()
        split = np.full(len(rows.kept), TRAIN) if splits is None else rows.given_splits(splits)
        if DEV in split:
            return cls(rows.data(split, forms, None), rows.examples(split, forms), rows)

        if folds:
            return cls.in_folds(rows, folds, seed, split, forms)
        if splits is None:
            drawn = rows.drawn_splits(seed)
            there = np.array([known.get(name, -1) for name in rows.group_names])[rows.group]
            split = np.where(there < 0, drawn, there)
        else:
            train = split == TRAIN
            sixths = draw_folds(rows.labels[train], rows.group[train], DEV_FOLDS, seed)
            split[np.flatnonzero(train)[sixths == 0]] = DEV
        return cls(rows.data(split, forms, seed), rows.examples(split, forms), rows)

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
