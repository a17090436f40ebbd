"""The splits that we draw keep a document whole. Each word names its document and its sentence."""

from collections import Counter

import pytest

from probing.core.spec import SPLITS, digest
from probing.corpus import CorpusSpec, LangSpec, load_corpus
from probing.errors import InputError

CONLLU, COLUMNS = "1\t{word}\t_\tX\t_\t_\t_\t_\t_\t_\n\n", "{word} X\n\n"
FLAIR = {"kind": "flair", "_target_": "flair.datasets.ColumnCorpus", "column_format": {0: "text"}}
SIZES = [1 + number % 7 for number in range(50)]  # in sentences


def text_of(mark, sentence=CONLLU, sizes=SIZES):
    return "".join(
        mark.format(document=document) * (at == 0) + sentence.format(word=f"{document}.{at}")
        for document, size in enumerate(sizes)
        for at in range(size)
    )


@pytest.fixture
def divide(write, cache):
    """The words of each split that is made of these training files."""

    def divide(*texts, preview=False, **options):
        suffix = "txt" if "kind" in options else "conllu"
        folder = write({f"train-{number}.{suffix}": text for number, text in enumerate(texts)})
        lang = LangSpec(path=folder)
        if options.get("kind") == "flair":
            lang, options = LangSpec(), options | {"data_folder": str(folder)}
        corpus = load_corpus(lang, CorpusSpec(split=True, **options), cache, preview=preview)
        assert "opens a document" not in corpus.columns
        words = [word for (word,) in corpus.words]
        return {split: words[corpus.span(split)] for split in SPLITS}

    return divide


def divided_documents(splits):
    homes = {(word.split(".")[0], split) for split in SPLITS for word in splits[split]}
    return [name for name, count in Counter(name for name, _ in homes).items() if count > 1]


@pytest.mark.parametrize(
    ("mark", "sentence", "options"),
    [
        ("# newdoc\n", CONLLU, {}),
        ("# newdoc id = d{document}\n# newpar\n", CONLLU, {}),
        ("#newdoc_id=d{document}\n\n", CONLLU, {}),
        ("-DOCSTART- O\n\n", COLUMNS, {"kind": "columns"}),
        ("-DOCSTART-\n", COLUMNS, {"kind": "columns"}),
        ("# newdoc\n", COLUMNS, {"kind": "columns", "comment": "#"}),
        pytest.param("-DOCSTART- O\n\n", COLUMNS, FLAIR, marks=pytest.mark.slow),
        pytest.param("# newdoc id = {document}\n", COLUMNS, FLAIR, marks=pytest.mark.slow),
    ],
)
def test_no_document_is_divided(divide, mark, sentence, options):
    splits = divide(text_of(mark, sentence), **options)
    assert divided_documents(splits) == []
    assert sum(map(len, splits.values())) == sum(SIZES) == 197
    assert all(abs(len(splits[split]) - 20) <= 3 for split in ("dev", "test"))


@pytest.mark.slow
def test_flairs_own_separator_marks_documents(divide):
    text = text_of("=== O\n\n", COLUMNS)
    assert divided_documents(divide(text, **FLAIR, document_separator_token="===")) == ["==="]


def test_sentences_of_one_id_stay_together_wherever_they_stand(divide):
    text = "".join(
        f"# newdoc id = {n % 20}\n" + CONLLU.format(word=f"{n % 20}.{n}") for n in range(100)
    )
    assert divided_documents(divide(text)) == []


def by_sentence(words):
    order = sorted(range(len(words)), key=lambda index: digest([0, index]))
    parts = {"dev": order[:20], "test": order[20:40], "train": order[40:]}
    return {split: [words[at] for at in sorted(part)] for split, part in parts.items()}


def test_without_documents_or_on_request_sentences_are_drawn(divide):
    expected = by_sentence([f"{n}.{at}" for n, size in enumerate(SIZES) for at in range(size)])
    assert divide(text_of("")) == divide("# newdoc\n" + text_of("")) == expected
    # First, so that the cache holds splits by sentence when documents are asked for.
    marked = text_of("# newdoc\n")
    assert divide(marked, split_documents=True) == expected
    whole = divide(marked)
    assert divided_documents(expected) and not divided_documents(whole)
    assert divide(marked) == divide(marked, preview=True) == whole != divide(marked, split_seed=1)


def test_a_part_without_marks_is_drawn_from_too(divide):
    unmarked = "".join(CONLLU.format(word=f"u{number}.0") for number in range(200))
    splits = divide(text_of("# newdoc\n"), unmarked)
    assert not divided_documents(splits) and any(word[0] == "u" for word in splits["test"])


@pytest.mark.parametrize("sizes", [[90, 1, 1], [30, 30, 30], [1, 1, 1, 1, 200]])
def test_few_or_uneven_documents_leave_no_split_empty(divide, sizes):
    for seed in range(4):
        splits = divide(text_of("# newdoc\n", sizes=sizes), split_seed=seed)
        assert not divided_documents(splits) and all(splits.values())
        assert len(splits["train"]) == max(sizes)


def test_too_few_documents_are_refused(divide):
    with pytest.raises(InputError, match=r"3 splits of 2 documents.*split_documents=true"):
        divide(text_of("# newdoc\n", sizes=[20, 20]))


def test_a_real_treebank_keeps_its_documents(ud_root, cache):
    path = ud_root / "UD_English-EWT" / "en_ewt-ud-dev.conllu"
    corpus = load_corpus(LangSpec(path=path), CorpusSpec(split=True), cache)
    assert corpus.sizes == pytest.approx((1602, 200, 200), abs=5)
    test = corpus.words[-corpus.sizes[2] :]
    documents = [
        tuple(
            tuple(row.split("\t")[1] for row in block.split("\n") if row.split("\t")[0].isdigit())
            for block in document.strip().split("\n\n")
        )
        for document in path.read_text("utf-8").split("# newdoc")[1:]
    ]
    for document in documents:  # test must be a run of whole documents, in the file's order
        test = test[len(document) :] if test[: len(document)] == document else test
    assert test == ()
