import random

import pytest

from probing.core.spec import SPLITS, digest
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, identify, label, load_corpus
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.errors import InputError


def row(word_id, form="a", upos="X", head="_", deprel="_", feats="_"):
    return f"{word_id}\t{form}\t_\t{upos}\t_\t{feats}\t{head}\t{deprel}\t_\t_\n"


def plain_rows(path):
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    rows = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    return [[fields for fields in sentence if fields[0].isdigit()] for sentence in rows]


def test_a_contraction_is_not_fed_twice_and_heads_are_found_by_id(load, cache):
    text = row("1-2", "I'm", "_") + row(1, "I", "PRON", 3, "nsubj") + row(2, "'m", "AUX", 3, "aux")
    corpus = load(text + row(3, "going", "VERB", 0, "root"))
    assert corpus.words[0] == ("I", "'m", "going")
    assert label(corpus, TargetSpec(), cache).splits["train"] == slice(0, 3)
    pairs = label(corpus, TargetSpec(kind="deprel"), cache).rows
    assert pairs.tolist() == [[0, 2], [1, 2], [3, 5], [4, 5], [6, 8], [7, 8]]


def test_empty_nodes_are_neither_examples_nor_context(load, cache):
    corpus = load(row("0.1") + row(1, "Sue", "PROPN") + row("1.1", "has") + row(2, "tea", "NOUN"))
    assert corpus.words[0] == ("Sue", "tea")
    assert label(corpus, TargetSpec(), cache).splits["train"] == slice(0, 2)


def test_odd_forms_are_ordinary_words(load, conllu):
    forms = [
        "#",
        "_",
        "10 000",
        "NA",
        "[SEP]",
        "\u200b",
        "\u00ad",
        "\u00a0",
        '"',
        "a\u2028b",
        "1-2",
    ]
    assert load(conllu(forms)).words[0] == tuple(forms)


def test_arbitrary_unicode_words_are_read_as_written(load):
    rng = random.Random(0)
    points = [*range(1, 0x3100), *range(0xFE00, 0x10000), *range(0x1F300, 0x1F700)]
    letters = [chr(point) for point in points if chr(point) not in "\t\n\r "]
    letters += [letter for letter in letters if letter.isspace()] * 100
    sentences = tuple(
        tuple("".join(rng.choices(letters, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 9)))
        for _ in range(200)
    )
    text = "\n".join("".join(row(i, form) for i, form in enumerate(s, 1)) for s in sentences)
    assert load(text).words == sentences * 3


SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "doubled blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n\n"),
    "no final blank line": str.rstrip,
    "spaces on a blank line": lambda text: text.replace("\n\n", "\n \t \n"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "comments": lambda text: "# newdoc\n\n# text = 1\t2\n" + text + "# the end\n",
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_same_data(load, conllu, save):
    text = conllu("Zoë/PROPN/2/nsubj ran/VERB/0/root", "Go/VERB/0/root !/PUNCT/1/punct")
    clean, saved = load(text), load(save(text), name="données à moi")
    assert saved.name == "données à moi"
    assert saved.words == (("Zoë", "ran"), ("Go", "!")) * 3
    assert saved.columns == clean.columns
    assert identify(saved, TargetSpec()).digest == identify(clean, TargetSpec()).digest


MALFORMED = [
    (row(1) + row(2).replace("\t_\n", "\n"), 2, "9 columns"),
    (row(1) + row(2).replace("\n", "\tmore\n"), 2, "11 columns"),
    (row(1) + row(2).replace("\t", " "), 2, "separated by spaces"),
    (row(1) + "\nChapter two\n" + row(1), 3, "'Chapter two' is neither"),
    (row(1) + row(3), 2, "expected ID 2 but found '3'"),
    (row(1) + row(1), 2, "blank line must come before"),
    (row(1) + "\n" + row(2), 3, "expected ID 1"),
    (row(1) + "\n\ufeff" + row(1), 3, "ufeff"),
    ((row(1) + row(2, "é")).encode("latin-1"), 2, "0xe9 is not UTF-8"),
    (b"\xef\xbb\xbf#\n\xe9", 2, "0xe9 is not UTF-8"),
    (row(1).encode("utf-16"), 1, "not UTF-8"),
    (row(1).encode("utf-16-le"), 1, "UTF-16"),
    (row(1) + row(2, ""), 2, "FORM is empty"),
    (row(1, "a "), 1, "FORM 'a ' starts or ends"),
    (row(1, upos="X\u00a0"), 1, "UPOS .* starts or ends"),
    (row(1, feats="Plur"), 1, "FEATS 'Plur'"),
    (row(1) + row(2, head=3), 2, "HEAD '3'"),
    (row(1) + row(2, head="1.0"), 2, "HEAD '1.0'"),
    (row(1, head=1), 1, "its own HEAD"),
    (row(1) + row("1-2") + row(2), 2, "range 1-2"),
    (row("1-3") + row(1) + row(2), 1, "range ends at 3"),
    (row(1) + row("2.1"), 2, "expected ID 2"),
    (row("0.1"), 1, "no word"),
    (row(1) + row(2, '""""'), 2, "spreadsheet"),
    (row(1) + row(2, '"1,000"'), 2, "spreadsheet"),
    ("".join(map(row, range(1, 5002))), 1, "5,001 words, and the limit is 5,000"),
]


@pytest.mark.parametrize(("text", "line", "cause"), MALFORMED, ids=[m[2] for m in MALFORMED])
def test_a_malformed_file_is_refused_with_its_line(load, conllu, cache, text, line, cause):
    with pytest.raises(InputError, match=rf"dev\.conllu, line {line}: .*{cause}"):
        load(conllu(), dev=text, max_sentences=1)
    assert not list(cache.rglob("*.jsonl"))


def test_decomposed_accents_are_kept_with_a_warning(load, conllu, caplog):
    assert load(conllu("cafe\u0301")).words[0] == ("cafe\u0301",)
    assert "not in Unicode NFC" in caplog.text


def test_a_long_sentence_is_whole(load, conllu, caplog):
    assert len(load(conllu(["a"] * 600), conllu(), conllu()).words[0]) == 600
    assert "a sentence of 600 words" in caplog.text


def test_the_formats_own_valid_files(ud_root, load):
    paths = sorted((ud_root.parent / "conllu-valid").glob("*.conllu"))
    if not paths:
        pytest.skip("needs the folder conllu-valid beside UD_ROOT")
    for path in paths:
        if content := path.read_bytes():
            forms = tuple(tuple(fields[1] for fields in rows) for rows in plain_rows(path))
            assert load(content).words == forms * 3, path.name
        else:
            with pytest.raises(InputError, match=r"train\.conllu has no sentences"):
                load(content)


@pytest.mark.parametrize(
    ("treebank", "name", "limit"), [("UD_Telugu-MTG",) * 2 + (None,), ("UD_French-GSD", "fr", 100)]
)
def test_a_real_treebank_equals_a_plain_tab_split(ud_root, cache, treebank, name, limit):
    spec = CorpusSpec(root=ud_root, max_sentences=limit)
    corpus = load_corpus(LangSpec(treebank=treebank), spec, cache)
    paths = [next((ud_root / treebank).glob(f"*-{split}.conllu")) for split in SPLITS]
    sentences = [rows for path in paths for rows in plain_rows(path)[:limit]]
    assert corpus.name == name
    assert corpus.words_digest == digest([[fields[1] for fields in rows] for rows in sentences])
    for column, at in {"upos": 3, "xpos": 4, "feats": 5, "head": 6, "deprel": 7}.items():
        assert corpus.columns[column] == tuple(fields[at] for rows in sentences for fields in rows)
    if name == "fr":
        with pytest.raises(InputError, match="no word of fr has the label xpos"):
            identify(corpus, TargetSpec(kind="xpos"))


@pytest.mark.parametrize("name", ["UD_Telugu-MTG/*-train.conllu", "UD_French-GSD/*-test.conllu"])
def test_flair_reads_a_real_treebank_as_we_do(ud_root, load, name):
    import_flair()
    from flair.datasets import UniversalDependenciesDataset

    (path,) = ud_root.glob(name)
    corpus, theirs = load(path.read_bytes()), UniversalDependenciesDataset(path).sentences
    assert corpus.words == tuple(tuple(token.text for token in each) for each in theirs) * 3
    for column, layer in {"upos": "upos", "xpos": "pos", "deprel": "dependency"}.items():
        labels = tuple(token.get_label(layer).value for each in theirs for token in each)
        assert corpus.columns[column] == labels * 3


def test_a_treebank_without_its_text_is_refused(load, conllu):
    with pytest.raises(InputError, match="100% of the words of mine dev are _"):
        load(conllu(), conllu("_/X _/Y"), conllu())


def test_other_columns_than_the_formats_own_are_refused(load, conllu):
    names = "# global.columns = ID FORM LEMMA {} FEATS HEAD DEPREL DEPS MISC\n"
    assert load(names.format("UPOS XPOS") + conllu()).words == load(conllu()).words
    with pytest.raises(InputError, match="line 1: the columns are ID FORM LEMMA XPOS UPOS"):
        load(names.format("XPOS UPOS") + conllu())


@pytest.mark.parametrize("tab", ['"\t"', "\t"], ids=["each cell", "each line"])
def test_a_fully_quoted_file_is_named_as_such(load, conllu, tab):
    lines = [line and '"' + line.replace("\t", tab) + '"' for line in conllu().split("\n")]
    with pytest.raises(InputError, match=r"line 1: .* without quoting"):
        load("\n".join(lines))
