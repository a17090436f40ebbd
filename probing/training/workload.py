"""The arrays that a set of fits is trained on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from probing.corpus.examples import Examples
from probing.spec import Fit, Representation
from probing.training.draws import form_labels

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Posterior:
    """The true distributions behind synthetic data: tags T, vectors R and word forms W."""

    tags: Floats  # [N, K]: p(T|R)
    forms: Floats  # [N, V]: p(W|R)
    tags_by_form: Floats  # [V, K]: p(T|W)
    prior: Floats  # [K]: p(T)

    def of(self, fit: Fit, examples: Examples) -> Floats:
        """[N, K]: the true distribution of the fit's own labels, given its own inputs."""
        classes = len(self.prior)
        match fit.task, fit.unit, fit.task_seed:
            case "control_task", "type", int(seed):
                return self.forms @ np.eye(classes)[form_labels(examples, seed)]
            case "control_task", _, _:
                return np.full_like(self.tags, 1 / classes)
            case "control_function", "type", _:
                return self.tags_by_form[examples.example_forms()]
            case "control_function", _, _:
                return np.broadcast_to(self.prior, self.tags.shape)
        return self.tags


@dataclass(frozen=True, eq=False)
class Workload:
    examples: Examples
    vectors: Mapping[Representation, NDArray[np.float32]]  # [W, width] each
    unknown_words: Mapping[Representation, int] = field(default_factory=dict)
    posterior: Posterior | None = None

    def width(self, fit: Fit) -> int:
        """Of the fit's inputs."""
        word = fit.representation.width + (fit.baseline.width if fit.baseline else 0)
        return word * int(self.examples.rows.shape[1])
