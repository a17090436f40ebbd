"""Logistic regression as scikit-learn has it: C * summed log loss + |w|^2 / 2, with a free bias.

Two classes share one weight vector, and more have one each. All label sets descend together, as
rows of one matrix product, and each C starts from the solution of the one before. Where a step's
time would go to Python and not to arithmetic, several values of C descend together too.
"""

import logging
import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from probing.core.objectives.classes import UNSEEN_COUNT
from probing.grouping import group_by
from probing.training.solvers.descent import descend
from probing.training.solvers.linear import Problem, Solution, train_linear
from probing.training.solvers.links import Binary, Multinomial
from probing.training.solvers.preconditioners import Schedule
from probing.training.solvers.rows import TrainRows, principal_axes, rows_of

MOST_LOGITS = 2**23  # of the label sets that descend together
CHEAP_STEP = 1_500_000  # multiplications, which take as long as a step's own overhead
MOST_STEPS = 5000
log = logging.getLogger(__name__)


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
        reached, finished = descend(schedule, link[sets], penalty, weights[sets], trend, MOST_STEPS)
        if not finished.all():
            log.warning(
                "A logistic probe or control with C=%g has not converged in %s steps",
                1 / penalty[~finished].max(),
                f"{MOST_STEPS:,}",
            )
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
        whole[:, -1] = unseen_bias(rows.logits(part[None])[0])
        whole[seen] = part
    return weights


def unseen_bias(logits: Tensor) -> Tensor:
    """Return the bias of a class that training lacks, from the others' logits [K, n] there."""
    return math.log(UNSEEN_COUNT) - (-logits.logsumexp(0)).logsumexp(0)


train = partial(train_linear, solve)
