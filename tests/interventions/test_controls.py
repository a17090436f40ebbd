"""The meaningless labels of control erasures, and the p-values that rank an effect among them."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

from probing.core.examples import Examples
from probing.errors import InputError
from probing.findings.ranks import corrected_p_values
from probing.interventions.control_erasers import Concept, ControlErasers, UnitSums
from probing.interventions.meaningless import frequency_gap, labels_like, likeness
from probing.training.erasure import EraserFit

COUNT, WIDTH = 600, 12


def world(kind="classes", forms=False, confounded=False):
    """Return vectors with unequal variances, labels that they hold, and the erasers of those."""
    random = np.random.default_rng(0)
    form = random.zipf(1.3, COUNT) % 150
    vectors = random.normal(size=(150, WIDTH))[form] + random.normal(size=(COUNT, WIDTH))
    vectors = vectors * np.geomspace(3, 1, WIDTH) + 50
    labels = vectors[:, 1:3] if kind == "numbers" else (vectors[:, 1:4] - [50, 50, 48]).argmax(1)
    splits = {"train": slice(COUNT), "dev": slice(0), "test": slice(0)}
    rows = np.arange(COUNT)
    examples = Examples((), labels, rows[:, None], rows, splits, form if forms else None, {})
    confound = vectors[:, :2] @ [[1.0], [1.0]] if confounded else None
    concept = Concept.of(examples, confound)
    fit, sums = EraserFit(WIDTH, concept.values), UnitSums(examples, concept, WIDTH)
    held, every = torch.from_numpy(vectors).float(), torch.arange(COUNT)
    fit.add(held, fit.columns(every))
    sums.add(held, every, torch.ones(COUNT).double())
    real = fit.eraser()
    return held, labels, confound, real, ControlErasers(real, fit, sums, labels)


def moved(eraser, vectors):
    return float((eraser(vectors) - vectors).square().sum())


@pytest.mark.parametrize("kind", ["classes", "numbers"])
@pytest.mark.parametrize("forms", [False, True])
@pytest.mark.parametrize("confounded", [False, True])
def test_a_control_has_the_rank_of_the_labels_and_moves_as_much(kind, forms, confounded):
    vectors, _, _, real, erasers = world(kind, forms, confounded)
    controls = [erasers.draw(seed) for seed in range(5)]
    for each in controls:
        assert len(each.eraser.proj_right) == len(real.proj_right) == 2
        assert moved(each.eraser, vectors) == pytest.approx(moved(real, vectors), rel=1e-3)
        assert not each.eraser.P.allclose(real.P, atol=0.05)
        # Whole forms are dealt out, and the commonest here is a quarter of the words.
        assert each.frequency_gap < (0.125 if forms else 0.002)
    assert not controls[0].eraser.P.allclose(controls[1].eraser.P, atol=0.05)
    assert erasers.draw(0).eraser.P.equal(controls[0].eraser.P)


@pytest.mark.parametrize("kind", ["classes", "numbers"])
@pytest.mark.parametrize("confounded", [False, True])
def test_a_controls_eraser_is_the_librarys(kind, confounded):
    _, labels, _, real, erasers = world(kind, confounded=confounded)
    left, right = erasers.factors(labels)
    np.testing.assert_allclose(left @ right, real.proj_left @ real.proj_right, atol=1e-3)


def test_beyond_erases_only_what_the_confound_does_not_predict():
    vectors, labels, confound, real, _ = world("numbers", confounded=True)
    erased = real(vectors).double().numpy()
    rest = labels - LinearRegression().fit(confound, labels).predict(confound)
    np.testing.assert_allclose((erased - erased.mean(0)).T @ rest / COUNT, 0, atol=1e-3)
    assert LinearRegression().fit(erased, confound).score(erased, confound) > 0.95


def test_a_confound_that_is_the_label_leaves_nothing():
    labels, rows = np.arange(30) % 3, np.arange(30)
    examples = Examples((), labels, rows[:, None], rows, {"train": slice(30)}, None, {})
    with pytest.raises(InputError, match="predicts the labels entirely"):
        Concept.of(examples, np.eye(3)[labels])
    assert Concept.of(examples, np.eye(3)[labels][:, :1]).values.shape == (30, 1)


def test_meaningless_labels_have_the_real_frequencies():
    random = np.random.default_rng(0)

    def scorer(columns):
        return random.random((2000, columns))

    sizes = 1000 // np.arange(1, 2001) + 1.0  # Zipf's law
    classes = np.repeat([0, 1, 3, 4], [600, 300, 98, 2])
    drawn = labels_like(classes, sizes, scorer)
    shares = np.bincount(drawn, sizes) / sizes.sum()
    assert shares == pytest.approx([0.6, 0.3, 0, 0.098, 0.002], abs=0.02) and shares[4] > 0
    assert frequency_gap(classes, drawn, sizes) == pytest.approx(
        np.abs(shares - np.bincount(classes) / 1000).sum() / 2
    )
    numbers = random.exponential(size=(2000, 2))
    found = labels_like(numbers, np.ones(2000), scorer)
    np.testing.assert_array_equal(np.sort(found, 0), np.sort(numbers, 0))


def test_a_label_is_too_like_itself_and_not_like_noise():
    first, second = np.random.default_rng(0).integers(4, size=(2, 300))
    assert likeness(first, (first + 1) % 4) > 0.9 and likeness(first, second) == 0


def test_one_place_has_the_p_value_of_its_rank():
    effects = np.random.default_rng(0).normal(size=(50, 20))
    for own in effects:
        assert corrected_p_values(own[None])[0] == np.mean(own >= own[0])
    assert corrected_p_values(np.zeros((3, 20))).tolist() == [1, 1, 1]


@pytest.mark.parametrize("shared", [0, 0.7])
def test_of_thirteen_null_layers_any_is_significant_in_one_draw_of_twenty(shared):
    random, scales = np.random.default_rng(0), np.geomspace(0.01, 1, 13)[:, None]
    normal = shared * random.normal(size=(2000, 1, 20)) + random.normal(size=(2000, 13, 20))
    found = [corrected_p_values(scales * own**2).min() <= 0.05 for own in normal]
    assert np.mean(found) == pytest.approx(0.05, abs=0.015)


def test_strong_layers_are_found_beside_null_ones_of_any_scale():
    effects = np.random.default_rng(0).chisquare(8, (13, 20)) * np.geomspace(0.01, 1, 13)[:, None]
    effects[[1, 7], 0] = 6 * effects[[1, 7]].mean(1)
    assert np.flatnonzero(corrected_p_values(effects) <= 0.05).tolist() == [1, 7]
