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
from probing.engine.calibration import Line, calibrated
from probing.engine.design import Design, Round, Trial
from probing.engine.learners import Learner, Task
from probing.files import publish
from probing.grouping import group_by

_RISES = 2  # of every round's loss in a row, after which a path may end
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
    # [rounds + 1, 2]: the slope and shift that made log odds of each choice's outputs, if needed.
    calibration: Floats = field(default_factory=lambda: np.zeros(0))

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


class _Trials:
    """The predictions of every trial of a design, by the candidates that some round prefers."""

    def __init__(self, learner: Learner, design: Design, objective: Objective) -> None:
        rounds = (*design.rounds, design.final)
        inner = dict.fromkeys(trial for each in rounds for trial in each.inner)
        trials = dict.fromkeys([*(each.outer for each in design.rounds), *inner])
        # Each training set is learnt once, though two rounds' trials may share it.
        by_set = group_by(trials, lambda trial: trial.train)
        tasks = [
            Task(design.rows(*train), design.rows(*(trial.held_out for trial in own)))
            for train, own in by_set.items()
        ]
        parts, labels = design.examples.parts(), design.examples.labels
        places = {
            trial: (at, np.flatnonzero(parts[task.scored] == trial.held_out))
            for at, (task, own) in enumerate(zip(tasks, by_set.values(), strict=True))
            for trial in own
        }
        true = {trial: labels[tasks[at].scored[rows]] for trial, (at, rows) in places.items()}
        self.found: dict[int, dict[Trial, Predictions]] = {}
        self.losses: list[dict[Trial, Floats]] = []
        self.calibrations: list[list[Line]] = []  # by candidate, then by round
        self.sums, self.converged = np.zeros((len(rounds), 0)), np.zeros(0, bool)
        for candidate, step in enumerate(learner(tasks)):
            found = {
                t: Predictions(step.outputs[at][rows], true[t]) for t, (at, rows) in places.items()
            }
            if step.is_raw:
                found, lines = calibrated(found, rounds)
                self.calibrations.append(lines)
            with np.errstate(all="ignore"):  # a probe that diverged is recorded as such
                losses = {trial: objective.losses(found[trial], found[trial]) for trial in inner}
            sums = np.array([sum(losses[trial].sum() for trial in each.inner) for each in rounds])
            self.losses.append(losses)
            self.sums = np.column_stack([self.sums, np.where(np.isfinite(sums), sums, np.inf)])
            self.converged = np.append(self.converged, step.converged)
            self.found[candidate] = found
            self.found = {at: self.found[at] for at in {0, *self.choices.tolist()}}
            if step.may_end and self._rises(step.alike):
                break

    @property
    def choices(self) -> Ints:
        """The candidate that each round prefers. If none has a finite loss, it is the first."""
        sound = self.converged
        return np.asarray(np.where(sound | ~sound.any(), self.sums, np.inf).argmin(1))

    def _rises(self, alike: int) -> bool:
        steps = np.diff(self.sums.reshape(len(self.sums), -1, alike).min(2))[:, -_RISES:]
        return steps.shape[1] == _RISES and bool((steps > 0).all())


def validate(learner: Learner, design: Design, objective: Objective) -> Validation:
    """Run every trial, and keep the predictions of the candidate that each round prefers."""
    trials, labels = _Trials(learner, design, objective), design.examples.labels
    found, inner, choices = trials.found, trials.losses, trials.choices

    def on_dev(each: Round, choice: int) -> Predictions:
        outputs = _in_order(design, each.inner, [found[choice][t].outputs for t in each.inner])
        return Predictions(outputs, labels[design.rows(*(t.held_out for t in each.inner))])

    outer, tested, losses, shorter = [each.outer for each in design.rounds], [], [], []
    for each, choice in zip(design.rounds, choices, strict=False):
        dev = on_dev(each, choice)
        tested.append(found[choice][each.outer].outputs)
        losses.append(objective.losses(found[choice][each.outer], dev))
        fewer = [t for t in inner[0] if t.held_out == each.outer.held_out and t != each.outer]
        own = [objective.losses(found[choice][trial], dev) for trial in fewer]
        shorter.append(np.mean(own or losses[-1:], 0))
    replicates = defaultdict(list)  # a fold is predicted by an inner trial of each other round
    for each, choice in zip(design.rounds, choices, strict=False):
        for trial in each.inner if len(outer) > 1 else ():
            replicates[trial.held_out].append(inner[choice][trial])
    by_trial = zip(*(replicates[each.held_out] for each in outer), strict=True)
    final, lines = design.final, trials.calibrations
    return Validation(
        *(trials.sums, choices, trials.converged),
        outputs=_in_order(design, outer, tested),
        losses=_in_order(design, outer, losses),
        dev_outputs=on_dev(final, choices[-1]).outputs,
        dev_losses=_in_order(design, final.inner, [inner[choices[-1]][t] for t in final.inner]),
        replicates=np.array([_in_order(design, outer, r) for r in by_trial]),
        shorter=_in_order(design, outer, shorter),
        calibration=np.array([lines[c][at] for at, c in enumerate(choices) if lines]),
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
