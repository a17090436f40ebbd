"""Zhu and Rudzicz's controls: a draw for each token, which nothing can learn."""

import numpy as np

from probing.core.controls.base import Control, Posterior
from probing.core.examples import Examples, Floats, Labels
from probing.core.objectives import Objective
from probing.core.streams import Stream


class ByToken(Control):
    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        generator = Stream.CONTROL_LABELS.generator(seed)
        return objective.draw_blind(examples, len(examples.labels), generator)

    def task_truth(
        self, known: Posterior, examples: Examples, objective: Objective, seed: int
    ) -> Floats:
        return np.full_like(known.tags, 1 / len(known.prior))
