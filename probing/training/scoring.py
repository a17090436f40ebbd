"""Runs probes and scores their outputs. Scores are kept by block, for the intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor

from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.measures import MEASURES, SMALL
from probing.core.measures.by_class import confusion
from probing.core.measures.thresholds import threshold_gain
from probing.core.measures.trees import parses
from probing.core.objectives import OBJECTIVES, Objective, Outputs, Predictions
from probing.core.objectives.numbering import left_out_of_f1
from probing.core.permutation import SHUFFLES, Shuffling, p_value, prediction_evidence
from probing.core.records import Scores, SplitSummary, Statistic, Summary, Truth
from probing.core.solvers import is_stepped
from probing.core.spec import Data, Fit
from probing.core.tasks import TASKS
from probing.training.inputs import Table, rows_at_once
from probing.training.probes import make_network
from probing.training.views import View, Views

MOST_OUTPUTS = 2**24  # held at once, unless one probe has more
_CLEAR = 0.001  # a p-value that stays significant when it is corrected for many layers or models
_DOMINANT = 0.05  # nats by which one example must move the information to be named


class Candidate(NamedTuple):
    fit: Fit
    forward: Callable[[Tensor], Tensor]
    dev: Scores | None = None  # if they are known already


def forward_of(fit: Fit, weights: dict[str, Tensor], views: Views) -> Callable[[Tensor], Tensor]:
    """Return the probe with these weights as a function. One that diverged has none: NaN."""
    width, outputs = views[fit].inputs.width, len(views.examples.classes)
    if not weights:
        return lambda rows: rows.new_full((len(rows), outputs), torch.nan)
    if not is_stepped(fit):
        weight, bias = (weights[name].to(views.device) for name in ("0.weight", "0.bias"))
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    network = make_network(fit, width, outputs).to(views.device)
    network.load_state_dict(weights)
    return network.eval()


def predict(candidates: Sequence[Candidate], views: Views, examples: Ints) -> Iterator[Outputs]:
    """Yield each candidate's outputs [n, K]. A table that several read is gathered once."""
    size = max(1, MOST_OUTPUTS // (len(examples) * len(views.examples.classes)))
    for start in range(0, len(candidates), size):
        some = [(views[each.fit], each.forward) for each in candidates[start : start + size]]
        parts: list[list[Tensor]] = [[] for _ in some]
        with torch.no_grad():
            rows = min(map(rows_at_once, {view.inputs for view, _ in some}))
            for batch in views.tensor(examples).split(rows):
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
    """Score each candidate on dev and on test. Only test gets the further measures."""
    dev, test, found = views.stage.dev, views.stage.test, []
    outputs = predict(candidates, views, dev), predict(candidates, views, test)
    for (fit, _, known), on_dev, on_test in zip(candidates, *outputs, strict=True):
        view, task, examples = views[fit], TASKS[fit.task], views.examples
        scores = _scores(views, view, test, on_test, on_dev)
        if not task.online and (view.objective.scores_controls or not task.is_control):
            scored = Predictions(
                on_test, view.labels[test], left_out_of_f1(fit.data, examples.classes)
            )
            if fit.data.tested_on and fit.task == "probing":
                scored = knowing_training(view.objective, scored, view.labels[views.stage.train])
                at_home = Predictions(on_dev, view.labels[dev])
                gain = threshold_gain(view.objective, scored, at_home)
                scores = replace(scores, threshold_gain=gain)
            scores = with_statistics(scores, view.objective, scored, examples.blocks(test))
            if fit.task == "probing":
                scores = with_test(scores, fit, examples, test, scored)
                if needs_limit(scores, fit):
                    scores = replace(scores, limit=views.limit(fit))
            if examples.spellings and fit.task == "probing" and scores.statistics:
                words = [examples.spellings[row] for row in examples.rows[test, 0].tolist()]
                scores = replace(scores, parses=parses(scored, words))
        found.append((known or _scores(views, view, dev, on_dev, on_dev), scores))
    return found


def knowing_training(objective: Objective, scored: Predictions, train: Labels) -> Predictions:
    """Return predictions of other data, with their classes that these training labels lack."""
    if objective.scales_labels or objective.of_sentences:
        return scored
    here, there = (
        np.unique(labels) if objective.exclusive else np.flatnonzero(labels.any(0))
        for labels in (train, scored.labels)
    )
    return replace(scored, untrained=tuple(np.setdiff1d(there, here).tolist()))


def summary_of(data: Data, examples: Examples) -> Summary:
    """Summarise the examples, with the scores of guesses that read no vector."""
    objective, ignored = OBJECTIVES[data.objective], left_out_of_f1(data, examples.classes)
    summary, train = objective.summary(examples), examples.labels[examples.splits["train"]]
    prior = objective.prior(train, len(examples.classes))

    def with_rivals(part: SplitSummary, chosen: Ints) -> SplitSummary:
        rivals = tuple(
            (name, each.name, round(each.value, 7))
            for name, scored in objective.rivals(prior, examples.labels[chosen]).items()
            for each in statistics_of(
                objective, replace(scored, f1_without=ignored), examples.blocks(chosen)
            )
        )
        least = objective.least_constant_loss(examples.labels[chosen])
        return replace(part, rivals=rivals, least_constant_loss=least and round(least, 7))

    dev, test = examples.numbers("dev"), examples.numbers("test")
    return replace(summary, dev=with_rivals(summary.dev, dev), test=with_rivals(summary.test, test))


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
    statistics = statistics_of(objective, scored, blocks)
    return replace(
        scores, statistics=statistics, confusion=confusion(scored) if scores.hits else ()
    )


def with_test(
    scores: Scores, fit: Fit, examples: Examples, tested: Ints, scored: Predictions
) -> Scores:
    """Add the p-value of one probe's predictions on rows that it was not trained on."""
    if not np.isfinite(scored.outputs).all():
        return scores
    return replace(scores, p_value=p_value([evidence_of(fit, examples, tested, scored)]))


def evidence_of(fit: Fit, examples: Examples, tested: Ints, scored: Predictions) -> Floats:
    """Return how well the predictions agree with the true labels, and with each shuffle."""
    plan = Shuffling.of(examples, tested, fit.shuffles or SHUFFLES, fit.data.split_seed)
    fresh = scored.of_rows(tested.searchsorted(plan.rows))
    return prediction_evidence(OBJECTIVES[fit.data.objective], fresh, plan)


def has_one_vector_a_row(fit: Fit) -> bool:
    vectors, of_trees = fit.representation, OBJECTIVES[fit.data.objective].of_sentences
    return not (vectors.by_token or vectors.mix or of_trees)


def needs_limit(scores: Scores, fit: Fit) -> bool:
    """Return whether so little was found that a verdict must say how much could be there."""
    if scores.p_value is None or not has_one_vector_a_row(fit):
        return False
    information = (sum(scores.prior_sums) - sum(scores.loss_sums)) / sum(scores.words)
    return scores.p_value > _CLEAR or information < SMALL


def with_dominant(scores: Scores, gains: Floats, examples: Examples, tested: Ints) -> Scores:
    """Name the example, if any, whose gain over the prior lies further out than all others'."""
    if len(gains) < 2 or not np.isfinite(gains).all():
        return scores
    distances = np.abs(gains - np.median(gains))
    if (most := distances.max()) < max(distances.sum() / 2, _DOMINANT * len(gains)):
        return scores
    at = int(np.flatnonzero(distances == most)[0])
    without = round(float(np.delete(gains, at).mean()), 5)
    row = -1 if examples.given_rows is None else int(examples.given_rows[tested[at]])
    return replace(scores, dominant=(row, without))


def statistics_of(objective: Objective, scored: Predictions, blocks: Ints) -> tuple[Statistic, ...]:
    return tuple(
        Statistic(name, found.value, _rounded(found.left_out), found.support, found.interval)
        for name, measure in MEASURES.items()
        if measure.compute
        and measure.suits(objective)
        and measure.of_items == (scored.items is not None)
        and (found := measure.compute(scored, blocks))
    )


def _scores(views: Views, view: View, examples: Ints, outputs: Outputs, on_dev: Outputs) -> Scores:
    objective, labels, dev_labels = (
        view.objective,
        view.labels[examples],
        view.labels[views.stage.dev],
    )
    scored = Predictions(outputs, labels)
    with np.errstate(all="ignore"):  # a probe that diverged is recorded as such
        losses = objective.losses(scored, Predictions(on_dev, dev_labels))
        blocks = views.examples.blocks(examples)
        priors = objective.prior_losses(view.prior, labels, dev_labels)
        scores = block_scores(objective, scored, losses, priors, blocks)
        if examples is views.stage.test:
            scores = with_dominant(scores, priors - losses, views.examples, examples)
        truth = None if view.truth is None else _truth(view.truth[examples], outputs)
    hits, unseen = objective.hits(scored), views.unseen[examples]
    unseen_hits = 0 if hits is None else int(hits[unseen].sum())
    return replace(scores, unseen_hits=unseen_hits, unseen_words=int(unseen.sum()), truth=truth)


def _rounded(values: np.ndarray) -> tuple[float, ...]:
    # float32 outputs carry seven digits; more would only bloat the result files.
    return tuple(float(f"{value:.7g}") for value in values.tolist())


def _truth(posterior: Floats, logits: Outputs) -> Truth:
    # KL(p || q) = H(p, q) - H(p), averaged over the inputs; p(Y) is the mean of p(Y|X).
    cross = -float((posterior * special.log_softmax(logits, 1)).sum(1).mean())
    conditional = float(special.entr(posterior).sum(1).mean())
    return Truth(float(special.entr(posterior.mean(0)).sum()), conditional, cross - conditional)
