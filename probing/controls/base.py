"""What every control provides."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probing.examples import Examples, Floats, Ints, Labels
from probing.objectives import Objective
from probing.streams import Stream


@dataclass(frozen=True, eq=False)
class Posterior:
    """The true distributions behind synthetic data: tags T, vectors R and word forms W."""

    tags: Floats  # [N, K]: p(T|R)
    forms: Floats  # [N, V]: p(W|R)
    tags_by_form: Floats  # [V, K]: p(T|W)
    prior: Floats  # [K]: p(T)


class Control(ABC):
    """The labels of a control task, and the vectors of the control function that goes with it."""

    # The control that owns that function. Controls that name one owner share its fits.
    function = "token"
    needs_forms = False
    random_vectors = "random vectors"  # the function's inputs, in a reader's words

    @abstractmethod
    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        """For all N examples."""

    def vector_rows(self, examples: Examples) -> Ints:
        """Each example's rows in the table of random vectors."""
        return examples.rows

    def vectors(
        self, examples: Examples, seed: int, width: int
    ) -> tuple[NDArray[np.float32], Ints]:
        rows = self.vector_rows(examples)
        shape = rows.max() + 1, width
        table = Stream.CONTROL_VECTORS.generator(seed).random(shape, dtype=np.float32)
        table -= 0.5
        table *= math.sqrt(12)  # U(0, 1) has variance 1/12
        return table, rows

    def task_truth(
        self, known: Posterior, examples: Examples, objective: Objective, seed: int
    ) -> Floats | None:
        """[N, K]: on synthetic data, the distribution of `labels` given the true vectors."""
        return None

    def function_truth(self, known: Posterior, examples: Examples) -> Floats:
        """[N, K]: on synthetic data, the distribution of the true labels given `vectors`."""
        return np.broadcast_to(known.prior, known.tags.shape)
