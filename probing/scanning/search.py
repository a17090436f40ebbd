"""One design and one grid of probes, to be validated on any layers and judged against the prior."""

from collections.abc import Sequence
from dataclasses import replace

from probing.core.examples import Ints
from probing.core.objectives import OBJECTIVES, Predictions, constant
from probing.core.objectives.numbering import left_out_of_f1
from probing.core.spec import Data, Fit
from probing.encoders.reading import Vectors
from probing.engine.grid import Grid
from probing.progress import progress_bar
from probing.scanning.design import Design
from probing.scanning.judged import Judged
from probing.scanning.layers import Layer
from probing.scanning.learners import Learner, Prior, Probes
from probing.scanning.validation import HeldOut, Validation, held_out, validate
from probing.training.options import TrainerOptions
from probing.training.workload import Workload


class Search:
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
        self.f1_without = left_out_of_f1(data, design.examples.classes)
        self.groups = design.examples.sentences[design.tested]
        self.prior_learner = Prior(design.examples, self.objective)
        self.prior = self.validate(self.prior_learner, shuffled=True)
        self._prior_run = held_out([self.prior], design)
        self._workload = Workload(design.examples, {})  # its copies share the shuffles it draws

    def fits(self, layer: Layer) -> Sequence[Fit]:
        return self.grid.fits(self.data, [layer.representation])

    def probes(self, layer: Layer) -> Probes:
        return self.probes_on(layer.vectors, self.fits(layer))

    def probes_on(self, vectors: Vectors, fits: Sequence[Fit]) -> Probes:
        workload = replace(self._workload, vectors={fits[0].representation.untouched(): vectors})
        return Probes(fits, workload, self.options)

    def validate(self, learner: Learner, *, shuffled: bool = False) -> Validation:
        return validate(learner, self.design, self.objective, self.shuffles if shuffled else ())

    def validate_layers(
        self, layers: Sequence[Layer], title: str, *, shuffled: bool = False
    ) -> dict[Layer, Validation]:
        found = {}
        with progress_bar(title, len(layers), "layer", leave=False) as progress:
            for layer in layers:
                found[layer] = self.validate(self.probes(layer), shuffled=shuffled)
                progress.update()
        return found

    def judge(self, *validations: Validation) -> Judged:
        """Each round takes the one among these that it prefers."""
        run = held_out(validations, self.design)
        return Judged(self.objective, [run], [self._prior_run], self.groups, self.f1_without)

    def judge_elsewhere(self, scored: Predictions, validation: Validation, groups: Ints) -> Judged:
        """The final probe's predictions on other data, against the prior of its own training."""
        examples, objective = self.design.examples, self.objective
        train = examples.labels[self.design.rows(*self.design.final.outer.train)]
        prior = constant(objective.prior(train, len(examples.classes)), scored.labels)
        run = HeldOut(scored, objective.losses(scored, validation.final.inner))
        priors = [HeldOut(prior, objective.losses(prior, self.prior.final.inner))]
        return Judged(objective, [run], priors, groups, self.f1_without)
