"""Spans from tags, offsets, marks and jiant's files."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from probing.corpus import CorpusSpec, LangSpec, TargetSpec, label, load_corpus
from probing.corpus.span_rows import text_groups, with_spans
from probing.corpus.tables.table_input import TableFile
from probing.corpus.tables.text_table import Columns, read_edge_table, read_text_table
from probing.corpus.treebanks.derived_labels import decode
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.corpus.treebanks.targets import units_of
from probing.errors import InputError

ENTITIES = TargetSpec(kind="entities", column="label")


def by_flair(tags):
    import_flair()
    from flair.data import get_spans_from_bio

    return [(words[0], words[-1] + 1, kind) for words, _, kind in get_spans_from_bio([*tags])]


def test_wnut_17_gives_the_spans_of_flairs_decoder(ud_root, tmp_path):
    if not (folder := ud_root.parent / "data/wnut17").is_dir():
        pytest.skip("needs the folder data/wnut17 beside UD_ROOT")
    corpus = load_corpus(LangSpec(path=folder), CorpusSpec(kind="columns"), tmp_path)
    tags = (
        corpus.columns["label"][a:b] for a, b in zip(corpus.starts, corpus.starts[1:], strict=False)
    )
    expected = [
        ("".join(words[start:stop]), kind)
        for words, own in zip(corpus.words, tags, strict=True)
        for start, stop, kind in by_flair(own)
    ]
    entities = units_of(corpus, ENTITIES)
    examples = label(entities, ENTITIES, tmp_path)
    found = [s.text[slice(*span)].replace(" ", "") for s in entities.words for span in s.spans]
    assert list(zip(found, np.array(examples.classes)[examples.labels], strict=True)) == expected
    assert [len(examples.numbers(split)) for split in ("train", "dev", "test")] == [1975, 836, 1079]


def test_any_run_of_bio_tags_is_read_as_flair_reads_it():
    generator = random.Random(0)
    for _ in range(500):
        tags = generator.choices(["O", "B-A", "I-A", "B-B", "I-B"], k=generator.randint(1, 7))
        assert list(decode(tags)) == by_flair(tags), tags


@pytest.mark.parametrize(
    "tags",
    [
        "B-A I-A B-A O B-b-c",
        "I-A I-A B-A O I-b-c",
        "B-A E-A S-A O S-b-c",
        "B-A L-A U-A O U-b-c",
        "I-A E-A I-A O I-b-c",
    ],
)
def test_each_scheme_gives_the_same_spans(tags):
    assert list(decode(tags.split())) == [(0, 2, "A"), (2, 3, "A"), (4, 5, "b-c")]


def test_a_column_that_holds_no_tags_is_named(tmp_path):
    corpus = load_corpus(LangSpec(code="en"), CorpusSpec(kind="sample"), tmp_path)
    with pytest.raises(InputError, match=r"sentence 1 of en train, column upos: .* is no tag"):
        units_of(corpus, TargetSpec(kind="entities", column="upos"))


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("Où <e1>le café</e1> et <e2>😀</e2>.", ["<e1>", "<e2>"]),
        ("Où<e1> le café </e1>et <e2>😀</e2>.", ("<e1>", "<e2>")),
        ("Où le café et 😀.", [((3, 10), (14, 15))]),
        ("Où le café et 😀.", np.array([[[3, 10], [14, 15]]])),
        ("Où le café et 😀.", pd.DataFrame([[3.0, 10, "le café", 14, 15, "😀"]])),
    ],
)
def test_marks_and_offsets_give_the_same_spans(text, spans):
    (found,) = with_spans([text], spans)
    assert (found.text, found.words) == ("Où le café et 😀.", ["le café", "😀"])
    assert found == "Où [1: le café] et [2: 😀]."


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ((2, 9), "outside its text of 5 characters"),
        ((-3, -1), "outside"),
        ((2, 2), "empty"),
        ((1, 2), "only white space"),
        ((2, 4, "cat"), "characters 2 to 4 are 'ca', not 'cat'"),
        ((2, 4.5), "not a whole number"),
        ((2, None), "not a whole number"),
        (((0, 1), (2, 5)), "some rows have one span"),
        (3, "not one or two spans"),
    ],
)
def test_a_bad_span_names_its_row(second, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        with_spans(["a dog", "a cat"], [(0, 1), second])


def test_a_missing_mark_names_its_row():
    with pytest.raises(InputError, match="row 1: the text has </e1> 0 times"):
        with_spans(["<e1>a</e1>", "<e1>a<e1"], "<e1>")


def test_a_text_joins_its_groups_but_not_across_given_splits():
    texts = with_spans(["a b", "a b", "c", "d", "c"], [(0, 1), (2, 3), (0, 1), (0, 1), (0, 1)])
    assert text_groups(texts, None, None).tolist() == [0, 0, 1, 2, 1]
    assert text_groups(texts, list("xyyzw"), None) == list("xxxzx")
    assert text_groups(texts, None, ["train"] * 4 + ["test"]).tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_a_tables_offsets_count_the_text_as_it_is_saved(tmp_path, suffix):
    table = pd.DataFrame({"text": ["  a cat", "one\n12"], "a": 4, "b": [7, 6], "label": ["x", "y"]})
    writers = {
        "csv": lambda file: table.to_csv(file, index=False),
        "xlsx": lambda file: table.to_excel(file, index=False),
        "jsonl": lambda file: table.to_json(file, orient="records", lines=True),
        "parquet": table.to_parquet,
    }
    writers[suffix](file := tmp_path / f"table.{suffix}")
    found = read_text_table(TableFile(file), Columns("text", ["label"], spans=["a", "b"]))
    assert [text.words for text in found.texts] == [["cat"], ["12"]]


def test_offsets_past_a_line_break_of_unknown_length_are_refused(tmp_path):
    (file := tmp_path / "t.csv").write_bytes(b'text,a,b,w,label\r\n"one\r\ntwo x",5,8,two,x\r\n')
    for spans, message in [(["a", "b"], "one character or as two"), (["a", "b", "w"], "not 'two'")]:
        with pytest.raises(InputError, match=f"line 2: .*{message}"):
            read_text_table(TableFile(file), Columns("text", ["label"], spans=spans))


def test_jiants_words_become_characters(tmp_path):
    def write(name, *targets):
        lines = [{"text": "No  one", "targets": []}, {"text": "A  big café", "targets": targets}]
        (tmp_path / name).write_text("".join(json.dumps(line) + "\n" for line in lines))

    write("train.json", {"span1": [1, 3], "span2": [0, 1], "label": "x"})
    write("development.json", *({"span1": [0, 1], "span2": [2, 3], "label": [y]} for y in "xy"))
    found = read_edge_table(tmp_path)
    assert [text.words for text in found.texts] == [["big café", "A"], *[["A", "café"]] * 2]
    assert (found.labels.tolist(), found.splits) == (list("xxy"), ["train", "dev", "dev"])
    write("test.json", {"span1": [1, 4], "label": "x"})
    with pytest.raises(InputError, match=r"test\.json, line 2: span1 is \[1, 4\], but .* 3 words"):
        read_edge_table(tmp_path)
