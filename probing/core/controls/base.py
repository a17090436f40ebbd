"""What every control provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.objectives import Objective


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
        """Return the control task's labels for all N examples."""

    def vector_rows(self, examples: Examples) -> Ints:
        """Return each example's rows in the table of random vectors."""
        return examples.rows

    def task_truth(
        self, known: Posterior, examples: Examples, objective: Objective, seed: int
    ) -> Floats | None:
        """Return this control's true label distribution [N, K] on synthetic data, or None."""
        return None

    def function_truth(self, known: Posterior, examples: Examples) -> Floats:
        """Return the distribution [N, K] of synthetic data's true labels given random vectors."""
        return np.broadcast_to(known.prior, known.tags.shape)
