import csv
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from probing.analysis import analyse, write_report
from probing.analysis.paper.figures import undrawn
from probing.analysis.report.chart import Chart
from probing.spec import Representation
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
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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
    assert page.index("decodable from") < page.index("Table 1")
    assert "used by" not in page
    for words in [
        "model-labelled by &lt;b&gt;tagger_1",
        "merely re-rank probes by plain accuracy",
        "task.unit=token,type",
        "1 fit diverged",
        "Still improving",
        "lacks probing (diverged) for seed 1",
        "labels in test but not in training: &lt;script&gt;; =1+1",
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
    assert len(report.figures) == 4
    for path in report.figures.values():
        assert path.read_bytes().startswith(b"\x89PNG")
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_no_csv_cell_is_a_formula(report):
    cells = set()
    for name, table in report.tables.items():
        with (report.page.parent / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
        assert len(rows) == len(table) + 1
        cells.update(cell for row in rows for cell in row)
    assert {"'=1+1", "<script>", f"'{AWKWARD}"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "'-"))]
    assert set(report.tables["fits"].lang) == {AWKWARD}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_compiles(report, tmp_path):
    tables = [path.read_text() for path in sorted(report.page.parent.glob("latex/*.tex"))]
    assert len(tables) == 17
    assert all(r"model-labelled by \textless{}b" in table for table in tables)
    preamble = (  # ACL's page
        r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\textwidth=16cm \columnsep=6mm \textheight=24.7cm \begin{document}"
    )
    (tmp_path / "paper.tex").write_text("\n".join([preamble, *tables, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_the_page_alone_without_errors(report, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    address = shutil.copy(report.page, tmp_path / "alone.html").as_uri()
    problems, requests = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        page = browser.new_page()
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert AWKWARD in page.inner_text("#answer")
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 7
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [address]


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
