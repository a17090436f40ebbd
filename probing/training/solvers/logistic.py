"""Logistic regression as scikit-learn has it: C * summed log loss + |w|^2 / 2, with a free bias.

Two classes share one weight vector, and more have one each. All label sets descend together, as
rows of one matrix product, and each C starts from the solution of the one before. Where a step's
time would go to Python and not to arithmetic, several values of C descend together too.
"""

import logging
import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from probing.core.objectives.classes import UNSEEN_COUNT
from probing.grouping import group_by
from probing.training.solvers.linear import Problem, Solution, train_linear
from probing.training.solvers.links import Binary, Link, Multinomial
from probing.training.solvers.preconditioners import TINY, Schedule
from probing.training.solvers.rows import TrainRows, principal_axes, rows_of

MOST_LOGITS = 2**23  # of the label sets that descend together
CHEAP_STEP = 1_500_000  # multiplications, which take as long as a step's own overhead
log = logging.getLogger(__name__)

TOLERANCE = 5e-5  # how far a further step would move the logits, as a root mean square
LEAST_GAIN = 1e-12  # a row; a smaller one, expected or made, is float32's rounding
MOST_STEPS = 5000
_ATTEMPTS = 30  # of one line search


def solve(problem: Problem) -> Solution:
    if problem.has_label_columns:
        return _one_against_the_rest(problem)
    axes = principal_axes(problem.table, problem.examples, torch.float32)
    rows = rows_of(problem.table, problem.examples, axes)
    shape = len(problem.targets), len(problem.strengths), problem.outputs, len(rows.scatter)
    weights = rows.scatter.new_zeros(shape)
    converged = weights.new_ones(shape[:2], dtype=torch.bool)
    by_classes = group_by(range(shape[0]), lambda at: tuple(problem.targets[at].unique().tolist()))
    for classes, label_sets in by_classes.items():
        seen = problem.targets.new_tensor(classes)
        size = max(1, MOST_LOGITS // (len(rows) * len(seen)))
        for some in seen.new_tensor(label_sets).split(size):
            labels = torch.searchsorted(seen, problem.targets[some])
            path, converged[some] = _path(rows, labels, len(seen), problem)
            weights[some] = _with_unseen_classes(path, seen, rows, problem.outputs)
    return Solution(*axes.original(weights[..., :-1], weights[..., -1]), converged)


def _one_against_the_rest(problem: Problem) -> Solution:
    """Solve a multi-label problem, with each label as a label set of two classes."""
    binary = replace(problem, targets=problem.targets.mT.flatten(0, 1).long(), outputs=2)
    solution = solve(binary)
    weights, biases = (
        (each[:, :, 1] - each[:, :, 0]).unflatten(0, (-1, problem.outputs)).transpose(1, 2)
        for each in (solution.weights, solution.biases)
    )
    assert solution.converged is not None
    return Solution(weights, biases, solution.converged.unflatten(0, (-1, problem.outputs)).all(1))


def _path(rows: TrainRows, labels: Tensor, classes: int, problem: Problem) -> tuple[Tensor, Tensor]:
    """Return the weights [L, S, classes, r + 1], and whether each converged, as [L, S].

    Every class occurs among the labels.
    """
    scatter, shape = rows.scatter, (len(labels), len(problem.strengths))
    if classes == 1:
        return scatter.new_zeros(*shape, 1, len(scatter)), labels.new_ones(shape, dtype=torch.bool)
    link = Binary.of(labels) if classes == 2 else Multinomial.of(labels, classes)
    biases = link.prior_logits()
    weights = scatter.new_zeros(*biases.shape, len(scatter))
    weights[..., -1] = biases
    penalties = torch.ones_like(scatter) / scatter.new_tensor(problem.strengths)[:, None, None]
    penalties[..., -1] = 0
    work = biases.numel() * len(rows) * (len(scatter) + 100)  # the loss costs about 100 columns
    path: list[Tensor] = []
    converged: list[Tensor] = []
    schedule = Schedule(rows)
    for wave in penalties.split(max(1, CHEAP_STEP // work)):
        sets = torch.arange(len(labels), device=scatter.device).repeat(len(wave))
        penalty = wave.repeat_interleave(len(labels), 0)
        trend = (path[-1] - path[-2])[sets] if len(path) > 1 else None
        reached, finished = descend(schedule, link[sets], penalty, weights[sets], trend)
        path += reached.split(len(labels))
        converged += finished.split(len(labels))
        weights = path[-1]
    found = torch.stack(path, 1)
    if classes == 2:
        found = torch.cat([-found / 2, found / 2], 2)
    return found, torch.stack(converged, 1)


def _with_unseen_classes(path: Tensor, seen: Tensor, rows: TrainRows, outputs: int) -> Tensor:
    """Add the classes that training lacks, with a bias that gives them the prior's small share."""
    if len(seen) == outputs:
        return path
    weights = path.new_zeros(*path.shape[:2], outputs, path.shape[3])
    for whole, part in zip(weights.flatten(0, 1), path.flatten(0, 1), strict=True):
        (logits,) = rows.logits(part[None])
        whole[:, -1] = math.log(UNSEEN_COUNT) - (-logits.logsumexp(0)).logsumexp(0)
        whole[seen] = part
    return weights


train = partial(train_linear, solve)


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
    schedule: Schedule, link: Link, penalty: Tensor, start: Tensor, trend: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the weights [L, K, r] that minimise each summed loss + its penalty [1, r] . w^2 / 2.

    Also return whether each one's descent converged within `MOST_STEPS`, as [L].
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
    last_size, reach = start.new_ones(len(start), 1, 1), rows.scatter / (len(rows) * TOLERANCE**2)
    converged = start.new_ones(len(start), dtype=torch.bool)
    gained = torch.full_like(last_size, torch.inf)
    for step in range(MOST_STEPS):
        for renewed in schedule.update(step, point.second, penalty):
            direction[renewed] = 0
        gradient = torch.addcmul(rows.sums(point.errors), penalty, point.weights)
        newton = schedule.precondition(gradient)
        size = dot(gradient, newton)  # twice the gain of a Newton step
        # Polak and Ribiere's rule, restarted where it is negative.
        direction = direction * ((size - dot(last, newton)) / last_size).clamp_(min=0) - newton
        last, last_size = gradient, size

        going = (newton.square() @ reach).amax(1) > _bound(step)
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
    log.warning(
        "A logistic probe or control with C=%g has not converged in %s steps",
        1 / penalty.max(),
        f"{MOST_STEPS:,}",
    )
    solved[schedule.live] = point.weights
    converged[schedule.live] = False
    return solved, converged


def _bound(step: int) -> float:
    """Return the squared change of logits, in TOLERANCEs, below which descent stops.

    A strong penalty leaves tiny weights whose direction still ranks, so a first step is taken.
    Under a very weak one, rounding keeps a rare class's logit astir, so the bound slowly yields.
    """
    return 1 + (step / 200) ** 4 if step else 1e-6
