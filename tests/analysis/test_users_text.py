"""A user's text stays text in every export, whatever characters it holds."""

import csv
import io
import random
import re
import shutil
import subprocess
import warnings
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import rc_context

import probing
from probing.errors import InputError
from probing.findings import analyse
from probing.report import latex
from probing.report.chart import Chart, Look, Panel, Series
from probing.report.drawing import USUAL, draw, fonts_for
from probing.report.folder import write_report
from probing.report.sheet import Sheet, Value, to_csv
from probing.report.terminal import settings_table
from tests.analysis.simulate import BERT, ENGLISH, RATES, SHAPES, SUMMARY, grid, simulate

PIECES = [
    *("=1+1", "+A1", "-2", "@SUM(A1)", "\uff1d1", " =x", "\t", "\r", "\n", "\r\n", '"', ",", "'"),
    *("<script>alert(1)</script>", "</script>", "<!--", "]]>", "&amp;", "{{7*7}}"),
    *(r"\input{x}", "$", r"$\frac$", "^^M", "%", "#", "_", "&", "~", "{", "}", "[1cm]", "*", "--"),
    *("\x1b[2J", "\x1b]0;x\x07", "\x9b", "\x7f", "\x0c", "\u202e", "\u2028", "\uffff"),
    *("é", "e\u0301", "ß", "తె", "中", "😀", "W" * 40),
]
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]")
FORMULA = re.compile(r"\s*[=+\-@\uff1d]")
NAME = "=x\r=1+1 $\\frac$ <script>alert(1)</script> \x1b[2J 50% a_b"


def texts(count, seed=0):
    pick = random.Random(seed)
    return [*PIECES, *("".join(pick.choices(PIECES, k=pick.randint(2, 5))) for _ in range(count))]


def read(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def runs_in_a_spreadsheet(cell):
    return FORMULA.match(cell) and not re.fullmatch(r"-(inf|[\d.]+(e[-+]\d+)?)", cell)


def results():
    """Every section, with such text in each name that a user can choose."""
    classes = (NAME, "\x1b]0;x\x07", "@" + "".join(PIECES[13:]), "_$x")
    train = replace(SUMMARY.train, label_counts=(0, 0, 40000, 24000))
    data = replace(ENGLISH, lang=NAME, target=f"feature:{NAME}", labeller=NAME)
    models = [replace(BERT, encoder="_=x\r$\\frac$", layer=layer) for layer in (0, 7)]
    models.append(replace(BERT, encoder="[1cm]中--\u202e\\", layer=7))
    recipes = [fit for m in models for fit in grid(data, m, SHAPES[:2], RATES[:2], [(0, 1500)])]
    summary = replace(SUMMARY, classes=classes, train=train)
    found = simulate(recipes, seeds=[1], extras=True, truth=True, summary=summary)
    cells = tuple((label, guess, 5) for label in range(4) for guess in range(4))
    return [replace(r, test=r.test and replace(r.test, confusion=cells)) for r in found]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_report(analyse(results()), tmp_path_factory.mktemp("report")).page.parent


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_any_text_is_one_cell_that_no_spreadsheet_runs(kind):
    written = list(dict.fromkeys(texts(500)))
    table = pd.DataFrame({"=name": pd.Series(written, dtype=kind), "number": -1.5})
    header, *rows = read(to_csv(table))
    assert header == ["'=name", "number"]
    for text, (cell, number) in zip(written, rows, strict=True):
        assert cell in (text, f"'{text}")
        assert not FORMULA.match(cell)
        assert number == "-1.5"


def test_every_csv_file_of_a_report_keeps_its_shape_and_holds_no_formula(folder):
    for path in folder.rglob("*.csv"):
        rows = read(path.read_bytes().decode())
        assert len({len(row) for row in rows}) == 1, path
        assert not [cell for row in rows for cell in row if runs_in_a_spreadsheet(cell)], path
    assert set(pd.read_csv(folder / "fits.csv").lang) == {f"'{NAME}"}


def test_the_page_and_its_figures_show_the_text_and_run_none(folder):
    tags, words, pictures = [], [], []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append(tag)
            pictures.extend(value for name, value in attributes if name == "src")

        def handle_data(self, data):
            words.append(data)

    Reader().feed((folder / "index.html").read_bytes().decode())
    assert not STEERING.search("".join(words))
    assert r"=x\r=1+1 $\frac$ <script>alert(1)</script> \x1b[2J 50% a_b" in "".join(words)
    assert tags.count("script") == 2  # ours, and the settings as JSON
    drawn = [ElementTree.fromstring(b64decode(each.partition(",")[2])) for each in pictures]
    assert not [part for svg in drawn for part in svg.iter() if "script" in part.tag]
    assert "_$x" in {part.text for svg in drawn for part in svg.iter()}


def test_no_text_steers_a_terminal():
    printed = settings_table(results())
    assert r"\x1b[2J" in printed
    assert not STEERING.search(printed)
    assert str(InputError("a\x1b[2J\nb")) == "a\\x1b[2J\nb"


def test_a_scan_prints_and_plots_any_name_under_any_of_the_users_styles(tmp_path, caplog):
    generator, labels = np.random.default_rng(0), np.array([NAME, "$\\frac$"] * 30)
    layers = {key: generator.standard_normal((60, 2)) for key in ("$\\frac$\x1b", "\U0010fffd")}
    scan = probing.scan(layers, labels, C=1, also_test={NAME: (layers, labels)})
    assert not STEERING.search(str(scan))
    with rc_context({"text.usetex": True}):
        figure = scan.plot()
    with pytest.warns(UserWarning, match="Glyph"):
        figure.savefig(tmp_path / "own.png")
    assert r"$\frac$\x1b" in [each.get_text() for each in figure.axes[0].get_yticklabels()]
    caplog.clear()
    page = scan.report(tmp_path).read_text("utf-8")
    # No font has a private character.
    (warning,) = [each.message for each in caplog.records if each.levelname == "WARNING"]
    assert warning.startswith("No font known to matplotlib has \U0010fffd,")
    assert "No font known to matplotlib" in page


def test_a_script_that_the_usual_font_lacks_is_drawn_with_one_that_has_it():
    assert fonts_for("Русский ελληνικά") == ([USUAL], "")
    families, missing = fonts_for("のℊ")  # matplotlib's own STIX fonts have these
    assert (families[0], len(families) > 1, missing) == (USUAL, True, "")
    series = Series.exact("の", Look.of(0), [0], [1])
    figure = draw(Chart("name", "の", "", [Panel("の", "の", "score", {0: "の"}, [series])]))
    with warnings.catch_warnings(action="error", category=UserWarning):  # of a missing glyph
        figure.savefig(io.BytesIO(), format="pdf")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_the_latex_compiles_and_fits_a_two_column_page_at_8_points(folder):
    rows = [[text, Value(-1.5, -2, -1), *["W m, " * 9] * 8] for text in texts(60)]
    own = latex.table(Sheet(texts(0)[13:23], rows, 1, " ".join(PIECES)), "any_text")
    parts = [own, *(path.read_text("ascii") for path in sorted(folder.rglob("*.tex")))]
    labels = re.findall(r"\\label\{((?:tab|fig):[\w-]+)\}", "".join(parts))
    assert len(set(labels)) == len(labels) >= len(parts) > 20
    assert all("model-labelled by" in part for part in parts[1:])
    assert not re.search(r"resizebox|\\tiny|\\scriptsize", "".join(parts))
    preamble = (  # ACL's page
        r"\documentclass[11pt,twocolumn]{article}\usepackage{booktabs,graphicx}"
        r"\textwidth=16cm \columnsep=6mm \textheight=24.7cm \maxdeadcycles=999 \begin{document}"
    )
    body = "\n\\clearpage\n".join([preamble, *parts, r"\end{document}"])
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-jobname=paper", "paper"]
    (folder / "paper.tex").write_text(body)
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall("Overfull.*|Float too large.*", done.stdout)


def test_hundreds_of_labels_that_train_lacks_take_one_line(caplog):
    labels = ["a", "b"] * 500 + [f"lemma{at}" for at in range(200)] * 2
    splits = ["train"] * 800 + ["dev"] * 180 + ["test"] * 420
    vectors = np.random.default_rng(0).standard_normal((1400, 2))
    found = probing.evaluate(vectors, labels, splits=splits, layers=0, max_steps=2, seeds=1)
    (line,) = [line for line in (*caplog.messages, *str(found).splitlines()) if "lemma" in line]
    assert line.endswith("; and 195 more.")
