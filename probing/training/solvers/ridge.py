"""Ridge regression as scikit-learn has it: |y - Xw - b|^2 + alpha |w|^2, in closed form."""

from functools import partial

import torch

from probing.training.inputs import BATCH_ROWS, batches
from probing.training.solvers.linear import Problem, Solution, train_linear
from probing.training.solvers.rows import principal_axes


def solve(problem: Problem) -> Solution:
    """Solve every strength at once: along a principal axis, w = x . y / (scatter + alpha)."""
    axes = principal_axes(problem.table, problem.examples, torch.float64)
    targets = problem.targets.double()
    means = targets.mean(1, keepdim=True)  # [L, 1, K]
    parts = batches(problem.table, problem.examples), (targets - means).split(BATCH_ROWS, 1)
    products = targets.new_zeros(len(targets), problem.outputs, problem.table.width)
    for rows, values in zip(*parts, strict=True):
        products += values.mT @ rows.sub_(axes.mean).double()
    alphas = targets.new_tensor(problem.strengths)[:, None, None]
    weights = (products @ axes.directions.T)[:, None] / (axes.scatter + alphas)
    return Solution(*axes.original(weights, means))


train = partial(train_linear, solve)
