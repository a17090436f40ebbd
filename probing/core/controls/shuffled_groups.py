"""A shuffle that keeps what related rows share, as a permutation test needs."""

import numpy as np

from probing.core.controls.base import Control
from probing.core.controls.shuffled import permutation_within
from probing.core.examples import Examples, Labels
from probing.core.objectives import Objective
from probing.core.streams import Stream


class ShuffledGroups(Control):
    """A control in which groups of one label swap labels, and mixed groups shuffle their own."""

    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        generator, labels = Stream.CONTROL_LABELS.generator(seed), examples.labels
        _, first, group = np.unique(examples.sentences, return_index=True, return_inverse=True)
        differs = (labels != labels[first][group]).reshape(len(labels), -1).any(1)
        mixed = np.bincount(group, differs) > 0

        donors, pure = first.copy(), np.flatnonzero(~mixed)
        donors[pure] = first[pure][permutation_within(examples.parts()[first[pure]], generator)]
        return labels[np.where(mixed[group], permutation_within(group, generator), donors[group])]
