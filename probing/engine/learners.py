"""What can be validated: probes on vectors, and the baselines that read no model."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from probing.core.contrasts import contrasted
from probing.core.examples import Examples, Floats, Ints
from probing.core.objectives import Objective, Outputs
from probing.core.objectives.classes import UNSEEN_COUNT
from probing.core.solvers import SOLVERS, TOKEN_C_PATH, default_solver, is_stepped
from probing.core.spec import Data, Fit, Representation
from probing.corpus.confounds import curves
from probing.corpus.dataset import DEV_FOLDS, draw_folds
from probing.encoders.vectors import Held
from probing.engine.grid import Grid, solved_probes
from probing.errors import InputError
from probing.training.options import TrainerOptions, training_device
from probing.training.outcome import Session
from probing.training.packing import pack
from probing.training.scoring import Candidate, forward_of, predict
from probing.training.solvers import train_stage
from probing.training.solvers.descent import TOLERANCE
from probing.training.solvers.folds import MOST_NUMBERS, SharedTable
from probing.training.steering import unit_directions
from probing.training.trained import TrainedProbe, kept_beside
from probing.training.views import Views
from probing.training.workload import Stage, Workload

_MOST_NGRAMS = 5000
_WIDTH_A_NUMBER = 100
_ROUGHLY = 1e-3  # the tolerance of probes of shuffled labels, which only give a baseline


class Task(NamedTuple):
    """The examples to train on, and those to predict."""

    train: Ints
    scored: Ints


class Step(NamedTuple):
    """What one candidate, such as one strength of a path, predicts in each task."""

    outputs: Sequence[Outputs]  # [scored, K] each
    converged: bool = True
    may_end: bool = False  # whether the candidates to come may be skipped if the loss is rising
    alike: int = 1  # how many candidates in a row share a strength
    is_raw: bool = False  # whether the outputs, of two classes, have yet to be made log odds


Learner = Callable[[Sequence[Task]], Iterator[Step]]


@dataclass(frozen=True, eq=False)
class Probes:
    """A learner whose candidates are `fits`, which read one representation."""

    fits: Sequence[Fit]
    workload: Workload
    options: TrainerOptions

    def __call__(self, tasks: Sequence[Task]) -> Iterator[Step]:
        done = 0
        for step in self._together(tasks):
            yield step
            done += 1
        if self.fits[done:]:
            yield from replace(self, fits=self.fits[done:])._in_turn(tasks)

    @cached_property
    def views(self) -> Views:
        """The vectors as the probe of all training rows reads them: scaled, and perhaps erased."""
        train = self.workload.examples.numbers("train")
        return Views(self.workload, Stage(train, train[:0], train[:0]), self._device)

    @cached_property
    def shared(self) -> SharedTable | None:
        """The table on which all folds are solved together, if these probes can be."""
        fit, examples = self.fits[0], self.workload.examples
        if fit.probe.solver not in ("logistic", "ridge") or not fit.data.folds:
            return None
        if fit.representation.erased:  # each training set has an eraser of its own
            return None
        view = self.views[fit]
        width, outputs = view.inputs.width, len(view.prior)
        # Ridge has a closed form, which is cheaper unless the table is wide for its labels.
        by_formula = fit.probe.solver == "ridge" and width < _WIDTH_A_NUMBER * outputs
        if by_formula or len(examples.labels) * width > MOST_NUMBERS:
            return None
        return SharedTable(view, examples.splits["train"].stop)

    def trained(self, candidate: int, train: Ints) -> TrainedProbe:
        """Return one candidate as the probe that a user holds."""
        fit, classes = self.fits[candidate], self.workload.examples.classes
        views, weights = self.views, None
        if self.shared:
            path = self.fits[candidate % 4 : candidate + 1 : 4]  # a few steps, as warm starts
            found = list(self._solutions([train], [[fit]], [path]))[len(path) - 1 :]
            weights = self.shared.uncentred(found[0][0]) if found else None
        if weights is None:
            views, (outcome,) = replace(self, fits=[fit])._train(train)
            weights = outcome.weights
        beside = kept_beside(fit, weights, views)
        return TrainedProbe.of(fit, views[fit].inputs.width, classes, weights, beside)

    def directions(self, controls: Sequence[Fit], train: Ints) -> Iterator[Floats]:
        """Yield the unit directions [K, width] of solved probes that differ only in labels."""
        views, solved = self.views, None
        if self.shared:
            solved = next(self._solutions([train], [controls], [controls[:1]], _ROUGHLY), None)
        if self.shared and solved is not None:
            found = [self.shared.uncentred(each) for each in solved]
        else:
            views, outcomes = replace(self, fits=controls)._train(train)
            found = [outcome.weights for outcome in outcomes]
        for fit, weights in zip(controls, found, strict=True):
            yield unit_directions(self._predictor(fit, weights, views))

    def of_controls(self, tasks: Sequence[Task], fits: Sequence[Sequence[Fit]]) -> list[Outputs]:
        """Return the outputs [controls, scored, K] of each task's `fits`, at its one strength."""
        paths = [own[:1] for own in fits]
        for weights in self._solutions([task.train for task in tasks], fits, paths, _ROUGHLY):
            scored = [task.scored for task, own in zip(tasks, fits, strict=True) for _ in own]
            outputs = iter(self._outputs(weights, scored))
            return [np.stack([next(outputs) for _ in own]) for own in fits]
        return [
            np.stack([step.outputs[0] for step in replace(self, fits=own)._in_turn([task])])
            for task, own in zip(tasks, fits, strict=True)
        ]

    @property
    def _device(self) -> torch.device:
        return torch.device(training_device(self.options, self.fits[0]))

    def _together(self, tasks: Sequence[Task]) -> Iterator[Step]:
        """Yield the candidates that can be solved for all tasks at once, from the first on."""
        if not self.shared:
            return
        fit, count, promising = self.fits[0], len(self.shared), len(self.fits)
        path = tuple(each.probe.strength for each in self.fits)
        if path in (SOLVERS[fit.probe.solver].path, TOKEN_C_PATH):
            targets, folds = self.views[fit].targets, self.workload.examples.parts()
            given = targets[:count], self.views.tensor(folds[:count]), self._penalties(self.fits)
            promising = self.shared.most_promising(*given)
        trains, scored = zip(*tasks, strict=True)
        solutions = self._solutions(trains, [[fit]] * len(tasks), [self.fits] * len(tasks))
        for at, weights in enumerate(solutions):
            yield Step(self._outputs(weights, scored), may_end=at > promising)

    def _solutions(
        self, trains: Sequence[Ints], labelled: Sequence[Sequence[Fit]],
        paths: Sequence[Sequence[Fit]], tolerance: float = TOLERANCE,
    ) -> Iterator[Tensor]:  # fmt: skip
        """Yield the weights along each training set's path, for the labels of each of its fits."""
        views, shared = self.views, self.shared
        if not (shared and (sets := shared.training_sets([*map(views.tensor, trains)]))):
            return iter(())
        owner = views.tensor(np.repeat(np.arange(len(trains)), [*map(len, labelled)]))
        targets = [views[fit].targets[: len(shared)] for own in labelled for fit in own]
        penalties = torch.stack([*map(self._penalties, paths)], 1)[:, owner]
        return shared.solutions(sets[owner], torch.stack(targets), penalties, tolerance)

    def _penalties(self, fits: Sequence[Fit]) -> Tensor:
        strengths = torch.tensor([fit.probe.strength for fit in fits], device=self._device)
        return strengths.float() if fits[0].probe.solver == "ridge" else 1 / strengths

    def _outputs(self, weights: Tensor, scored: Sequence[Ints]) -> list[Outputs]:
        assert self.shared
        view, outputs = self.views[self.fits[0]], self.shared.outputs(weights)
        pairs = zip(outputs, map(self.views.tensor, scored), strict=True)
        return [view.decode(own[rows]) for own, rows in pairs]

    def _in_turn(self, tasks: Sequence[Task]) -> Iterator[Step]:
        """Train all candidates on one task after another."""
        outputs, converged = [], []
        for train, scored in tasks:
            views, outcomes = self._train(train)
            candidates = [
                Candidate(fit, forward_of(fit, outcome.weights, views))
                for fit, outcome in zip(self.fits, outcomes, strict=True)
            ]
            outputs.append(list(predict(candidates, views, scored)))
            converged.append([outcome.stop != "unconverged" for outcome in outcomes])
        return map(Step, zip(*outputs, strict=True), np.all(converged, axis=0).tolist())

    def on_other_rows(self, train: Ints, vectors: Sequence[Held]) -> Iterator[list[Outputs]]:
        """Yield each candidate's outputs for these sets of vectors, unless it diverged."""
        return ([probe.outputs(each) for each in vectors] for probe in self.each_trained(train))

    def each_trained(self, train: Ints) -> Iterator[TrainedProbe]:
        """Yield each candidate as a probe that can only predict, unless it diverged."""
        views, outcomes = self._train(train)
        for fit, outcome in zip(self.fits, outcomes, strict=True):
            if outcome.weights:
                yield self._predictor(fit, outcome.weights, views)

    def of_rounds(self, chosen: Sequence[int], trains: Sequence[Ints]) -> list[TrainedProbe | None]:
        """Return each training set's chosen candidate as such a probe, or None if it diverged."""
        fits = [[self.fits[candidate]] for candidate in chosen]
        for solved in self._solutions(trains, fits, fits):
            assert self.shared
            weights = map(self.shared.uncentred, solved)
            return [
                self._predictor(f, w, self.views) for (f,), w in zip(fits, weights, strict=True)
            ]
        pairs = zip(fits, trains, strict=True)
        return [next(replace(self, fits=own).each_trained(train), None) for own, train in pairs]

    def _predictor(self, fit: Fit, weights: Mapping[str, Tensor], views: Views) -> TrainedProbe:
        view, classes = views[fit], self.workload.examples.classes
        return TrainedProbe.of(fit, view.inputs.width, classes, weights, view.scaling)

    def _train(self, train: Ints) -> tuple[Views, list[Any]]:
        examples, first = self.workload.examples, self.fits[0]
        stage, banks = Stage(train, examples.numbers("dev"), train[:0]), [list(self.fits)]
        if is_stepped(first):
            banks = pack(self.fits, len(examples.classes))  # which keeps their order
            if first.data.folds:  # there is no dev split to stop on
                sixths = draw_folds(examples.labels[train], examples.sentences[train], DEV_FOLDS, 0)
                stage = replace(stage, train=train[sixths > 0], dev=train[sixths == 0])
        views = Views(self.workload, stage, self._device)
        session = Session(self.options, keep_weights=True)
        outcomes = [each for bank in banks for each in train_stage(bank, views, session) or ()]
        if len(outcomes) < len(self.fits):
            raise InputError("a limit of trainer cut a fold short; with folds, leave those out")
        return views, outcomes


def prior(examples: Examples, objective: Objective) -> Learner:
    """Return the learner that guesses from the training labels alone."""

    def guess(task: Task) -> Outputs:
        outputs = objective.prior(examples.labels[task.train], len(examples.classes))
        return np.broadcast_to(outputs, (len(task.scored), len(outputs)))

    return lambda tasks: iter([Step([*map(guess, tasks)])])


def on_features(features: Any, data: Data, examples: Examples, *, standardize: bool) -> Learner:
    """Return a linear probe on features [examples, q] that no model gave."""
    name = Representation("features", "", features.shape[1])
    probes = solved_probes(default_solver(data.objective), None)
    fits = Grid(probes, tasks=["probing"], standardize=standardize).fits(data, [name])
    by_example = replace(examples, rows=np.arange(len(features))[:, None], forms=None)
    return Probes(fits, Workload(by_example, {name: features.astype(np.float32)}), TrainerOptions())


def length(texts: Sequence[str], data: Data, examples: Examples) -> Learner:
    """Return a linear probe on each example's length, in characters and in words."""
    sizes = np.array([(len(text), len(text.split())) for text in texts], float)
    features = np.hstack([sizes, np.log1p(sizes), *map(curves, sizes.T)])
    if examples.items is not None:
        features = contrasted(features, examples.items)
    return on_features(features, data, examples, standardize=True)


def conditional(confound: Floats, vectors: Any, data: Data, examples: Examples) -> Learner:
    """Return a linear probe on a confound's features and, unless they are None, on vectors too.

    Both get the same total variance, or else the one penalty would let the wider swamp the other.
    """
    parts = [confound] if vectors is None else [confound, vectors]
    total = max(each.shape[1] for each in parts)
    scaled = [each * np.sqrt(total / (each.var(0).sum() or 1)) for each in parts]
    return on_features(np.hstack(scaled), data, examples, standardize=False)


def bag_of_words(texts: Sequence[str], examples: Examples, objective: Objective) -> Learner:
    """Return TF-IDF of words and of cased character n-grams, under scikit-learn's linear models.

    A vocabulary is too wide to be dense. It is made from all rows, since that takes no label.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer

    path: Any = _classify if objective.exclusive else _classify_each
    path = _regress if objective.scales_labels else path
    # Any run of letters is a word, however short, and so is each other sign.
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]|^\s*$")
    letters = TfidfVectorizer(
        analyzer="char", ngram_range=(1, 3), lowercase=False, max_features=_MOST_NGRAMS
    )
    marked = [f"\x02{text}\x03" for text in texts]  # so that a first or last letter stands out
    shapes = ["".join(map(_shape, text)) for text in marked]
    parts = words.fit_transform(texts), letters.fit_transform(marked), letters.fit_transform(shapes)
    table: Any = sparse.hstack(parts, "csr")
    if examples.items is not None:
        table = sparse.csr_matrix(contrasted(table, examples.items))

    def learn(tasks: Sequence[Task]) -> Iterator[Step]:
        labels, classes = examples.labels, len(examples.classes)
        paths = (list(path(table[a], labels[a], table[b], classes)) for a, b in tasks)
        return map(Step, zip(*paths, strict=True))

    return learn


@cache
def _shape(letter: str) -> str:
    """Return X for any capital, x for any other letter, 9 for a digit, and a sign as it is."""
    if letter.isalpha():
        return "X" if letter.isupper() else "x"
    return "9" if letter.isdigit() else letter


def _classify(known: Any, labels: Ints, new: Any, classes: int) -> Iterator[Outputs]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    model, seen = LogisticRegression(warm_start=True), np.unique(labels)
    for strength in (0.01, 0.1, 1, 10, 100, 1000):  # each third of a row has length 1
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
