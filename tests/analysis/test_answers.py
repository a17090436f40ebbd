"""What the first screen says, of runs whose answer is known."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

import probing
from probing.core.records import Truth
from probing.findings import analyse
from probing.report import answers, terminal
from probing.report.chart import Chart, Look, Matrix
from probing.report.document import Advice, Section, pruned
from probing.report.overview import overview
from probing.report.sections import contents
from probing.report.sections.contents import document
from probing.report.sheet import Sheet
from tests.analysis import runs
from tests.analysis.simulate import (
    BERT,
    RATES,
    SHAPES,
    SMALL,
    grid,
    recipe,
    result,
    scores,
    shown,
    simulate,
    triple,
)


def columns(sheet):
    return {
        name: list(map(str, own)) for name, own in zip(sheet.header, sheet.columns, strict=True)
    }


def sections(analysis):
    return [each.name for each in document(analysis).sections if pruned(each.blocks)]


def test_each_data_set_has_a_row_with_its_baselines_and_the_control_that_can_be_learnt():
    analysis = runs.languages()
    table, criteria = columns(overview(analysis)), analysis.criteria.query("unit == 'type'")
    chosen = criteria.loc[criteria.groupby("lang").dev_loss.idxmin()]
    assert table["data"] == ["English", "Spanish", "French"]
    assert table["accuracy"] == [
        f"{row.test_acc:.3f} [{row.test_acc_low:.3f}, {row.test_acc_high:.3f}]"
        for row in chosen.itertuples()
    ]
    assert table["control task"] == [f"{value:.3f}" for value in chosen.control_task_acc]
    assert (table["majority class"], table["form lookup"]) == (["0.500"] * 3, ["0.850"] * 3)
    assert answers.sentences(analysis)[0] == (
        "The part-of-speech labels are decodable from mBERT in all 3 data sets, but form lookup "
        "may explain that for English; Spanish; French."
    )


def test_the_best_layer_is_chosen_on_dev_and_its_ties_are_judged_on_test():
    dev, test = {0: 0.6, 2: 0.3, 9: 0.4, 10: 0.5}, {0: 0.9, 2: 0.4, 9: 0.4, 10: 0.3}
    analysis = analyse(
        result(recipe(vectors=replace(BERT, layer=at)), scores(0.9, test[at]), scores(0.9, dev[at]))
        for at in dev
    )
    assert "The best layer is 2; layers 9-10 are not clearly worse." in answers.sentences(analysis)
    (ranked,) = [each for each in shown(analysis, Sheet) if each.name.startswith("layers_ranked")]
    assert columns(ranked)["layer"] == ["2", "9", "10", "0"]
    assert columns(ranked)["verdict"][1:] == [
        "cannot be told from the best",
        "better on test",
        "clearly worse",
    ]


def test_a_larger_grid_does_not_win_a_layer_or_a_model_its_place():
    results = triple(recipe(vectors=replace(BERT, layer=1)), (0.9, 0.3))
    results += triple(recipe(), (0.9, 0.4)) + triple(recipe(width=80), (0.9, 0.1))
    assert "The best layer is 1; every other is clearly worse." in answers.sentences(
        analyse(results)
    )
    results = triple(recipe(vectors=SMALL), (0.9, 0.3)) + results[6:]
    assert (
        "With the probe settings that both were given, small-model holds clearly more information "
        "than mBERT: the difference is 0.100"
    ) in " ".join(answers.sentences(analyse(results)))


def test_two_models_and_their_untrained_twins_share_one_figure_and_the_best_comes_first():
    analysis = runs.two_models()
    said, page = " ".join(answers.sentences(analysis)), document(analysis)
    models = ["mBERT", "small-model", "mBERT (untrained)", "small-model (untrained)"]
    assert columns(page.answer.table)["model"] == models
    assert [series.label for series in page.answer.chart.panels[0].series][:4] == models
    assert len({page.answer.chart.legend[model] for model in models}) == 4
    assert "The best layer of mBERT is 7" in said
    lead = re.search(r"mBERT holds clearly more .* small-model: the difference is ([\d.]+)", said)
    assert float(lead[1]) == pytest.approx(0.1, abs=0.01)
    gains = re.findall(r"([\d.]+) \[[^]]*\] nats to (?:mBERT|small-model)", said)
    assert list(map(float, gains)) == pytest.approx([0.5, 0.5], abs=0.03)
    assert "untrained" not in " ".join(analysis.warnings)  # it is meant to do badly
    printed = terminal.analysis(analysis)
    assert printed.startswith("The part-of-speech labels are decodable from mBERT and small-model")
    assert "undefined" not in printed


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"site": "mlp"}, "mBERT [site mlp]"),
        ({"final_norm": False}, "mBERT [no final norm]"),
        ({"dtype": "bfloat16"}, "mBERT [dtype bfloat16]"),
        ({"storage": "float16"}, "mBERT [storage float16]"),
        ({"spacing": "a" * 32}, "mBERT [spacing as written]"),
        ({"pooling": "first"}, "mBERT [first pooling]"),
    ],
)
def test_a_model_read_in_two_ways_gives_two_named_curves(change, words):
    recipes = runs.by_layer(BERT, (3, 7)) + runs.by_layer(replace(BERT, **change), (3, 7))
    analysis = analyse(simulate(recipes, seeds=[1]))
    curves = [each for each in document(analysis).answer.chart.panels[1].series if each.x[1:]]
    assert len({each.label for each in curves if each.look.dashes is not None}) == 2
    assert [list(each.x) for each in curves if each.label == words] == [[3, 7]]
    assert analysis.criteria.representation.nunique() == 4
    ((name, value),) = change.items()
    assert (analysis.criteria[name] == value).sum() == 2


def test_layers_that_differ_in_width_or_library_are_one_curve():
    last = replace(BERT, layer=12, width=512, library=5)
    analysis = analyse(simulate([*runs.by_layer(BERT, (3, 7)), recipe(vectors=last)], seeds=[1]))
    (row,) = analysis.standings
    assert len(row.curve) == 3


@pytest.mark.parametrize("key", [int, "layer_{}".format, "h.{}".format])
def test_a_dict_of_layers_gives_a_curve_in_the_order_of_their_numbers(key):
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    arrays = {
        key(at): random.standard_normal((400, 3)) + 2.0 * (at == 10) * labels[:, None]
        for at in (11, 8, 10, 9)
    }
    analysis = probing.evaluate(arrays, labels, probe="means")._findings
    page = document(analysis)
    assert list(page.answer.chart.panels[0].series[0].x) == [8, 9, 10, 11]
    assert "The best layer is 10; every other is clearly worse." in page.answer.findings
    assert not shown(analysis, Advice)  # none of train.py's keys applies to arrays


def test_the_criteria_lead_only_a_large_sweep_and_empty_sections_are_left_out():
    def swept(shapes):
        return analyse(simulate(grid(shapes=shapes, rates=RATES, regimes=[(0, 1500)]), seeds=[1]))

    large, small = swept(SHAPES), swept(SHAPES[:1])
    assert sections(large)[0] == "Criteria"
    assert "Spearman's rho" in document(large).answer.findings[-1]
    assert "of the 66 settings tried it has the lowest dev loss" in " ".join(
        answers.sentences(large)
    )
    assert sections(small)[:3] == ["Controls", "Scores", "Criteria"]
    alone = analyse(triple(recipe(), (0.9, 0.3)))
    assert sections(alone) == ["Controls", "Scores", "Methods"]


def test_a_section_is_one_function(monkeypatch):
    def trees(analysis):
        return Section("Trees", "Is syntax there?", "", ["A tree."], "Syntax is there.", leads=True)

    monkeypatch.setattr(contents, "SECTIONS", [*contents.SECTIONS, trees])
    assert sections(runs.languages())[0] == "Trees"
    assert document(runs.languages()).answer.findings[-1] == "Syntax is there."


def test_never_run_and_too_uncertain_are_different_verdicts():
    (alone,) = analyse(triple(recipe(), (0.9, 0.3))).recommendations
    results = []
    for seed, accuracy in ((1, 0.8), (2, 0.99)):
        results += triple(recipe(width=10), (0.9, 0.3), seeds=[seed])
        results += triple(recipe(width=20), (accuracy, 0.305), (0.2, 1.4), seeds=[seed])
    (noisy,) = analyse(results).recommendations
    assert (alone.outcome, noisy.outcome) == ("never run", "too uncertain")
    assert alone.verdict == noisy.verdict == "inconclusive"  # as programs know it


def test_an_incomplete_sweep_says_so_before_its_answer():
    assert terminal.analysis(runs.incomplete()).startswith("Incomplete sweep")
    assert "8 of 28 in sweeps/monday" in runs.incomplete().warnings[0]
    assert document(runs.incomplete()).answer.flag
    assert not document(runs.languages()).answer.flag


def test_codelength_and_conditional_probing_reach_the_first_screen_even_alone():
    analysis = runs.coded_and_conditioned()
    row = analysis.criteria.query("layer == 7").iloc[0]
    said = " ".join(answers.sentences(analysis))
    assert f"Beyond mBERT layer 0, mBERT layer 7 adds {row.conditional_bits:.3f} [" in said
    assert f"a compression of {row.compression:.2f}" in said
    (chart,) = [each for each in shown(analysis, Chart) if each.name.startswith("conditional")]
    drawn = [each.value for each in chart.panels[0].series[0].y]
    assert drawn == analysis.criteria.conditional_bits.tolist()
    coded = analyse(each for each in analysis.results if each.fit.task == "codelength")
    assert answers.sentences(coded)[0].startswith("An online code of the training labels saves")


def test_the_methods_name_the_corpus_and_admit_what_old_results_lack():
    (old,) = triple(recipe(), (0.9, 0.3), seeds=[1])[:1]
    origin = "UD_English-EWT, Universal Dependencies release 2.5, cut to the first 9 sentences"
    new = replace(old, provenance={"corpus": origin})
    assert origin in document(analyse([new])).sections[-1].blocks[0]
    assert "these results do not record" in document(analyse([old])).sections[-1].blocks[0]


def test_the_confusion_matrix_and_scores_by_label_are_scikit_learns():
    random, labels = np.random.default_rng(0), np.repeat(["a", "b", "c"], [60, 120, 90])
    vectors = random.standard_normal((270, 3)) + (labels[:, None] == ["a", "b", "c"])
    scan = probing.scan(vectors, labels, C=1)
    truth, guess, order = scan.predictions.label, scan.predictions.prediction, ["b", "c", "a"]
    (errors,) = [each for each in document(scan._findings).sections if each.name == "Errors"]
    matrix, by_label = errors.blocks[0].panels
    assert isinstance(matrix, Matrix) and list(matrix.rows) == order
    shares = metrics.confusion_matrix(truth, guess, labels=order, normalize="true")
    assert {at: tile.value for at, tile in matrix.tiles.items()} == pytest.approx(
        dict(np.ndenumerate(shares))
    )
    for series, score in zip(
        by_label.series, (metrics.recall_score, metrics.precision_score), strict=True
    ):
        expected = score(truth, guess, labels=order, average=None)
        assert [each.value for each in series.y] == pytest.approx(expected)
    worst = scan.predictions.query("label != prediction").nlargest(15, "loss")
    assert columns(errors.blocks[-1])["example"] == [f"row {at}" for at in worst.index]


def test_no_two_series_look_alike_even_without_their_colours():
    analysis = analyse(simulate(grid(rates=RATES[:2], regimes=[(0, 1500)]), seeds=[1]))
    (chart,) = [each for each in shown(analysis, Chart) if each.name.startswith("rate")]
    looks = chart.legend.values()
    assert len({look.colour for look in looks}) == len({look[1:] for look in looks}) == 11
    assert len({Look.of(at) for at in range(100)}) == 100


def test_known_truth_gives_the_true_information_and_what_each_choice_costs():
    results = []
    for width, loss, control, kl in ((10, 0.4, 0.1, 0.25), (20, 0.3, 0.5, 0.15)):
        for each in triple(recipe(width=width), (0.9, loss), (control, 1.4)):
            known = replace(each.test, truth=Truth(1.2, 0.2, kl))
            results.append(replace(each, test=known, dev=known))
    answer = document(analyse(results)).answer
    assert columns(answer.table)["true information"] == ["1.000"]
    assert "0.000 by loss, 0.100 by selectivity and 0.000 by information" in answer.findings[-1]


def test_a_regression_is_set_against_layer_0_and_its_control():
    layers, _ = runs.layered_arrays()
    numbers = layers[1, :, 0] + 0.5 * layers[0, :, 0]
    found = probing.evaluate(
        dict(enumerate(layers)), numbers, objective="numbers", probe="ridge", alpha=1
    )
    answer, fits = document(found._findings).answer, found.fits.set_index(["encoder", "task"])
    assert f"Layer 0 alone gives R2 {fits.test_r2['0', 'probing']:.3f}." in answer.findings[0]
    random = found.fits.query("task == 'control_function'").test_information.item()
    assert columns(answer.table)["random vectors (nats)"] == [f"{random:.3f}"]
