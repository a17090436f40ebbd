"""What is concluded from stored fits, on made-up scores whose right answer is plain."""

from dataclasses import replace
from math import log

import numpy as np
import pytest
from scipy import stats

from probing.core.records import Scores
from probing.core.tasks import counterpart
from probing.findings import analyse
from probing.findings.intervals import Estimate, Tally, estimate, within
from probing.store import Store
from tests.analysis.simulate import BERT, recipe, result, scores, triple


def test_every_kind_of_control_speaks_of_the_one_probe_with_the_lowest_dev_loss():
    results = triple(recipe(width=160), (0.95, 0.2))
    for unit in ("token", "type"):
        results += triple(recipe(width=10), (0.9, 0.3), (0.1, 3), (0.1, 3), unit=unit)
    token, by_type = sorted(analyse(results).recommendations, key=lambda answer: answer.unit)
    assert token.recommended.name == by_type.recommended.name
    assert (token.recommended.probe.width, token.picks["t_acc"].probe.width) == (160, 10)
    assert "f_ent" not in by_type.recommended.test
    assert "not run" in by_type.reason


def test_a_lucky_survivor_does_not_compete():
    results = triple(recipe(), (0.9, 0.3), seeds=range(4)) + triple(
        recipe(lr=9), (0.99, 0.1), seeds=[0]
    )
    results += [result(recipe(lr=9, seed=seed), None, stop="diverged") for seed in (1, 2, 3)]
    analysis = analyse(results)
    (answer,) = analysis.recommendations
    assert {choice.optimizer.lr for choice in (answer.recommended, *answer.picks.values())} == {
        1e-3
    }
    assert "3 fits diverged" in " ".join(analysis.warnings)


def test_a_pick_that_is_far_worse_on_test_is_no_agreement():
    results = triple(recipe(width=10), (0.9, 0.3))
    for each in triple(recipe(width=20), (0.9, 0.31), function=(0.5, 1.5)):
        results.append(replace(each, test=scores(0.9, 1.7)) if each.fit.task == "probing" else each)
    (answer,) = analyse(results).recommendations
    assert (answer.verdict, "clearly worse" in answer.reason) == ("disagree", True)


def test_another_baseline_changes_the_meaning_of_no_id():
    def conditioned(layer, loss):
        fits = (
            counterpart(recipe(), t, baseline=replace(BERT, layer=layer))
            for t in ("baseline", "conditional")
        )
        return [
            result(fit, scores(0.9, value)) for fit, value in zip(fits, (loss, 0.3), strict=True)
        ]

    first = triple(recipe(), (0.9, 0.3)) + conditioned(5, 0.4)
    before = analyse(first).criteria.set_index("id").conditional_bits.dropna()
    after = analyse(first + conditioned(2, 0.7) + conditioned(0, 0.9)).criteria.set_index("id")
    assert (
        after.conditional_bits[before.index].tolist()
        == before.tolist()
        == pytest.approx([0.1 / log(2)])
    )


def test_several_draws_give_students_interval_over_them():
    losses, results = np.array([0.615, 0.662, 0.64, 0.63]), []
    for draw, loss in enumerate(losses):
        results += triple(recipe(), (0.9, 0.3), function=(0.5, loss), unit="type", draw=draw)
    analysis = analyse(results)
    (answer,) = analysis.recommendations
    gain = answer.recommended.test["f_ent"]
    assert (gain.low, gain.high) == pytest.approx(
        stats.ttest_1samp(losses - 0.3, 0).confidence_interval()
    )
    alone = analysis.criteria.query("task_seed == 0").iloc[0]
    assert alone.f_ent_high - alone.f_ent == pytest.approx(2 * (gain.high - gain.value))
    assert alone.id == analyse(results[:6]).criteria.id.item()


def test_the_interval_over_draws_covers():
    random, covered = np.random.default_rng(0), []
    for _ in range(1500):
        sums = 100 * (
            random.normal(0, 0.05, 64)
            + random.normal(0, 0.01, (4, 1))
            + random.normal(0, 0.05, (4, 64))
        )
        draws = Tally.of_sums((0, 1, 2, 3), sums, np.full(64, 100.0))
        mean = Tally.of_sums((1,), sums.mean(0, keepdims=True), np.full(64, 100.0))
        found = estimate(replace(mean, draws=draws, draws_averaged=4))
        covered.append(found.low <= 0 <= found.high)
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_share_gets_wilsons_interval():
    margin = stats.norm.ppf(0.975) * np.sqrt(0.9 * 0.1 / 80)
    found = within(Estimate(0.9, 0.9 - margin, 0.9 + margin), 0, 1, 80)
    assert (found.low, found.high) == pytest.approx(
        stats.binomtest(72, 80).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(("rows", "accuracy"), [(4, 0.8), (10, 0.9), (30, 0.97), (100, 0.99)])
def test_few_rows_and_high_scores_are_covered(rows, accuracy):
    covered = 0
    for right in range(rows + 1):
        hits = Tally.of_sums((1,), (np.arange(rows) < right)[None] * 1.0, np.ones(rows))
        found = within(estimate(hits), 0, 1, rows)
        covered += stats.binom.pmf(right, rows, accuracy) * (found.low <= accuracy <= found.high)
    assert covered >= 0.92


def test_format_1_gives_information_from_its_label_counts():
    (row,) = analyse(triple(recipe(), (0.9, 0.3))).criteria.itertuples()
    assert row.information == pytest.approx(1.75 * log(2) - 0.3)
    spread = np.std(np.repeat(np.log([8, 8, 2, 4]), [800, 800, 3200, 1600])) / 80
    assert row.information_high - row.information == pytest.approx(1.96 * spread, rel=1e-3)


def test_an_infinite_test_loss_is_stored_and_read_back(tmp_path):
    spoilt = result(recipe(), Scores((1.0, float("inf")), (1, 1), (2, 2)), dev=scores(0.9, 0.3))
    Store(tmp_path).write([spoilt])
    assert list(Store(tmp_path).read().values()) == [spoilt]
