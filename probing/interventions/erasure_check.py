"""Checking whether an erasure holds on text that the eraser never saw.

On its own training vectors a linear probe fails by construction. So the probe here is trained on
dev and scored on test, and finds whatever the eraser's sample left behind.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Examples
from probing.core.records import Scores
from probing.core.solvers import SOLVERS, default_solver
from probing.core.spec import Data, Fit, Probe, Representation
from probing.training.inputs import Gathered, standardised
from probing.training.options import TrainerOptions
from probing.training.outcome import Session
from probing.training.solvers import train_stage
from probing.training.views import Views
from probing.training.workload import Stage, Workload

MOST_EXAMPLES = 3000  # of dev, and again of test
_CPU = torch.device("cpu")


class HeldOutVectors:
    """The pooled vectors of a sample of dev and test, at one layer."""

    def __init__(self, examples: Examples, width: int) -> None:
        self._examples = examples
        numbers = (examples.numbers("dev"), examples.numbers("test"))
        self._parts = [each[:: -(-len(each) // MOST_EXAMPLES)] for each in numbers]
        chosen = torch.from_numpy(np.concatenate(self._parts))
        self._row = torch.full((len(examples.labels),), len(chosen))  # the last row takes the rest
        self._row[chosen] = torch.arange(len(chosen))
        self._vectors = torch.zeros(len(chosen) + 1, width)

    def add(self, tokens: Tensor, examples: Tensor, weights: Tensor) -> None:
        self._vectors.index_add_(0, self._row[examples], tokens.cpu() * weights[:, None].float())

    def scores(self, data: Data, eraser: Callable[[Tensor], Tensor] | None) -> Scores | None:
        """Return a linear probe's test scores at its best strength on test, to miss the least."""
        rows, seen = self._row.numpy(), self._vectors.any(1).numpy()
        dev, test = (part[seen[rows[part]]] for part in self._parts)
        if len(test) < 2 or len(np.unique(self._examples.labels[dev], axis=0)) < 2:
            return None
        # By the spread before erasure, since that after it would blow up mere rounding.
        vectors = eraser(self._vectors) if eraser else self._vectors
        plain = Gathered([self._vectors], self._row[:, None])
        scaling = standardised(plain, torch.from_numpy(dev))
        vectors = (vectors - scaling.mean) * scaling.factor
        name, solver = Representation("", "", vectors.shape[1]), default_solver(data.objective)
        examples = replace(self._examples, rows=rows[:, None], forms=None)
        views = Views(Workload(examples, {name: vectors.numpy()}), Stage(dev, test, test), _CPU)
        fits = [
            Fit(data, name, Probe(0, solver=solver, strength=strength))
            for strength in SOLVERS[solver].path[:8:2]
        ]
        found = train_stage(fits, views, Session(TrainerOptions())) or []
        return min((each.dev for each in found if each.dev), key=lambda scores: scores.loss)
