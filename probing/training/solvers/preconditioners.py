"""Cheap stand-ins for the inverse Hessian, each a function of the gradients [L, K, r]."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from probing.training.solvers.links import Link
from probing.training.solvers.rows import TrainRows
from probing.training.tables import BATCH_ROWS

TINY = 1e-30
_OUTLIERS = 32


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
