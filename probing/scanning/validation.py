"""Running a learner through a design's trials, and choosing without looking at what scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.objectives import Objective, Predictions
from probing.grouping import group_by
from probing.scanning.design import Design, Round, Trial
from probing.scanning.learners import Learner


@dataclass(frozen=True, eq=False)
class Tuned:
    """The candidate that a round's inner trials prefer."""

    candidate: int
    inner_losses: Floats  # [candidates], summed over the inner trials' rows
    inner: Predictions  # the candidate's, on those rows

    @property
    def inner_loss(self) -> float:
        return float(self.inner_losses[self.candidate])


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for the tested examples, in their order, and each one's loss."""

    predictions: Predictions
    losses: Floats


@dataclass(frozen=True, eq=False)
class Validation:
    rounds: Sequence[Tuned]
    final: Tuned
    by_round: Sequence[HeldOut]
    lowest_losses: Floats  # [1 + shuffles]: on the tested rows, by the luckiest candidate


def validate(
    learner: Learner, design: Design, objective: Objective, shuffles: Sequence[int] = ()
) -> Validation:
    """Each distinct training set is learnt once: two rounds' inner trials often share one."""
    outer = [each.outer for each in design.rounds]
    trials = dict.fromkeys([*outer, *(trial for each in design.rounds for trial in each.inner)])
    parts = design.examples.parts()
    found: dict[Trial, Predictions] = {}
    outer_losses = []
    for train, own in group_by(trials, lambda trial: trial.train).items():
        scored = design.rows(*(trial.held_out for trial in own))
        tested = next((parts[scored] == trial.held_out for trial in own if trial in outer), None)
        losses, label_sets = [], [None] if tested is None else [None, *shuffles]
        for both in learner(design.rows(*train), scored, label_sets):
            if own[0] not in found:
                found |= {trial: some_rows(both, parts[scored] == trial.held_out) for trial in own}
            if tested is not None:
                losses.append(_summed_losses(objective, some_rows(both, tested)))
        if losses:
            outer_losses.append(losses)

    def tune(each: Round) -> Tuned:
        losses = np.sum([_summed_losses(objective, found[trial]) for trial in each.inner], axis=0)
        best = int(losses.argmin())
        return Tuned(best, losses, _joined([_candidate(found[t], best) for t in each.inner]))

    rounds, by_round = [tune(each) for each in design.rounds], []
    for trial, tuned in zip(outer, rounds, strict=True):
        chosen = _candidate(found[trial], tuned.candidate)
        by_round.append(HeldOut(chosen, objective.losses(chosen, tuned.inner)))
    lowest = np.sum(outer_losses, axis=0).min(axis=1)
    return Validation(rounds, tune(design.final), by_round, lowest)


def chosen_by_round(validations: Sequence[Validation]) -> list[Validation]:
    """For each round, the validation (a layer, say) that its inner trials prefer."""
    rounds = range(len(validations[0].rounds))
    losses = [[each.rounds[at].inner_loss for each in validations] for at in rounds]
    return [validations[best] for best in np.argmin(losses, axis=1)]


def held_out(validations: Sequence[Validation], design: Design) -> HeldOut:
    """Every tested example, predicted by the choice of its own round among these validations."""
    chosen = chosen_by_round(validations)
    return in_order([each.by_round[at] for at, each in enumerate(chosen)], design)


def in_order(by_round: Sequence[HeldOut], design: Design) -> HeldOut:
    order: Ints = np.concatenate([design.rows(r.outer.held_out) for r in design.rounds]).argsort()
    joined = _joined([each.predictions for each in by_round])
    return HeldOut(
        some_rows(joined, order), np.concatenate([each.losses for each in by_round])[order]
    )


def p_value(validations: Sequence[Validation], prior: Validation) -> float:
    """How often shuffled labels gain as much on the prior, by their own best layer and strength.

    Taking the best on both sides is what allows for the choice. A tie counts against the labels.
    """
    gains = prior.lowest_losses - np.min([each.lowest_losses for each in validations], axis=0)
    rounding = 1e-6 * abs(prior.lowest_losses[0])
    return float(np.mean(gains >= gains[0] - rounding))


def _summed_losses(objective: Objective, predictions: Predictions) -> Floats:
    with np.errstate(all="ignore"):
        sums = objective.losses(predictions, predictions).sum(-1)
    return np.where(np.isfinite(sums), sums, np.inf)


def some_rows(predictions: Predictions, chosen: np.ndarray) -> Predictions:
    return Predictions(predictions.outputs[..., chosen, :], predictions.labels[chosen])


def _candidate(predictions: Predictions, at: int) -> Predictions:
    return Predictions(predictions.outputs[at].copy(), predictions.labels)


def _joined(parts: Sequence[Predictions]) -> Predictions:
    outputs, labels = zip(*((each.outputs, each.labels) for each in parts), strict=True)
    return Predictions(np.concatenate(outputs), np.concatenate(labels))
