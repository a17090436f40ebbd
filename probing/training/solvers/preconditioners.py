"""Stand-ins for the inverse Hessian, each a function of the gradients [L, K, r]."""

from collections.abc import Callable

import torch
from torch import Tensor

from probing.training.solvers.links import Link
from probing.training.tables import BATCH_ROWS

Preconditioner = Callable[[Tensor], Tensor]
TINY = 1e-30


def separable(link: Link, second: Tensor, scatter: Tensor, penalty: Tensor) -> Preconditioner:
    """As if every row had the mean curvature. On principal axes that costs next to nothing."""
    values, turn = link.mean_curvature(second)
    hessian = torch.addcmul(penalty, values, scatter).clamp_(min=TINY)
    if turn is None:
        return lambda gradient: gradient / hessian
    return lambda gradient: turn @ (turn.mT @ gradient / hessian)


def exact(rows: Tensor, second: Tensor, penalty: Tensor) -> Preconditioner | None:
    """For two classes, where few rows hold the curvature. None if rounding has spoilt it."""
    hessians = penalty[:, 0].diag_embed()
    for hessian, curvatures in zip(hessians, second[:, 0], strict=True):
        for some in (curvatures > 1e-4 * curvatures.mean()).nonzero()[:, 0].split(BATCH_ROWS):
            weighted = rows.T.gather(1, some.expand(rows.shape[1], -1)).mul_(
                curvatures[some].sqrt()
            )
            hessian.addmm_(weighted, weighted.T)
    factors, failed = torch.linalg.cholesky_ex(hessians)
    if failed.any():
        return None

    def apply(gradient: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(factors, gradient.mT, upper=False)
        solved: Tensor = torch.linalg.solve_triangular(factors.mT, half, upper=True)
        return solved.mT

    return apply
