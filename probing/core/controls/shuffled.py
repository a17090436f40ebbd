"""The true labels in a random order, so that each split keeps its label frequencies."""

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
