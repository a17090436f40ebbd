"""Preconditioned conjugate gradients on a penalised linear model, for many label sets at once."""

from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from probing.training.solvers.links import Link
from probing.training.solvers.preconditioners import TINY

TOLERANCE = 5e-5  # how far a further step would move the logits, as a root mean square
LEAST_GAIN = 1e-12  # a row; a smaller one, expected or made, is float32's rounding
_ATTEMPTS = 30  # of one line search


class Rows(Protocol):
    """The n training rows, as the two products that a step takes."""

    def __len__(self) -> int: ...

    def logits(self, weights: Tensor) -> Tensor:
        """Return the logits [L, K, n] of weights [L, K, r]."""
        ...

    def sums(self, shares: Tensor) -> Tensor:
        """Return the sums [L, K, r] of the rows, each weighted by its share [L, K, n]."""
        ...


class Preconditioning(Protocol):
    """The rows of a descent, with a stand-in for the inverse Hessian of each label set."""

    live: list[int]  # the label sets that still descend

    @property
    def rows(self) -> Rows: ...

    def start(self, link: Link, second: Tensor) -> None: ...

    def keep(self, going: Tensor) -> None:
        """Drop all label sets but those at these places of `live`."""

    def update(self, step: int, second: Tensor, penalty: Tensor) -> list[int]:
        """Renew what is due. Return the places of the label sets whose descent must restart."""
        ...

    def precondition(self, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Return Newton's step, and the mean square [L] by which it moves a logit at most."""
        ...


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


def descend(
    schedule: Preconditioning, link: Link, penalty: Tensor, start: Tensor, trend: Tensor | None,
    most_steps: int, tolerance: float = TOLERANCE,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Return the weights [L, K, r] that minimise each summed loss + its penalty [1, r] . w^2 / 2.

    Also return whether each one's descent converged within `most_steps`, as [L].
    The method is preconditioned conjugate gradients, for L label sets at once. A step reads the
    rows twice, and its line search reads only the logits. The first move is along `trend`, the
    way that the path has been going.
    """
    rows = schedule.rows
    point = Point.at(link, start, rows.logits(start))
    schedule.start(link, point.second)
    if trend is not None:
        point, _ = search(link, penalty, point, trend, rows.logits(trend))
    solved, direction, last = (torch.zeros_like(start) for _ in range(3))
    last_size = start.new_ones(len(start), 1, 1)
    converged = start.new_ones(len(start), dtype=torch.bool)
    gained = torch.full_like(last_size, torch.inf)
    for step in range(most_steps):
        for renewed in schedule.update(step, point.second, penalty):
            direction[renewed] = 0
        gradient = torch.addcmul(rows.sums(point.errors), penalty, point.weights)
        newton, moved = schedule.precondition(gradient)
        size = dot(gradient, newton)  # twice the gain of a Newton step
        # Polak and Ribiere's rule, restarted where it is negative.
        direction = direction * ((size - dot(last, newton)) / last_size).clamp_(min=0) - newton
        last, last_size = gradient, size

        going = moved > tolerance**2 * _bound(step)
        going &= size.minimum(100 * gained)[:, 0, 0] > LEAST_GAIN * len(rows)
        if not going.all():
            solved[schedule.live] = point.weights
            if not len(kept := going.nonzero()[:, 0]):
                return solved, converged
            schedule.keep(kept)
            link, point = link[kept], Point(*(x.index_select(0, kept) for x in point))
            direction, last, last_size, penalty = (
                x.index_select(0, kept) for x in (direction, last, last_size, penalty)
            )
        slope = dot(last, direction)
        point, length = search(link, penalty, point, direction, rows.logits(direction), slope)
        gained = (length * slope).abs_()
    solved[schedule.live] = point.weights
    converged[schedule.live] = False
    return solved, converged


def _bound(step: int) -> float:
    """Return the squared change of logits, in tolerances, below which descent stops.

    A strong penalty leaves tiny weights whose direction still ranks, so a first step is taken.
    Under a very weak one, rounding keeps a rare class's logit astir, so the bound slowly yields.
    """
    return 1 + (step / 200) ** 4 if step else 1e-6
