"""Erase, then probe. scikit-learn and LEACE's closed form are the judges."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import probing
from probing.errors import InputError
from probing.training.erasure import EraserFit, shuffled

QUICK = {"probe": "logistic", "C": [0.01, 1]}


def planted(rows=900, width=12, seed=0):
    """`z` has three classes, `free` is independent of it, and `tied` shows only through it."""
    random = np.random.default_rng(seed)
    z, free = random.integers(3, size=rows), random.integers(2, size=rows)
    signal = np.column_stack([2 * np.eye(3)[z], 3 * free, np.zeros((rows, width - 4))])
    mixed = (signal + random.normal(size=signal.shape)) @ random.normal(size=(width, width))
    tied = np.where(random.random(rows) < 0.9, z == 0, z != 0)
    return (mixed * np.logspace(-1, 2, width) + 50).astype(np.float32), z, free, tied


def fitted(x, concept, chunk=100):
    sums = EraserFit(x.shape[1], concept)
    for some in torch.arange(len(x)).split(chunk):
        sums.add(torch.from_numpy(x)[some], sums.columns(some))
    return sums


def erased(x, concept):
    return fitted(x, concept).eraser()(torch.from_numpy(x)).double().numpy()


@pytest.mark.parametrize(("rows", "width"), [(900, 12), (60, 60), (40, 100)])
def test_converged_logistic_regression_then_does_no_better_than_the_prior(rows, width):
    x, z, *_ = planted(rows, width)
    scaled = (erased(x, z) - x.mean(0)) / x.std(0)
    model = LogisticRegression(C=100, tol=1e-10, max_iter=10_000).fit(scaled, z)
    prior = np.tile(np.bincount(z) / rows, (rows, 1))
    assert log_loss(z, model.predict_proba(scaled)) == pytest.approx(log_loss(z, prior), abs=1e-6)


def test_with_many_rows_it_is_the_closed_form():
    random = np.random.default_rng(0)
    z = random.integers(3, size=50_000)
    x = (np.eye(5)[z] + random.normal(size=(len(z), 5)) * [1, 2, 3, 1, 0.5]).astype(np.float32)
    centred = x - x.mean(0)
    root = linalg.sqrtm(np.cov(x.T))
    basis = linalg.orth(linalg.inv(root) @ centred.T.astype(float) @ (np.eye(3)[z] - 1 / 3), 1e-3)
    expected = x - centred @ (root @ basis @ basis.T @ linalg.inv(root)).T
    np.testing.assert_allclose(erased(x, z), expected, atol=2e-3)


def test_numbers_rare_classes_and_gaps_are_erased_exactly():
    x, z, free, _ = planted()
    z[:1], z[1:200] = 3, -1
    after = erased(x, z)
    means = np.array([after[z == each].mean(0) for each in range(4)])
    assert np.abs((means - means[0]) / x.std(0)).max() < 1e-4
    assert len(fitted(x, z).eraser().proj_right) == 3

    numbers = np.column_stack([x[:, 0] * 1e-12, free * 1e9]).astype(float)
    numbers[:300] = np.nan
    scaled = erased(x, numbers)[300:] / x.std(0)
    correlations = np.corrcoef(scaled[:, 1:].T, numbers[300:].T)[-2:, :-2]
    assert np.abs(correlations).max() < 1e-4


def test_a_random_erasure_has_the_same_rank_and_leaves_the_concept():
    x, z, *_ = planted(width=40)
    rows = np.arange(len(z))
    first, other = (fitted(x, shuffled(z, rows, rows, seed)).eraser().P for seed in (0, 1))
    assert np.linalg.matrix_rank(np.eye(40) - first.numpy(), 1e-3) == 2
    assert not torch.allclose(first, other)
    after = (erased(x, shuffled(z, rows, rows, 0)) - x.mean(0)) / x.std(0)
    assert LogisticRegression(max_iter=1000).fit(after, z).score(after, z) > 0.8


def test_labels_of_whole_groups_are_shuffled_by_group_and_within_train():
    groups, train = np.arange(90) // 3, np.arange(60)
    found = shuffled(groups % 2, groups, train, 0)
    assert (found.reshape(-1, 3).std(1) == 0).all() and found[:60].sum() == 30
    assert (found != groups % 2)[:60].any() and (found == groups % 2)[60:].all()


def test_the_first_tiny_blocks_of_an_online_code_erase_nothing():
    x, z, free, _ = planted(rows=400)
    result = probing.evaluate(x, free, erase=z, codelength=True, probe="logistic", C=0.1)
    assert result.fits.query("task == 'codelength'").codelength_bits.notna().sum() == 3


def test_scan_tells_a_confound_from_a_label_of_its_own(tmp_path):
    x, z, free, tied = planted()
    kept, lost = (
        probing.scan(x, y, erase=pd.Series(z, name="topic"), **QUICK) for y in (free, tied)
    )
    assert kept.decodable and not lost.decodable and probing.scan(x, tied, **QUICK).decodable

    untouched = probing.scan(x, free, **QUICK).best.test
    assert kept.best.test["acc"].value == pytest.approx(untouched["acc"].value, abs=0.01)
    row = kept.erasure.query("vectors == 'untouched' and layer == 'best'").iloc[0]
    assert row.information == pytest.approx(untouched["information"].value, abs=1e-5)
    assert row.difference == pytest.approx(kept.best.test["information"].value - row.information)
    assert (lost.erasure.difference_high < 0).all() and len(lost.erasure) == 4
    assert "(without topic)" in repr(lost) and "That is a clear loss" in repr(lost)
    assert "no clear loss" in repr(kept)
    assert "still there once others are erased" in lost.report(tmp_path).read_text()


def test_the_eraser_sees_training_rows_only():
    x, z, free, _ = planted()
    splits, changed = np.repeat(["train", "dev", "test"], 300), z.copy()
    changed[300:] = np.random.default_rng(1).permutation(z[300:])
    a, b = (probing.scan(x, free, erase=each, splits=splits, **QUICK) for each in (z, changed))
    np.testing.assert_array_equal(a.predictions.loss, b.predictions.loss)


def test_a_column_that_is_the_concept_is_not_brought_back_by_standardising():
    x, z, *_ = planted()
    x[:, :3] = np.eye(3)[z]
    result = probing.scan(x, z, erase=z, probe="logistic", C=100)
    assert result.best.test["information"].value < 1e-3


@pytest.mark.parametrize("standardize", [True, False])
def test_the_probe_carries_its_eraser(tmp_path, standardize):
    x, z, free, _ = planted()
    splits = np.repeat(["train", "dev", "test"], 300)
    result = probing.scan(x, free, erase=z, splits=splits, standardize=standardize, **QUICK)
    probe = probing.load_probe(result.best.probe.save(tmp_path / "probe"))
    chances = probe.predict_proba(x[600:])[:, 1]
    np.testing.assert_allclose(chances, result.predictions.p_1, atol=1e-4)
    odds = x @ probe.direction + probe.bias
    np.testing.assert_allclose(1 / (1 + np.exp(-odds[600:])), chances, atol=1e-4)
    assert np.ptp([odds[:300][z[:300] == each].mean() for each in range(3)]) < 1e-3


@pytest.mark.parametrize("probe", ["logistic", "mlp"])
def test_evaluate_recommends_among_the_erased_and_pairs_them(tmp_path, probe):
    x, z, _, tied = planted()
    options = {"layers": 0, "max_steps": 300, "lr": 0.01, "seeds": 1, "standardize": True}
    options = {"probe": probe} | (options if probe == "mlp" else {"C": 0.1})
    result = probing.evaluate({0: x, 1: -x}, tied, erase=z, baseline=0, **options)
    plain = probing.evaluate({0: x, 1: -x}, tied, baseline=0, **options)
    assert set(plain.fits.key) < set(result.fits.key)
    assert result.recommended.test["information"].value < 0.03
    losses = result.erasure.query("measure == 'loss'")
    assert len(losses) == 4 and (losses.low > 0).all()
    assert "Erasing the other labels costs" in repr(result)
    assert not [line for line in result.warnings if "Incomplete" in line]
    assert "less random erasure" in result.report(tmp_path).read_text()


@pytest.mark.parametrize(
    ("erase", "message"),
    [
        (np.arange(899) % 2, "erase has 899 values"),
        (np.arange(900) % 30, "take 29 directions, and the vectors have only 12"),
        (np.arange(900), "erase: .*900 distinct values"),
        ([None] * 900, "erase: there are 0 rows with a label"),
        (np.zeros(900, int), "only one value"),
        (pd.Series(np.arange(900) % 2, np.arange(900)[::-1]), "different pandas indexes"),
    ],
)
def test_labels_that_cannot_be_erased_are_refused(erase, message):
    x, _, free, _ = planted()
    with pytest.raises(InputError, match=message):
        probing.scan(x, pd.Series(free), erase=erase)
