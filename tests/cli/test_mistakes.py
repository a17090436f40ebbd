"""What a job keeps for the report: its worst examples, and where its corpus came from."""

from pathlib import Path

import pandas as pd
import pytest

from probing.corpus import CorpusSpec, LangSpec, load_corpus
from probing.findings import analyse
from probing.findings.mistakes import read_mistakes
from probing.report.folder import write_report

THINGS = Path(__file__).parents[2] / "probing/corpus/sample/things.csv"


@pytest.mark.parametrize("probe", [["seed=[1,2]"], ["probe=logistic", "probe.C=[0.01,1]"]])
def test_the_mistakes_are_the_stored_probes_own_and_name_the_right_words(run, tiny, probe, capsys):
    results = run(*tiny, *probe, "task=probing")
    assert not Path("outputs/mistakes").exists()
    assert run(*tiny, *probe, "task=probing", "mistakes=1000") == results
    ((key, found),) = read_mistakes(Path("outputs")).items()
    best = min(results.values(), key=lambda each: each.dev.loss)
    assert key == best.fit.key
    assert len(found) == sum(best.test.words) - sum(best.test.hits)
    assert [each.loss for each in found] == sorted((each.loss for each in found), reverse=True)

    corpus = load_corpus(LangSpec(code="en"), CorpusSpec(kind="sample"), Path("cache"))
    words = [word for sentence in corpus.words for word in sentence]
    tagged = set(zip(words, corpus.columns["upos"], strict=True))
    assert {(m.text.split("[")[1].split("]")[0], m.label) for m in found} <= tagged
    text = max((each.text for each in found), key=len)
    assert text in capsys.readouterr().out
    stored = "".join(path.read_text() for path in Path("outputs/results").iterdir())
    assert not [each for each in found if each.text in stored]

    analysis = analyse(results.values(), mistakes={key: found})
    (table,) = write_report(analysis, Path("report")).page.parent.glob("tables/mistakes_*.csv")
    assert pd.read_csv(table).label.tolist() == [each.label for each in found]
    assert "cut to the first 20 sentences" in Path("report/index.html").read_text("utf-8")


def test_a_tables_mistakes_are_its_rows(run, tiny, caplog):
    model = [each for each in tiny if each.startswith(("encoder.", "paths."))]
    table = [
        "corpus=table",
        "lang=custom",
        f"lang.path={THINGS}",
        "corpus.text=statement",
        "target=column",
    ]
    run(*model, *table, "probe=means", "task=probing", "mistakes=3")
    ((key, found),) = read_mistakes(Path("outputs")).items()
    labels = pd.read_csv(THINGS).set_index("statement").label.astype(str)
    assert [each.label for each in found] == labels[[each.text for each in found]].tolist() != []

    Path(f"outputs/mistakes/{key}.json").write_text("[{")
    assert read_mistakes(Path("outputs")) == {}
