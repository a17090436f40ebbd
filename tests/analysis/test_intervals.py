from dataclasses import replace
from math import isnan, sqrt

import numpy as np
import pytest
from scipy import stats

from probing.core.records import Scores
from probing.findings import analyse
from probing.findings.intervals import Tally, contrast, estimate
from tests.analysis.simulate import BERT, ENGLISH, recipe, result, scores, simulate, triple

DIFFERENCE = 0.05


def two_settings(generator, seeds, blocks, block_sd, seed_sd, cell_sd):
    """Per-word losses that differ by DIFFERENCE, on unequal blocks, under much shared noise."""
    words = generator.integers(50, 400, blocks).astype(float)
    shared = 1 + generator.normal(0, 0.2, blocks)
    tallies = []
    for offset, own in zip((DIFFERENCE, 0), seeds, strict=True):
        noise = generator.normal(0, block_sd, blocks) + generator.normal(0, seed_sd, (len(own), 1))
        noise += generator.normal(0, cell_sd, noise.shape)
        tallies.append(Tally.of_sums(own, (shared + offset + noise) * words, words))
    return tallies


@pytest.mark.parametrize(
    ("seeds", "blocks", "block_sd", "seed_sd", "cell_sd"),
    [
        (1, 64, 0.04, 0, 0.02),
        (1, 8, 0.04, 0, 0.02),
        *(
            (seeds, 64, 0.04, seed_sd, 0.03)
            for seeds in (2, 4)
            for seed_sd in (0, 0.005, 0.02, 0.2)
        ),
        (2, 64, 0, 0, 0.03),
        (4, 64, 0, 0.005, 0.03),
        (4, 8, 0.04, 0.02, 0.03),
    ],
)
def test_intervals_cover_a_known_difference(seeds, blocks, block_sd, seed_sd, cell_sd):
    generator = np.random.default_rng(0)
    both = [tuple(range(seeds))] * 2
    covered = []
    for _ in range(2000):
        a, b = two_settings(generator, both, blocks, block_sd, seed_sd, cell_sd)
        found = contrast([a], [b])
        covered.append(found.low <= DIFFERENCE <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_settings_with_unlike_seeds_keep_their_own_means_and_are_covered():
    generator = np.random.default_rng(0)
    covered = []
    for _ in range(2000):
        a, b = two_settings(generator, [(1, 2, 3, 4), (5, 6, 7, 8)], 64, 0.04, 0.005, 0.03)
        found = contrast([a], [b])
        covered.append(found.low <= DIFFERENCE <= found.high)
    assert found.value == pytest.approx(a.by_seed.mean() - b.by_seed.mean())
    assert 0.92 <= np.mean(covered) <= 0.98


def test_one_seed_gives_the_jackknife_of_a_plain_loop():
    sums, words = np.array([3.0, 9, 4, 12, 1]), np.array([10.0, 20, 10, 30, 5])
    left_out = [np.delete(sums, b).sum() / np.delete(words, b).sum() for b in range(5)]
    margin = stats.t.ppf(0.975, 4) * sqrt(4 * np.var(left_out))
    found = estimate(Tally.of_sums((1,), sums[None], words))
    assert (found.low, found.high) == pytest.approx((29 / 75 - margin, 29 / 75 + margin))


def test_alike_blocks_give_students_interval_over_the_seeds():
    losses = np.array([0.30, 0.34, 0.31, 0.39])
    found = estimate(Tally.of_sums((1, 2, 3, 4), np.outer(losses, [100] * 8), np.full(8, 100.0)))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(losses, 0).confidence_interval()
    )


@pytest.mark.parametrize("seed_sd", [0, 0.005, 0.05])
def test_the_interval_of_two_seeds_covers_those_two_probes_and_stays_of_use(seed_sd):
    generator, words, covered = np.random.default_rng(0), np.full(64, 100.0), []
    for _ in range(1000):
        true = generator.normal(1, seed_sd, (2, 1))
        losses = true + generator.normal(0, 0.04, 64) + generator.normal(0, 0.02, (2, 64))
        tally = Tally.of_sums((1, 2), losses * words, words)
        found = estimate(tally)
        covered.append(found.low <= true.mean() <= found.high)
        assert found.low < tally.by_seed.min() < tally.by_seed.max() < found.high
        assert found.high - found.value < np.ptp(tally.by_seed) + 0.02
    assert np.mean(covered) >= 0.93


def test_a_single_block_gives_no_interval():
    analysis = analyse([result(recipe(), scores(0.9, 0.3, blocks=1))])
    (row,) = analysis.criteria.itertuples()
    assert row.test_acc == 0.9
    assert isnan(row.test_acc_low)


def test_an_accuracy_interval_stays_within_0_and_1():
    test = Scores((1.0, 1.0, 1.0), (10, 10, 7), (10, 10, 10))
    (row,) = analyse([result(recipe(), test)]).criteria.itertuples()
    assert 0 < row.test_acc_low < 0.9 < 0.99 < row.test_acc_high <= 1


def test_a_difference_is_paired():
    analysis = analyse(simulate([recipe(width=40), recipe(width=80)]))
    a, b = analysis.criteria.itertuples()
    loss = analysis.difference(a.id, b.id).set_index("measure").loc["loss"]
    assert loss.difference == pytest.approx(a.test_loss - b.test_loss)
    assert loss.high - loss.low < (a.test_loss_high - a.test_loss_low) * 0.7
    same = analysis.difference(a.id, a.id)
    assert (same[["difference", "low", "high"]] == 0).all(axis=None)


def test_a_difference_needs_known_ids_on_the_same_data():
    analysis = analyse(simulate([recipe(), recipe(data=replace(ENGLISH, lang="fr"))]))
    english, french = analysis.criteria.id
    with pytest.raises(ValueError, match="same data"):
        analysis.difference(english, french)
    with pytest.raises(ValueError, match="'nope'"):
        analysis.difference(english, "nope")


def test_layers_are_compared_on_the_settings_that_both_were_given():
    results = triple(recipe(vectors=replace(BERT, layer=6)), (0.9, 0.3))
    results += triple(recipe(), (0.8, 0.5)) + triple(recipe(width=160), (0.99, 0.1))
    table = analyse(results).comparisons.set_index("measure")
    assert table.a["acc"].endswith("layer 6")
    assert table.difference[["acc", "loss", "f_ent"]].tolist() == pytest.approx([0.1, -0.2, 0.2])
    assert table.distinct.all()
