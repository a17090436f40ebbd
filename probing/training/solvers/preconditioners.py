"""Stand-ins for the inverse Hessian, each a function of the gradients [L, K, r]."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from probing.training.solvers.links import Link
from probing.training.tables import BATCH_ROWS

TINY = 1e-30
_FAINT = 0.02  # rows with less than this share of the mean curvature are left out
_ROUNDING = 2e-5  # of float32's sums, which could leave a Hessian indefinite


@dataclass(frozen=True)
class Separable:
    """As if every row had the mean curvature. On principal axes that costs next to nothing."""

    hessian: Tensor  # its eigenvalues [L, K, r]
    turn: Tensor | None  # its eigenvectors among the logits

    def __call__(self, gradient: Tensor) -> Tensor:
        if self.turn is None:
            return gradient / self.hessian
        return self.turn @ (self.turn.mT @ gradient / self.hessian)

    def of(self, label_sets: Tensor) -> Self:
        return type(self)(
            self.hessian[label_sets], None if self.turn is None else self.turn[label_sets]
        )


@dataclass(frozen=True)
class ByLogit:
    """Each logit's own Hessian, which for two classes is the whole.

    Under a weak penalty few rows hold the curvature, and the mean says little of them.
    """

    factors: list[list[Tensor]]  # Cholesky's, by label set and logit
    link: Link

    def __call__(self, gradient: Tensor) -> Tensor:
        factors = (factor for own in self.factors for factor in own)
        solved = [
            solve_triangular(factor.T, solve_triangular(factor, own, upper=False), upper=True)
            for factor, own in zip(factors, gradient.flatten(0, 1)[..., None], strict=True)
        ]
        return self.link.centred(torch.stack(solved).view(gradient.shape))

    def of(self, label_sets: Tensor) -> Self:
        return type(self)(list(compress(self.factors, label_sets.tolist())), self.link)


Preconditioner = Separable | ByLogit


def separable(link: Link, second: Tensor, scatter: Tensor, penalty: Tensor) -> Separable:
    values, turn = link.mean_curvature(second)
    return Separable(torch.addcmul(penalty, values, scatter).clamp_(min=TINY), turn)


def by_logit(rows: Tensor, link: Link, second: Tensor, penalty: Tensor) -> ByLogit | None:
    """None if rounding has spoilt a Hessian."""
    factors: list[list[Tensor]] = []
    for curvatures, diagonal in zip(link.own_curvature(second), penalty[:, 0], strict=True):
        factors.append([])
        for own in curvatures:
            hessian = diagonal.diag()
            for some in (own > _FAINT * own.mean()).nonzero()[:, 0].split(BATCH_ROWS):
                weighted = rows.T.gather(1, some.expand(len(diagonal), -1)).mul_(own[some].sqrt())
                hessian.addmm_(weighted, weighted.T)
            hessian.diagonal().mul_(1 + _ROUNDING).add_(TINY)
            factor, failed = torch.linalg.cholesky_ex(hessian)
            if failed:
                return None
            factors[-1].append(factor)
    return ByLogit(factors, link)
