"""The directions along which pairs of inputs differ in a label, and those of meaningless labels."""

from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Examples, Floats, Ints
from probing.core.records import Scores
from probing.core.solvers import SOLVERS
from probing.core.spec import Data, Fit, Probe, Representation
from probing.core.streams import Stream
from probing.interventions.meaningless import labels_like, likeness, unlike
from probing.training.options import TrainerOptions
from probing.training.outcome import Session
from probing.training.solvers import logistic, train_stage
from probing.training.solvers.linear import Problem
from probing.training.views import Views
from probing.training.workload import Stage, Workload

CANDIDATES = 4  # meaningless labels, of which a control is the one that matches best


class Directions:
    """The vectors [texts, width] of one layer and position, and the directions found in them.

    A direction is orthonormal rows [rank, width], one fewer than there are classes.
    """

    def __init__(self, data: Data, examples: Examples, vectors: Tensor) -> None:
        name = Representation("", "", vectors.shape[1])
        workload = Workload(examples, {name: vectors.numpy()})
        self._views = Views(workload, Stage.of(examples), torch.device("cpu"))
        probes = (Probe(0, solver="logistic", strength=each) for each in SOLVERS["logistic"].path)
        fits = [Fit(data, name, probe, standardize=True) for probe in probes]
        outcomes = train_stage(fits, self._views, Session(TrainerOptions())) or []
        best = int(np.argmin([each.dev.loss if each.dev else np.inf for each in outcomes]))
        self._fit, scores = fits[best], outcomes[best].test
        assert scores is not None
        self.scores: Scores = scores  # of the probe with the lowest dev loss, on test
        self._train = examples.numbers("train")
        self._labels, self._classes = examples.labels[self._train], len(examples.classes)
        self._vectors = vectors[examples.rows[self._train, 0]].double().numpy()
        test = examples.numbers("test")
        self._tested = vectors[examples.rows[test, 0]].double().numpy(), examples.labels[test]

    def accuracy_along(self, axes: Tensor) -> float:
        """Return the test accuracy of the nearest class mean, as seen along one direction."""
        (vectors, labels), along = self._tested, axes.double().numpy().T
        classes = np.unique(self._labels)
        means = np.stack([self._vectors[self._labels == each].mean(0) for each in classes])
        distances = np.square((vectors @ along)[:, None] - means @ along).sum(2)
        return float(np.mean(classes[distances.argmin(1)] == labels))

    def real(self, *, by_means: bool) -> Tensor:
        """Return the direction of the classes' means, or else that of the logistic probe."""
        return self._of(self._labels[None], by_means)[0]

    def meaningless(self, seeds: range, *, by_means: bool) -> list[list[Tensor]]:
        """Return, for each seed, such directions of some labels that random readouts give."""
        by_seed = [self._candidates(seed) for seed in seeds]
        found = iter(self._of(np.concatenate(by_seed), by_means))
        return [[next(found) for _ in own] for own in by_seed]

    def _candidates(self, seed: int) -> Ints:
        """Return some labels [candidates, n], leaving out any that are too like the real ones."""
        draw = partial(self._readout, Stream.MEANINGLESS.generator(seed))
        drawn = [unlike(draw, partial(likeness, self._labels)) for _ in range(CANDIDATES)]
        least = min(excess for _, excess in drawn)
        return np.stack([labels for labels, excess in drawn if excess == least])

    @cached_property
    def _centred(self) -> Floats:
        return np.asarray(self._vectors - self._vectors.mean(0))

    def _readout(self, generator: np.random.Generator) -> Ints:
        width = self._vectors.shape[1]
        return labels_like(
            self._labels,
            np.ones(len(self._labels)),
            lambda columns: self._centred @ generator.standard_normal((width, columns)),
        )

    def _of(self, label_sets: Ints, by_means: bool) -> list[Tensor]:
        present = np.unique(self._labels)
        if by_means:
            members = (label_sets[:, None] == present[:, None]).astype(float)
            weights = members @ self._centred / members.sum(2, keepdims=True).clip(min=1)
        else:
            view, strength = self._views[self._fit], self._fit.probe.strength or 0.0
            train, targets = map(self._views.tensor, (self._train, label_sets))
            with torch.no_grad():
                solved = logistic.solve(
                    Problem(view.inputs, train, targets, self._classes, [strength])
                )
            weights = (
                (solved.weights[:, 0, present] * view.scaling["input_factor"]).double().numpy()
            )
        return [span_of(each - each.mean(0)) for each in weights]


def span_of(rows: Floats) -> Tensor:
    """Return orthonormal rows that span these; none if they are all 0."""
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    return torch.from_numpy(axes[sizes > 1e-5 * sizes[0]]).float()
