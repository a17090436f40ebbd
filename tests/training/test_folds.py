"""All folds in one solve, against scikit-learn on each training set alone."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import probing
from probing.core.objectives import OBJECTIVES
from probing.core.solvers import C_PATH, default_solver
from probing.core.spec import Representation
from probing.corpus.dataset import Dataset
from probing.engine.design import Design
from probing.engine.grid import Grid, solved_probes
from probing.engine.learners import Probes, Task
from probing.engine.validation import validate
from probing.training.options import TrainerOptions
from probing.training.solvers import folds
from probing.training.workload import Workload


def correlated(rows, width, classes=2, size=1.0):
    """Columns with a power-law spectrum, each on a scale of its own and far from 0."""
    random, falling = np.random.default_rng(0), np.arange(1, width + 1) ** -0.5
    labels = random.permutation(rows) % classes
    means = size * random.normal(size=(classes, width)) * falling
    inputs = (random.normal(size=(rows, width)) + means[labels]) * falling
    inputs = inputs @ random.normal(size=(width, width)) * random.lognormal(size=width) + 5
    return inputs.astype(np.float32), labels


def learner_of(inputs, labels, strengths=None, standardize=True):
    dataset = Dataset.of(labels, groups=False, splits=None, objective=None, folds=4, seed=0)
    name, data = Representation("given", "", inputs.shape[1]), dataset.data
    probes = solved_probes(default_solver(data.objective), strengths)
    fits = Grid(probes, ["probing"], standardize=standardize).fits(data, [name])
    learner = Probes(fits, Workload(dataset.examples, {name: inputs}), TrainerOptions())
    return learner, Design.of(data, dataset.examples)


def compared(inputs, labels, strengths, standardize=True):
    """Yield our outputs for held-out rows, with the scaled tables and labels for scikit-learn."""
    learner, design = learner_of(inputs, labels, strengths, standardize)
    tasks = [
        Task(design.rows(*own[:-1]), design.rows(own[-1])) for own in ((0, 1, 2, 3), (1, 3, 0))
    ]
    ordered = inputs[design.examples.rows[:, 0]].astype(np.float64)
    for strength, step in zip(strengths, learner(tasks), strict=True):
        for (train, scored), outputs in zip(tasks, step.outputs, strict=True):
            scaler = StandardScaler(with_std=standardize).fit(ordered[train])
            known, new = (scaler.transform(ordered[rows]) for rows in (train, scored))
            yield strength, outputs, known, design.examples.labels[train], new


def chances(strength, known, labels, new):
    model = LogisticRegression(C=strength, solver="newton-cg", tol=1e-10, max_iter=1000)
    return model.fit(known, labels).predict_proba(new)


@pytest.fixture
def together(monkeypatch):
    monkeypatch.delattr(Probes, "_in_turn")


@pytest.mark.parametrize(
    ("rows", "width", "classes", "size", "standardize"),
    [
        (400, 30, 2, 1, True),
        (400, 30, 2, 0.3, False),
        (400, 30, 2, 4, True),  # separable
        (120, 300, 2, 1, True),
        (400, 20, 7, 1, True),
        (100, 150, 4, 1, True),
    ],
)
def test_classes_get_scikit_learns_probabilities(together, rows, width, classes, size, standardize):
    path = [1e-4, 0.01, 1, 100] if standardize else [1e-4, 0.01, 1]
    for strength, ours, *theirs in compared(
        *correlated(rows, width, classes, size), path, standardize
    ):
        assert special.softmax(ours, 1) == pytest.approx(chances(strength, *theirs), abs=1e-3)


def test_several_labels_are_each_a_regression_of_their_own(together):
    inputs, labels = correlated(300, 20, 4)
    sets = [{"low"} if at < 2 else {"high", "odd"} if at == 3 else {"high"} for at in labels]
    for strength, ours, known, columns, new in compared(inputs, sets, [0.01, 1]):
        theirs = np.column_stack([chances(strength, known, own, new)[:, 1] for own in columns.T])
        assert special.expit(ours) == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("rows", [150, 800])
def test_numbers_get_scikit_learns_ridge(rows, request):
    if rows > 400:  # with fewer, the weakest penalties are left to the closed form
        request.getfixturevalue("together")
    inputs, _ = correlated(rows, 200)
    noise = np.random.default_rng(1).normal(size=(rows, 2))
    values = (inputs[:, :2] / inputs[:, :2].std(0) + noise) * [1, 1000]
    for strength, ours, known, own, new in compared(inputs, values, [1e4, 100, 1, 0.01]):
        theirs = Ridge(strength).fit(known, own).predict(new)
        assert (ours - theirs) / values.std(0) == pytest.approx(0, abs=1e-3)


def test_rare_columns_and_a_class_that_a_set_lacks_are_as_in_a_solve_of_that_set_alone(monkeypatch):
    inputs, labels = correlated(200, 10, 3)
    inputs = np.hstack([inputs, 7 * np.eye(200, 30, dtype=np.float32), np.ones((200, 1), "f")])
    labels[0] = 3
    alone = Probes._in_turn
    monkeypatch.delattr(Probes, "_in_turn")
    learner, design = learner_of(inputs, labels, [0.01, 1])
    tasks = [
        Task(design.rows(*r.outer.train), design.rows(r.outer.held_out)) for r in design.rounds
    ]
    for ours, theirs in zip(learner(tasks), alone(learner, tasks), strict=True):
        assert np.vstack(ours.outputs) == pytest.approx(np.vstack(theirs.outputs), abs=2e-3)


@pytest.mark.parametrize("extreme", [30, 1e4, 1e12])
def test_held_out_rows_and_labels_change_nothing_however_extreme(extreme):
    inputs, labels = correlated(200, 20)
    learner, design = learner_of(inputs, labels, [0.1])
    other = Task(design.rows(1, 2, 3), design.rows(0))
    tasks, unused = [Task(design.rows(0, 1), design.rows(2)), other], design.rows(3)
    before = next(learner(tasks)).outputs[0]
    inputs[design.examples.rows[unused[:3], 0]] *= extreme
    learner, design = learner_of(inputs, labels, [0.1])
    design.examples.labels[unused] = 1 - design.examples.labels[unused]
    assert next(learner(tasks)).outputs[0] == pytest.approx(before, abs=1e-3)


def test_a_strength_that_is_too_hard_is_left_to_each_sets_own_solve(monkeypatch):
    monkeypatch.setattr(folds, "MOST_STEPS", 5)
    for strength, ours, *theirs in compared(*correlated(300, 30, size=3), [1e-4, 1, 100]):
        assert special.softmax(ours, 1) == pytest.approx(chances(strength, *theirs), abs=1e-3)


def validated(inputs, labels, strengths=None):
    return validate(*learner_of(inputs, labels, strengths), OBJECTIVES["classes"])


def test_the_default_path_ends_where_no_fold_would_choose_more_and_a_listed_one_does_not():
    given = correlated(300, 100, size=0.7)
    ended, listed = validated(*given), validated(*given, [*C_PATH, 1000])
    assert ended.inner_losses.shape[1] < len(C_PATH) < listed.inner_losses.shape[1]
    assert ended.candidates.tolist() == listed.candidates.tolist()
    assert ended.outputs == pytest.approx(listed.outputs, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_path_goes_on_to_a_signal_that_lies_under_loud_noise(seed):
    random, labels = np.random.default_rng(seed), np.arange(400) % 2
    loud = random.normal(size=(400, 30))
    inputs = np.hstack([loud, loud + 0.02 * (labels[:, None] + random.normal(size=(400, 30)))])
    found = validated(inputs.astype(np.float32), labels)
    assert found.inner_losses[-1, 4] > found.inner_losses[-1, 0]  # so it does rise first
    assert found.losses.mean() < 0.3


def test_the_kept_probe_and_the_p_value_are_those_of_the_plain_way(monkeypatch):
    inputs, labels = correlated(200, 40, 3, size=0.1)
    shared = probing.scan(inputs, labels)
    monkeypatch.setattr(Probes, "shared", None)
    plain = probing.scan(inputs, labels)
    assert 0.001 < shared.p_value == pytest.approx(plain.p_value, abs=0.002)
    chances = (each.best.probe.predict_proba(inputs) for each in (shared, plain))
    assert next(chances) == pytest.approx(next(chances), abs=1e-4)
    assert shared.baselines.information.tolist() == pytest.approx(
        plain.baselines.information.tolist(), abs=1e-3
    )


def test_an_extreme_number_in_a_held_out_row_blurs_no_set():
    inputs, _ = correlated(120, 200)
    values = np.r_[1e6, inputs[1:, 0] / inputs[:, 0].std()]
    for strength, ours, known, own, new in compared(inputs, values, [100]):
        assert ours[:, 0] == pytest.approx(
            Ridge(strength).fit(known, own[:, 0]).predict(new), abs=1e-3 * own.std()
        )


@pytest.mark.parametrize("rows", [60, 120, 200])
def test_rows_that_have_nothing_in_common_are_no_evidence(rows):
    assert probing.scan(np.eye(rows), np.arange(rows) % 2).p_value == 1
