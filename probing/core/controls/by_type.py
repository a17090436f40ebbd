"""A draw for each word form (Hewitt and Liang 2019; Pimentel et al. 2020), which can be learnt."""

import numpy as np

from probing.core.controls.base import Control, Posterior
from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.objectives import Objective
from probing.core.streams import Stream


class ByType(Control):
    function = "type"
    needs_forms = True
    random_vectors = "a random vector for each form"

    def labels(self, examples: Examples, objective: Objective, seed: int) -> Labels:
        return _form_labels(examples, objective, seed)[examples.example_forms()]

    def vector_rows(self, examples: Examples) -> Ints:
        return examples.word_forms()[examples.rows]

    def task_truth(
        self, known: Posterior, examples: Examples, objective: Objective, seed: int
    ) -> Floats:
        return known.forms @ np.eye(len(known.prior))[_form_labels(examples, objective, seed)]

    def function_truth(self, known: Posterior, examples: Examples) -> Floats:
        return known.tags_by_form[examples.example_forms()]


def _form_labels(examples: Examples, objective: Objective, seed: int) -> Labels:
    forms = int(examples.word_forms().max()) + 1
    return objective.draw_like(examples, forms, Stream.CONTROL_LABELS.generator(seed))
