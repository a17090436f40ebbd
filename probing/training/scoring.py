"""From probes to their outputs, and from those to scores, kept by block for the intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from probing.examples import Floats, Ints
from probing.measures import MEASURES
from probing.measures.by_class import confusion
from probing.objectives import OBJECTIVES, Objective, Outputs, Predictions
from probing.spec import Fit, Scores, Statistic, Truth
from probing.tasks import TASKS
from probing.training.tables import BATCH_ROWS, Table
from probing.training.views import View, Views

MOST_OUTPUTS = 2**24  # held at once, unless one probe has more


class Candidate(NamedTuple):
    fit: Fit
    forward: Callable[[Tensor], Tensor]


def predict(candidates: Sequence[Candidate], views: Views, examples: Ints) -> Iterator[Outputs]:
    """Each candidate's outputs [n, K]. Those that read one table have it gathered once."""
    size = max(1, MOST_OUTPUTS // (len(examples) * len(views.examples.classes)))
    for start in range(0, len(candidates), size):
        some = [(views[fit], forward) for fit, forward in candidates[start : start + size]]
        parts: list[list[Tensor]] = [[] for _ in some]
        with torch.no_grad():
            for batch in views.tensor(examples).split(BATCH_ROWS):
                gathered: dict[Table, Tensor] = {}
                for (view, forward), outputs in zip(some, parts, strict=True):
                    if view.inputs not in gathered:
                        gathered[view.inputs] = view.inputs[batch]
                    outputs.append(forward(gathered[view.inputs]))
        yield from (
            view.decode(torch.cat(p) if p[1:] else p[0])
            for (view, _), p in zip(some, parts, strict=True)
        )


def dev_scores(candidates: Sequence[Candidate], views: Views) -> list[Scores]:
    dev = views.stage.dev
    found = zip(candidates, predict(candidates, views, dev), strict=True)
    return [_scores(views, views[each.fit], dev, outputs, outputs) for each, outputs in found]


def final_scores(candidates: Sequence[Candidate], views: Views) -> list[tuple[Scores, Scores]]:
    """On dev and on test. Fits that are no controls get the further scores on test."""
    dev, test, found = views.stage.dev, views.stage.test, []
    outputs = predict(candidates, views, dev), predict(candidates, views, test)
    for (fit, _), on_dev, on_test in zip(candidates, *outputs, strict=True):
        view = views[fit]
        scores = _scores(views, view, test, on_test, on_dev)
        if not (TASKS[fit.task].is_control or TASKS[fit.task].online):
            scored = Predictions(on_test, view.labels[test])
            scores = with_statistics(scores, view.objective, scored, views.examples.blocks(test))
        found.append((_scores(views, view, dev, on_dev, on_dev), scores))
    return found


def block_scores(
    objective: Objective, scored: Predictions, losses: Floats, prior_losses: Floats, blocks: Ints
) -> Scores:
    hits = objective.hits(scored)
    return Scores(
        loss_sums=_rounded(np.bincount(blocks, losses)),
        hits=() if hits is None else tuple(np.bincount(blocks, hits).astype(int).tolist()),
        words=tuple(np.bincount(blocks).tolist()),
        prior_sums=_rounded(np.bincount(blocks, prior_losses)),
    )


def with_statistics(
    scores: Scores, objective: Objective, scored: Predictions, blocks: Ints
) -> Scores:
    if not np.isfinite(scored.outputs).all():
        return scores
    computed = {
        name: measure.compute(scored, blocks)
        for name, measure in MEASURES.items()
        # By class, since an objective that was pickled comes back as another object.
        if measure.compute
        and type(OBJECTIVES.get(measure.objective or "", objective)) is type(objective)
    }
    statistics = tuple(
        Statistic(name, found.value, _rounded(found.left_out), found.support, found.interval)
        for name, found in computed.items()
        if found
    )
    return replace(
        scores, statistics=statistics, confusion=confusion(scored) if scores.hits else ()
    )


def _scores(views: Views, view: View, examples: Ints, outputs: Outputs, on_dev: Outputs) -> Scores:
    objective, labels, dev_labels = (
        view.objective,
        view.labels[examples],
        view.labels[views.stage.dev],
    )
    scored = Predictions(outputs, labels)
    priors = (constant(view.prior, each) for each in (labels, dev_labels))
    with np.errstate(all="ignore"):  # a probe that diverged is recorded as such
        losses = objective.losses(scored, Predictions(on_dev, dev_labels))
        blocks = views.examples.blocks(examples)
        scores = block_scores(objective, scored, losses, objective.losses(*priors), blocks)
        truth = None if view.truth is None else _truth(view.truth[examples], outputs)
    hits, unseen = objective.hits(scored), views.unseen[examples]
    unseen_hits = 0 if hits is None else int(hits[unseen].sum())
    return replace(scores, unseen_hits=unseen_hits, unseen_words=int(unseen.sum()), truth=truth)


def constant(outputs: Floats, labels: np.ndarray) -> Predictions:
    """The same outputs for every example."""
    return Predictions(np.broadcast_to(outputs, (len(labels), len(outputs))), labels)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    # float32 outputs carry seven digits; more would only bloat the result files.
    return tuple(float(f"{value:.7g}") for value in values.tolist())


def _truth(posterior: Floats, logits: Outputs) -> Truth:
    # KL(p || q) = H(p, q) - H(p), averaged over the inputs; p(Y) is the mean of p(Y|X).
    cross = -float((posterior * special.log_softmax(logits, 1)).sum(1).mean())
    conditional = float(special.entr(posterior).sum(1).mean())
    return Truth(float(special.entr(posterior.mean(0)).sum()), conditional, cross - conditional)
