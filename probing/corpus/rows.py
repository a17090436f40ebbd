"""Rows with a label each, from Python or from a table, as examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from probing.core.examples import Examples, Ints, Labels, are_classes
from probing.core.objectives import OBJECTIVES
from probing.core.objectives.label_sets import are_names, check_gaps, column_names
from probing.core.objectives.numbering import check_class_sizes, check_outputs, number, printed
from probing.core.spec import SPLITS, Data, content_hash, digest
from probing.corpus.cells import Column, cells, complete, is_missing, split_of_each
from probing.corpus.label_values import IGNORED, is_measurement, marks_ignored, warn_of_strays
from probing.errors import InputError

MIN_ROWS = 30
MIN_GROUPS = 10
HELD_OUT = 0.15  # of the groups, for dev and again for test


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that have a label, among `total`."""

    objective: str
    classes: tuple[Any, ...]  # as the user has them; for numbers, the names of their columns
    total: int
    kept: Ints
    labels: Labels
    group: Ints
    group_names: Sequence[Any]
    ignored: int  # how many were left out for having the label -100
    named: bool  # whether `classes` are the names of several columns
    whole_numbers: int  # how many distinct ones, if the labels were taken for a measurement

    @classmethod
    def of(
        cls, labels: Column, groups: Column | None, objective: str | None, least: int = MIN_ROWS
    ) -> Self:
        """Read the rows that have a label. Without an `objective`, the labels tell it."""
        if getattr(labels, "ndim", 1) == 2:
            check_outputs("labels", np.shape(labels)[1], "columns")  # type: ignore[call-overload]
        values = cells("labels", labels, wide=objective != "classes")
        present = [row for row, value in enumerate(values) if not is_missing(value)]
        marked = marks_ignored([values[row] for row in present])
        kept = [row for row in present if not (marked and values[row] == IGNORED)]
        if len(kept) < least:
            raise InputError(f"there are {len(kept)} rows with a label, and {least} are needed")
        own = [values[row] for row in kept]
        flat = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in own]
        measured = objective is None and not is_categorical(labels) and is_measurement(flat)
        objective = objective or ("numbers" if measured else implied_objective(flat))
        own = flat if objective == "classes" else own
        classes, encoded = OBJECTIVES[objective].encode(own, "labels")
        check_outputs("labels", len(classes), "classes" if are_classes(encoded) else "columns")
        if objective == "classes":
            warn_of_strays("labels", classes, encoded)
        if objective == "multilabel" and len(present) < len(values):
            check_gaps(own, min({*range(len(values))} - {*present}))
        columns = labels.columns if isinstance(labels, pd.DataFrame) else ()
        if named := not are_classes(encoded) and len(columns) > 1:
            classes = column_names(columns, own, objective)
        elif objective == "numbers" and isinstance(labels, pd.DataFrame | pd.Series):
            name = labels.columns[0] if isinstance(labels, pd.DataFrame) else labels.name
            classes = (str(name or "labels"),) if len(classes) == 1 else classes
        group, group_names = np.arange(len(kept)), kept
        if groups is not None:
            given = cells("groups", groups, len(values))
            complete("groups", given, kept)
            group, group_names = number("groups", [given[row] for row in kept])
        rest = encoded, group, group_names, len(present) - len(kept), named
        whole_numbers = len(set(flat)) if measured else 0
        return cls(objective, classes, len(values), np.array(kept), *rest, whole_numbers)

    def detecting(self, positive: Any) -> Self:
        """Make the class to detect the last, which scores and a probe's direction point to."""
        names = [str(each) for each in self.classes]
        if self.objective != "classes" or len(names) != 2:
            raise InputError(
                f"positive={positive!r} needs two classes. To detect one among more, give the "
                "labels as whether each row has it"
            )
        known = [self.classes[at] == positive or names[at] == str(positive) for at in (0, 1)]
        if not any(known):
            raise InputError(f"positive={positive!r} is neither of the labels {self.classes}")
        if known[1]:
            return self
        return replace(self, classes=self.classes[::-1], labels=1 - self.labels)

    def check_classes_recur(self) -> None:
        if are_classes(self.labels) and len(self.classes) > len(self.labels) / 2:
            raise InputError(
                f"labels has {len(self.classes)} distinct values in {len(self.labels)} rows, such "
                f"as {self.classes[0]!r}; probes need classes that recur. For a measurement, use "
                'objective="numbers"'
            )
        if are_classes(self.labels):
            check_class_sizes(np.bincount(self.labels))
        elif self.objective == "multilabel":
            check_class_sizes(self.labels.sum(0).astype(np.int64))

    def drawn_splits(self, seed: int) -> Ints:
        """Return 0, 1 or 2 for each kept row, with the groups divided 70/15/15."""
        if (count := len(self.group_names)) < MIN_GROUPS:
            raise InputError(
                f"groups has {count} distinct values, and a split needs {MIN_GROUPS}; "
                "or give the splits"
            )
        held = round(HELD_OUT * count)
        splits = np.repeat([0, 1, 2], [count - 2 * held, held, held])
        return np.random.default_rng(seed).permutation(splits)[self.group]

    def given_splits(self, splits: Column, needed: Sequence[str] = ("train", "test")) -> Ints:
        """Return 0, 1 or 2 for each kept row, from the name of each row's split."""
        values = split_of_each(splits, self.total, None)
        names = [values[row] for row in self.kept]
        for row, name in zip(self.kept, names, strict=True):
            if not isinstance(name, str) or name not in SPLITS:
                raise InputError(
                    f"splits has {name!r} for row {row}, not one of {', '.join(SPLITS)}"
                )
        if missing := [name for name in needed if name not in names]:
            raise InputError(f"splits has no {missing[0]} rows; it needs {', '.join(needed)}")
        split = np.array([SPLITS.index(name) for name in names])
        lowest = np.full(len(self.group_names), len(SPLITS))
        np.minimum.at(lowest, self.group, split)
        if (torn := np.flatnonzero(split != lowest[self.group])).size:
            name = self.group_names[self.group[torn[0]]]
            raise InputError(f"the group {name!r} has rows in more than one split")
        return split

    def examples(
        self, split: Ints, forms: Ints | None = None, folds: Ints | None = None
    ) -> Examples:
        """Order the rows as examples. `forms` covers all rows, `split` and `folds` kept ones."""
        names = printed(self.classes)
        train = self.labels[split == 0]  # a table that is only tested on has none
        if len(train) and (fault := OBJECTIVES[self.objective].fault(train, names)):
            raise InputError(
                f"{fault} (and {IGNORED} marks a row with no label)" if self.ignored else fault
            )
        order = np.lexsort((self.group, split))
        ends = np.cumsum([0, *np.bincount(split, minlength=len(SPLITS))]).tolist()
        starts = np.diff(self.group[order], prepend=-1) != 0
        facts = {"ignored": self.ignored, "missing": self.total - len(order) - self.ignored}
        facts["whole_numbers"] = self.whole_numbers
        return Examples(
            classes=names,
            labels=self.labels[order],
            rows=self.kept[order, None],
            sentences=np.cumsum(starts),
            splits={name: slice(*ends[at : at + 2]) for at, name in enumerate(SPLITS)},
            forms=forms,
            unlabelled=dict.fromkeys(SPLITS, 0) | {"train": self.total - len(order)},
            running_text=False,
            folds=None if folds is None else folds[order],
            given_rows=self.kept[order],
            facts={name: count for name, count in facts.items() if count},
        )

    def data(self, split: Ints, forms: Ints | None, split_seed: int | None) -> Data:
        kept = self.kept if len(self.kept) < self.total else None
        arrays = self.labels, self.group, split, forms, kept
        content = digest([content_hash(each) for each in arrays if each is not None])
        return Data("data", "arrays", "label", content, "", split_seed, self.objective)


def is_categorical(labels: Column) -> bool:
    """Return whether the caller, or the file, has declared these labels to be classes."""
    return isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype)


def implied_objective(values: Sequence[Any]) -> str:
    """Return the objective that labels imply: numbers for several columns, or for fractions."""
    if any(map(are_names, values)):
        return "multilabel"
    numeric = any(
        isinstance(v, list) or (isinstance(v, float) and not v.is_integer()) for v in values
    )
    return "numbers" if numeric else "classes"
