"""The difference of class means, scaled to give probabilities.

Class k's logit is s * (m_k . x - |m_k|^2 / 2) + b_k, for the class means m. Only the scale s and
the biases are fitted. A row lies nearer to a mean that it is part of, so they are fitted with each
row left out of its own mean: otherwise wide noise would give confident guesses.
"""

from functools import partial

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from probing.core.examples import Floats, Ints
from probing.core.objectives.classes import log_prior
from probing.training.inputs import BATCH_ROWS, batches, mean_of
from probing.training.solvers.linear import Problem, Solution, train_linear

_LEAST_SCALE = 1e-3  # keeps the direction of a probe that has found nothing
_PENALTY = 0.01  # on the scale, which separable classes would send to infinity


def solve(problem: Problem) -> Solution:
    centre = mean_of(problem.table, problem.examples)
    found = [_solve(problem, labels, centre) for labels in problem.targets]
    weights, biases = (torch.stack(each)[:, None].float() for each in zip(*found, strict=True))
    return Solution(weights, biases)


def _solve(problem: Problem, labels: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    table, examples = problem.table, problem.examples
    counts = labels.bincount(minlength=problem.outputs)
    means = centre.new_zeros(problem.outputs, table.width, dtype=torch.float64)
    for rows, own in zip(batches(table, examples), labels.split(BATCH_ROWS), strict=True):
        means.index_add_(0, own, rows.sub_(centre).double())
    means /= counts.clamp(min=1)[:, None]
    offsets = means.square().sum(1) / 2

    nearness = []
    for rows, own in zip(batches(table, examples), labels.split(BATCH_ROWS), strict=True):
        rows, size = rows.sub_(centre).double(), counts[own, None]
        without = (size * means[own] - rows) / (size - 1).clamp(min=1)
        to_own = ((rows - without / 2) * without).sum(1, keepdim=True)
        nearness.append((rows @ means.T - offsets).scatter_(1, own[:, None], to_own))
    scale, biases = _calibrate(torch.cat(nearness).cpu().numpy(), labels.cpu().numpy())
    return scale * means, means.new_tensor(biases) - scale * (offsets + means @ centre.double())


def _calibrate(nearness: Floats, labels: Ints) -> tuple[float, Floats]:
    counts = np.bincount(labels, minlength=nearness.shape[1])
    start, rows = log_prior(counts), np.arange(len(labels))
    nearness = nearness - nearness.mean(1, keepdims=True)
    if not (spread := float(nearness.std())):
        return 0.0, start
    nearness /= spread
    nearness, own = nearness.T.copy(), nearness[rows, labels].sum()

    def loss(values: Floats) -> tuple[float, Floats]:
        scale, logits = values[0], values[0] * nearness + values[1:, None]
        top = logits.max(0)
        weights = np.exp(logits - top)
        chances = weights / (totals := weights.sum(0))
        summed = (np.log(totals) + top).sum() - scale * own - values[1:] @ counts
        slope = np.vdot(chances, nearness) - own + _PENALTY * scale
        return summed + _PENALTY * scale**2 / 2, np.append(slope, chances.sum(1) - counts)

    # A class that training lacks keeps the prior's small share.
    free = [
        (None, None) if count else (bias, bias) for count, bias in zip(counts, start, strict=True)
    ]
    bounds = [(_LEAST_SCALE, None), *free]
    best = optimize.minimize(
        loss, np.append(1, start), jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    return float(best[0]) / spread, best[1:]


train = partial(train_linear, solve)
