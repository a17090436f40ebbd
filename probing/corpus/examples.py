"""Labelled words as arrays: all that training needs to know of a corpus."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probing.spec import Split, SplitSummary, Summary

Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Examples:
    """N examples over W words.

    Words are numbered through train, dev and test, as the rows of the feature table are.
    Examples are in the same order, so that each split and each sentence is one run of them.
    """

    classes: tuple[str, ...]
    labels: Ints  # [N], into classes
    rows: Ints  # [N, 1]: the word; or [N, 2]: the word and its head
    sentences: Ints  # [N], never decreasing
    splits: dict[Split, slice]  # of the N examples
    forms: Ints | None  # [W], numbering the distinct case-sensitive forms from 0
    unlabelled: dict[Split, int]

    def word_forms(self) -> Ints:
        if self.forms is None:
            raise ValueError("these examples have no word forms")
        return self.forms

    def example_forms(self) -> Ints:
        return self.word_forms()[self.rows[:, 0]]

    def unseen(self) -> NDArray[np.bool_]:
        """[N]: whether no training example has this example's form."""
        if self.forms is None:
            return np.zeros(len(self.labels), dtype=bool)
        forms = self.example_forms()
        return ~np.isin(forms, forms[self.splits["train"]])

    def label_counts(self, split: Split) -> Ints:
        return np.bincount(self.labels[self.splits[split]], minlength=len(self.classes))

    def summary(self) -> Summary:
        majority = int(self.label_counts("train").argmax())
        lookup = None if self.forms is None else self._lookup(majority)

        def of(split: Split) -> SplitSummary:
            part = self.splits[split]
            labels = self.labels[part]
            return SplitSummary(
                sentences=len(np.unique(self.sentences[part])),
                label_counts=tuple(self.label_counts(split).tolist()),
                unlabelled=self.unlabelled[split],
                majority_accuracy=float(np.mean(labels == majority)),
                lookup_accuracy=None if lookup is None else float(np.mean(labels == lookup[part])),
            )

        return Summary(self.classes, of("train"), of("dev"), of("test"))

    def _lookup(self, majority: int) -> Ints:
        """[N]: the form's most frequent training label, or `majority` for an unseen form."""
        forms, train = self.example_forms(), self.splits["train"]
        pairs, counts = np.unique(
            forms[train] * len(self.classes) + self.labels[train], return_counts=True
        )
        form, label = np.divmod(pairs, len(self.classes))
        # Most frequent first; a tie goes to the label that is more frequent over all forms.
        order = np.lexsort((-self.label_counts("train")[label], -counts))
        seen, first = np.unique(form[order], return_index=True)
        best = np.full(forms.max() + 1, majority)
        best[seen] = label[order][first]
        return best[forms]
