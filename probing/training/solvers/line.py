"""The least penalised loss along a line, for L label sets at once. It reads only the logits."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from probing.training.solvers.links import Link
from probing.training.solvers.preconditioners import TINY

_ATTEMPTS = 30


class Point(NamedTuple):
    weights: Tensor  # [L, K, r]
    logits: Tensor  # [L, K, n]
    errors: Tensor  # the loss's derivatives by them,
    second: Tensor  # as the link gives them

    @classmethod
    def at(cls, link: Link, weights: Tensor, logits: Tensor) -> Self:
        return cls(weights, logits, *link.derivatives(logits))


def search(
    link: Link, penalty: Tensor, start: Point, direction: Tensor, change: Tensor,
    first_slope: Tensor | None = None,
) -> tuple[Point, Tensor]:  # fmt: skip
    """Return the point of least loss along `direction`, and the length of the step to it.

    Newton's method runs on the length, until the slope is a fraction of what it was.

    `change` is the direction's own logits. The loss is convex along the line, so the slope's sign
    says on which side the least point lies.
    """
    pull = penalty * direction
    stiffness = dot(pull, direction) + TINY

    def slope_at(point: Point) -> Tensor:
        return dot(point.errors, change) + dot(pull, point.weights)

    if first_slope is None:
        first_slope = slope_at(start)
    length = -first_slope / (link.curvature(start.second, change) + stiffness)
    below = above = None
    for attempt in range(_ATTEMPTS):
        weights = torch.addcmul(start.weights, length, direction)
        point = Point.at(link, weights, torch.addcmul(start.logits, length, change))
        slope = slope_at(point)
        far = (slope / first_slope).abs_() > 0.2
        if not far.any() or attempt == _ATTEMPTS - 1:
            break
        if below is None or above is None:
            below = torch.zeros_like(length).where(first_slope < 0, -torch.inf)
            above = torch.zeros_like(length).where(first_slope > 0, torch.inf)
        below, above = length.where(slope < 0, below), length.where(slope > 0, above)
        guess = length - slope / (link.curvature(point.second, change) + stiffness)
        guess = guess.clamp(-4 * length.abs(), 4 * length.abs())
        guess = guess.where((below < guess) & (guess < above), (below + above) / 2)
        length = guess.where(far & guess.isfinite(), length)
    return point, length


def dot(these: Tensor, those: Tensor) -> Tensor:
    return (these * those).sum((1, 2), keepdim=True)
