"""What a scan's result is set against: rivals that are scored on the same rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from probing.core.objectives import Predictions
from probing.core.solvers import default_solver
from probing.core.spec import Representation
from probing.engine.grid import Grid, solved_probes
from probing.scanning.judged import Judged
from probing.scanning.layers import Layer
from probing.scanning.learners import BagOfWords, Learner
from probing.scanning.search import Search
from probing.scanning.validation import HeldOut, Validation, chosen_by_round, in_order


def shuffled_labels(search: Search, validations: Mapping[Layer, Validation]) -> Judged:
    """The very probes that were scored, each trained on shuffled labels instead."""
    layer_of = {validation: layer for layer, validation in validations.items()}
    chosen = chosen_by_round(list(layer_of))

    def probe(at: int) -> Learner:
        return search.probes(layer_of[chosen[at]]).only(chosen[at].rounds[at].candidate)

    runs = _on_shuffles(search, probe)
    priors = _on_shuffles(search, lambda _: search.prior_learner)
    return Judged(search.objective, runs, priors, search.groups, search.f1_without)


def _on_shuffles(search: Search, learner_of: Callable[[int], Learner]) -> list[HeldOut]:
    """For each shuffle, what the rounds' learners predict. Each has one candidate."""
    design, by_round = search.design, []
    for at, (trial, _) in enumerate(design.rounds):
        rows = design.rows(*trial.train), design.rows(trial.held_out)
        found = learner_of(at)(*rows, search.shuffles)  # made here, since it may hold a layer
        only = (Predictions(each.outputs[0], each.labels) for each in found)
        by_round.append([HeldOut(each, search.objective.losses(each, each)) for each in only])
    return [in_order(own, design) for own in zip(*by_round, strict=True)]


def layer_zero(search: Search, zero: Layer, validations: Mapping[Layer, Validation]) -> Judged:
    known = validations if zero in validations else search.validate_layers([zero], "Layer 0")
    return search.judge(known[zero])


def length(search: Search, texts: Sequence[str]) -> Judged:
    """In characters and in words. `texts` are those of all rows."""
    sizes = np.array([(len(text), len(text.split())) for text in texts], np.float32)
    vectors = np.hstack([sizes, np.log1p(sizes)])
    grid = Grid(solved_probes(default_solver(search.data.objective), None), tasks=["probing"])
    fits = grid.fits(search.data, [Representation("length", "", vectors.shape[1])])
    return search.judge(search.validate(search.probes_on(vectors, fits)))


def bag_of_words(search: Search, texts: Sequence[str]) -> Judged:
    own = [texts[row] for row in search.design.examples.rows[:, 0]]
    return search.judge(search.validate(BagOfWords(own, search.prior_learner)))
