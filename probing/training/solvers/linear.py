"""What the solved probes share: all fits on one table go to their solver together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import linear

from probing.grouping import group_by
from probing.spec import Fit
from probing.training.outcome import Outcome, Session
from probing.training.scoring import Candidate, final_scores
from probing.training.tables import Table
from probing.training.views import Views


@dataclass(frozen=True)
class Problem:
    """L sets of labels on the same n rows, each to be solved at S strengths."""

    table: Table
    examples: Tensor  # [n]
    targets: Tensor  # [L, n], or [L, n, K] for numbers
    outputs: int  # K
    strengths: Sequence[float]  # rising


Solution = tuple[Tensor, Tensor]  # weights [L, S, K, width] and biases [L, S, K]


def train_linear(
    solve: Callable[[Problem], Solution], fits: Sequence[Fit], views: Views, session: Session
) -> list[Outcome]:
    train, solved = views.tensor(views.stage.train), {}
    seen = [views[fit] for fit in fits]
    for table, own in group_by(range(len(fits)), lambda at: seen[at].inputs).items():
        label_sets = list(dict.fromkeys(seen[at] for at in own))
        strengths = sorted({fits[at].probe.strength or 0.0 for at in own})
        targets = torch.stack([view.targets[train] for view in label_sets])
        with torch.inference_mode():
            weights, biases = solve(Problem(table, train, targets, len(seen[0].prior), strengths))
        set_of = {view: at for at, view in enumerate(label_sets)}
        each = list(zip(weights.flatten(0, 1).unbind(), biases.flatten(0, 1).unbind(), strict=True))
        for at in own:
            place = set_of[seen[at]] * len(strengths) + strengths.index(
                fits[at].probe.strength or 0.0
            )
            solved[at] = dict(zip(("0.weight", "0.bias"), each[place], strict=True))

    found = [solved[at] for at in range(len(fits))]
    if not len(views.stage.test):
        return [Outcome("solved", weights) for weights in found]
    candidates = [
        Candidate(fit, forward(weights)) for fit, weights in zip(fits, found, strict=True)
    ]
    return [
        Outcome("solved", weights if session.keep_weights else {}, *scores)
        for weights, scores in zip(found, final_scores(candidates, views), strict=True)
    ]


def forward(weights: dict[str, Tensor]) -> Callable[[Tensor], Tensor]:
    return partial(linear, weight=weights["0.weight"], bias=weights["0.bias"])
