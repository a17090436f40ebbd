import re
import shutil
from contextlib import nullcontext
from dataclasses import replace

import pandas as pd
import pytest

from probing.core.spec import Representation
from probing.errors import InputError
from probing.findings import analyse
from probing.report import latex
from probing.report.chart import Chart
from probing.report.folder import write_alone, write_report
from probing.report.overview import overview
from probing.report.paper.training_section import undrawn
from probing.report.sections.contents import document
from tests.analysis import runs
from tests.analysis.simulate import (
    BERT,
    ENGLISH,
    FASTTEXT,
    RATES,
    REGIMES,
    SHAPES,
    SUMMARY,
    grid,
    recipe,
    result,
    shown,
    simulate,
    triple,
)

AWKWARD = r"=my_corpus 50% $\x$ <script>alert(1)</script> é తె"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Every section, with names that mean something to HTML, LaTeX or a spreadsheet."""
    data = replace(ENGLISH, lang=AWKWARD, labeller="<b>tagger_1</b>")
    unseen = replace(SUMMARY.train, label_counts=(0, 0, 40000, 24000))
    summary = replace(SUMMARY, classes=("<script>", "=1+1", "NOUN", "VERB"), train=unseen)
    recipes = grid(data, shapes=SHAPES[:4], rates=RATES[:3], regimes=[(0, 1500)])
    recipes.append(replace(recipes[0], representation=replace(BERT, layer=3)))
    results = simulate(recipes, seeds=(1, 2), extras=True, truth=True, summary=summary)
    results[0] = result(results[0].fit, None, stop="diverged", summary=summary)
    return write_report(analyse(results), tmp_path_factory.mktemp("report"), source="a <i>b</i>.")


def test_the_page_leads_with_the_answer_and_says_what_a_reader_must_know(report):
    page = report.page.read_text(encoding="utf-8")
    assert page.index("decodable from") < page.index("Table R1")
    assert "used by" not in page
    for words in [
        "model-labelled by &lt;b&gt;tagger_1",
        "merely re-rank probes by plain accuracy",
        "task.unit=[token,type]",
        "1 fit diverged",
        "Still improving",
        "lacks probing (diverged) for seed 1",
        "Labels in test but not in training: &lt;script&gt;; =1+1",
        "torch 2.13.0",
        "compression",
        "Regret",
    ]:
        assert words in page
    assert not re.search(r"<(script|b|i)>|\bnan\b|\bNone\b", re.sub('base64,[^"]*', "", page))
    assert "experiment=paper" not in page  # this is not the paper's corpus


def test_every_link_leads_somewhere(report):
    page = report.page.read_text(encoding="utf-8")
    for link in re.findall(r'href="(?!data:)([^"]+)"', page):
        assert (
            f'id="{link[1:]}"' in page if link[0] == "#" else (report.page.parent / link).is_file()
        )
    assert len(report.figures) == 5
    for path in report.figures.values():
        assert path.read_bytes().startswith(b"\x89PNG")
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_a_new_report_removes_our_old_files_and_no_others(report, tmp_path):
    folder = shutil.copytree(report.page.parent, tmp_path / "report")
    (folder / "figures" / "mine.png").write_text("kept")
    (tmp_path / "outside.txt").write_text("kept")
    with (folder / ".report-files").open("a") as manifest:
        manifest.write("\n../outside.txt")
    write_report(analyse(triple(recipe(), (0.9, 0.3))), folder)
    assert {path.stem for path in (folder / "figures").iterdir()} == {"mine", "overview"}
    assert not (folder / "truth.csv").exists()
    assert (tmp_path / "outside.txt").exists()


@pytest.mark.parametrize(
    "tasks",
    [
        ["probing"],
        ["control_task"],
        ["control_function"],
        ["codelength"],
        ["baseline", "conditional"],
        ["conditional"],
    ],
)
@pytest.mark.parametrize("diverged", [False, True])
def test_any_part_of_a_study_gives_a_report(tasks, diverged, tmp_path):
    results = [r for r in simulate([recipe()], seeds=[1], extras=True) if r.fit.task in tasks]
    if diverged:
        results = [result(r.fit, None, stop="diverged") for r in results]
    report = write_report(analyse(results), tmp_path)
    assert len(report.tables["fits"]) == len(results)
    page = report.page.read_text(encoding="utf-8")
    assert ("are decodable" in page) == (tasks == ["probing"] and not diverged)
    assert "criteria agree" not in page


def test_arrays_without_layers_or_forms_are_compared(tmp_path):
    data = replace(ENGLISH, lang="arrays", corpus="arrays")
    formless = replace(SUMMARY, test=replace(SUMMARY.test, lookup_accuracy=None))
    recipes = [recipe(data=data, vectors=Representation(n, n, 8)) for n in ("old", "new")]
    report = write_report(analyse(simulate(recipes, summary=formless)), tmp_path)
    assert set(report.tables["comparisons"].a) == {"new"}
    assert "In which model?" in report.page.read_text(encoding="utf-8")


def test_each_of_the_papers_figures_is_drawn_or_replaced_by_a_command():
    small = {"shapes": SHAPES[:2], "rates": RATES[:2], "regimes": REGIMES[3:8]}
    recipes = [
        fit for lang in ("en", "fr", "te") for fit in grid(replace(ENGLISH, lang=lang), **small)
    ]
    recipes += grid(vectors=FASTTEXT, **small | {"regimes": [(0, 96000)]})
    found = shown(analyse(simulate(recipes, seeds=[1])), Chart)
    assert sorted(chart.number for chart in found if chart.number) == [1, 2, 3, 5, 6, 8, 9]
    telugu = {chart.name.split()[0] for chart in found if chart.heading.startswith("te ")}
    assert telugu == {"budget", "decay", "rate", "scatter"}
    assert undrawn(found) == {"python train.py -m experiment=paper_cpu lang=es": "Figures 4, 7"}


def test_a_gain_that_comes_from_an_overfit_control_is_called_out(tmp_path):
    analysis = analyse(triple(recipe(), (0.5, 1.25), function=(0.3, 2.0)))  # H(T) is 1.213
    assert not analysis.recommendations[0].decodable
    page = write_report(analysis, tmp_path).page.read_text(encoding="utf-8")
    assert "0.787 nats worse than guessing" in page


@pytest.mark.parametrize("name", ["labels.csv", "index.html", "figures/overview.pdf"])
def test_a_report_overwrites_no_file_of_the_users_and_writes_nothing_then(name, tmp_path):
    (mine := tmp_path / name).parent.mkdir(exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="not from an earlier report"):
        write_report(analyse(triple(recipe(), (0.9, 0.3))), tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(
    ("earlier", "replaced"),
    [("", True), ("<title>Which probe should I trust?</title>", True), ("<h1>Mine</h1>", False)],
)
def test_a_page_alone_replaces_only_a_page_of_ours(earlier, replaced, tmp_path):
    (path := tmp_path / "page.html").write_text(earlier)
    analysis = analyse(triple(recipe(), (0.9, 0.3)))
    for _ in range(2):
        with nullcontext() if replaced else pytest.raises(InputError, match="not from an earlier"):
            write_alone(document(analysis), path)
    assert (path.read_text("utf-8") != earlier) == replaced


def test_a_table_has_only_its_own_notes_and_its_csv_has_the_same_numbers(tmp_path):
    report = write_report(analyse(triple(recipe(), (0.9, 0.3), unit="type")), tmp_path)
    controls, scores = ((tmp_path / f"latex/{n}.tex").read_text() for n in ("controls", "scores"))
    assert ("Inflated" in controls, "Inflated" in scores) == (True, False)
    (row,) = pd.read_csv(tmp_path / "tables/controls.csv").to_dict("records")
    (full,) = report.tables["criteria"].to_dict("records")
    for ours, theirs in (("selectivity", "t_acc"), ("selectivity low", "t_acc_low")):
        assert row[ours] == pytest.approx(full[theirs])
        assert f"{full[theirs]:.3f}" in controls


def test_the_first_table_of_a_model_comparison_is_one_float_with_no_column_of_warnings():
    sheet = overview(runs.two_models())
    sheet = replace(sheet, header=[*sheet.header, "warning"], rows=[[*r, "1"] for r in sheet.rows])
    table = latex.table(sheet, "overview")
    assert table.count(r"\begin{table*}") == 1
    assert "lookup" in table and "warning" not in table
