"""The scan itself: every layer validated, the best one refitted, and then its rivals."""

from collections.abc import Mapping, Sequence

import numpy as np

from probing.features.reading import Vectors
from probing.jobs.grid import Grid, solved_probes
from probing.objectives import OBJECTIVES, Predictions
from probing.progress import progress_bar
from probing.scanning.design import Design
from probing.scanning.judged import Judged
from probing.scanning.layers import Layer
from probing.scanning.learners import BagOfWords, Learner, Prior, Probes
from probing.scanning.validation import (
    HeldOut,
    Validation,
    chosen_by_round,
    held_out,
    in_order,
    validate,
)
from probing.solvers import default_solver
from probing.spec import Data, Representation
from probing.training.options import TrainerOptions
from probing.training.scoring import constant
from probing.training.workload import Workload


class Search:
    """One design and one grid of probes, to be tried on any layers."""

    def __init__(
        self,
        data: Data,
        design: Design,
        grid: Grid,
        shuffles: Sequence[int],
        options: TrainerOptions,
    ) -> None:
        self.data, self.design, self.grid = data, design, grid
        self.shuffles, self.options = shuffles, options
        self.objective = OBJECTIVES[data.objective]
        self._prior = Prior(design.examples, self.objective)
        self.prior = validate(self._prior, design, self.objective, shuffles)
        self._prior_losses = held_out([self.prior], design).losses
        self._groups = design.examples.sentences[design.tested]

    def probes(
        self, representation: Representation, vectors: Vectors, grid: Grid | None = None
    ) -> Probes:
        fits = (grid or self.grid).fits(self.data, [representation])
        return Probes(fits, Workload(self.design.examples, {representation: vectors}), self.options)

    def validate(
        self, layers: Sequence[Layer], title: str, *, shuffled: bool
    ) -> dict[Layer, Validation]:
        found = {}
        with progress_bar(title, len(layers), "layer", leave=False) as progress:
            for layer in layers:
                learner = self.probes(layer.representation, layer.vectors)
                shuffles = self.shuffles if shuffled else ()
                found[layer] = validate(learner, self.design, self.objective, shuffles)
                progress.update()
        return found

    def judge(self, validations: Sequence[Validation]) -> Judged:
        """Each round takes the one among these that it prefers."""
        run = held_out(validations, self.design)
        return Judged(self.objective, [run], [self._prior_losses], self._groups)

    def shuffled(self, layers: Mapping[Layer, Validation]) -> Judged:
        """The very probes that were scored, each trained on shuffled labels instead."""
        design, by_round, priors = self.design, [], []
        chosen = chosen_by_round(list(layers.values()))
        for at, (each, validation) in enumerate(zip(design.rounds, chosen, strict=True)):
            layer = next(layer for layer, own in layers.items() if own is validation)
            learner = self.probes(layer.representation, layer.vectors).only(
                validation.rounds[at].candidate
            )
            rows = design.rows(*each.outer.train), design.rows(each.outer.held_out)
            by_round.append([*map(self._alone, learner(*rows, self.shuffles))][1:])
            priors.append([*map(self._alone, self._prior(*rows, self.shuffles))][1:])
        runs, prior = (
            [in_order(own, design) for own in zip(*x, strict=True)] for x in (by_round, priors)
        )
        return Judged(self.objective, runs, [each.losses for each in prior], self._groups)

    def surface(self, texts: Sequence[str]) -> dict[str, Judged]:
        """What can be had from the texts of all rows without a model."""
        sizes = np.array([(len(text), len(text.split())) for text in texts], np.float32)
        lengths = np.hstack([sizes, np.log1p(sizes)])
        grid = Grid(solved_probes(default_solver(self.data.objective), None), tasks=["probing"])
        own = [texts[row] for row in self.design.examples.rows[:, 0]]
        learners: dict[str, Learner] = {
            "length": self.probes(Representation("length", "", lengths.shape[1]), lengths, grid),
            "bag of words": BagOfWords(own, self._prior),
        }
        return {
            name: self.judge([validate(learner, self.design, self.objective)])
            for name, learner in learners.items()
        }

    def elsewhere(self, scored: Predictions, validation: Validation, groups: np.ndarray) -> Judged:
        """The final probe's predictions on other data, against the prior of its own training."""
        examples = self.design.examples
        train = examples.labels[self.design.rows(*self.design.final.outer.train)]
        prior = constant(self.objective.prior(train, len(examples.classes)), scored.labels)
        run = HeldOut(scored, self.objective.losses(scored, validation.final.inner))
        return Judged(
            self.objective, [run], [self.objective.losses(prior, self.prior.final.inner)], groups
        )

    def _alone(self, predictions: Predictions) -> HeldOut:
        only = Predictions(predictions.outputs[0], predictions.labels)
        return HeldOut(only, self.objective.losses(only, only))
