"""Spans through train.py and probing-scan."""

import json

import pandas as pd
import pytest

from probing.cli import plan
from probing.cli.scan import main as scan

SOLVED = ("probe=logistic", "probe.C=[1]", "task.unit=type", "lang=custom")
ROWS = [(f"a{n % 3} b{n % 2} {n}", letter) for n in range(60) for letter in "ab"]


@pytest.fixture
def encoder(tiny):
    return [each for each in tiny if not each.startswith("corpus")]


def accuracies(results):
    return {each.fit.task: each.test.accuracy for each in results.values()}


def test_entities_are_probed_with_a_type_control_of_their_words(run, encoder, tmp_path, capsys):
    sentences = (f"a{n % 3}\tI-A\nx\tI-A\n{n}\tO\nb{n % 2}\tB-B\n\n{n}\tO\n\n" for n in range(60))
    (tmp_path / "tags.conll").write_text("".join(sentences))
    corpus = (f"lang.path={tmp_path / 'tags.conll'}", "corpus=columns", "corpus.split=true")
    found = run(*encoder, *SOLVED, *corpus, "target=entities", "mistakes=2")
    # Five distinct spans, so a label or a vector for each is easily learnt.
    assert accuracies(found) == {"probing": 1, "control_task": 1, "control_function": 1}
    summary = next(iter(found.values())).summary
    assert sum(sum(s.label_counts) for s in (summary.train, summary.dev, summary.test)) == 120
    assert summary.classes == ("A", "B")
    assert "entity type" in capsys.readouterr().out


def test_offsets_marks_and_jiants_lines_give_the_same_fits(run, encoder, tmp_path, monkeypatch):
    table = pd.DataFrame(ROWS, columns=["text", "label"]).assign(start=[0, 3] * 60, end=[2, 5] * 60)
    table["marked"] = [f"{t[:a]}<e>{t[a:b]}</e>{t[b:]}" for t, _, a, b in table.to_numpy()]
    table.to_csv(tmp_path / "t.csv", index=False)
    targets = [{"span1": [at, at + 1], "label": letter} for at, letter in enumerate("ab")]
    lines = (json.dumps({"text": text, "targets": targets}) for text, _ in ROWS[::2])
    (tmp_path / "t.json").write_text("\n".join(lines))

    sources, read = [], plan._single
    monkeypatch.setattr(
        plan, "_single", lambda *a, **k: sources.append(read(*a, **k)) or sources[-1]
    )
    from_table = (f"lang.path={tmp_path / 't.csv'}", "corpus=table", "target=column")
    found = [
        dict(run(*encoder, *SOLVED, *corpus))
        for corpus in [
            (*from_table, "corpus.spans=[start,end]"),
            (*from_table, "corpus.spans='<e>'", "corpus.text=marked"),
            (f"lang.path={tmp_path / 't.json'}", "corpus=edges"),
        ]
    ]
    assert found[0] == found[1] == found[2]
    assert accuracies(found[0])["probing"] == 1
    source = sources[0]
    by_split = [
        {source.texts[at].text for at in source.examples.numbers(s)} for s in ("train", "test")
    ]
    assert not by_split[0] & by_split[1]

    model = next(each for each in encoder if each.startswith("encoder.name=")).partition("=")[2]
    flags = ["--model", model, "--layers", "1", "--C", "1", "--out", str(tmp_path / "scan")]
    scan([str(tmp_path / "t.csv"), "--spans", "start", "end", *flags])
    predictions = pd.read_csv(tmp_path / "scan/predictions.csv")
    assert (predictions.prediction == predictions.label).all()
    assert predictions.text[1] == "a0 [b0] 0"
