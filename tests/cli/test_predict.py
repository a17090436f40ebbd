import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from transformers import AutoModel, AutoTokenizer

import probing
from probing.cli import predict_rows
from probing.cli.predict import main
from probing.corpus.tables import parts
from probing.corpus.tables.table_input import PartSize
from probing.encoders import last_model
from probing.encoders.transformer import opening
from tests.tiny_model import make_tiny_model

RANDOM = np.random.default_rng(0)
LABELS = ["no", "yes"] * 15
TEXTS = ["".join(RANDOM.choice(list("abc" if own == "no" else "xyz"), 6)) for own in LABELS]
VECTORS = RANDOM.normal(size=(30, 4)).astype(np.float32)
QUICK = {"shuffles": 19, "folds": 3}
NEW = ["abc, cab", '=x "y"', "zz\nzy", "bca", "yxz"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("predict")


@pytest.fixture(scope="module")
def model(folder):
    return str(make_tiny_model(folder / "model"))


@pytest.fixture(scope="module")
def of_texts(folder, model):
    scan = probing.scan(TEXTS, LABELS, model=model, layers=[1], pooling="mean", C=1, **QUICK)
    return scan.best.probe.save(folder / "texts.safetensors")


@pytest.fixture(scope="module")
def of_vectors(folder):
    scan = probing.scan(VECTORS, (VECTORS[:, 0] > 0).astype(int), C=1, **QUICK)
    return scan.best.probe.save(folder / "vectors.safetensors")


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Run the command on parts of two rows, and give its rows as text."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOMP_SPINCOUNT", "3000")
    monkeypatch.setattr(parts, "PART", PartSize(2, 10**6))

    def predict(probe, name, content, *options):
        if isinstance(content, str):
            (tmp_path / name).write_text(content, "utf-8")
        else:
            content(tmp_path / name)
        capsys.readouterr()
        main([str(probe), name, *options])
        printed, predict.said = capsys.readouterr()
        return pd.DataFrame(csv.DictReader(io.StringIO(printed, newline="")))

    return predict


@pytest.fixture
def loads(monkeypatch):
    last_model.release()
    found, load = [], opening.load_model
    monkeypatch.setattr(opening, "load_model", lambda *given: found.append(1) or load(*given))
    return found


def json_lines(name, cells):
    return "".join(json.dumps({name: cell}) + "\n" for cell in cells)


def linear(path, vectors):
    probe = probing.load_probe(path)
    return vectors @ probe.direction.T + probe.bias


def test_scores_are_those_of_the_models_own_states(predict, of_texts, model, loads):
    table = pd.DataFrame({"id": ["007", "-5", "@a", "", "e"], "text": NEW, "line": "x"})
    found = predict(of_texts, "a.csv", table.to_csv(index=False), "--keep", "id", "line")
    assert list(found) == ["line", "id", "input_line", "text", "prediction", "p_no", "p_yes"]
    assert found["line"].tolist() == ["2", "3", "4", "6", "7"]
    assert found["id"].tolist() == ["007", "-5", "'@a", "", "e"]
    assert found["text"].tolist() == [NEW[0], f"'{NEW[1]}", *NEW[2:]]
    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModel.from_pretrained(model)
    with torch.no_grad():
        runs = [
            network(**tokenizer(t, return_tensors="pt"), output_hidden_states=True) for t in NEW
        ]
    chances = expit(linear(of_texts, np.stack([run.hidden_states[1][0].mean(0) for run in runs])))
    np.testing.assert_allclose(found["p_yes"].astype(float), chances, atol=1e-4)
    assert found["prediction"].tolist() == np.where(chances > 0.5, "yes", "no").tolist()
    assert len(loads) == 1


def test_a_row_without_a_text_has_no_scores(predict, of_texts):
    found = predict(of_texts, "a.jsonl", json_lines("text", ["", None, "abc", " ", "xyz"]))
    assert found["prediction"].tolist() == ["", "", "no", "", "yes"]
    assert (found["p_no"] == "").tolist() == [True, True, False, True, False]
    assert "5 row(s), 3 of them empty" in predict.said


def test_a_text_that_is_too_long_is_named_and_no_file_is_left(predict, of_texts, tmp_path):
    texts = ["a", "b", "a " * 100, "a " * 600]
    with pytest.raises(SystemExit, match=r"a\.txt, line 4: .* longer than the 512 .* --truncate"):
        predict(of_texts, "a.txt", "\n".join(texts), "--out", "scores.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_cut_texts_are_told_once(predict, model, tmp_path):
    scan = probing.scan(TEXTS, LABELS, model=model, layers=[0], truncate=True, C=1, **QUICK)
    assert len(predict(scan.best.probe.save(tmp_path / "p"), "a.txt", ("a " * 600 + "\n") * 5)) == 5
    first, summary = (line for line in predict.said.splitlines() if "are cut" in line)
    assert first.startswith("2 text(s) are cut") and "2 more warning(s)" in summary


@pytest.mark.slow
def test_an_attention_probe_reads_the_tokens(predict, model, tmp_path):
    probe = probing.scan(
        TEXTS, LABELS, model=model, layers=[1], probe="attention", **QUICK
    ).best.probe
    found = predict(probe.save(tmp_path / "p"), "a.jsonl", json_lines("text", NEW))
    expected = probe.predict_proba(NEW)
    np.testing.assert_allclose(found[["p_no", "p_yes"]].astype(float), expected, atol=1e-5)


def test_another_folder_may_hold_the_model(predict, of_texts, model, tmp_path, loads):
    content, probe = json_lines("text", NEW), probing.load_probe(of_texts)
    probe.reader = str(tmp_path / "moved")
    with pytest.raises(SystemExit, match="--model"):
        predict(probe.save(tmp_path / "p"), "a.jsonl", content)
    found = predict(tmp_path / "p", "a.jsonl", content, "--model", model)
    assert len(loads) == 1 and found.equals(predict(of_texts, "a.jsonl", content))


def test_a_monitor_flags_the_rows_above_its_threshold(predict, model, tmp_path):
    scan = probing.scan(TEXTS, LABELS, model=model, layers=[1], pooling="mean", C=1, **QUICK)
    draw = np.random.default_rng(1)
    benign = ["".join(draw.choice(list("abc"), 7)) for _ in range(20)]
    monitor = probing.monitor(scan.best.probe, benign, 0.1)
    path, texts = monitor.save(tmp_path / "p"), ["", "", benign[0], "xyzzy", "zzyxx", ""]
    found = predict(path, "a.jsonl", json_lines("text", texts))
    assert list(found) == ["line", "text", "score", "flag", "first_alarm", "alarm_token"]
    expected = np.diff(scan.best.probe.outputs(texts[2:5]))[:, 0]
    np.testing.assert_allclose(found["score"][2:5].astype(float), expected, atol=1e-4)
    assert found["flag"].tolist() == ["", "", *map(str, expected > monitor.threshold), ""]
    assert {"True", "False"} < {*found["flag"]}
    alarms = monitor.check(texts[2:5])["first_alarm"]
    assert found["first_alarm"][2:5].tolist() == ["" if pd.isna(at) else str(at) for at in alarms]


def test_a_monitor_of_tokens_says_where_its_first_alarm_is(predict, model, tmp_path):
    scan = probing.scan(TEXTS, LABELS, model=model, layers=[1], tokens="all", C=1, **QUICK)
    draw = np.random.default_rng(1)
    benign = ["".join(draw.choice(list("abc"), 7)) for _ in range(20)]
    monitor, texts = probing.monitor(scan.best.probe, benign, 0.1), [benign[0], "abxyzzy", "zzyxx"]
    found = predict(monitor.save(tmp_path / "p"), "a.jsonl", json_lines("text", ["", *texts]))
    expected = monitor.check(texts)
    assert expected["first_alarm"].notna().any()
    for name in "flag", "first_alarm", "alarm_token":
        assert found[name].tolist() == ["", *("" if pd.isna(x) else str(x) for x in expected[name])]


def test_spans_are_given_by_marks_or_offsets(predict, model, tmp_path):
    texts, spans = [f"to {text}" for text in TEXTS], [(3, 9)] * len(TEXTS)
    probe = probing.scan(
        texts, LABELS, spans=spans, model=model, layers=[1], C=1, **QUICK
    ).best.probe
    path, marked = probe.save(tmp_path / "p"), "<e>abc</e> xyz\nabc <e>xyz</e>\n"
    by_marks = predict(path, "a.txt", marked, "--spans", "<e>")
    by_offsets = predict(path, "a.csv", "text,a,b\nabc xyz,0,3\nabc xyz,4,7", "--spans", "a", "b")
    expected = probe.predict_proba(["abc xyz"] * 2, spans=[(0, 3), (4, 7)])
    for found in by_marks, by_offsets:
        assert found["text"].tolist() == ["[abc] xyz", "abc [xyz]"]
        np.testing.assert_allclose(found[["p_no", "p_yes"]].astype(float), expected, atol=1e-6)
    with pytest.raises(SystemExit, match="reads spans, so give --spans"):
        predict(path, "a.txt", marked)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.npy", lambda path: np.save(path, VECTORS[:5])),
        ("a.jsonl", json_lines("v", VECTORS[:5].tolist())),
        ("a.parquet", pd.DataFrame({"v": list(VECTORS[:5])}).to_parquet),
        ("a.csv", pd.DataFrame({"v": list(VECTORS[:5])}).to_csv),
        ("b.csv", pd.DataFrame({"v": VECTORS[:5].tolist()}).to_csv(index=False)),
    ],
    ids=["array", "json", "parquet", "printed arrays", "printed lists"],
)
def test_vectors_are_scored(predict, of_vectors, name, content):
    found = predict(of_vectors, name, content, *([] if name == "a.npy" else ["--vectors", "v"]))
    assert list(found) == ["line", "prediction", "p_0", "p_1"]
    expected = expit(linear(of_vectors, VECTORS[:5]))
    np.testing.assert_allclose(found["p_1"].astype(float), expected, atol=1e-5)


def test_whole_numbers_stay_whole_beside_an_empty_row(predict, of_vectors):
    content = '{"v": [9, 0, 0, 0], "id": 9007199254740993, "text": "a"}\n{"v": null}\n'
    found = predict(of_vectors, "a.jsonl", content, "--vectors", "v", "--keep", "id")
    assert found.iloc[:, :4].to_numpy().tolist() == [
        ["1", "9007199254740993", "a", "1"],
        ["2", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1, 2, 3], "has 3 numbers, but this probe reads 4"),
        ([1, 2, 3, float("nan")], "has nan"),
        ([1, 2, 3, 1e60], r"has 1e\+60"),
        ([1, 2, None, 4], "needs a list of numbers"),
        ("[1. 2. ... 4.]", "needs a list of numbers"),
    ],
)
def test_a_bad_vector_is_named_by_its_line(predict, of_vectors, cell, message):
    with pytest.raises(SystemExit, match=f"line 3: v .*{message}"):
        predict(of_vectors, "a.jsonl", json_lines("v", [[0] * 4, [1] * 4, cell]), "--vectors", "v")


def test_numbers_and_sets_of_labels_have_the_columns_of_a_scan(predict, tmp_path):
    sets = [[name for name, x in zip("ab", row, strict=False) if x > 0] for row in VECTORS]
    for labels, objective, headings in (
        (VECTORS[:, 0], "numbers", ["prediction"]),
        (
            pd.DataFrame(VECTORS[:, :2], columns=[*"ab"]),
            "numbers",
            ["prediction_a", "prediction_b"],
        ),
        (sets, "multilabel", ["prediction", "p_a", "p_b"]),
    ):
        scan = probing.scan(VECTORS, labels, objective=objective, **QUICK)
        path = scan.best.probe.save(tmp_path / "p")
        found = predict(path, "a.npy", lambda path: np.save(path, VECTORS[:3]))
        assert list(found) == ["line", *headings] and {*headings} <= {*scan.predictions}
        expected = linear(path, VECTORS[:3]).reshape(3, -1)
        expected = expit(expected) if objective == "multilabel" else expected
        np.testing.assert_allclose(
            found.iloc[:, -expected.shape[1] :].astype(float), expected, 1e-4
        )


def test_out_is_never_the_table_or_the_probe(predict, of_texts, tmp_path):
    (tmp_path / "link.csv").symlink_to("a.csv")
    for out, message in (
        ("link.csv", "overwrite the table"),
        (str(of_texts), "overwrite the probe"),
        (".", "no plain file"),
        ("b.parquet", "would hold CSV"),
    ):
        with pytest.raises(SystemExit, match=message):
            predict(of_texts, "a.csv", "text\nabc\n", "--out", out)
    assert predict(of_texts, "a.csv", "text\nabc\n", "--out", "new/b.csv").empty
    assert pd.read_csv(tmp_path / "new/b.csv")["prediction"].tolist() == ["no"]


def test_a_probe_that_does_not_suit_the_table_is_refused(
    predict, of_texts, of_vectors, monkeypatch
):
    with pytest.raises(SystemExit, match="give --vectors COLUMN"):
        predict(of_vectors, "a.txt", "abc")
    with pytest.raises(SystemExit, match="leave out --spans"):
        predict(of_texts, "a.txt", "abc", "--spans", "<e>")
    probe = probing.load_probe(of_vectors)
    probe.recipe = replace(probe.recipe, data=replace(probe.recipe.data, objective="tree_depth"))
    monkeypatch.setattr(predict_rows, "load_probe", lambda *_, **__: probe)
    with pytest.raises(SystemExit, match=r"a structural probe \(tree_depth\)"):
        predict(of_vectors, "a.txt", "abc")


@pytest.mark.slow
def test_a_closed_pipe_is_no_traceback(of_vectors, tmp_path):
    np.save(tmp_path / "a.npy", np.tile(VECTORS, (1000, 1)))
    command = [sys.executable, "-m", "probing.cli.predict", of_vectors, tmp_path / "a.npy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"line,prediction,p_0,p_1\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 141
