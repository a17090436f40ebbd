"""The true labels in a random order: by row, or keeping what related rows share."""

import numpy as np

from probing.core.controls.base import Control, Posterior
from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.objectives import Objective
from probing.core.streams import Stream


def permutation_within(parts: Ints, generator: np.random.Generator) -> Ints:
    """Return a random permutation that maps each item to one of the same part."""
    sources = np.empty_like(parts)
    sources[np.argsort(parts, kind="stable")] = np.lexsort((generator.random(len(parts)), parts))
    return sources


class Shuffled(Control):
    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        generator = Stream.CONTROL_LABELS.generator(seed)
        return examples.labels[permutation_within(examples.parts(), generator)]

    def task_truth(
        self, known: Posterior, examples: Examples, objective: Objective, seed: int
    ) -> Floats:
        return np.broadcast_to(known.prior, known.tags.shape)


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


class SwappedGroups(Control):
    """A control in which each group takes another's labels, whatever their sizes and mixes."""

    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        generator = Stream.CONTROL_LABELS.generator(seed)
        if examples.items is not None:  # each pair keeps one good text
            return examples.labels[permutation_within(examples.items, generator)]
        _, first, group, sizes = np.unique(examples.sentences, True, True, True)
        donor, place = (
            generator.permutation(len(first))[group],
            np.arange(len(group)) - first[group],
        )
        mixed = examples.labels[permutation_within(group, generator)]
        return mixed[first[donor] + place % sizes[donor]]
