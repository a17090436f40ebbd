import random
import re
from dataclasses import replace
from math import inf, log, log2

import pandas as pd
import pytest

from probing.core.records import OnlineCode
from probing.core.spec import Optimizer, Probe
from probing.core.tasks import counterpart
from probing.findings import analyse
from probing.report.terminal import settings_table, summary
from tests.analysis.simulate import (
    BERT,
    ENGLISH,
    SUMMARY,
    correlations,
    grid,
    recipe,
    result,
    scores,
    simulate,
    triple,
)

CRITERIA = ["t_acc", "t_ent", "f_acc", "f_ent"]


def test_criteria_average_the_seeds_and_then_subtract():
    results = triple(recipe(), (0.9, 0.3), (0.2, 1.5), (0.5, 1.0), seeds=[1])
    results += triple(recipe(), (0.8, 0.5), (0.3, 1.3), (0.4, 1.2), seeds=[2])
    (row,) = analyse(results).criteria.to_dict("records")
    assert [row[name] for name in CRITERIA] == pytest.approx([0.6, 1.0, 0.4, 0.7])
    assert (row["seeds"], row["unit"], row["loss_unit"]) == (2, "token", "nats")
    assert (row["layers"], row["width"], row["layer"]) == (1, 40, 12)


def test_criteria_equal_a_plain_loop_over_the_fits():
    results = simulate(grid(rates=[1e-4], regimes=[(0, None)]), ("token", "type"), seeds=(1, 2, 3))
    table = analyse(results).criteria
    assert len(table) == 22
    assert set(table.max_steps) == {inf}
    for row in table.itertuples():
        accuracy, loss = {}, {}
        for r in results:
            if r.fit.probe == Probe(row.layers, row.width) and r.fit.unit in (None, row.unit):
                accuracy[r.fit.task] = accuracy.get(r.fit.task, 0) + r.test.accuracy / 3
                loss[r.fit.task] = loss.get(r.fit.task, 0) + r.test.loss / 3
        assert row.t_acc == pytest.approx(accuracy["probing"] - accuracy["control_task"])
        assert row.f_acc == pytest.approx(accuracy["probing"] - accuracy["control_function"])
        assert row.t_ent == pytest.approx(loss["control_task"] - loss["probing"])
        assert row.f_ent == pytest.approx(loss["control_function"] - loss["probing"])


def test_bits_rescale_every_loss_and_nothing_else():
    results = simulate([recipe()], extras=True)
    nats, bits = analyse(results), analyse(results, units="bits")
    for name in ("fits", "criteria"):
        before, after = (getattr(a, name).select_dtypes("float") for a in (nats, bits))
        losses = [column for column in before if re.search("loss|_ent|information", column)]
        before[losses] /= log(2)
        pd.testing.assert_frame_equal(before, after)
        assert set(getattr(bits, name).loss_unit) == {"bits"}
    with pytest.raises(ValueError, match="bytes"):
        analyse(results, units="bytes")


@pytest.mark.parametrize("reason", ["not run", "diverged"])
def test_a_seed_without_all_three_tasks_is_left_out_and_named(reason):
    whole = triple(recipe(), (0.9, 0.3), seeds=[1])
    probing, task, function = triple(recipe(), (0.1, 3.0), seeds=[2])
    lost = [result(task.fit, None, stop="diverged")] if reason == "diverged" else []
    analysis = analyse([*whole, probing, function, *lost])
    (row,) = analysis.criteria.itertuples()
    assert (row.seeds, row.test_acc, row.f_acc) == (1, pytest.approx(0.9), pytest.approx(0.4))
    assert [(gap.task, gap.seed, gap.reason) for gap in analysis.gaps] == [
        ("control_task", 2, reason)
    ]
    assert analysis.fits.test_acc.isna().sum() == len(lost)


def test_a_setting_with_fewer_seeds_than_its_neighbours_is_named():
    results = triple(recipe(), (0.9, 0.3)) + triple(recipe(width=80), (0.9, 0.3), seeds=[1])
    gaps = analyse(results).gaps
    assert {(gap.setting.fit.probe.width, gap.seed) for gap in gaps} == {(80, 2)}


def test_without_controls_there_are_scores_but_no_criteria():
    analysis = analyse(r for r in triple(recipe(), (0.9, 0.3)) if r.fit.task != "control_task")
    assert analysis.criteria.test_acc.tolist() == pytest.approx([0.9])
    assert analysis.criteria[CRITERIA].isna().all(axis=None)
    assert correlations(analysis).empty
    assert {gap.task for gap in analysis.gaps} == {"control_task"}


def test_one_control_function_serves_every_layer_of_its_width():
    results = triple(recipe(), (0.9, 0.3), function=(0.5, 1.2))
    for vectors in (replace(BERT, layer=3), replace(BERT, encoder="narrow", width=64)):
        others = triple(recipe(vectors=vectors), (0.8, 0.5))
        results += [r for r in others if r.fit.task != "control_function"]
    table = analyse(results).criteria.set_index(["encoder_width", "layer"])
    assert table.f_ent[768].to_dict() == pytest.approx({3: 0.7, 12: 0.9})
    assert table.f_ent[64].isna().all()


def test_one_probing_fit_serves_each_draw_of_the_controls_apart():
    results = triple(recipe(), (0.9, 0.3), (0.2, 1), unit="type", draw=0)
    results += triple(recipe(), (0.9, 0.3), (0.4, 1), unit="type", draw=1)
    results += triple(recipe(), (0.9, 0.3), (0.1, 1), unit="token", draw=0)
    analysis = analyse(results)
    assert analysis.criteria.set_index("controls").t_acc.to_dict() == pytest.approx(
        {
            "type (seed 0)": 0.7,
            "type (seed 1)": 0.5,
            "type (seeds 0, 1)": 0.6,
            "token (seed 0)": 0.8,
        }
    )
    assert [(a.unit, a.task_seed) for a in analysis.recommendations] == [
        ("token", 0),
        ("type", None),
    ]
    assert set(correlations(analysis).n) == {1}
    assert not analysis.gaps


@pytest.mark.parametrize(
    ("change", "groups"),
    [
        ({"data": replace(ENGLISH, digest="e" * 32)}, 2),
        ({"data": replace(ENGLISH, target="xpos")}, 2),
        ({"data": replace(ENGLISH, split_seed=0)}, 2),
        ({"representation": replace(BERT, revision="other")}, 2),
        ({"representation": replace(BERT, pooling="first")}, 2),
        ({"representation": replace(BERT, untrained_seed=0)}, 2),
        ({"representation": replace(BERT, encoder="mine/bert-base-multilingual-cased")}, 2),
        ({"patience": 2}, 1),
        ({"batch_size": 64}, 1),
        ({"max_steps": None}, 1),
        ({"probe": Probe(target="my.Probe")}, 1),
        ({"probe": Probe(options='{"dropout": 0.1}')}, 1),
        ({"optimizer": Optimizer(target="torch.optim.SGD")}, 1),
    ],
)
def test_any_difference_keeps_settings_apart_and_shows(change, groups):
    analysis = analyse(
        triple(recipe(), (0.9, 0.3)) + triple(replace(recipe(), **change), (0.9, 0.3))
    )
    assert analysis.criteria.id.nunique() == 2
    assert not analysis.criteria.drop(columns="id").duplicated().any()
    assert len(correlations(analysis).groupby(["data", "representation"])) == groups
    first, second = settings_table(analysis.results).splitlines()[2:4]
    assert first != second


def test_tables_and_ids_depend_on_neither_order_nor_company():
    results = simulate(grid(rates=[1e-4], regimes=[(0, 1500)]), seeds=(1, 2))
    first, second = analyse(results), analyse(random.Random(0).sample(results, len(results)) * 2)
    for name in ("fits", "criteria"):
        pd.testing.assert_frame_equal(getattr(first, name), getattr(second, name))
    assert analyse(results[:3]).criteria.id.tolist() == first.criteria.id.tolist()[:1]


def test_compression_is_the_uniform_code_over_the_online_code():
    code = OnlineCode(words=(10, 990), bits=(20.0, 480.0))
    coded = result(counterpart(recipe(seed=1), "codelength", task_seed=0), None, code=code)
    for results in ([coded], [coded, *triple(recipe(), (0.9, 0.3))]):
        (row,) = analyse(results).criteria.itertuples()
        assert (row.codelength_bits, row.compression) == (500, 1000 * log2(4) / 500)


def test_conditional_information_is_in_bits_for_each_baseline():
    results = []
    for layer, loss in ((0, 0.9), (5, 0.4)):
        for task, value in (("baseline", loss), ("conditional", 0.3)):
            fit = counterpart(recipe(), task, baseline=replace(BERT, layer=layer))
            results.append(result(fit, scores(0.9, value)))
    table = analyse(results).criteria
    assert table.conditional_bits.tolist() == pytest.approx([0.6 / log(2), 0.1 / log(2)])
    assert [name[-7:] for name in table.baseline] == ["layer 0", "layer 5"]
    assert table.id.nunique() == 2


def test_seen_and_unseen_accuracy_need_word_forms():
    results = triple(recipe(), (0.9, 0.3))
    (row,) = analyse(results).criteria.itertuples()
    assert (row.seen_acc, row.unseen_acc) == pytest.approx(((7200 - 60) / 7900, 0.6))
    assert (row.majority_acc, row.lookup_acc) == (0.5, 0.85)
    formless = replace(SUMMARY, test=replace(SUMMARY.test, lookup_accuracy=None))
    table = analyse(replace(r, summary=formless) for r in results).criteria
    assert table[["seen_acc", "unseen_acc", "lookup_acc"]].isna().all(axis=None)


def test_the_closing_table_gives_each_task_and_the_criteria():
    text = summary(analyse(triple(recipe(data=replace(ENGLISH, labeller="a tagger")), (0.9, 0.3))))
    assert "nats" in text
    assert "model-labelled by a tagger" in text
    assert "0.900 / 0.300 0.250 / 1.400 0.500 / 1.200 0.913 0.650* 1.100* 0.400 0.900" in " ".join(
        text.split()
    )


@pytest.mark.parametrize("task", ["probing", "control_task", "control_function", "baseline"])
def test_the_closing_table_shows_a_task_that_ran_alone(task):
    fit = counterpart(recipe(), task, unit="type", task_seed=0, baseline=replace(BERT, layer=0))
    text = settings_table([result(fit, scores(0.7, 0.8))])
    assert task in text
    assert "0.700 / 0.800" in text
    assert "t_acc" not in text
    assert "diverged" in settings_table([result(fit, None, stop="diverged")])


def test_the_closing_table_stays_short():
    lines = settings_table(simulate(grid(regimes=[(0, 1500)]), seeds=[1])).splitlines()
    assert len(lines) == 24
    assert "20 of 66" in lines[-1]
