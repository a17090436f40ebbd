"""Ridge probes in closed form, for thousands of narrow sites at once and in every round.

A training set is some parts of the rows, so its sums of squares are the sums of those parts' own.
One pass over the rows then serves every trial of a design.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from probing.core.algebra import principal_axes
from probing.core.examples import Floats, Ints
from probing.core.measures.ranking import auroc_of
from probing.core.objectives import Objective
from probing.core.objectives.base import spread
from probing.engine.design import Design, Round, Trial
from probing.grouping import group_by

PENALTIES = (0.01, 0.1, 1.0, 10.0)  # in units of the number of training rows


class SiteScores(NamedTuple):
    """What the sites of one table do in a design."""

    inner: Floats  # [rounds + 1, sites]: the share explained in the trials that choose
    outputs: Tensor  # [tested, sites, K], less the mean label of each row's training set


class _Sums(NamedTuple):
    """The sums over some rows of vectors x [sites, size] and labels y [K]."""

    count: Any
    x: Tensor
    y: Tensor
    xx: Tensor
    xy: Tensor
    yy: Tensor

    def about(self, x: Tensor, y: Tensor) -> "_Sums":
        """Return these sums for vectors and labels that are measured from the given means."""
        own_x, own_y = self.x - self.count * x, self.y - self.count * y
        xx = self.xx - x[..., None] * own_x[:, None] - self.x[..., None] * x[:, None]
        xy = self.xy - x[..., None] * own_y - self.x[..., None] * y
        return _Sums(self.count, own_x, own_y, xx, xy, self.yy - y @ (own_y + self.y))


class SiteRidge:
    """The ridge probes of one set of labels. Both sides are first freed of any `confound`."""

    def __init__(self, design: Design, objective: Objective, confound: Floats | None) -> None:
        self.design, examples = design, design.examples
        self._objective, self._confound = objective, confound
        self.is_plain_classes = objective.exclusive and confound is None
        labels = examples.labels
        if objective.exclusive:  # one of two classes tells the other
            columns = np.eye(len(examples.classes))[labels][:, len(examples.classes) == 2 :]
        else:
            columns = labels / (spread(labels) if objective.scales_labels else 1)
        self._known = None
        if confound is not None:
            self._known = torch.from_numpy(principal_axes(confound - confound.mean(0))[0]).float()
        self.targets = self.freed(torch.from_numpy(columns - columns.mean(0)).float())
        self._mean = torch.from_numpy(columns.mean(0)).float()

    def without_test(self) -> "SiteRidge":
        """Return these probes in one round that scores on rows which choose, and not on test."""
        return SiteRidge(self.design.choosing_only(), self._objective, self._confound)

    def freed(self, centred: Tensor) -> Tensor:
        return centred if self._known is None else centred - self._known @ (self._known.T @ centred)

    @cached_property
    def priors(self) -> Tensor:
        """The mean label [tested, K] of each tested row's training set."""
        trained = (self.design.rows(*each.outer.train) for each in self.design.rounds)
        return torch.stack([self.targets[rows].mean(0) for rows in trained])[self.design.round_of]

    @cached_property
    def wanted(self) -> Tensor:
        """The tested labels [tested, K], less those means."""
        return self.targets[self.design.tested] - self.priors

    def losses(self, outputs: Tensor) -> Tensor:
        """Return the squared losses [tested, sites] of some outputs."""
        return (outputs - self.wanted[:, None]).square_().sum(2)

    def explained(self, outputs: Tensor) -> Floats:
        return (
            1 - self.losses(outputs).sum(0) / self.wanted.square().sum().clamp(min=1e-30)
        ).numpy()

    def agree(self, outputs: Tensor) -> Any:
        """Return whether each site's outputs rise with the tested labels, rather than fall."""
        return ((outputs * (self.wanted - self.wanted.mean(0))[:, None]).sum((0, 2)) > 0).numpy()

    def accuracy(self, outputs: Tensor) -> Floats:
        values = outputs + (self.priors + self._mean)[:, None]
        guesses = values[..., 0] > 0.5 if values.shape[2] == 1 else values.argmax(2)
        labels = torch.from_numpy(self.design.examples.labels[self.design.tested])
        return (guesses == labels[:, None]).float().mean(0).numpy()

    def scores(self, table: Tensor, size: int) -> SiteScores:
        """Validate each site of a standardised table [examples, sites x size]."""
        design, rounds = self.design, [*self.design.rounds, self.design.final]
        sites = _narrowed(self.freed(table).view(len(table), -1, size).transpose(0, 1))
        parts = {int(part): design.rows(part) for part in np.unique(design.examples.parts())}
        sums = {
            part: self._sums(sites[:, rows], self.targets[rows]) for part, rows in parts.items()
        }
        inner = dict.fromkeys(trial for each in rounds for trial in each.inner)
        outer = [each.outer for each in design.rounds]
        losses, priors, solutions = dict[Trial, Any](), dict[Trial, Any](), {}
        for train, trials in group_by(dict.fromkeys([*outer, *inner]), lambda t: t.train).items():
            total = _Sums._make(map(sum, zip(*(sums[part] for part in train), strict=True)))
            means = total.x / total.count, total.y / total.count
            weights = _solved(total.about(*means), PENALTIES[: 1 if size == 1 else None])
            for trial in trials:
                held = sums[trial.held_out].about(*means)
                gains = (weights * (2 * held.xy - held.xx @ weights)).sum((2, 3))
                losses[trial], priors[trial] = held.yy - gains, held.yy
                if trial in outer:
                    solutions[trial] = means[0], weights
        left: list[Any] = [
            sum(losses[t] for t in each.inner) / (sum(priors[t] for t in each.inner) + 1e-30)
            for each in rounds
        ]
        shares, best = (1 - torch.stack(left)).max(1)
        outputs = torch.empty(len(design.tested), len(sites), self.targets.shape[1])
        for at, trial in enumerate(outer):
            mean, weights = solutions[trial]
            own = (sites[:, parts[trial.held_out]] - mean[:, None]) @ weights[
                best[at], range(len(sites))
            ]
            outputs[design.round_of == at] = own.transpose(0, 1)
        return SiteScores(shares.numpy(), outputs)

    def nested(self, table: Tensor, widths: Sequence[int], each: Round) -> Iterator[Tensor]:
        """Yield a round's weights [width, K] on the first so many columns of a freed table.

        One inner trial chooses the penalty.
        """
        rows, trial = self.design.rows, each.inner[0]
        fewer, full = (_Solver(table, self.targets, rows(*t.train)) for t in (trial, each.outer))
        held = rows(trial.held_out)
        vectors, labels = table[held] - fewer.mean, self.targets[held] - fewer.label
        for width in widths:
            tried = (vectors[:, :width] @ fewer.weights(width, penalty) for penalty in PENALTIES)
            best = int(np.argmin([float((own - labels).square().sum()) for own in tried]))
            yield full.weights(width, PENALTIES[best])

    def predicted(self, table: Tensor, weights: Tensor, each: Round) -> Tensor:
        """Return the outputs for a round's tested rows, from the first columns of a freed table."""
        rows, own = self.design.rows, table[:, : len(weights)] @ weights
        return own[rows(each.outer.held_out)] - own[rows(*each.outer.train)].mean(0)

    @staticmethod
    def _sums(sites: Tensor, labels: Tensor) -> _Sums:
        products = sites.mT @ sites if sites.shape[2] > 1 else sites.square().sum(1, keepdim=True)
        crossed = sites.mT.flatten(0, 1) @ labels
        return _Sums(
            len(labels), sites.sum(1), labels.sum(0), products,
            crossed.view(len(sites), -1, labels.shape[1]), labels.square().sum(),
        )  # fmt: skip


class _Solver:
    """Ridge on some rows of one wide table, by whichever of its two Gram matrices is smaller."""

    def __init__(self, table: Tensor, targets: Tensor, rows: Ints) -> None:
        self.mean, self.label = table[rows].mean(0), targets[rows].mean(0)
        self._rows, self._labels = table[rows] - self.mean, targets[rows] - self.label
        self._grams: dict[int, Tensor] = {}

    def weights(self, width: int, penalty: float) -> Tensor:
        rows = self._rows[:, :width]
        if width not in self._grams:
            self._grams = {width: _gram(rows.T if width > len(rows) else rows)}
        right = self._labels if width > len(rows) else rows.T @ self._labels
        found = _regularised(self._grams[width], right, penalty * len(rows))
        return rows.T @ found if width > len(rows) else found


def standardised(table: Any) -> Tensor:
    """Return a dense table with columns of mean 0 and variance 1, or 0 where they do not vary."""
    values = torch.tensor(table, dtype=torch.float32)
    mean = values.mean(0)
    values -= mean
    values -= values.mean(0)  # what rounding left of a large mean
    sizes = values.square().mean(0).sqrt_()
    # A model rounds equal states differently in batches of other lengths, which may go with the
    # labels. That rounding has the size of a usual column, also in one whose own value is near 0.
    rounding = 1e-5 * mean.abs().clamp(min=mean.abs().median())
    return values.mul_(torch.where(sizes > rounding, 1 / sizes, 0))


def auroc(outputs: Tensor, positive: Any) -> Floats:
    """Return the AUROC of each column of outputs [rows, sites]."""
    scores = outputs.T.numpy()
    return np.array([*map(auroc_of, scores[:, positive], scores[:, ~positive])])


def _narrowed(sites: Tensor) -> Tensor:
    """Return sites [sites, rows, size] with no more columns than rows, and the same ridge fits."""
    if sites.shape[2] <= sites.shape[1]:
        return sites.contiguous()
    variances, axes = torch.linalg.eigh(sites @ sites.mT)
    narrow: Tensor = axes * variances.clamp(min=0).sqrt()[:, None]
    return narrow


def _gram(table: Tensor) -> Tensor:
    values = table.numpy()  # whose product with itself takes half the work
    return torch.from_numpy(values.T @ values)


def _regularised(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    if gram.shape[-1] == 1:
        return right / (gram + penalty)
    shifted = gram.clone()
    shifted.diagonal(0, -2, -1).add_(penalty)
    lower = torch.linalg.cholesky(shifted)
    half = torch.linalg.solve_triangular(lower, right, upper=False)
    found: Tensor = torch.linalg.solve_triangular(lower.mT, half, upper=True)
    return found


def _solved(train: _Sums, penalties: Sequence[float]) -> Tensor:
    """Return the weights [penalties, sites, size, K]."""
    return torch.stack([_regularised(train.xx, train.xy, each * train.count) for each in penalties])
