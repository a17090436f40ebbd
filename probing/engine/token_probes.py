"""A linear probe that is trained on tokens, and scored on whole texts.

Each training token has the label of its text. A text's score combines those of all its tokens, by
each of the probe's windows in turn, so the strength and the window are chosen together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from probing.core.controls import CONTROLS
from probing.core.examples import Floats, Ints
from probing.core.objectives import OBJECTIVES, Outputs
from probing.core.spec import Fit, Representation
from probing.core.windows import combined
from probing.encoders.vectors import Held, Tokens
from probing.engine.learners import Probes, Step, Task
from probing.training.options import TrainerOptions
from probing.training.trained import TrainedProbe
from probing.training.workload import Workload


@dataclass(frozen=True, eq=False)
class TokenProbes:
    """A learner like `Probes`. Its `fits` have each window in turn, for one strength after another.

    Its outputs are standardised over the training texts, and are not yet log odds.
    """

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions

    def __call__(self, tasks: Sequence[Task]) -> Iterator[Step]:
        for step in self._of_tokens([*map(self._by_token, tasks)]):
            for at, window in enumerate(self._windows, 1):
                outputs = [
                    self._of_texts(*pair, window) for pair in zip(step.outputs, tasks, strict=True)
                ]
                may_end = step.may_end and at == len(self._windows)
                yield Step(outputs, step.converged, may_end, len(self._windows), is_raw=True)

    def trained(self, candidate: int, train: Ints) -> TrainedProbe:
        """Return one candidate, with its scores standardised as they were in its validation."""
        inner = self._of_tokens.trained(candidate // len(self._windows), self._trained_on(train))
        return self._standardised(inner, candidate, train)

    def of_rounds(self, chosen: Sequence[int], trains: Sequence[Ints]) -> list[TrainedProbe | None]:
        strengths = [candidate // len(self._windows) for candidate in chosen]
        found = self._of_tokens.of_rounds(strengths, [*map(self._trained_on, trains)])
        return [
            None if inner is None else self._standardised(inner, candidate, train)
            for inner, candidate, train in zip(found, chosen, trains, strict=True)
        ]

    def _standardised(self, inner: TrainedProbe, candidate: int, train: Ints) -> TrainedProbe:
        probe = self._as_whole(inner, self.fits[candidate])
        scores = np.diff(probe.outputs(self._tokens[train]))[:, 0]
        spread = float(scores.std()) or 1.0
        probe.rescale(1 / spread, -float(scores.mean()) / spread)
        return probe

    def directions(self, controls: Sequence[Fit], train: Ints) -> Iterator[Floats]:
        return self._of_tokens.directions(self._controls(controls), self._trained_on(train))

    def of_controls(self, tasks: Sequence[Task], fits: Sequence[Sequence[Fit]]) -> list[Outputs]:
        """Return the outputs [controls, scored, 2] of each task's `fits`."""
        found = self._of_tokens.of_controls(
            [*map(self._by_token, tasks)], [*map(self._controls, fits)]
        )
        return [
            np.stack([self._of_texts(each, task, own[0].probe.windows[0]) for each in outputs])
            for outputs, task, own in zip(found, tasks, fits, strict=True)
        ]

    def on_other_rows(self, train: Ints, vectors: Sequence[Held]) -> Iterator[list[Outputs]]:
        """Yield each candidate's outputs for these sets of texts, unless it diverged."""
        inner = replace(self._of_tokens, fits=self._controls(self.fits))
        for probe in inner.each_trained(self._trained_on(train)):
            whole = self._as_whole(probe, self.fits[0])
            yield [whole.outputs(each) for each in vectors]

    @cached_property
    def _windows(self) -> list[int]:
        return list(dict.fromkeys(fit.probe.windows[0] for fit in self.fits))

    @cached_property
    def _tokens(self) -> Tokens:
        """The tokens of each example."""
        held = self.workload.vectors[self.fits[0].representation]
        assert isinstance(held, Tokens)
        return held[self.workload.examples.rows]

    @cached_property
    def _owner(self) -> Ints:
        """The example of each token. Tokens are numbered in the order of their examples."""
        return np.repeat(np.arange(len(self._tokens)), self._tokens.counts[:, 0])

    @cached_property
    def _marked(self) -> NDArray[np.bool_]:
        marked, tokens = self.workload.marked, self._tokens
        if marked is None:
            return np.ones(len(self._owner), bool)
        # A truncated text has lost its last tokens.
        return np.concatenate([own[:n] for own, n in zip(marked, tokens.counts[:, 0], strict=True)])

    @cached_property
    def _of_tokens(self) -> Probes:
        """The learner of plain linear probes, for which each token is an example."""
        examples, tokens, owner = self.workload.examples, self._tokens, self._owner
        first = np.append(0, tokens.counts[:, 0].cumsum())
        by_token = replace(
            examples,
            labels=examples.labels[owner],
            rows=tokens.places()[:, None],
            sentences=examples.sentences[owner],
            splits={
                name: slice(int(first[part.start]), int(first[part.stop]))
                for name, part in examples.splits.items()
            },
            folds=None if examples.folds is None else examples.folds[owner],
            fresh=None,
            given_rows=None,
        )
        fits = [*map(_on_tokens, self.fits[:: len(self._windows)])]
        return Probes(
            fits, Workload(by_token, {fits[0].representation: tokens.vectors}), self.options
        )

    def _controls(self, fits: Sequence[Fit]) -> list[Fit]:
        """Return these fits for tokens, which take the labels that were drawn for their texts."""
        examples, drawn = self.workload.examples, self._of_tokens.workload.drawn
        for fit in fits:
            unit, seed = str(fit.unit), fit.task_seed or 0
            labels = CONTROLS[unit].labels(examples, OBJECTIVES[fit.data.objective], seed)
            drawn[unit, seed] = labels[self._owner]
        return [*map(_on_tokens, fits)]

    def _trained_on(self, texts: Ints) -> Ints:
        return np.flatnonzero(np.isin(self._owner, texts) & self._marked)

    def _by_token(self, task: Task) -> Task:
        """Return the task for tokens. All are scored, as the training texts set the scale."""
        return Task(self._trained_on(task.train), np.arange(len(self._owner)))

    def _of_texts(self, logits: Outputs, task: Task, window: int) -> Outputs:
        odds = logits[:, 1].astype(np.float64) - logits[:, 0]
        scores = combined(odds, self._tokens.counts[:, 0], window)
        known = scores[task.train]
        standard = (scores[task.scored] - known.mean()) / (known.std() or 1)
        return np.asarray(np.outer(standard, [-0.5, 0.5]))

    def _as_whole(self, inner: TrainedProbe, fit: Fit) -> TrainedProbe:
        beside = dict(inner.named_buffers(recurse=False))
        return TrainedProbe.of(
            fit, inner.features, inner.classes, inner.network.state_dict(), beside
        )


def _on_tokens(fit: Fit) -> Fit:
    """Return the plain fit that gives a probe of tokens its weights."""
    vectors = Representation("tokens", "", fit.representation.width)
    return replace(fit, representation=vectors, probe=replace(fit.probe, windows=()))
