"""Preconditioned conjugate gradients on a penalised log loss, for L label sets at once.

A step reads the rows twice, and its line search reads only the logits.
"""

import logging

import torch
from torch import Tensor

from probing.training.solvers.links import Link
from probing.training.solvers.preconditioners import TINY
from probing.training.solvers.schedule import Schedule

log = logging.getLogger(__name__)

TOLERANCE = 5e-5  # how far a further step would move the logits, as a root mean square
LEAST_GAIN = 1e-12  # a row; a smaller one, expected or made, is float32's rounding
MOST_STEPS = 5000


def descend(schedule: Schedule, link: Link, penalty: Tensor, start: Tensor) -> Tensor:
    """The weights [L, K, r] that minimise each summed loss + its penalty [1, r] . w^2 / 2."""
    rows, scatter = schedule.rows, schedule.scatter
    schedule.start()
    solved, live = torch.empty_like(start), torch.arange(len(start), device=start.device)
    weights, logits = start, _logits(start, rows)
    errors, second = link.derivatives(logits)
    direction = last = torch.zeros_like(start)
    last_size, reach = start.new_ones(len(start), 1, 1), scatter / (len(rows) * TOLERANCE**2)
    precondition, gained = None, torch.full_like(last_size, torch.inf)
    for step in range(MOST_STEPS):
        if precondition is None or schedule.is_due(step):
            precondition = schedule.make(step, link, second, penalty)
            if schedule.is_exact:
                direction = torch.zeros_like(direction)
        gradient = torch.addcmul(_logits(errors, rows.T), penalty, weights)
        newton = precondition(gradient)

        size = _dot(gradient, newton)  # twice the gain of a Newton step
        going = (newton.square() @ reach).amax(1) > _bound(step)
        going &= size.minimum(100 * gained)[:, 0, 0] > LEAST_GAIN * len(rows)
        if not going.all():
            solved[live] = weights
            if not going.any():
                return solved
            link, precondition = link[going], precondition.of(going)
            live, weights, logits, second = (x[going] for x in (live, weights, logits, second))
            gradient, newton, direction = gradient[going], newton[going], direction[going]
            last, last_size, size, penalty = (x[going] for x in (last, last_size, size, penalty))

        # Polak and Ribiere's rule, restarted where it is negative.
        direction = direction * ((size - _dot(last, newton)) / last_size).clamp_(min=0) - newton
        last, last_size = gradient, size
        change, pull = _logits(direction, rows), penalty * direction
        slopes = _dot(gradient, direction), _dot(pull, weights), _dot(pull, direction)
        length, logits, errors, second = _search(link, logits, second, change, *slopes)
        weights, gained = torch.addcmul(weights, length, direction), (length * slopes[0]).abs_()
    log.warning("A logistic probe has not converged; standardize its inputs, or lower C")
    solved[live] = weights
    return solved


def _bound(step: int) -> float:
    """On a step's squared reach, in tolerances.

    A strong penalty leaves tiny weights whose direction still ranks, so a first step is taken.
    Under a very weak one, rounding keeps a rare class's logit astir, so the bound slowly yields.
    """
    return 1 + (step / 200) ** 4 if step else 1e-6


def _search(
    link: Link, start: Tensor, second: Tensor, change: Tensor,
    first_slope: Tensor, pull: Tensor, stiffness: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """Newton's method on the step's length, until the slope is a fraction of what it was.

    The loss is convex along the line, so the slope's sign says on which side the least point lies.
    """
    length = -first_slope / (link.curvature(second, change) + stiffness + TINY)
    below = above = None
    for attempt in range(30):
        logits = torch.addcmul(start, length, change)
        errors, second = link.derivatives(logits)
        slope = _dot(errors, change) + torch.addcmul(pull, length, stiffness)
        far = (slope / first_slope).abs_() > 0.2
        if not far.any() or attempt == 29:
            break
        if below is None or above is None:
            below = torch.where(first_slope < 0, 0, -torch.inf)
            above = torch.where(first_slope > 0, 0, torch.inf)
        below, above = length.where(slope < 0, below), length.where(slope > 0, above)
        guess = length - slope / (link.curvature(second, change) + stiffness + TINY)
        guess = guess.clamp(-4 * length.abs(), 4 * length.abs())
        guess = guess.where((below < guess) & (guess < above), (below + above) / 2)
        length = guess.where(far & guess.isfinite(), length)
    return length, logits, errors, second


def _logits(weights: Tensor, rows: Tensor) -> Tensor:
    return (weights.flatten(0, 1) @ rows.T).view(*weights.shape[:2], -1)


def _dot(these: Tensor, those: Tensor) -> Tensor:
    return (these * those).sum((1, 2), keepdim=True)
