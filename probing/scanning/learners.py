"""What can be validated: probes on vectors, the prior, and a bag of words."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch

from probing.core.controls import CONTROLS
from probing.core.examples import Examples, Ints
from probing.core.objectives import Objective, Outputs, Predictions, constant
from probing.core.objectives.classes import UNSEEN_COUNT
from probing.core.solvers import is_stepped
from probing.core.spec import Fit
from probing.core.tasks import counterpart
from probing.corpus.folds import draw_folds
from probing.training.options import TrainerOptions, training_device
from probing.training.outcome import Outcome, Session
from probing.training.packing import pack
from probing.training.probes import make_network
from probing.training.scoring import Candidate, predict
from probing.training.solvers import linear, train_stage
from probing.training.trained import TrainedProbe, kept_beside
from probing.training.views import Views
from probing.training.workload import Stage, Workload

SHUFFLE = "shuffled_groups"
STOPPING_FOLDS = 6  # a probe that stops early does so on one of this many parts of its own rows

Shuffles = Sequence[int | None]  # each the seed of a shuffle, or None for the true labels


class Learner(Protocol):
    def __call__(self, train: Ints, scored: Ints, label_sets: Shuffles) -> Iterator[Predictions]:
        """Outputs [candidates, n, K] for each label set."""
        ...


@dataclass(frozen=True, eq=False)
class Probes:
    """Its candidates are `fits`, which read one representation."""

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions
    _controls: dict[int, list[Fit]] = field(default_factory=dict, init=False)

    def __call__(self, train: Ints, scored: Ints, label_sets: Shuffles) -> Iterator[Predictions]:
        by_set = [self.fits if seed is None else self._shuffled(seed) for seed in label_sets]
        fits = [fit for own in by_set for fit in own]
        views, outcomes = self._train(fits, train)
        trained = zip(fits, outcomes, strict=True)
        outputs = predict([Candidate(f, _forward(f, o, views)) for f, o in trained], views, scored)
        for own in by_set:
            yield Predictions(np.stack([next(outputs) for _ in own]), views[own[0]].labels[scored])

    def _shuffled(self, seed: int) -> list[Fit]:
        if seed not in self._controls:
            self._controls[seed] = [
                counterpart(fit, "control_task", unit=SHUFFLE, task_seed=seed) for fit in self.fits
            ]
        return self._controls[seed]

    def only(self, candidate: int) -> "Probes":
        return replace(self, fits=[self.fits[candidate]])

    def trained(self, candidate: int, train: Ints, classes: Sequence[Any]) -> TrainedProbe:
        fit = self.fits[candidate]
        views, (outcome,) = self._train([fit], train)
        beside = kept_beside(fit, outcome.weights, views)
        return TrainedProbe.of(fit, views[fit].inputs.width, classes, outcome.weights, beside)

    def _train(self, fits: Sequence[Fit], train: Ints) -> tuple[Views, list[Outcome]]:
        examples, stage = self.workload.examples, Stage(train, train[:0], train[:0])
        if is_stepped(fits[0]):
            folds = draw_folds(examples.labels[train], examples.sentences[train], STOPPING_FOLDS, 0)
            stage = replace(stage, train=train[folds > 0], dev=train[folds == 0])
        views = Views(self.workload, stage, torch.device(training_device(self.options, fits[0])))
        session = Session(self.options, keep_weights=True)
        # Packing keeps their order.
        banks = pack(fits, len(examples.classes)) if is_stepped(fits[0]) else [fits]
        return views, [each for bank in banks for each in train_stage(bank, views, session) or ()]


def _forward(fit: Fit, outcome: Outcome, views: Views) -> Any:
    if not is_stepped(fit):
        return linear.forward(outcome.weights)
    width, outputs = views[fit].inputs.width, len(views.examples.classes)
    if not outcome.weights:  # it diverged
        return lambda rows: rows.new_full((len(rows), outputs), torch.nan)
    network = make_network(fit, width, outputs).to(views.device)
    network.load_state_dict(outcome.weights)
    return network.eval()


@dataclass(frozen=True, eq=False)
class Prior:
    examples: Examples
    objective: Objective

    def __call__(self, train: Ints, scored: Ints, label_sets: Shuffles) -> Iterator[Predictions]:
        for seed in label_sets:
            labels = self.examples.labels
            if seed is not None:
                labels = CONTROLS[SHUFFLE].labels(self.examples, self.objective, seed)
            prior = self.objective.prior(labels[train], len(self.examples.classes))
            yield Predictions(constant(prior, labels[scored]).outputs[None], labels[scored])


@dataclass(frozen=True, eq=False)
class BagOfWords:
    """TF-IDF under scikit-learn's own linear models, since a vocabulary is too wide to be dense.

    It learns the true labels alone.
    """

    texts: Sequence[str]  # of each example
    prior: Prior

    def __call__(self, train: Ints, scored: Ints, label_sets: Shuffles) -> Iterator[Predictions]:
        from sklearn.feature_extraction.text import TfidfVectorizer

        examples = self.prior.examples
        # Any run of letters is a word, however short, and so is each other sign.
        vectoriser = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]|^\s*$")
        known = vectoriser.fit_transform([self.texts[at] for at in train])
        new = vectoriser.transform([self.texts[at] for at in scored])
        path: Any = _classify if examples.labels.ndim == 1 else _classify_each
        path = _regress if self.prior.objective.scales_labels else path
        outputs = path(known, examples.labels[train], new, len(examples.classes))
        yield Predictions(np.stack(list(outputs)), examples.labels[scored])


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
