from math import isnan

import numpy as np
import pytest
from scipy import stats

from probing.findings import analyse
from probing.report.paper.table_1 import between_seed_halves, id_list_correlation, spearman
from tests.analysis.simulate import correlations, grid, recipe, simulate, triple


def with_criteria(t_acc, f_ent, seeds=(1,)):
    return [
        found
        for index, (selectivity, gain) in enumerate(zip(t_acc, f_ent, strict=True))
        for found in triple(
            recipe(width=index + 1),
            (0.9, 0.3),
            (0.9 - selectivity, 1),
            (0.5, 0.3 + gain),
            seeds=seeds,
        )
    ]


def selectivity_and_gain(results):
    return correlations(analyse(results)).set_index(["x", "y"]).loc["t_acc", "f_ent"]


def test_a_worked_example():
    # Ranks 2 1 4 3 5 and 1 3 5 2 4: rho = 1 - 6 * 8 / (5 * 24).
    row = selectivity_and_gain(with_criteria([0.2, 0.1, 0.4, 0.3, 0.8], [1, 3, 9, 2, 4]))
    assert (row.rho, row.n) == (pytest.approx(0.6), 5)
    assert "too few" in row.note
    assert row.low < 0 < row.rho < row.high


def test_spearman_equals_scipys_with_ties_and_in_any_row_order():
    generator = np.random.default_rng(0)
    x = generator.integers(0, 8, 60)
    y = x + generator.integers(0, 8, 60)
    order = generator.permutation(60)
    assert spearman(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)
    assert spearman(x[order], y[order]) == pytest.approx(spearman(x, y))


@pytest.mark.parametrize(
    ("t_acc", "f_ent", "why"),
    [([0.1, 0.2], [1, 2], "at least 3"), ([0.1, 0.2, 0.3, 0.4], [1, 1, 1, 1], "constant")],
)
def test_an_undefined_rho_says_why(t_acc, f_ent, why):
    row = selectivity_and_gain(with_criteria(t_acc, f_ent))
    assert isnan(row.rho)
    assert why in row.note


def test_a_perfect_order_of_few_settings_claims_no_certainty():
    row = selectivity_and_gain(with_criteria([0.1, 0.2, 0.3, 0.4, 0.5], [1, 2, 3, 4, 5]))
    assert (row.rho, row.high) == (1, 1)
    assert row.low < 0


def test_budgets_of_one_training_run_are_not_independent_evidence():
    budgets = [recipe(max_steps=steps) for steps in range(100, 1300, 100)]
    row = selectivity_and_gain(simulate(budgets, seeds=[1]))
    assert (row.n, row.trajectories) == (12, 1)
    assert isnan(row.low)
    assert "no interval" in row.note


def test_seed_halves_correlate_alternate_seeds():
    results = with_criteria([0.2, 0.1, 0.4, 0.3, 0.8], [1] * 5, seeds=(1, 3))
    results += with_criteria([0.1, 0.3, 0.7, 0.2, 0.4], [1] * 5, seeds=(2, 4))
    assert between_seed_halves(analyse(results).groups[0], "t_acc").rho == pytest.approx(0.6)
    one_seed = analyse(simulate(grid(rates=[1e-4], regimes=[(0, 1500)]), seeds=[1]))
    assert "2 seeds" in between_seed_halves(one_seed.groups[0], "t_acc").note


def test_id_lists_follow_the_released_recipe_and_move_with_the_row_order():
    generator = np.random.default_rng(0)
    x = generator.normal(size=100)
    y = x + generator.normal(0, 0.2, 100)
    lists = [sorted(range(100), key=values.__getitem__) for values in (x, y)]
    figure, least, most = id_list_correlation(x, y)
    assert figure == pytest.approx(stats.spearmanr(*lists).statistic)
    assert least + 0.2 < most < 0.6 < spearman(x, y)
