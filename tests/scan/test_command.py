"""probing-scan: where it writes, and what it makes of tables as people save them."""

import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import probing
from probing.cli.scan import main
from probing.encoders.transformer import opening
from tests.tiny_model import make_tiny_model

THINGS = pd.read_csv(files("probing.corpus") / "sample/things.csv")[::5]
QUICK = ["--layers", "1", "--C", "1", "--folds", "3"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    THINGS.rename(columns={"statement": "text"}).to_csv("things.csv", index=False)
    return "things.csv"


def reports():
    return sorted(page.parent for page in Path("outputs/scan").rglob("index.html"))


def test_each_question_has_its_own_folder(table, tiny):
    start = [table, "--model", str(tiny), *QUICK]
    main(start)
    (first,) = reports()
    assert (first.parent.name, first.name.rsplit("-", 1)[0]) == ("things", "label-tiny")

    main([*start, "--batch-size", "7", "--cache", "cache"])
    assert reports() == [first]
    kept = (first / "predictions.csv").read_bytes()
    main([*start, "--label", "kind"])
    main([*start, "--seed", "1"])
    Path(table).write_text(Path(table).read_text().replace(" is ", " was "))
    main(start)
    assert len(reports()) == 4
    assert (first / "predictions.csv").read_bytes() == kept


@pytest.mark.parametrize("more", [[], ["--by", "head"]])
def test_a_report_names_the_file_and_no_split_that_it_lacks(table, tiny, more):
    for name in "things", "renamed":  # the second finds the first one's results
        Path(table).rename(table := f"{name}.csv")
        main([table, "--model", str(tiny), *QUICK, *more, "--out", name])
        page = Path(name, "index.html").read_text()
        assert "your data" not in page and "dev loss" not in page
        for scores in probing.load_results(name).scores, pd.read_csv(f"{name}/scores.csv"):
            assert {*scores.data, *scores.trained_on} == {name}


def test_a_model_that_was_edited_is_another_question(table, tiny):
    shutil.copytree(tiny, "model")
    main([table, "--model", "model", *QUICK])
    config = Path("model/config.json")
    config.write_text(config.read_text().replace('"gelu"', '"relu"'))
    main([table, "--model", "model", *QUICK])
    assert len(reports()) == 2


@pytest.mark.parametrize("out", [[], ["--out", "outputs/mine"]])
def test_a_folder_that_cannot_be_written_is_refused_before_the_work(table, tiny, out, monkeypatch):
    Path("outputs").write_text("a file")
    monkeypatch.setattr(opening, "load_model", lambda *_: pytest.fail("the model was loaded"))
    with pytest.raises(SystemExit, match="outputs is a file"):
        main([table, "--model", str(tiny), *out])


def test_the_command_reads_a_decoder_as_the_function_does(table):
    model = "distilbert/distilgpt2"
    main([table, "--model", model, "--pooling", "mean", *QUICK, "--out", "report"])
    read = probing.load_probe("report/probe.safetensors").recipe.representation
    assert (read.bos, read.skips_first) == (True, True)


def test_labels_that_are_ids_of_pairs_are_refused_under_a_memory_cap():
    code = """
import resource, numpy, probing
from probing import scan, evaluate
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**29,) * 2)
for call in scan, evaluate:
    try:
        call(numpy.ones((20_000, 4)), numpy.arange(20_000) // 2)
    except ValueError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.count("give them as groups") == 2, done.stderr


@pytest.fixture
def saved():
    folder = Path(os.environ.get("UD_ROOT", "ud")).parent / "tables"
    if not folder.is_dir():
        pytest.skip("needs the folder of tables beside UD_ROOT")
    return folder


@pytest.fixture
def given(saved, tiny, tmp_path, monkeypatch):
    """Return a function from a table's name to the texts and labels that `scan` is handed."""

    class HandedError(Exception):
        pass

    def scan(texts, labels, **_):
        raise HandedError(list(texts), list(labels))

    def read(name, *flags):
        with pytest.raises(HandedError) as caught:
            main([str(saved / name), "--model", str(tiny), "--out", str(tmp_path), *flags])
        return caught.value.args

    monkeypatch.setattr("probing.api.scanning.scan", scan)
    return read


@pytest.mark.parametrize(
    "command",
    [
        *("long_unused_cell.csv", "utf16.tsv", "packed.csv.gz", "text_as_index.parquet"),
        *("hidden_sheet.xlsx", "no_header.tsv --text 3 --label 2"),
    ],
)
def test_a_saved_table_gives_the_clean_rows(given, saved, command):
    clean = pd.read_csv(saved / "clean.csv")
    assert given(*command.split()) == (list(clean.text), list(clean.label))


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("code_in_a_cell.tsv", {"sep": "\t"}),
        ("windows_1252.csv --encoding cp1252", {"encoding": "cp1252"}),
        ("versions.csv --objective classes", {"dtype": str}),
    ],
)
def test_a_saved_table_is_read_as_pandas_reads_it_when_told_how(given, saved, command, options):
    name, *flags = command.split()
    expected = pd.read_csv(saved / name, **options)
    assert given(name, *flags) == (list(expected.text), list(expected.label))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("capitals_and_comma.csv", "line 6: found 3 cell"),
        ("windows_1252.csv", "--encoding cp1252"),
        ("thousands.csv", "may mark thousands or decimals"),
        ("token_lists.parquet", "holds a list"),
    ],
)
def test_an_ambiguous_table_is_refused(saved, tiny, name, message):
    with pytest.raises(SystemExit, match=message):
        main([str(saved / name), "--model", str(tiny)])


@pytest.mark.parametrize(("name", "rows"), [("from_r.csv", 54), ("class_label.parquet", 50)])
def test_a_mark_for_no_label_is_no_class(saved, tiny, tmp_path, name, rows):
    main([str(saved / name), "--model", str(tiny), *QUICK, "--out", str(tmp_path)])
    labels = pd.read_csv(tmp_path / "predictions.csv").label
    assert (len(labels), labels.nunique()) == (rows, 2)
    assert name == "from_r.csv" or set(labels) == {"bad", "good"}


def test_years_are_numbers_and_the_answer_says_so(saved, tiny, tmp_path, capsys):
    main([str(saved / "years.csv"), "--model", str(tiny), "--layers", "1", "--out", str(tmp_path)])
    assert "read as a measurement" in " ".join(capsys.readouterr().out.split())
    assert probing.load_probe(tmp_path / "probe.safetensors").recipe.data.objective == "numbers"


def test_evaluate_reads_a_measurement_as_scan_does():
    years = np.random.default_rng(0).integers(1950, 1991, 200)
    result = probing.evaluate(years[:, None] / 100, years, probe="ridge")
    assert result.recommended.test["r2"].value > 0.99
    assert any("read as a measurement" in line for line in result.warnings)
