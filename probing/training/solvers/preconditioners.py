"""Stand-ins for the inverse Hessian, and the schedule by which a descent gets and renews them.

The cheap ones serve all label sets [L, K, r] at once. The dear one, `ByLogit`, serves one [K, r].
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from probing.training.inputs import BATCH_ROWS
from probing.training.solvers.links import Binary, Link
from probing.training.solvers.rows import TrainRows

TINY = 1e-30
_OUTLIERS = 32
_ROUNDING = 2e-5  # of float32's sums, which could leave a Hessian indefinite
_EVEN = 0.7  # curvature that is spread over this share of the rows is as good as its mean,
_FEW = 0.03  # unless more of them are faint: a repeated word may have a flat direction to itself
_FAINT = 0.02  # of the mean curvature; rows with less are only sampled
_ROWS_AN_AXIS = 16  # a sample of this size gives a Hessian well enough
_OVERHEAD = 30_000_000  # Python's, in multiplications, to make a Hessian and use it some 10 times
_REFRESH = 8  # steps between updates, at least
_FADING = 0.8  # what a step leaves of the curvature that a row once had
_STEP_OVERHEAD = 10_000_000  # Python's, in multiplications
_MOST_NUMBERS = 2**26  # in the Hessians of one descent


@dataclass(frozen=True)
class Separable:
    """A preconditioner that gives every row the mean curvature, which is cheap on these axes."""

    hessian: Tensor  # its eigenvalues [L, K, r]
    turn: Tensor | None  # its eigenvectors among the logits

    def __call__(self, gradient: Tensor) -> Tensor:
        if self.turn is None:
            return gradient / self.hessian
        return self.turn @ (self.turn.mT @ gradient / self.hessian)

    def __getitem__(self, label_sets: Tensor) -> Self:
        turn = None if self.turn is None else self.turn[label_sets]
        return type(self)(self.hessian[label_sets], turn)


def separable(link: Link, second: Tensor, scatter: Tensor, penalty: Tensor) -> Separable:
    values, turn = link.mean_curvature(second)
    return Separable(torch.addcmul(penalty, values, scatter).clamp_(min=TINY), turn)


@dataclass(frozen=True)
class WithOutliers:
    """A separable preconditioner for two classes, where m outliers keep their own curvature.

    Such a row has a direction to itself. Any labels fit it well, so that direction is nearly flat.
    The correction is Woodbury's.
    """

    hessian: Tensor  # the separable one [L, 1, r]
    outliers: Tensor  # [m, r]
    correction: Tensor  # [L, m, m]

    def __call__(self, gradient: Tensor) -> Tensor:
        moved = (gradient / self.hessian) @ self.outliers.T
        return (moved @ self.correction @ self.outliers).add_(gradient).div_(self.hessian)

    def __getitem__(self, label_sets: Tensor) -> Self:
        hessian, correction = self.hessian[label_sets], self.correction[label_sets]
        return replace(self, hessian=hessian, correction=correction)


def outlying(rows: TrainRows) -> Tensor:
    """Return the rows with the greatest leverage, under a middling penalty."""
    inverse = 1 / (rows.scatter + rows.scatter.median()).clamp(min=TINY)
    every = torch.arange(len(rows), device=inverse.device)
    leverage = torch.cat([rows[some].square_() @ inverse for some in every.split(BATCH_ROWS)])
    return leverage.topk(min(_OUTLIERS, len(rows))).indices


def with_outliers(
    plain: Separable, rows: TrainRows, second: Tensor, chosen: Tensor
) -> WithOutliers:
    hessian, outliers, mean = plain.hessian, rows[chosen], second.mean(2, keepdim=True)
    lacking = (0.99 * mean - second[..., chosen]).clamp_(min=0).sqrt_()  # never quite all of it
    remaining = ((outliers / hessian) @ outliers.T).mul_(lacking).mul_(-lacking.mT)
    remaining.diagonal(dim1=1, dim2=2).add_(1)
    factor, failed = torch.linalg.cholesky_ex(remaining)
    half = solve_triangular(factor, lacking[:, 0].diag_embed(), upper=False)
    half[failed > 0] = 0  # by rounding
    return WithOutliers(hessian, outliers, half.mT @ half)


Cheap = Separable | WithOutliers


@dataclass(frozen=True)
class ByLogit:
    """A preconditioner with each logit's own Hessian on the leading axes, which come last.

    It is separable on the other axes. Under a weak penalty few rows hold the curvature, and the
    mean says little of them.
    """

    diagonal: Tensor  # [K, r]
    factors: dict[int, Tensor]  # Cholesky's, by logit
    work: int  # the multiplications that it took

    def __call__(self, gradient: Tensor) -> Tensor:
        solved = gradient / self.diagonal
        for logit, factor in self.factors.items():
            half = solve_triangular(factor, gradient[logit, -len(factor) :, None], upper=False)
            solved[logit, -len(factor) :] = solve_triangular(factor.T, half, upper=True)[:, 0]
        return solved


def by_logit(rows: TrainRows, curvatures: Tensor, penalty: Tensor, most_axes: int) -> ByLogit:
    """Build the preconditioner from each logit's curvature by row [K, n], and the penalty [r]."""
    scatter, means = rows.scatter, curvatures.mean(1, keepdim=True)
    # The number of rows that the curvature is in effect spread over.
    spread = (len(rows) * means / curvatures.norm(dim=1, keepdim=True)).square()
    # About the greatest curvature within the axes up to each. Below the penalty it does not matter.
    greatest = means * (scatter + scatter.cumsum(0) / spread)
    widths = (greatest > penalty[0]).sum(1).clamp(max=most_axes)
    faint = (curvatures < _FAINT * means).sum(1)
    widths[(spread[:, 0] > _EVEN * len(rows)) & (faint < _FEW * len(rows))] = 0
    factors, work = {}, 0
    for logit, width in enumerate(widths.tolist()):
        if width:
            chosen, weights = _sample(curvatures[logit], _ROWS_AN_AXIS * width)
            hessian = rows.products(chosen, weights, width)
            hessian.diagonal().add_(penalty[-width:]).mul_(1 + _ROUNDING).add_(TINY)
            factor, failed = torch.linalg.cholesky_ex(hessian)
            work += (len(chosen) + width) * width**2 + _OVERHEAD
            if not failed:
                factors[logit] = factor
    return ByLogit(torch.addcmul(penalty, means, scatter).clamp_(min=TINY), factors, work)


def _sample(curvatures: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Return sampled rows and their weights. One faint row stands for a whole run of them."""
    least = curvatures.sum() / min(most, len(curvatures) / _FAINT)
    taken = (curvatures / least).clamp_(max=1).cumsum(0, dtype=torch.float64).round_()
    chosen = taken.diff(prepend=taken.new_zeros(1)).nonzero()[:, 0]
    return chosen, curvatures[chosen].maximum(least)


def expected_work(rows: TrainRows, logits: int) -> int:
    """Return the multiplications of `by_logit`, if each row has curvature for about one logit."""
    count, width = len(rows), len(rows.scatter)
    return min(count, _ROWS_AN_AXIS * width * logits) * width**2 // 2 + logits * _OVERHEAD


class Schedule:
    """The preconditioners of the label sets along one path of strengths.

    A label set turns to Hessians once cheap steps have cost as much as those would. A weaker
    penalty is always harder, so it then starts each later descent with them.
    """

    def __init__(self, rows: TrainRows) -> None:
        self.rows = rows
        self._hard: set[int] = set()

    @cached_property
    def _outliers(self) -> Tensor:
        return outlying(self.rows)

    def start(self, link: Link, second: Tensor) -> None:
        self.live = list(range(len(second)))  # the label sets that still descend
        self._link, self._curvatures = link, link.own_curvature(second)
        self._cheap: Cheap | None = None  # for those without Hessians
        self._hessians: dict[int, ByLogit] = {}
        self._spent = 0.0  # on each of them so far, in multiplications
        self._due: dict[int, tuple[int, float]] = {}  # the step and the spending to wait for

    def keep(self, going: Tensor) -> None:
        self.live = [self.live[at] for at in going.tolist()]
        self._cheap = None if self._cheap is None else self._cheap[going]
        self._curvatures = self._curvatures[going]

    def update(self, step: int, second: Tensor, penalty: Tensor) -> list[int]:
        """Renew the preconditioners that are due. Return the places of those with new Hessians."""
        link, (label_sets, logits, _) = self._link, second.shape
        # A row that has lost its curvature often comes back, and would then block every step.
        self._curvatures = link.own_curvature(second).maximum(self._curvatures * _FADING)
        # A step is bound by memory until about 8 logits share it.
        work = 2 * len(self.rows) * len(self.rows.scatter) * (8 + label_sets * logits)
        self._spent += (work + _STEP_OVERHEAD) / label_sets
        if self._spent >= expected_work(self.rows, logits):
            self._hard.update(self.live)
        renewed = [at for at, own in enumerate(self.live) if self._is_due(own, step)]
        most_axes = math.isqrt(_MOST_NUMBERS // (label_sets * logits))
        for at in renewed:
            own = self.live[at]
            self._hessians.pop(own, None)  # to free its memory first
            made = by_logit(self.rows, self._curvatures[at], penalty[at, 0], most_axes)
            self._due[own] = step + max(_REFRESH, step // 2), self._spent + made.work
            if made.factors:
                self._hessians[own] = made
        if all(own in self._hessians for own in self.live):
            self._cheap = None
        elif self._cheap is None or step % _REFRESH == 0:
            self._cheap = separable(link, second, self.rows.scatter, penalty)
            if isinstance(link, Binary) and second.amin() < second.mean() / 2:
                self._cheap = with_outliers(self._cheap, self.rows, second, self._outliers)
        return [at for at in renewed if self.live[at] in self._hessians]

    def _is_due(self, label_set: int, step: int) -> bool:
        at_step, at_spending = self._due.get(label_set, (0, 0))
        return label_set in self._hard and step >= at_step and self._spent >= at_spending

    def precondition(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        newton = self._cheap(gradient) if self._cheap else gradient.clone()
        for at, own in enumerate(self.live):
            if own in self._hessians:
                newton[at] = self._link.centred(self._hessians[own](gradient[at]))
        return newton, (newton.square() @ self.rows.scatter).amax(1) / len(self.rows)
