import pytest

from probing.corpus import CorpusSpec, LangSpec, load_corpus
from probing.errors import InputError

NER = "-DOCSTART- X O\n\nNew A B-LOC\nYork N E-LOC\nOhio N S-LOC\nvotes V O\n\nYes I O\n"


@pytest.fixture
def load_flair(cache):
    def load_flair(factory, **options):
        spec = CorpusSpec(kind="flair", _target_=factory, **options)
        return load_corpus(LangSpec(), spec, cache)

    return load_flair


@pytest.fixture
def load_ner(load_flair, write):
    def load_ner(text, splits=("train", "dev", "test"), **options):
        return load_flair(
            "flair.datasets.ColumnCorpus",
            data_folder=str(write({f"{split}.txt": text for split in splits})),
            column_format={0: "text", 1: "pos", 2: "ner"},
            **options,
        )

    return load_ner


@pytest.mark.parametrize("in_memory", [True, False])
def test_word_labels_are_kept_and_spans_become_tags(load_ner, in_memory):
    corpus = load_ner(NER, in_memory=in_memory)
    assert corpus.name == "mine"
    assert corpus.words == (("New", "York", "Ohio", "votes"), ("Yes",)) * 3
    assert corpus.columns["pos"] == ("A", "N", "N", "V", "I") * 3
    assert corpus.columns["ner"] == ("B-LOC", "I-LOC", "B-LOC", "O", "O") * 3


def test_an_edited_file_is_read_again(load_ner):
    assert load_ner(NER).words != load_ner(NER.replace("Yes", "No")).words


def test_flair_does_not_get_to_sample_a_missing_split(load_ner):
    text = "".join(f"w{i} N O\n\n" for i in range(20))
    with pytest.raises(InputError, match=r"no dev or test split.*corpus\.split=true"):
        load_ner(text, ["train"])
    corpus = load_ner(text, ["train"], split=True)
    assert (corpus.sizes, len(set(corpus.words))) == ((16, 2, 2), 20)
    assert load_ner(text, ["train"], split=True).words == corpus.words


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ufeff" + NER, "line 1: .*byte-order mark"),
        ("a N O\n# SYM B-X\n", "line 2: Flair would drop"),
        ("# SYM O\na N O\n", "line 1: Flair would drop"),
    ],
)
def test_words_that_flair_would_lose_are_an_error(load_ner, text, message):
    with pytest.raises(InputError, match=message):
        load_ner(text)


def test_the_ways_out_keep_those_words(load_ner):
    corpus = load_ner("\ufeffa N O\n# SYM O\n", encoding="utf-8-sig", comment_symbol=None)
    assert corpus.words[0] == ("a", "#")


def test_ragged_lines_are_pointed_out(load_ner, caplog):
    load_ner(NER + "10 000 NUM O\n")
    assert "1 line(s), from line 9 on, do not have the usual 3 columns" in caplog.text


def test_a_treebank_is_the_same_through_either_route(load, load_flair, conllu, tmp_path):
    direct = load(conllu() + "\n" + conllu().rstrip())
    factory = "flair.datasets.UniversalDependenciesCorpus"
    corpus = load_flair(factory, data_folder=str(tmp_path / "mine"), in_memory=False)
    assert (corpus.words, corpus.columns) == (direct.words, direct.columns)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("flair.datasets.Nothing", "cannot import"),
        ("flair.datasets.ColumnCorpus", "failed with the arguments {}: TypeError"),
        ("builtins.dict", "gave a dict, not a Flair Corpus"),
    ],
)
def test_a_wrong_target_is_explained(load_flair, factory, message):
    with pytest.raises(InputError, match=message):
        load_flair(factory)
