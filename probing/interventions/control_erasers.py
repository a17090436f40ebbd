"""Erasers of meaningless labels that are as strong as the eraser of the real ones.

Each control has the real labels' frequencies and rank. Of several candidates that are not those
labels again, it is the one that moves the most similar share of the variance. Its change is then
scaled to move just as much.
"""

from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import torch
from concept_erasure import LeaceEraser
from torch import Tensor

from probing.core.algebra import principal_axes
from probing.core.examples import Examples, Floats, Labels
from probing.core.streams import Stream
from probing.errors import InputError
from probing.interventions.meaningless import (
    as_columns,
    frequency_gap,
    labels_like,
    likeness,
    unlike,
)
from probing.training.erasure import EraserFit

# A candidate readout weighs each principal axis by its variance to the power of minus one of these.
# At 0 it is a uniformly random hyperplane, and at 0.5 one through the whitened vectors.
_FLATTENINGS = (0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0.5)
_COMPARED = 5000  # units
_ROUNDING = 1e-10  # a variance that is this share of the largest


@dataclass(frozen=True, eq=False)
class Concept:
    """The part of some labels to erase: all of it, or what the confounds do not predict."""

    values: Labels  # of all examples
    confounds: Floats  # [examples, q]: centred and orthonormal over train, and 0 elsewhere

    @classmethod
    def of(cls, examples: Examples, features: Floats | None) -> "Concept":
        labels, train = examples.labels, examples.splits["train"]
        if features is None:
            return cls(labels, np.zeros((len(labels), 0)))
        columns, features = (each - each[train].mean(0) for each in (as_columns(labels), features))
        columns /= np.where(columns[train].any(0), columns[train].std(0), 1)
        rest = columns - features @ np.linalg.lstsq(features[train], columns[train], rcond=1e-6)[0]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rest[train].T)))
        if not (kept := variances > 1e-8).any():
            raise InputError("beyond predicts the labels entirely, so nothing is left to erase")
        basis = principal_axes(features[train])[0]
        confounds = np.zeros((len(labels), basis.shape[1]))
        confounds[train] = basis
        return cls(rest @ axes[:, kept], confounds)


class UnitSums:
    """The sum of the training vectors of each word form, or each text, at one layer.

    They are kept in a temporary file, so that memory does not grow with the corpus.
    """

    def __init__(self, examples: Examples, concept: Concept, width: int) -> None:
        self.of_forms = examples.forms is not None
        train = examples.numbers("train")
        units = examples.example_forms()[train] if self.of_forms else train
        self._unit = torch.zeros(len(examples.labels), dtype=torch.long)
        self._unit[train] = torch.from_numpy(np.unique(units, return_inverse=True)[1])
        # One example of each unit is compared, since frequent words make any two labellings alike.
        firsts = train[np.unique(units, return_index=True)[1]]
        sample = firsts[:: 1 + len(firsts) // _COMPARED]
        self._sampled = concept.values[sample], self._unit[sample].numpy()
        count = int(self._unit.max()) + 1
        with TemporaryFile() as file:
            self._sums = torch.from_numpy(np.memmap(file, np.float32, "w+", shape=(count, width)))
        self._confounds = torch.from_numpy(concept.confounds)
        self._with_confounds = self._confounds.new_zeros(self._confounds.shape[1], width)
        self._weights = self._confounds.new_zeros(len(examples.labels))

    def add(self, tokens: Tensor, examples: Tensor, weights: Tensor) -> None:
        weighted = tokens.cpu() * weights[:, None]
        self._sums.index_add_(0, self._unit[examples], weighted.float())
        self._with_confounds += self._confounds[examples].T @ weighted
        self._weights.index_add_(0, examples, weights)

    def likeness(self, labels: Labels) -> float:
        """Return by how much these labels of the units are too like the labels to erase."""
        real, units = self._sampled
        return likeness(real, labels[units])

    def totals(self) -> tuple[Floats, Floats, Floats]:
        """Return each unit's size, its centred mean, and its sum less what confounds predict."""
        sizes = self._weights.new_zeros(len(self._sums)).index_add_(0, self._unit, self._weights)
        mean = self._sums.sum(0, dtype=torch.float64) / sizes.sum()
        centred = self._sums - torch.outer(sizes, mean)
        seen = self._confounds * self._weights[:, None]
        by_unit = seen.new_zeros(len(sizes), seen.shape[1]).index_add_(0, self._unit, seen)
        rest = centred - by_unit @ (self._with_confounds - torch.outer(seen.sum(0), mean))
        return sizes.numpy(), (centred / sizes.clamp(min=1e-9)[:, None]).numpy(), rest.numpy()


class Control(NamedTuple):
    """The eraser of a meaningless label, with how well that label matches the real one."""

    eraser: LeaceEraser
    stretch: float = 1.0  # the factor on its change
    frequency_gap: float = 0.0


class ControlErasers:
    """The controls of one eraser, on the vectors that it was fitted on."""

    def __init__(self, real: LeaceEraser, fit: EraserFit, sums: UnitSums, labels: Labels) -> None:
        self._real, self._labels, self._units = real, labels, sums
        self._rank = len(real.proj_right)
        if not self._rank:
            return
        self._sizes, self._means, self._sums = sums.totals()
        self._covariance, shrunk = (each.cpu().numpy() for each in fit.covariances())
        variances, axes = np.linalg.eigh(shrunk)
        kept = variances > _ROUNDING * variances[-1]
        self._variances, self._axes = variances[kept], axes[:, kept]
        self._wanted = self._moved(
            real.proj_left.double().numpy(), real.proj_right.double().numpy()
        )

    def draw(self, seed: int) -> Control:
        """Return one control. Layers that get the same seed draw from the same random numbers."""
        if not self._rank:
            return Control(self._real)
        candidates = []
        for at, flattening in enumerate(_FLATTENINGS):
            draw = partial(self._meaningless, Stream.MEANINGLESS.generator(seed, at), flattening)
            labels, too_like = unlike(draw, self._units.likeness)
            left, right = self.factors(labels)
            if moved := self._moved(left, right):
                mismatch = self._rank - len(right), too_like, abs(np.log(moved / self._wanted))
                candidates.append((mismatch, (self._wanted / moved) ** 0.5, labels, left, right))
        if not candidates:  # no label of forms or texts has a direction here
            return Control(self._real)
        _, stretch, labels, left, right = min(candidates, key=lambda each: each[0])
        factors = (torch.from_numpy(each).float() for each in (left * stretch, right))
        gap = frequency_gap(self._labels, labels, self._sizes)
        return Control(LeaceEraser(*factors, self._real.bias), stretch, gap)

    def factors(self, labels: Labels) -> tuple[Floats, Floats]:
        """Return LEACE's factors [width, rank] and [rank, width] for these labels of the units.

        For the labels' covariance A with the vectors and their own covariance S, its projection is
        A (A' S^-1 A)^+ A' S^-1. The library would decompose S again for every candidate.
        """
        columns = as_columns(labels)
        columns -= np.average(columns, 0, self._sizes)
        cross = self._sums.T @ (columns / np.where(columns.any(0), columns.std(0), 1))
        solved = self._axes @ (self._axes.T @ cross / self._variances[:, None])
        sizes, mixes = (
            each[..., ::-1][..., : self._rank] for each in np.linalg.eigh(cross.T @ solved)
        )
        kept = sizes > _ROUNDING * sizes[0]
        mixes = mixes[:, kept] / np.sqrt(sizes[kept])
        return cross @ mixes, (solved @ mixes).T

    def _meaningless(self, generator: np.random.Generator, flattening: float) -> Labels:
        def by_form(columns: int) -> Floats:
            return generator.random((len(self._sizes), columns))

        def by_readout(columns: int) -> Floats:
            along = self._axes.T @ generator.standard_normal((len(self._axes), columns))
            readouts = self._axes @ (along * self._variances[:, None] ** -flattening)
            return np.asarray(self._means @ readouts)

        return labels_like(
            self._labels, self._sizes, by_form if self._units.of_forms else by_readout
        )

    def _moved(self, left: Floats, right: Floats) -> float:
        """Return the mean squared change that an eraser makes to the training vectors."""
        return float(np.sum((left.T @ left) * (right @ self._covariance @ right.T)))
