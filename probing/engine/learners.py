"""What can be validated: probes on vectors, and the baselines that read no model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from probing.core.examples import Examples, Ints
from probing.core.objectives import Objective, Outputs
from probing.core.objectives.classes import UNSEEN_COUNT
from probing.core.solvers import default_solver, is_stepped
from probing.core.spec import Data, Fit, Representation
from probing.corpus.dataset import DEV_FOLDS, draw_folds
from probing.engine.grid import Grid, solved_probes
from probing.errors import InputError
from probing.training.options import TrainerOptions, training_device
from probing.training.outcome import Session
from probing.training.packing import pack
from probing.training.scoring import Candidate, forward_of, predict
from probing.training.solvers import train_stage
from probing.training.trained import TrainedProbe, kept_beside
from probing.training.views import Views
from probing.training.workload import Stage, Workload

# From the examples to train on and those to score, to each candidate's outputs [candidates, n, K]
# and whether it converged.
Learner = Callable[[Ints, Ints], tuple[Outputs, Sequence[bool]]]


@dataclass(frozen=True, eq=False)
class Probes:
    """A learner whose candidates are `fits`, which read one representation."""

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions

    def __call__(self, train: Ints, scored: Ints) -> tuple[Outputs, Sequence[bool]]:
        views, outcomes = self._train(train)
        candidates = [
            Candidate(fit, forward_of(fit, outcome.weights, views))
            for fit, outcome in zip(self.fits, outcomes, strict=True)
        ]
        outputs = np.stack(list(predict(candidates, views, scored)))
        return outputs, [outcome.stop != "unconverged" for outcome in outcomes]

    def trained(self, candidate: int, train: Ints) -> TrainedProbe:
        """Return one candidate as the probe that a user holds."""
        fit, classes = self.fits[candidate], self.workload.examples.classes
        views, (outcome,) = replace(self, fits=[fit])._train(train)
        beside = kept_beside(fit, outcome.weights, views)
        return TrainedProbe.of(fit, views[fit].inputs.width, classes, outcome.weights, beside)

    def _train(self, train: Ints) -> tuple[Views, list[Any]]:
        examples, first = self.workload.examples, self.fits[0]
        stage, banks = Stage(train, examples.numbers("dev"), train[:0]), [list(self.fits)]
        if is_stepped(first):
            banks = pack(self.fits, len(examples.classes))  # which keeps their order
            if first.data.folds:  # there is no dev split to stop on
                sixths = draw_folds(examples.labels[train], examples.sentences[train], DEV_FOLDS, 0)
                stage = replace(stage, train=train[sixths > 0], dev=train[sixths == 0])
        views = Views(self.workload, stage, torch.device(training_device(self.options, first)))
        session = Session(self.options, keep_weights=True)
        outcomes = [each for bank in banks for each in train_stage(bank, views, session) or ()]
        if len(outcomes) < len(self.fits):
            raise InputError("a limit of trainer cut a fold short; with folds, leave those out")
        return views, outcomes


def prior(examples: Examples, objective: Objective) -> Learner:
    """Return the learner that guesses from the training labels alone."""

    def learn(train: Ints, scored: Ints) -> tuple[Outputs, Sequence[bool]]:
        guess = objective.prior(examples.labels[train], len(examples.classes))
        return np.broadcast_to(guess, (1, len(scored), len(guess))), [True]

    return learn


def length(texts: Sequence[str], data: Data, examples: Examples) -> Learner:
    """Return a linear probe on each example's length, in characters and in words."""
    sizes = np.array([(len(text), len(text.split())) for text in texts], np.float32)
    vectors = np.hstack([sizes, np.log1p(sizes)])
    name = Representation("length", "", vectors.shape[1])
    grid = Grid(solved_probes(default_solver(data.objective), None), tasks=["probing"])
    by_example = replace(examples, rows=np.arange(len(texts))[:, None], forms=None)
    return Probes(grid.fits(data, [name]), Workload(by_example, {name: vectors}), TrainerOptions())


def bag_of_words(texts: Sequence[str], examples: Examples, objective: Objective) -> Learner:
    """Return TF-IDF under scikit-learn's linear models, as a vocabulary is too wide to be dense."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    path: Any = _classify if objective.exclusive else _classify_each
    path = _regress if objective.scales_labels else path

    def learn(train: Ints, scored: Ints) -> tuple[Outputs, Sequence[bool]]:
        # Any run of letters is a word, however short, and so is each other sign.
        vectoriser = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]|^\s*$")
        known = vectoriser.fit_transform([texts[at] for at in train])
        new = vectoriser.transform([texts[at] for at in scored])
        outputs = np.stack(list(path(known, examples.labels[train], new, len(examples.classes))))
        return outputs, [True] * len(outputs)

    return learn


def _classify(known: Any, labels: Ints, new: Any, classes: int) -> Iterator[Outputs]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model, seen = LogisticRegression(warm_start=True), np.unique(labels)
    for strength in (0.01, 0.1, 1, 10, 100, 1000):  # rows have length 1
        outputs = np.full((new.shape[0], classes), np.log(UNSEEN_COUNT / len(labels)))
        outputs[:, seen] = 0
        if len(seen) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.set_params(C=strength).fit(known, labels)
            outputs[:, seen] = np.log(np.maximum(model.predict_proba(new), 1e-300))
        yield outputs


def _classify_each(known: Any, labels: Any, new: Any, classes: int) -> Iterator[Outputs]:
    paths = (_classify(known, column.astype(int), new, 2) for column in labels.T)
    for by_label in zip(*paths, strict=True):
        yield np.stack([each[:, 1] - each[:, 0] for each in by_label], 1)


def _regress(known: Any, labels: Any, new: Any, columns: int) -> Iterator[Outputs]:
    from sklearn.linear_model import Ridge

    for strength in (1000, 100, 10, 1, 0.1):
        yield Ridge(strength).fit(known, labels).predict(new).reshape(-1, columns)
