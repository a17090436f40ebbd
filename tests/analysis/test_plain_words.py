"""Sentences that must match their numbers, figures that must stay legible, and the long table."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import probing
from probing.cli import scan as command
from probing.core.records import Scores, Statistic
from probing.encoders.encoder_spec import EncoderSpec
from probing.findings import analyse
from probing.findings.warning_checks import path_end
from probing.option_names import KEYS, for_flags, for_python
from probing.report import answers
from probing.report.chart import Chart, Matrix, Tile
from probing.report.document import Advice
from probing.report.drawing import draw
from probing.report.exhibits import dots_panel
from probing.report.sections.contents import document
from tests.analysis import runs
from tests.analysis.simulate import BERT, ENGLISH, SMALL, recipe, result, scores, shown, triple


def said(results):
    return " ".join(answers.sentences(analyse(results)))


def ranked(fit, auroc):
    """A result with this AUROC, give or take 0.02, and an accuracy to match."""
    left_out = tuple(auroc + 0.003 * np.array([1, -1] * 4))
    test = scores(max(auroc, 0.5), 0.3 if auroc > 0.7 else 1.5)
    return result(fit, replace(test, statistics=(Statistic("auroc", auroc, left_out, 8000),)))


@cache
def study(works=0.95):
    truth = {("a", "not a"): 0.05, ("not a", "a"): 0.08, ("a", "b"): 0.9, ("b", "a"): 0.45}
    found = []
    for model, own in (BERT, works), (SMALL, 0.5):
        for start in "a", "not a", "b":
            for goal in "a", "not a", "b":
                data = replace(
                    ENGLISH,
                    lang=start,
                    tested_on="" if goal == start else goal,
                    digest=start + goal,
                )
                found.append(
                    ranked(
                        recipe(data=data, vectors=model),
                        own if goal == start else truth.get((start, goal), 0.52),
                    )
                )
    return analyse(found)


def test_a_study_of_transfer_leads_with_what_it_found():
    page = document(study()).answer
    assert page.verdict == (
        "Probes that work on their own data are shown to carry over to other data in 1 of 6 cases. "
        "In 2 they give the opposite answer: between a and not a."
    )
    text = " ".join(page.findings)
    assert "from a to b (AUROC 0.90 in mBERT)" in text and "it fails in 3 cases" in text
    assert "small-model is not shown to hold the labels, so its transfer has no verdict" in text
    assert "The ranking holds, and keeps" in text  # as in format 2, nothing is known of thresholds
    assert len(page.table.rows) == 6 and len(page.chart.panels) == 2
    assert not any(" to " in line.partition(":")[0] for line in page.warnings)
    assert document(study(0.5)).answer.verdict.startswith("No probe is shown to work")


def test_models_that_differ_are_told_by_their_data_sets():
    works = {(BERT, "en"), (BERT, "fr"), (BERT, "es"), (SMALL, "fr")}
    found = [
        result(
            recipe(data=replace(ENGLISH, lang=lang), vectors=model),
            scores(*((0.95, 0.2) if (model, lang) in works else (0.5, 1.4))),
        )
        for model in (BERT, SMALL, replace(SMALL, encoder="tiny"))
        for lang in ("en", "fr", "es")
    ]
    assert answers.sentences(analyse(found))[0] == (
        "The part-of-speech labels are decodable from mBERT in every data set; from small-model "
        "only in French; they are not shown to be from tiny."
    )


@pytest.mark.parametrize(
    ("accuracy", "relation"),
    [(0.95, "clearly above"), (0.85, "not clearly above"), (0.7, "clearly below")],
)
def test_a_score_against_its_baseline(accuracy, relation):
    assert f"Accuracy is {relation} the form lookup (0.850)." in said(
        triple(recipe(), (accuracy, 0.5))
    )


@pytest.mark.parametrize(("loss", "useful"), [(0.5, True), (1.5, False)])
def test_only_a_probe_with_information_extracts_the_most(loss, useful):
    text = said([*triple(recipe(0), (0.9, loss)), *triple(recipe(1), (0.9, loss + 0.1))])
    assert ("extracts the most" in text) == useful != ("no better than the prior" in text)


@pytest.mark.parametrize(("best", "edge"), [(1e-3, False), (1e-2, True)])
def test_the_edge_of_the_grid_is_on_the_first_screen(best, edge):
    found = [
        result(
            recipe(lr=lr),
            scores(0.9, 0.3 if lr == best else 0.4),
            stop="budget" if edge else "patience",
        )
        for lr in (1e-4, 1e-3, 1e-2)
    ]
    text = "has the highest learning rate tried and was still improving when its steps ran out"
    assert (text in said(found)) == edge == ("wider grid" in said(found))


def test_a_layer_that_trails_further_but_less_surely_is_explained():
    def layer(number, gaps):
        test = Scores(tuple(1000 * (0.3 + np.resize(gaps, 8))), (900,) * 8, (1000,) * 8)
        return result(recipe(vectors=replace(BERT, layer=number)), test)

    text = said([layer(1, [0]), layer(3, [0.2, -0.1]), layer(7, [0.02])])
    assert "Layer 3 trails further than layer 7, but its difference from the best varies" in text
    assert "trails" not in said([layer(1, [0]), layer(3, [0.11, -0.1]), layer(7, [0.02])])
    assert "clearly worse, though by less than 0.01 nats" in said(
        [layer(1, [0]), layer(7, [0.005])]
    )


def test_the_best_layers_own_score_is_explained_where_it_differs():
    generator, labels = np.random.default_rng(3), np.arange(100) % 2
    layers = generator.normal(size=(12, 100, 3)) + labels[:, None] * 0.7
    found = probing.scan(layers, labels, C=1, shuffles=99)
    own, whole = found.layers.acc[found.best.layer], found.best.test["acc"].value
    assert own > whole + 0.01 and f"({whole:.3f}) differs from that of layer" in str(found)
    assert f"alone ({own:.3f})" in str(found) and "differs from" not in str(runs.transfer())


def test_warnings_that_differ_only_in_a_score_are_one():
    found = [
        each
        for lang, loss in (("en", 1.6), ("fr", 1.9))
        for each in triple(
            recipe(data=replace(ENGLISH, lang=lang)), (0.9, 0.9), function=(0.5, loss)
        )
    ]
    (warning,) = analyse(found).warnings
    assert "English" in warning and "French" in warning and "0.387 to 0.687 nats" in warning


@pytest.mark.parametrize(("fall", "warned"), [(0.0002, False), (0.02, True)])
def test_a_longer_path_is_advised_only_for_a_fall_that_shows(fall, warned):
    assert bool(path_end("logistic", {1e-5: 0.6, 1e-4: 0.6 + fall}, information=fall)) == warned


def test_labels_that_look_like_scores_are_not_made_a_range():
    def with_new_label(lang, label):
        own = result(recipe(data=replace(ENGLISH, lang=lang)), scores(0.9, 0.3))
        return replace(own, summary=replace(own.summary, untrained_labels=(label,)))

    english, french = analyse(
        [with_new_label("en", "0.125"), with_new_label("fr", "0.750")]
    ).warnings
    assert english.endswith("training: 0.125.") and french.endswith("training: 0.750.")


def test_the_long_table_has_every_score_once():
    found = runs.transfer()
    table = found.scores
    assert not table.duplicated(["tested_on", "model", "layer", "of", "measure"]).any()
    by_layer = table.query("of == 'layer' and measure == 'acc'")
    assert by_layer.value.tolist() == found.layers.acc.tolist() and by_layer.best.tolist() == [
        0,
        1,
        0,
    ]
    whole = table.query("of == 'whole choice' and measure == 'auroc'").set_index("tested_on")
    assert whole.verdict.to_dict() == {
        "inputs": "decodable",
        "alike": "holds",
        "negated": "inverts",
    }
    assert whole.low["inputs"] == found.best.test["auroc"].low
    assert {*found.baselines.baseline} <= {*table["of"]}
    crossed = study().scores.query("measure == 'auroc' and model == 'mBERT'")
    assert (
        crossed.pivot(index="trained_on", columns="tested_on", values="value").loc["a", "not a"]
        == 0.05
    )
    controlled = runs.languages().scores.query("measure == 't_acc'")
    assert controlled.groupby("data").controls.agg(sorted).tolist() == [["token", "type"]] * 3


def test_stored_results_draw_into_ones_own_axes_and_style(tmp_path):
    stored = probing.load_results(runs.transfer().report(tmp_path).parent)
    assert len(pd.read_csv(tmp_path / "scores.csv")) == len(stored.scores)
    style = {
        "axes.prop_cycle": mpl.cycler(color=["#123456"]),
        "lines.linewidth": 4,
        "font.size": 20,
    }
    with mpl.rc_context(style):
        before, figure = dict(mpl.rcParams), Figure()
        left, right, other = figure.subplots(1, 3)
        assert stored.plot(ax=[left, right]) is figure and dict(mpl.rcParams) == before
    curve = left.lines[0]
    assert (curve.get_color(), curve.get_linewidth(), left.xaxis.label.get_size()) == (
        "#123456",
        4,
        20,
    )
    assert curve.get_ydata().tolist() == stored.layers.acc.tolist()
    assert right.lines[0].get_ydata().tolist() == stored.layers.information.tolist()
    assert left.get_legend() and not other.lines
    with pytest.raises(ValueError, match="the figure has 2 panels"):
        stored.plot(ax=figure.axes)


def test_one_wild_score_does_not_flatten_a_panel_and_cut_names_stay_distinct():
    middle = "a very long name of some data, {}, that goes on for just as long again here"
    values = dict(zip(map(middle.format, "xyz"), (0.4, 0.1, -62.0), strict=True))
    rows = {
        name: {"information": probing.findings.Estimate(v, v - 0.05, v + 0.05)}
        for name, v in values.items()
    }
    chart = Chart("n", "h", "c", [dots_panel(rows, "information", {}, "nats")])
    (axes,) = draw(chart).axes
    texts = [each.get_text() for each in axes.texts]
    assert axes.get_xlim()[0] > -1 and "-62.0" in texts and len({*texts}) == 4
    assert "drawn at the axis's end" in " ".join(chart.notes)


@pytest.mark.parametrize("count", [2, 4, 9])
def test_the_names_of_a_matrixs_columns_do_not_collide(count):
    names = [f"neg_sp_en_trans_{at}" for at in range(count)]
    figure = draw(
        Chart("n", "h", "c", [Matrix("", "", "", names, names, {(0, 0): Tile(1, 1, "1")})])
    )
    figure.draw_without_rendering()
    labels = figure.axes[0].get_xticklabels()
    boxes = [each.get_window_extent() for each in labels]
    assert labels[0].get_rotation() == 45 or not any(
        a.overlaps(b) for a, b in combinations(boxes, 2)
    )
    assert all(box.y0 >= 0 for box in boxes)


def test_advice_names_the_callers_own_options(tmp_path):
    message = (
        "encoder.name=x read 'encoder.name=y layers=1'. Set paths.cache to a disk, set "
        'encoder.untrained=true or objective="numbers" '
        "(for train.py, target.objective=numbers), or groups=False"
    )
    assert for_python(message) == (
        "model=x read 'encoder.name=y layers=1'. Set cache= to a disk, set untrained=True or "
        'objective="numbers", or groups=False'
    )
    assert for_flags(message, {"model", "cache", "untrained", "objective", "layers"}) == (
        "--model x read 'encoder.name=y layers=1'. Set --cache to a disk, set --untrained or "
        "--objective numbers, or --no-grouping"
    )
    with pytest.raises(ValueError, match=r"^model=\S+ is a folder without"):
        probing.activations(["a"], tmp_path)
    (tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f"t{n},{n % 2}\n" for n in range(40))
    )
    with pytest.raises(SystemExit, match=r"--model \S+ is a folder without"):
        command.main(
            [str(tmp_path / "rows.csv"), "--model", str(tmp_path), "--out", str(tmp_path / "o")]
        )


def test_a_page_from_python_advises_no_option_of_a_sweep():
    layers, labels = runs.layered_arrays()
    found = probing.evaluate(layers[1], labels, max_steps=[3, 5], seeds=[1])._findings
    text = " ".join(shown(found, str))
    assert (
        "max_steps=None lifts it" in text and "stopping." not in text and not shown(found, Advice)
    )


def test_a_warning_on_many_layers_counts_them():
    found = [
        each
        for lang in ("en", "fr", "es")
        for model in ("mBERT", "other")
        for each in triple(
            recipe(data=replace(ENGLISH, lang=lang), vectors=replace(BERT, encoder=model)),
            (0.9, 0.9),
            function=(0.5, 1.9),
        )
    ]
    (warning,) = analyse(found).warnings
    assert warning.startswith("6 layers on English, Spanish and French: the control function")


def transfers(aurocs):
    """Findings from an AUROC for each model, training set and test set."""
    return analyse(
        ranked(
            recipe(
                data=replace(
                    ENGLISH,
                    lang=start,
                    tested_on="" if goal == start else goal,
                    digest=start + goal,
                ),
                vectors=model,
            ),
            auroc,
        )
        for (model, start, goal), auroc in aurocs.items()
    )


def test_two_ways_are_one_route_only_if_the_same_models_take_both():
    aurocs = {(m, a, b): 0.95 for m in (BERT, SMALL) for a in "ab" for b in "ab"}
    found = transfers(aurocs | {(BERT, "a", "b"): 0.05, (SMALL, "b", "a"): 0.05})
    heading, *rest = answers.sentences(found)
    assert heading.endswith("In 2 they give the opposite answer: between a and b.")
    text = " ".join(rest)
    assert "between" not in text and "from a to b (AUROC 0.05 in mBERT)" in text
    rows = found.scores.query("measure == 'auroc' and trained_on != tested_on")
    assert [*rows.verdict] == ["inverts" if each < 0.5 else "holds" for each in rows.value]


def test_a_probe_without_a_score_at_home_is_never_said_to_fail():
    verdict, *rest = answers.sentences(transfers({(BERT, "a", "b"): 0.72}))
    assert verdict == "It is unclear whether the probes carry over to other data."
    assert "fails" not in " ".join(rest)


@pytest.mark.parametrize(
    "text",
    [
        "site=encoder.layer.7.output names no module, such as: encoder.layer.1.output",
        "encoder.old is no model",
        "encoder.csv: no rows",
        "seed=3/data.csv, line 2: no label",
        'the text "it\'s label=3" is empty',
        "the text " + repr("label=3 " * 20)[:60],
    ],
)
def test_advice_leaves_the_users_own_words_alone(text):
    assert for_flags(text, {"seed", "label", "layers"}) == text


def test_advice_knows_every_key_of_an_encoder():
    assert {*EncoderSpec.model_fields} <= {*KEYS}


def test_a_constant_guess_has_the_priors_interval():
    labels = np.arange(240) % 40 < 21
    layers = {
        0: np.ones((240, 8)),
        1: np.random.default_rng(0).normal(labels[:, None], 1, (240, 8)),
    }
    layers[0] += np.random.default_rng(1).normal(0, 1e-7, (240, 8))
    result = probing.scan(
        layers, labels, shuffles=19, groups=False, beyond={"odd": np.arange(240) % 2}
    )
    assert result.layers.acc_high[0] < 0.65
    assert {"odd alone", "odd and the vectors"} <= {*result.scores.of}


def test_the_figure_of_one_layer_shows_its_transfer():
    labels = np.arange(100) % 2
    rows, other = np.random.default_rng(0).normal(labels[:, None], 1, (2, 100, 6))
    result = probing.scan(rows, labels, shuffles=19, also_test={"negated": (other, 1 - labels)})
    axes = result.plot().axes[0]
    assert "on negated" in [each.get_text() for each in (*axes.texts, *axes.get_yticklabels())]
