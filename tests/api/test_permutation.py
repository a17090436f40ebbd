"""The permutation tests, in worlds where the labels are there and worlds where they are not."""

import numpy as np
import pytest
from scipy import stats

import probing
from probing.core.objectives import OBJECTIVES, Predictions
from probing.core.permutation import Shuffling, VectorTest, p_value, prediction_evidence

DRAWS = 60
MOST_FALSE = stats.binom.ppf(0.995, DRAWS, 0.05)


def p_of_vectors(sites, labels, groups, seed):
    objective = OBJECTIVES["classes" if labels.ndim == 1 else "numbers"]
    columns = objective.as_columns(labels, int(labels.max()) + 1)
    plan = Shuffling(np.arange(len(groups)), groups, 199, seed)
    return p_value(VectorTest(each.__getitem__, columns, plan).evidence() for each in sites)


def noise_at_many_sites(random, signal):
    labels, sites = random.integers(3, size=90), random.standard_normal((12, 90, 10))
    sites[5, :, 0] += signal * labels
    return sites, labels, np.arange(90)


def groups_of_unequal_sizes(random, signal):
    groups = np.repeat(np.arange(30), random.integers(1, 20, 30))
    labels = random.integers(2, size=30)[groups]
    vectors = random.standard_normal((30, 6))[groups] + random.standard_normal((len(groups), 6))
    return [vectors + signal * labels[:, None]], labels, groups


def groups_with_their_own_mix_of_labels(random, signal):
    groups = np.arange(240) // 12
    labels = (random.random(240) < random.random(20)[groups]).astype(int)
    vectors = 3 * random.standard_normal((20, 6))[groups] + random.standard_normal((240, 6))
    return [vectors + signal * labels[:, None] / 2], labels, groups


def one_wild_row(random, signal):
    vectors = random.standard_normal((80, 6))
    labels = signal * vectors[:, :1] + random.standard_normal((80, 1))
    labels[0] = 1000
    return [vectors], labels, np.arange(80)


@pytest.mark.parametrize(
    "world",
    [
        noise_at_many_sites,
        groups_of_unequal_sizes,
        groups_with_their_own_mix_of_labels,
        one_wild_row,
    ],
)
def test_the_test_of_vectors_finds_what_is_there_and_little_else(world):
    def found(signal):
        worlds = (world(np.random.default_rng(seed), signal) for seed in range(DRAWS))
        return sum(p_of_vectors(*each, seed) <= 0.05 for seed, each in enumerate(worlds))

    assert found(0) <= MOST_FALSE
    assert found(1.5) >= 0.9 * DRAWS


def test_with_one_column_it_is_the_usual_test_of_two_means():
    random, labels = np.random.default_rng(0), np.arange(200) % 2
    for shift in 0.1, 0.2, 0.3:
        column = random.standard_normal(200) + shift * labels
        plan = Shuffling(np.arange(200), np.arange(200), 9999, 0)
        evidence = VectorTest(column[:, None].__getitem__, np.eye(2)[labels], plan).evidence()
        expected = stats.ttest_ind(column[::2], column[1::2]).pvalue
        assert p_value([evidence]) == pytest.approx(expected, abs=0.02)


def test_the_test_of_predictions_finds_what_is_there_and_little_else():
    def found(signal, seed):
        random, groups = np.random.default_rng(seed), np.arange(120) // 4
        labels = random.integers(2, size=30)[groups]
        logits = random.standard_normal((30, 2))[groups] + signal * np.eye(2)[labels]
        evidence = prediction_evidence(
            OBJECTIVES["classes"],
            Predictions(logits, labels),
            Shuffling(np.arange(120), groups, 199, seed),
        )
        return p_value([evidence]) <= 0.05

    assert sum(found(0, seed) for seed in range(DRAWS)) <= MOST_FALSE
    assert sum(found(1, seed) for seed in range(DRAWS)) >= 0.9 * DRAWS
    assert not any(found(-2, seed) for seed in range(DRAWS))


def test_one_lucky_model_among_many_is_not_called_decodable():
    """Among 26 arrays of noise, some pass alone. The scan allows for having tried them all."""
    random, labels = np.random.default_rng(0), np.arange(100) % 2
    arrays = {f"model {chr(97 + at)}": random.standard_normal((100, 1)) for at in range(26)}
    found = probing.scan(arrays, labels, C=1)
    rows = found._findings.standings
    assert min(row.best.p_value for row in rows) <= 0.05 < found.p_value
    assert str(found).startswith("The labels are not shown to be decodable from any of the 26")
