from dataclasses import replace
from math import log

import pytest

from probing.core.records import Scores, Truth
from probing.findings import analyse
from probing.report.chart import Chart
from probing.report.paper.equations import information_rows, regret_rows, truth_rows
from probing.report.paper.rules import rules_by_group, sweep
from tests.analysis.simulate import (
    BERT,
    RATES,
    REGIMES,
    SHAPES,
    grid,
    recipe,
    scores,
    shown,
    simulate,
    triple,
)


def test_no_choice_depends_on_the_test_scores():
    recipes = grid(shapes=SHAPES[:4], rates=RATES[:3], regimes=REGIMES[3:8])
    recipes += grid(
        vectors=replace(BERT, layer=6), shapes=SHAPES[:4], rates=RATES[:3], regimes=REGIMES[3:8]
    )
    results = simulate(recipes, ("type",), seeds=(1, 2))
    upside_down = [replace(r, test=scores(1 - r.test.accuracy, 3 - r.test.loss)) for r in results]

    def choices(analysis):
        return (
            [
                (a.recommended.id, {n: c.id for n, c in a.picks.items()})
                for a in analysis.recommendations
            ],
            analysis.comparisons[["id_a", "id_b"]].to_numpy().tolist(),
            [group.first.id for group in analysis.main_groups],
            [
                member.setting.id
                for factor in ("budget", "decay")
                for line in sweep(analysis.groups[0], factor).lines.values()
                for member in line.values()
            ],
        )

    before, after = analyse(results), analyse(upside_down)
    assert choices(before) == choices(after)
    assert before.criteria.t_acc.idxmax() != after.criteria.t_acc.idxmax()


def test_each_criterion_picks_its_own_best_and_they_can_disagree():
    results = triple(recipe(width=10), (0.85, 0.5), (0.3, 1.5), (0.5, 1.0))
    results += triple(recipe(width=160), (0.95, 0.2), (0.8, 0.6), (0.7, 0.9))
    (answer,) = analyse(results).recommendations
    widths = {name: choice.probe.width for name, choice in answer.picks.items()}
    assert widths == dict.fromkeys(["t_acc", "t_ent", "f_acc"], 10) | dict.fromkeys(
        ["f_ent", "acc", "loss"], 160
    )
    assert answer.recommended.probe.width == 160
    assert answer.recommended.test["t_acc"].value == pytest.approx(0.15)
    assert (answer.verdict, answer.decodable) == ("disagree", True)
    assert "selectivity" in answer.reason


def test_a_tie_goes_to_the_simpler_probe():
    results = triple(recipe(width=80), (0.9, 0.3)) + triple(recipe(width=20), (0.9, 0.3))
    (answer,) = analyse(results).recommendations
    assert (answer.recommended.probe.width, answer.verdict) == (20, "agree")


def test_picks_that_differ_within_noise_are_inconclusive():
    results = triple(recipe(width=10), (0.9, 0.3))
    noisy = Scores((900.0, 1700.0) * 4, (500,) * 8, (1000,) * 8)
    for r in triple(recipe(width=20), (0.89, 0.31), function=(0.5, 1.3)):
        results.append(replace(r, test=noisy) if r.fit.task == "control_function" else r)
    assert analyse(results).recommendations[0].verdict == "inconclusive"


def test_one_setting_is_inconclusive_and_no_gain_is_not_decodable():
    (answer,) = analyse(triple(recipe(), (0.5, 1.25), function=(0.5, 1.2))).recommendations
    assert (answer.verdict, answer.decodable) == ("inconclusive", False)


def outcomes(accuracies):
    """The verdict of each rule by selectivity, given each recipe's probing accuracy."""
    results = [r for fit, accuracy in accuracies.items() for r in triple(fit, (accuracy, 0.3))]
    (findings,) = rules_by_group(analyse(results)).values()
    return {found.rule.number: found.outcome for found in findings if found.criterion == "t_acc"}


def test_the_rules_of_thumb_can_hold_fail_or_lack_data():
    recipes = [recipe(), recipe(max_steps=1500), recipe(max_steps=None), recipe(decay=0.01)]
    recipes += [recipe(layers=0), recipe(width=20), recipe(width=160)]
    agreeing = outcomes(dict(zip(recipes, [0.9, 0.8, 0.9, 0.92, 0.88, 0.88, 0.7], strict=True)))
    opposed = outcomes(dict(zip(recipes, [0.8, 0.8, 0.9, 0.7, 0.82, 0.82, 0.95], strict=True)))
    rules = ["1a", "1b", "2a", "2b", "3"]
    assert agreeing == dict.fromkeys(rules, "holds")
    assert opposed == dict.fromkeys(rules, "does not hold")
    assert outcomes({recipe(): 0.9}) == dict.fromkeys(rules, "never run")


def test_a_rate_tried_on_one_side_only_does_not_decide_a_rule():
    found = outcomes({recipe(lr=1e-4): 0.8, recipe(lr=1e-4, decay=0.01): 0.85, recipe(): 0.95})
    assert found["3"] == "holds"


def test_a_figure_plots_the_best_dev_rate_with_its_95_per_cent_interval():
    results = []
    for steps, lr, accuracy in [(1500, 1, 0.7), (1500, 2, 0.6), (None, 1, 0.8), (None, 2, 0.9)]:
        for seed, shift in ((1, -0.01), (2, 0.01)):
            results += triple(recipe(lr=lr, max_steps=steps), (accuracy + shift, 0.3), seeds=[seed])
    analysis = analyse(results, units="bits")
    (chart,) = [chart for chart in shown(analysis, Chart) if chart.number == 1]
    panels = {panel.y_label: panel for panel in chart.panels}
    (selectivity,), (loss,) = panels["selectivity"].series, panels["loss (bits)"].series
    assert list(panels["selectivity"].ticks.values()) == ["1.5k", "∞"]
    assert selectivity.label == "1x40"
    assert [each.value for each in selectivity.y] == pytest.approx([0.45, 0.65])
    first = analysis.criteria.query("lr == 1 and max_steps == 1500").iloc[0]
    assert (selectivity.y[0].low, selectivity.y[0].high) == (first.t_acc_low, first.t_acc_high)
    assert first.t_acc_high - first.t_acc_low > 0.2  # the seeds' range is a tenth of that
    assert [each.value for each in loss.y] == pytest.approx([0.3 / log(2)] * 2)
    assert chart.notes[0] == "Bands are 95% intervals."


def test_the_information_bound_and_equation_3():
    entropy = 1.75 * log(2)  # of labels with shares 1/8, 1/8, 1/2 and 1/4
    analysis = analyse(triple(recipe(), (0.9, 0.3), (0.25, log(4)), (0.5, entropy)))
    (row,) = information_rows(analysis.groups, analysis.names, "nats")
    assert (row["entropy"], row["information_bound"]) == pytest.approx((entropy, entropy - 0.3))
    assert row["t_ent_less_f_ent"] == pytest.approx(log(4) - entropy)
    assert row["log_k_less_entropy"] == pytest.approx(log(4) - entropy)


def test_known_truth_gives_the_errors_of_equations_1_and_2_and_each_regret():
    results = []
    for width, kl, task_kl, function_kl in [(10, 0.20, 0.5, 0.04), (80, 0.05, 0.1, 0.03)]:
        truths = [Truth(1.2, 0.3, kl), Truth(1.3, 0.9, task_kl), Truth(1.2, 0.8, function_kl)]
        for r, truth in zip(triple(recipe(width=width), (0, 0), seeds=[1]), truths, strict=True):
            exact = scores(0.5, truth.conditional_entropy + truth.kl, truth)
            results.append(replace(r, dev=exact, test=exact))
    analysis = analyse(results)
    narrow, _ = truth_rows(analysis.groups, analysis.names, "nats")
    assert narrow["true_information"] == pytest.approx(0.9)
    assert narrow["delta_h"] == pytest.approx(0.20 - 0.5 + (1.2 - 0.9))  # KL - KL_c + Const
    assert narrow["delta_p"] == pytest.approx(0.20 - 0.04)  # KL - KL_c
    regret = {
        r["criterion"]: r["regret"] for r in regret_rows(analysis.groups, analysis.names, "nats")
    }
    assert [regret[name] for name in ("t_ent", "f_ent", "loss")] == pytest.approx([0.15, 0, 0])
