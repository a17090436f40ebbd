"""The user's own probes, corpora and tables."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

import probing
from probing.findings import analyse
from tests.cli.commands import QUICK


def test_sizes_that_a_probe_ignores_make_no_new_fits(run):
    results = run("-m", *QUICK, "probe._target_=torch.nn.Linear", "probe.width=10,20")
    assert [(each.fit.probe.layers, each.fit.probe.width) for each in results.values()] == [
        (0, 0)
    ] * 3


def test_editing_a_probes_base_class_gives_new_fits(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for version, body in enumerate(["pass", "scale = 2"], 1):
        code = f"import probing\nclass Base(probing.MLP): {body}\nclass Own(Base): pass\n"
        (tmp_path / "own_probe.py").write_text(code)
        monkeypatch.delitem(sys.modules, "own_probe", raising=False)
        assert len(run(*QUICK, "task=probing", "probe._target_=own_probe.Own")) == version


def test_edited_corpus_gives_new_fits(run, tiny, tmp_path):
    shutil.copytree(Path(probing.__file__).parent / "corpus/sample/en", tmp_path / "mine")
    own = [*tiny[1:], "lang=custom", "lang.path=mine", "seed=1", "task=probing"]
    assert [result.fit.data.lang for result in run(*own).values()] == ["mine"]
    (path,) = Path("mine").glob("*train*")
    path.write_text(path.read_text("utf-8").replace("\tNOUN\t", "\tVERB\t", 1), "utf-8")
    assert len(run(*own)) == 2


def test_a_table_of_texts_gives_the_fits_of_evaluate(run, tiny):
    path = Path(probing.__file__).parent / "corpus/sample/things.csv"
    table, model = pd.read_csv(path), tiny[2].partition("=")[2]
    source = [
        "lang=custom",
        f"lang.path={path}",
        "corpus=table",
        "corpus.text=statement",
        "corpus.group=thing",
    ]
    results = run(
        *tiny[2:], *source, "target=column", "target.column=kind", "probe=logistic", "probe.C=1"
    )
    vectors = probing.activations(table.statement, model, -1)[-1]
    theirs = probing.evaluate(vectors, table.kind, groups=table.thing, probe="logistic", C=1).fits
    ours = analyse(results.values()).fits
    assert ours.set_index("task").test_loss.to_dict() == pytest.approx(
        theirs.set_index("task").test_loss.to_dict()
    )
    assert set(ours.lang) == {"things"}


def test_repeated_sentences_are_named_in_the_terminal_also_on_a_rerun(run, tiny, tmp_path, capsys):
    for split in ("train", "dev", "test"):
        shutil.copy(
            Path(probing.__file__).parent / "corpus/sample/en/en_sample-ud-dev.conllu",
            f"{split}.conllu",
        )
    for _ in range(2):
        run(*tiny[1:], "lang=custom", f"lang.path={tmp_path}", "probe=means")
        assert "100% of the test examples are also in train" in capsys.readouterr().out


def test_a_table_of_pairs_gives_the_fits_of_scan_pairs(run, tiny):
    things = pd.read_csv(Path(probing.__file__).parent / "corpus/sample/things.csv")[:60]
    table = things.pivot(index="thing", columns="label", values="statement")
    table.columns = ["bad", "good"]
    table.to_csv("pairs.csv")
    source = ["lang=custom", "lang.path=pairs.csv", "corpus=table", "corpus.pair=[good,bad]"]
    results = run(*tiny[2:4], *source, "probe=logistic", "probe.C=1")
    theirs = probing.scan_pairs(
        table.good, table.bad, model=tiny[2].partition("=")[2], layers=-1, C=1
    )
    ours = analyse(results.values()).main
    assert ours.best.test == pytest.approx({n: each.value for n, each in theirs.best.test.items()})
    assert ours.model.pooling == theirs.best.pooling
