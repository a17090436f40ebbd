"""What the solved probes share: all fits on one table go to their solver together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from probing.core.records import Stop
from probing.core.spec import Fit
from probing.grouping import group_by
from probing.training.inputs import Table
from probing.training.outcome import Outcome, Session
from probing.training.scoring import Candidate, final_scores
from probing.training.views import Views


@dataclass(frozen=True)
class Problem:
    """L sets of labels on the same n rows, each to be solved at S strengths."""

    table: Table
    examples: Tensor  # [n]
    targets: Tensor  # [L, n], or [L, n, K] for numbers and for several labels an example
    outputs: int  # K
    strengths: Sequence[float]  # rising

    @property
    def has_label_columns(self) -> bool:
        return self.targets.ndim == 3


class Solution(NamedTuple):
    """A linear probe for each set of labels and each strength of a `Problem`."""

    weights: Tensor  # [L, S, K, width]
    biases: Tensor  # [L, S, K]
    converged: Tensor | None = None  # [L, S], from a solver that iterates


def train_linear(
    solve: Callable[[Problem], Solution], fits: Sequence[Fit], views: Views, session: Session
) -> list[Outcome]:
    train, solved = views.tensor(views.stage.train), {}
    stops: list[Stop] = ["solved"] * len(fits)
    seen = [views[fit] for fit in fits]
    for table, own in group_by(range(len(fits)), lambda at: seen[at].inputs).items():
        label_sets = list(dict.fromkeys(seen[at] for at in own))
        strengths = sorted({fits[at].probe.strength or 0.0 for at in own})
        targets = torch.stack([view.targets[train] for view in label_sets])
        problem = Problem(table, train, targets, len(seen[0].prior), strengths)
        with torch.inference_mode():
            weights, biases, converged = solve(problem)
        finite = weights.isfinite().flatten(2).all(2) & biases.isfinite().all(2)
        finished = (finite if converged is None else finite & converged).flatten().tolist()
        set_of = {view: at for at, view in enumerate(label_sets)}
        each = list(zip(weights.flatten(0, 1).unbind(), biases.flatten(0, 1).unbind(), strict=True))
        for at in own:
            strength = strengths.index(fits[at].probe.strength or 0.0)
            place = set_of[seen[at]] * len(strengths) + strength
            solved[at] = dict(zip(("0.weight", "0.bias"), each[place], strict=True))
            if not finished[place]:
                stops[at] = "unconverged"

    found = [solved[at] for at in range(len(fits))]
    if not len(views.stage.test):
        return [Outcome(stop, weights) for stop, weights in zip(stops, found, strict=True)]
    candidates = [
        Candidate(fit, forward(weights)) for fit, weights in zip(fits, found, strict=True)
    ]
    return [
        Outcome(stop, weights if session.keep_weights else {}, *scores)
        for stop, weights, scores in zip(stops, found, final_scores(candidates, views), strict=True)
    ]


def forward(weights: dict[str, Tensor]) -> Callable[[Tensor], Tensor]:
    return partial(linear, weight=weights["0.weight"], bias=weights["0.bias"])
