import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from probing.corpus import CorpusSpec, LangSpec, TargetSpec, identify, load_corpus
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.corpus.treebanks.json_cache import cached
from probing.errors import InputError
from tests.damage import cuts, flips


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def load_files(write, conllu, cache):
    """Each file holds one-word sentences, by default one that is the file's name."""

    def load_files(*names, count=None, **options):
        words = {name: [f"{name}{i}" for i in range(count)] if count else [name] for name in names}
        folder = write({name: conllu(*([w] for w in each)) for name, each in words.items()})
        return load_corpus(LangSpec(path=folder), CorpusSpec(**options), cache)

    return load_files


def test_a_cache_hit_imports_nothing_heavy(load, conllu, tmp_path, cache):
    corpus = load(conllu())
    code = """
import sys, pathlib
from probing.corpus import *
corpus = load_corpus(LangSpec(path=sys.argv[1]), CorpusSpec(), pathlib.Path(sys.argv[2]))
identify(corpus, TargetSpec())
print(corpus.words_digest, *{"flair", "torch", "spacy", "requests"} & set(sys.modules))
"""
    assert python(code, tmp_path / "mine", cache).split() == [corpus.words_digest]


def test_importing_flair_leaves_log_files_open(tmp_path, monkeypatch):
    import_flair()
    monkeypatch.delitem(sys.modules, "flair")  # so that its set-up runs again
    with closing(logging.FileHandler(tmp_path / "log", mode="w")) as handler:
        import_flair()
        handler.handle(logging.makeLogRecord({"msg": "still here"}))
    assert (tmp_path / "log").read_text() == "still here\n"


def test_an_edited_file_is_read_again(load, conllu):
    assert load(conllu("cat")).words[0] == ("cat",)
    assert load(conllu("cow")).words[0] == ("cow",)


def test_a_damaged_cache_is_named_and_rebuilt(load, conllu, cache, caplog):
    words = load(conllu()).words
    [path] = cache.rglob("*.jsonl")
    whole = path.read_bytes()
    for damaged in whole.replace(b"Dogs", b"Cats"), *cuts(whole, 10), *flips(whole, 30):
        caplog.clear()
        path.write_bytes(damaged)
        assert load(conllu()).words == words
        assert path.read_bytes() == whole
        assert f"{path} is damaged" in caplog.text


def test_racing_jobs_build_once(cache):
    builds = []

    def get(_):
        return cached(cache / "value.jsonl", lambda: builds.append(1) or ["é"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get, range(4))) == [["é"]] * 4
    assert len(builds) == 1


def test_max_sentences_takes_the_first_of_each_split(load, conllu):
    texts = conllu("a", "b", "c"), conllu("d", "e", "f"), conllu("g")
    assert len(load(*texts).words) == 7
    assert "".join(word for [word] in load(*texts, max_sentences=2).words) == "abdeg"


@pytest.mark.parametrize(
    "names",
    [
        ["x-ud-train-a", "x-ud-train-b-1", "x-ud-train-ca", "x-ud-dev", "x-ud-test"],
        ["train-2", "train-10", "valid", "test"],
        ["test_set.Train", "test_set.Dev", "test_set.Test"],
        ["contest.training", "contest.testa", "contest.testb"],
    ],
)
def test_splits_and_parts_are_found_by_name(load_files, names):
    files = [f"{name}.conllu" for name in names]
    corpus = load_files(*files, "._train.conllu", "train.txt")
    assert [word for [word] in corpus.words] == files
    assert corpus.sizes == (len(files) - 2, 1, 1)


@pytest.mark.parametrize(
    "names",
    [
        ("train", "train copy"),
        ("train", "train-2"),
        ("train-v1", "train-v2"),
        ("train_en", "train_fr"),
        ("en-ud-train-a", "fr-ud-train-b"),
    ],
)
def test_stray_copies_are_not_joined(load_files, names):
    with pytest.raises(InputError, match="could be the train split"):
        load_files(*(f"{name}.conllu" for name in (*names, "dev", "test")))


def test_files_that_are_not_read_or_are_repeated_are_pointed_out(load, conllu, write, caplog):
    write({"extra.conllu": conllu()})
    load(conllu())
    assert "name no split: extra.conllu" in caplog.text
    assert "are identical" in caplog.text


def test_a_missing_split_is_made_only_on_request(load_files):
    files = "train.conllu", "test.conllu"
    with pytest.raises(InputError, match=r"has no dev split.*corpus\.split=true"):
        load_files(*files, count=50)
    corpus = load_files(*files, count=50, split=True)
    words = [word for [word] in corpus.words]
    assert corpus.sizes == (45, 5, 50)
    assert sorted(words[:50]) == sorted(f"train.conllu{i}" for i in range(50))
    assert words[50:] == [f"test.conllu{i}" for i in range(50)]
    assert load_files(*files, count=50, split=True, split_seed=1).words != corpus.words
    cut = load_files(*files, count=50, split=True, max_sentences=5)
    assert cut.words[5:10] == corpus.words[45:50]


@pytest.mark.parametrize("name", ["all.conllu", "xx_pud-ud-test.conllu"])
def test_one_file_is_split_three_ways_and_the_seed_recorded(write, conllu, tmp_path, name):
    folder = write({name: conllu(*(f"w{i}/X v/Y" for i in range(30)))})
    spec = CorpusSpec(split=True, split_seed=7)
    corpus = load_corpus(LangSpec(path=folder), spec, tmp_path / "one")
    assert corpus.sizes == (24, 3, 3)
    assert len(set(corpus.words)) == 30
    assert identify(corpus, TargetSpec()).split_seed == 7
    assert load_corpus(LangSpec(path=folder / name), spec, tmp_path / "two").words == corpus.words


def test_needless_or_impossible_splitting_is_refused(load_files):
    with pytest.raises(InputError, match="cannot make 3 splits of 2"):
        load_files("train.conllu", count=2, split=True)
    with pytest.raises(InputError, match="has all three"):
        load_files("train.conllu", "dev.conllu", "test.conllu", split=True)


@pytest.mark.parametrize(
    ("lang", "spec", "message"),
    [
        ({}, {}, "lang=custom needs lang.path"),
        ({"path": "nowhere"}, {}, "lang.path=nowhere does not exist"),
        ({"path": "mine"}, {}, "no .conllu files; it holds train.txt.*corpus=columns"),
        ({"treebank": "UD_A-B"}, {"root": "nowhere"}, "corpus.root=nowhere .* is not a folder"),
        ({"treebank": "UD_A-B"}, {"root": "mine"}, "has no folder UD_A-B"),
        ({"path": "mine", "code": "en"}, {"kind": "sample"}, "only lang=en, fr and es"),
        ({"treebank": "UD_English-GUM", "code": "en"}, {"kind": "sample"}, "only lang=en"),
        ({"treebank": "UD_A-B"}, {"kind": "columns"}, "lang=custom lang.path"),
        ({"path": "mine"}, {"kind": "flair", "_target_": "a.B"}, "reads corpus._target_, not mine"),
    ],
)
def test_a_wrong_source_is_explained(write, cache, monkeypatch, lang, spec, message):
    monkeypatch.chdir(write({"train.txt": ""}).parent)
    with pytest.raises(InputError, match=message):
        load_corpus(LangSpec(**lang), CorpusSpec(**spec), cache)
