"""Trees, mixes of layers and transfer, through train.py and the report."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import probing
from probing.core.objectives.trees import PUNCTUATION
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, label, load_corpus
from probing.corpus.treebanks.targets import identify
from probing.encoders.transformer import word_reading as transformer
from probing.errors import InputError
from probing.findings import analyse
from probing.report.folder import write_report
from probing.training.scoring import summary_of

TREES = ("target=tree_distance", "probe=structural")


@pytest.fixture
def encoder(tiny):
    return [each for each in tiny if not each.startswith("corpus")]


@pytest.fixture
def model(tiny):
    return next(each for each in tiny if each.startswith("encoder.name=")).partition("=")[2]


@pytest.fixture
def refusal(run, capsys):
    def refusal(*arguments):
        with pytest.raises(SystemExit, match="1"):
            run(*arguments)
        return capsys.readouterr().err

    return refusal


def treebank(folder, heads=(2, 0, 4, 2, 2), odd=None):
    """`odd` are the heads of train's third sentence."""
    folder.mkdir()
    for split in "train", "dev", "test":
        sentences = []
        for n in range(12):
            own = odd if odd and (split, n) == ("train", 2) else heads
            words = zip([f"a{n}", "<b>", split, "c", "."], own, "XXXXP", strict=True)
            rows = (
                f"{at}\t{word}\t_\t{tag.replace('P', 'PUNCT')}\t_\t_\t{head}\tdep\t_\t_\n"
                for at, (word, head, tag) in enumerate(words, 1)
            )
            sentences.append(f"# text\n{''.join(rows)}\n")
        (folder / f"{split}.conllu").write_text("".join(sentences))
    return "lang=custom", f"lang.path={folder}"


def test_two_keys_give_a_structural_probe_its_baselines_and_its_trees(run, encoder, tmp_path):
    corpus = treebank(tmp_path / "bank", odd=(2, 0, "_", 2, 2))
    results = run(*encoder, *corpus, *TREES, "save_probes=true").values()
    analysis = analyse(results)
    fits = analysis.fits
    assert sorted(fits[fits.task == "probing"].layer) == [0, 2]
    assert set(fits["rank"]) == {128} and set(fits.batch_size) == {20}
    assert fits[["test_uuas", "test_dspr"]].notna().all(axis=None)
    assert fits[fits.task == "control_function"].unit.tolist() == ["type"]
    # Of the gold edges 1-2, 2-4 and 3-4, the chain has two.
    assert analysis.standings[0].baselines == {"chain of neighbours": pytest.approx(2 / 3)}
    best = analysis.standings[0].best.setting.runs["probing"][73]
    assert best.summary.train.unlabelled == 5
    assert best.test.parses[0].gold == ((0, 1), (1, 3), (2, 3))

    page = write_report(analysis, tmp_path / "report").page.read_text()
    assert "gold edges are predicted" in page and "chain of neighbours" in page
    probe = probing.load_probe(tmp_path / f"outputs/probes/{best.fit.key}.safetensors")
    assert probe.predict(np.ones((4, probe.features))).shape == (4, 4)


@pytest.mark.parametrize(
    ("heads", "fault"),
    [
        ((2, 0, 4, 3, 2), "form a cycle$"),
        ((2, 1, 4, 2, 2), "there is no root"),
        ((2, 0, 0, 2, 2), "give 2 roots"),
    ],
)
def test_a_broken_tree_is_named_by_file_and_line(tmp_path, heads, fault):
    treebank(tmp_path / "bank", odd=heads)
    for _ in range(2):  # the second time from the cache
        corpus = load_corpus(LangSpec(path=tmp_path / "bank"), CorpusSpec(), tmp_path)
        with pytest.raises(InputError, match=rf"train\.conllu, line 16: .*{fault}"):
            identify(corpus, TargetSpec(kind="tree_distance"))
    assert identify(corpus, TargetSpec()).target == "upos"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["target=tree_depth"], "needs probe=structural"),
        (["probe=structural"], "is for trees"),
        ([*TREES, "task.unit=shuffled"], "make no tree"),
        (["encoder.layer=mix", "probe=logistic"], "needs probe=mlp"),
        (["encoder.layer=mix", "task=conditional"], "about one layer"),
        (["probe=attention", "encoder.pooling=last"], "leave out pooling"),
        (["encoder.pooling=tokens"], "needs one vector a row"),
        (["f1_without=Other"], "the labels are 'PUNCT', 'X'"),
    ],
)
def test_what_does_not_go_together_is_refused(refusal, encoder, tmp_path, given, message):
    assert message in refusal(*encoder, *treebank(tmp_path / "bank"), *given)


@pytest.mark.slow
def test_the_chain_on_english_is_the_references(ud_root, tmp_path):
    corpus = load_corpus(LangSpec.named("en"), CorpusSpec(root=ud_root), tmp_path)
    target = TargetSpec(kind="tree_distance")
    summary = summary_of(identify(corpus, target), label(corpus, target, tmp_path))
    found = [round(value, 4) for part in (summary.dev, summary.test) for *_, value in part.rivals]
    assert found == [0.4153, 0.5665, 0.4127, 0.5505]


def table(path, letters="ab", rows=80, prefix="g", **columns):
    texts = [f"{letters[n % len(letters)]} x{n}" for n in range(rows)]
    groups = [f"{prefix}{n // 2}" for n in range(rows)]
    own = {"text": texts, "label": [text[0] for text in texts], "group": groups}
    pd.DataFrame(own | columns).to_csv(path, index=False)
    return "lang=custom", f"lang.path={path}", "corpus=table", "target=column"


@pytest.mark.parametrize("probe", ["mlp", "attention"])
def test_a_mix_is_its_probe_on_the_weighted_layers(run, encoder, model, tmp_path, probe):
    given = [*table(tmp_path / "t.csv"), "encoder.layer=mix", f"probe={probe}", "seed=1"]
    results = run(*encoder, *given, "optimizer.lr=0.05", "save_probes=true", "mistakes=1")
    (result,) = (each for each in results.values() if each.fit.task == "probing")
    weights = np.array(result.layer_weights)
    assert weights.sum() == pytest.approx(1, abs=1e-5) and np.ptp(weights) > 0.001
    page = write_report(analyse(results.values()), tmp_path / "report").page.read_text()
    assert f"weighs layer {weights.argmax()} most" in page

    saved = probing.load_probe(tmp_path / f"outputs/probes/{result.fit.key}.safetensors")
    texts = ["a x1", "b b x22"]
    assert saved.outputs(texts[:1]) == pytest.approx(saved.outputs(texts)[:1], abs=1e-4)
    if probe == "mlp":
        joined = torch.tensor(np.hstack([*probing.activations(texts, model).values()]))
        layers = ((joined - saved.input_mean) * saved.input_factor).chunk(3, 1)
        mixed = saved.network.scale * sum(w * x for w, x in zip(weights, layers, strict=True))
        expected = saved.network.probe(mixed).detach().numpy()
        assert saved.outputs(texts) == pytest.approx(expected, abs=1e-4)


def test_a_probe_is_tested_on_another_corpus_as_by_hand(run, tiny, model, tmp_path, monkeypatch):
    given = [*tiny, "probe=logistic", "probe.C=[0.1]", "task.unit=type", "save_probes=true"]
    given += [f"paths.cache={tmp_path / 'cache'}"]
    run(*given)
    read, vectors = [], transformer.TransformerReading.vectors
    monkeypatch.setattr(
        transformer.TransformerReading, "vectors", lambda s, b: read.extend(b) or vectors(s, b)
    )
    results = run("-m", *given, "test_on=en,fr").values()
    assert len(read) == 20  # of French, the test split alone
    found = {r.fit.data.tested_on: r for r in results if r.fit.task == "probing"}
    assert len(results) == 6 and found.keys() == {"", "fr"}

    spec = CorpusSpec(kind="sample", max_sentences=20)
    french = load_corpus(LangSpec.named("fr"), spec, tmp_path)
    probe = probing.load_probe(tmp_path / f"outputs/probes/{found['fr'].fit.key}.safetensors")
    guesses = probe.predict(probing.embed(french.words[-20:], model))
    tags = french.columns["upos"][french.span("test")]
    assert found["fr"].test.accuracy == pytest.approx(np.mean(guesses == tags))
    assert found["fr"].dev.accuracy == found[""].dev.accuracy
    page = write_report(analyse(results), tmp_path / "report").page.read_text()
    assert "English to French" in page and "trained on" in page


@pytest.mark.parametrize("probe", ["means", "attention"])
def test_several_tables_train_together(run, encoder, tmp_path, probe):
    table(tmp_path / "more.csv", "cb", rows=120)
    given = [*table(tmp_path / "t.csv"), "corpus.group=group", f"probe={probe}", "task=probing"]
    results = run(*encoder, *given, "seed=1", f"also_train=[{tmp_path / 'more.csv'}]")
    (result,) = results.values()
    summary = result.summary
    assert (result.fit.data.lang, result.fit.data.tested_on) == ("t+more", "")
    assert summary.classes == ("a", "b", "c")
    counts = [part.label_counts for part in (summary.train, summary.dev, summary.test)]
    assert np.sum(counts, 0).tolist() == [40, 100, 60]
    assert "shared_groups" not in result.facts  # each group that both have lies in one split


def test_a_file_that_is_only_tested_on_is_tested_whole(run, encoder, tmp_path):
    table(tmp_path / "other.csv", rows=50, label=["a", "b"] * 20 + [None] * 10)
    given = [*encoder, "probe=means", "task=probing"]
    own = table(tmp_path / "t.csv", label=["a", "b"] * 39 + [None] * 2)
    (result,) = run(*given, *own, f"test_on={tmp_path / 'other.csv'}").values()
    assert sum(result.summary.test.label_counts) == 40
    assert any("12 examples with no label" in line for line in analyse([result]).warnings)

    corpus, lone = treebank(tmp_path / "bank"), tmp_path / "lone"
    lone.mkdir()
    (lone / "pud-test.conllu").write_text((tmp_path / "bank/dev.conllu").read_text())
    for root, path in enumerate([lone, lone / "pud-test.conllu"]):
        (result,) = run(*given, *corpus, f"test_on={path}", root=str(root)).values()
        assert sum(result.summary.test.label_counts) == 60
        assert result.test.loss == pytest.approx(result.dev.loss)


def test_punctuation_is_told_by_its_relation_where_there_is_no_such_tag(tmp_path):
    treebank(tmp_path / "bank")
    for path in (tmp_path / "bank").iterdir():
        path.write_text(path.read_text().replace("PUNCT\t_\t_\t2\tdep", "_\t_\t_\t2\tpunct"))
    corpus = load_corpus(LangSpec(path=tmp_path / "bank"), CorpusSpec(), tmp_path)
    labels = label(corpus, TargetSpec(kind="tree_distance"), tmp_path).labels
    assert labels[:5, PUNCTUATION].tolist() == [0, 0, 0, 0, 1]


def test_tables_with_no_label_in_common_are_refused(refusal, encoder, tmp_path):
    table(tmp_path / "other.csv", "cd")
    said = refusal(*encoder, *table(tmp_path / "t.csv"), f"test_on={tmp_path / 'other.csv'}")
    assert "other has labels such as 'c', and none of those of t" in said
    (tmp_path / "fr").mkdir()
    table(tmp_path / "fr/t.csv", "cd")
    said = refusal(*encoder, *table(tmp_path / "t.csv"), f"test_on={tmp_path / 'fr/t.csv'}")
    assert "t has labels such as 'c', and none of those of t" in said
    given = *table(tmp_path / "t.csv"), f"test_on={tmp_path / 'other.csv'}", "task=codelength"
    assert "goes with no test_on" in refusal(*encoder, *given)


def test_several_labels_read_alike_however_they_are_saved(run, refusal, encoder, tmp_path):
    sets = [["a", "b"], ["b"], ["a"], ["a", "c"]] * 20
    given = [*encoder, "probe=logistic", "probe.C=[1]", "task=probing", "f1_without=c"]
    several, found = [*given, "target.objective=multilabel"], []
    for at, cells in enumerate([map(" | ".join, sets), map(str, sets), map(json.dumps, sets)]):
        corpus = table(tmp_path / "t.csv", label=list(cells))
        found += run(*several, *corpus, root=str(at)).values()
    pd.read_csv(tmp_path / "t.csv").assign(label=sets).to_parquet(tmp_path / "t.parquet")
    found += run(*several, *corpus, f"lang.path={tmp_path / 't.parquet'}", root="lists").values()
    assert len(found) == 4
    assert all((each.fit, each.test) == (found[0].fit, found[0].test) for each in found)
    flags = {name: [int(name in own) for own in sets] for name in "abc"}
    corpus = table(tmp_path / "t.csv", **flags)
    (by_columns,) = run(*several, *corpus, "target.column=[a,b,c]").values()
    assert by_columns.test == found[0].test and by_columns.summary.classes == ("a", "b", "c")

    lines = (
        {"text": f"x {n}", "targets": [{"span1": [0, 2], "label": own}]}
        for n, own in enumerate(sets)
    )
    (tmp_path / "t.json").write_text("\n".join(map(json.dumps, lines)))
    edges = "lang=custom", f"lang.path={tmp_path / 't.json'}", "corpus=edges"
    (jiants,) = run(*given, *edges, "mistakes=2", root="edges").values()
    assert jiants.summary.classes == ("a", "b", "c")
    assert "Without c, micro F1" in write_report(analyse([jiants]), tmp_path / "r").page.read_text()

    for cells, message in (
        ([*map(",".join, sets)], "at most one label in every row"),
        (["['a' 'b']", "c"] * 40, "no list"),
    ):
        assert message in refusal(*several, *table(tmp_path / "t.csv", label=cells))
