"""Running a learner through a design's trials, and choosing without looking at what scores."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.objectives import Objective, Outputs, Predictions
from probing.engine.design import Design, Round, Trial
from probing.engine.learners import Learner
from probing.files import publish
from probing.grouping import group_by

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Validation:
    """A learner's held-out predictions, made by the candidate that each round prefers."""

    inner_losses: Floats  # [rounds + 1, candidates], summed over rows; the final round is last
    candidates: Ints  # [rounds + 1]: the choices
    converged: Any  # [candidates]: whether it did so in every trial
    outputs: Outputs  # [tested, K]
    losses: Floats  # [tested]
    dev_outputs: Outputs  # the final choice's, on the rows that chose it
    dev_losses: Floats
    replicates: Floats  # [folds - 1, tested]: the losses of probes that each lacked one more fold
    shorter: Floats  # [tested]: the mean loss of such probes, at the choice of the row's own round
    evidence: Floats = field(default_factory=lambda: np.zeros(0))  # of the test of its vectors
    limit: Floats = field(default_factory=lambda: np.zeros(0))  # a `Limit`, with inf for None

    @property
    def best_losses(self) -> Floats:
        """The inner loss of each round's choice."""
        return self.inner_losses[np.arange(len(self.candidates)), self.candidates]

    def save(self, path: Path) -> None:
        with publish(path) as file:
            np.savez(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Return what `save` stored, unless it is missing or damaged. A zip file has checksums."""
        if not path.exists():
            return None
        try:
            with np.load(path) as arrays:
                return cls(**arrays)
        except Exception as error:  # a damaged file raises whatever its reader stumbles on
            log.warning("%s is damaged, and is made again (%s)", path, type(error).__name__)
            return None


def validate(learner: Learner, design: Design, objective: Objective) -> Validation:
    """Run every trial. Each training set is learnt once, though two rounds' trials may share it."""
    rounds = (*design.rounds, design.final)
    trials = [*(each.outer for each in design.rounds), *(t for each in rounds for t in each.inner)]
    parts, labels = design.examples.parts(), design.examples.labels
    found: dict[Trial, Predictions] = {}
    converged = []
    for train, own in group_by(dict.fromkeys(trials), lambda trial: trial.train).items():
        scored = design.rows(*(trial.held_out for trial in own))
        outputs, finished = learner(design.rows(*train), scored)
        converged.append(finished)
        for trial in own:
            rows = parts[scored] == trial.held_out
            found[trial] = Predictions(outputs[:, rows], labels[scored][rows])
    with np.errstate(all="ignore"):  # a probe that diverged is recorded as such
        inner = {t: objective.losses(found[t], found[t]) for each in rounds for t in each.inner}
    sums = np.array([sum(inner[trial].sum(-1) for trial in each.inner) for each in rounds])
    sums = np.where(np.isfinite(sums), sums, np.inf)
    sound = np.all(converged, axis=0)
    choices = np.where(sound | ~sound.any(), sums, np.inf).argmin(1)

    def on_dev(each: Round, choice: int) -> Predictions:
        outputs = _in_order(design, each.inner, [found[t].outputs[choice] for t in each.inner])
        return Predictions(outputs, labels[design.rows(*(t.held_out for t in each.inner))])

    def losses_of(trial: Trial, choice: int, dev: Predictions) -> Floats:
        own = Predictions(found[trial].outputs[choice], found[trial].labels)
        return objective.losses(own, dev)

    outer, tested, losses, shorter = [each.outer for each in design.rounds], [], [], []
    for each, choice in zip(design.rounds, choices, strict=False):
        dev = on_dev(each, choice)
        tested.append(found[each.outer].outputs[choice])
        losses.append(losses_of(each.outer, choice, dev))
        fewer = [t for t in inner if t.held_out == each.outer.held_out and t != each.outer]
        shorter.append(np.mean([losses_of(t, choice, dev) for t in fewer or [each.outer]], 0))
    replicates = defaultdict(list)  # a fold is predicted by an inner trial of each other round
    for each, choice in zip(design.rounds, choices, strict=False):
        for trial in each.inner if len(outer) > 1 else ():
            replicates[trial.held_out].append(inner[trial][choice])
    by_trial = zip(*(replicates[each.held_out] for each in outer), strict=True)
    final = design.final
    return Validation(
        *(sums, choices, sound, _in_order(design, outer, tested), _in_order(design, outer, losses)),
        dev_outputs=on_dev(final, choices[-1]).outputs,
        dev_losses=_in_order(design, final.inner, [inner[t][choices[-1]] for t in final.inner]),
        replicates=np.array([_in_order(design, outer, r) for r in by_trial]),
        shorter=_in_order(design, outer, shorter),
    )


def choose(validations: Sequence[Validation], design: Design) -> tuple[Ints, Validation]:
    """Return the number of the validation that each round prefers, and what those predict."""
    chosen = np.argmin([each.best_losses for each in validations], axis=0)
    return chosen, joined([validations[number] for number in chosen], design)


def joined(by_round: Sequence[Validation], design: Design) -> Validation:
    """Return the last validation, with each round's rows predicted by that round's own."""
    final = by_round[-1]
    outputs, losses, shorter = final.outputs.copy(), final.losses.copy(), final.shorter.copy()
    replicates = final.replicates.copy()
    for at, own in enumerate(by_round[:-1]):
        rows = design.round_of == at
        outputs[rows], losses[rows] = own.outputs[rows], own.losses[rows]
        shorter[rows] = own.shorter[rows]
        if len(replicates):
            replicates[:, rows] = own.replicates[:, rows]
    return replace(final, outputs=outputs, losses=losses, replicates=replicates, shorter=shorter)


def _in_order(design: Design, trials: Sequence[Trial], by_trial: Sequence[Any]) -> Any:
    """Join what these trials gave for their held-out examples, in the examples' order."""
    order = np.concatenate([design.rows(trial.held_out) for trial in trials]).argsort()
    return np.concatenate(by_trial)[order]
