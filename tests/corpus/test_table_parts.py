import csv
import gzip
import io
import json
import os
import random
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

from probing.corpus.tables import lines, table_input
from probing.corpus.tables.parts import read_parts
from probing.corpus.tables.raw_table import Wanted, read_table
from probing.corpus.tables.table_input import PartSize, TableFile
from probing.corpus.tables.text_table import read_texts
from probing.errors import InputError

SHARED = Path(__file__).parents[3] / "shared" / "tables"
TEXTS = ["a, b; c|d", 'She said "no"', "two\nlines", "NA", "é\tà", "text", "last"]
FRAME = pd.DataFrame({"id": [f"r{at}" for at in range(len(TEXTS))], "text": TEXTS})
CSV = FRAME.to_csv(index=False)
JSON_LINES = FRAME.to_json(orient="records", lines=True)
BOTH = Wanted(["text", "id"], labelled=False)
ALONE = Wanted(["text"], labelled=False)
ONE_ROW = PartSize(1, 10**6)


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="a.csv", **options):
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return TableFile(tmp_path / name, **options)

    return saved


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Cut the bytes inside characters, byte-order marks and CR LF."""
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 5)


def rows_of(parts):
    return [row for part in parts for row in zip(part.lines, *part.columns.values(), strict=True)]


def outcome(read):
    try:
        return rows_of(read())
    except InputError as error:
        return str(error)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", "My study,\n\n,\n" + CSV + ",\n\n"),
        ("a.csv", FRAME.to_csv(index=False, sep=";").encode("utf-16")),
        ("a.csv", FRAME[:3].to_csv(index=False) + FRAME[3:].to_csv(index=False)),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.txt", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", JSON_LINES),
        ("a.jsonl.gz", gzip.compress(JSON_LINES.encode(), mtime=0)),
        ("a.json", FRAME.to_json(orient="records", indent=1)),
        ("a.parquet", lambda path: FRAME.to_parquet(path, row_group_size=3)),
        ("a.parquet.gz", lambda path: path.write_bytes(gzip.compress(FRAME.to_parquet()))),
        ("a.xlsx", lambda path: FRAME.to_excel(path, startrow=2, index=False)),
    ],
    ids=lambda each: each if isinstance(each, str) and each.startswith("a.") else "",
)
def test_parts_hold_the_rows_that_were_saved(saved, tiny_chunks, name, content):
    file = saved(content, name)
    whole = rows_of([read_table(file, BOTH)])
    assert [row[1:] for row in whole] == list(zip(TEXTS, FRAME["id"], strict=True))
    for size in ONE_ROW, PartSize(3, 10**6), PartSize(100, 20):
        parts = list(read_parts(file, BOTH, size))
        assert rows_of(parts) == whole
        assert all(0 < len(part.lines) <= size.rows for part in parts)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the sample tables in ../shared/tables")
def test_the_sample_tables_give_the_same_rows_or_error_in_parts():
    for path in sorted(set(SHARED.iterdir()) - {SHARED / "README.md"}):
        wanted = Wanted(["3", "2"] if path.stem == "no_header" else ["text", "label"])
        file = TableFile(path)
        whole = outcome(lambda: [read_table(file, wanted)])  # noqa: B023
        assert outcome(lambda: read_parts(file, wanted, ONE_ROW)) == whole  # noqa: B023


@pytest.mark.parametrize("columns", [["text"], ["id", "text"]])
@pytest.mark.parametrize("separator", ",\t;")
def test_any_text_comes_back_at_the_line_where_a_writer_put_it(saved, separator, columns):
    draw, written, expected = random.Random(0), io.StringIO(), []
    writer = csv.writer(written, delimiter=separator, lineterminator="\n")
    writer.writerow(columns)
    for at in range(300):
        text = f"w{at}" + "".join(draw.choices('ab ,;|"\n\t', k=draw.randrange(6)))
        expected.append((written.getvalue().count("\n") + 1, text))
        writer.writerow([at, text][-len(columns) :])
    assert rows_of(read_parts(saved(written.getvalue()), ALONE, PartSize(7, 50))) == expected


def test_a_late_row_decides_the_quoting_of_the_first(saved):
    file = saved('id\ttext\n1\t"Yes"\n' + "2\tplain\n" * 500 + '3\t5" tall\n', "a.tsv")
    assert next(read_parts(file, BOTH, ONE_ROW)).columns["text"] == ['"Yes"']


def test_a_json_key_may_first_appear_late(saved):
    file = saved('{"text": "a"}\n' * 5 + '\n{"text": "b", "id": 7}\n', "a.jsonl")
    assert rows_of(read_parts(file, BOTH, ONE_ROW))[-2:] == [(5, "a", None), (7, "b", 7)]


def test_sentevals_layout_is_read_in_parts(saved):
    file = saved('tr\t1\tA "b"\n\nva\t0\tnote\tC\n', "a.txt")
    assert rows_of(read_parts(file, ALONE, ONE_ROW)) == [(1, "tr", 'A "b"'), (3, "va", "C")]


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [
        ("a.csv", b"1,a,b\n", "found 3 cell"),
        ("a.csv", b'1,"a"b\n', "write a quote as"),
        ("a.csv", b"1,caf\xe9 noir\n", "byte 0xe9"),
        ("a.csv", b"1,a\0\n", "NUL"),
        ("a.jsonl", b"{no\n", "one object on each line"),
    ],
)
def test_an_error_names_its_line_in_the_file(saved, tiny_chunks, name, bad, message):
    good = b'{"id": 1, "text": "a"}\n' * 601
    if name == "a.csv":
        good = b"id,text\r\n" + b'1,"a\r\nb c"\r\n' * 300
    with pytest.raises(InputError, match=f"line 602: .*{message}"):
        list(read_parts(saved(good + bad + good, name), BOTH, PartSize(9, 100)))


def test_a_cut_archive_and_an_empty_table_are_refused(saved):
    with pytest.raises(InputError, match="cannot read"):
        list(read_parts(saved(gzip.compress(CSV.encode())[:-12], "a.csv.gz"), BOTH))
    for file in saved(""), saved("id,text\n", "b.csv"), saved(FRAME[:0].to_parquet, "a.parquet"):
        with pytest.raises(InputError, match="no rows"):
            list(read_parts(file, BOTH))


@pytest.mark.parametrize("rest", ['1,"open\n' + "2,b\n" * 50, "1," + "x" * 200])
def test_a_row_without_an_end_is_not_held_whole(saved, tiny_chunks, monkeypatch, rest):
    monkeypatch.setattr(lines, "MAX_ROW_CHARACTERS", 100)
    with pytest.raises(InputError, match=r"line 3: .* 100 characters"):
        list(read_parts(saved("id,text\n0,a\n" + rest), BOTH))


def test_a_warning_is_given_once(saved, caplog):
    content = "My study\nid,text\n" + '1,a\n1,"b\n1,c"\n' * 2500
    assert len(rows_of(read_parts(saved(content), BOTH, PartSize(100, 10**6)))) == 5000
    assert [caplog.text.count(each) for each in ("as a title", "looks like as many")] == [1, 1]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_the_limits_of_a_whole_table_do_not_apply(saved, monkeypatch, name):
    for limit in "MAX_BYTES", "MAX_ROWS", "MAX_CELLS":
        monkeypatch.setattr(table_input, limit, 3)
    file = saved({"a.csv": CSV, "a.jsonl": JSON_LINES, "a.parquet": FRAME.to_parquet}[name], name)
    assert len(rows_of(read_parts(file, BOTH))) == len(TEXTS)
    with pytest.raises(InputError, match="the limit for a table"):
        read_table(file, BOTH)


def test_a_file_is_never_held_whole(saved):
    file = saved("id\ttext\n" + f'1\t"a" {"b" * 400}\n' * 12_000, "a.tsv")
    tracemalloc.start()
    try:
        rows = sum(len(part.lines) for part in read_parts(file, BOTH, PartSize(100, 10**6)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert rows == 12_000 and peak < 0.8 * file.path.stat().st_size


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a path for a pipe")
def test_a_pipe_is_read_once():
    source, sink = os.pipe()
    with os.fdopen(source, "rb"):
        with os.fdopen(sink, "wb") as writer:
            writer.write(CSV.encode())
        parts = read_parts(TableFile(Path(f"/dev/fd/{source}")), ALONE, ONE_ROW)
        assert [text for _, text in rows_of(parts)] == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.csv", FRAME[["text"]].to_csv(index=False), TEXTS),
        ("a.csv", CSV, TEXTS),
        ("a.csv", "text\na, b\nc, d\n", ["a, b", "c, d"]),
        ("a.csv", "Notes, May\n\nText\na;b\n\nc|d", ["a;b", "c|d"]),
        ("a.tsv", 'text\n"Hi," I said\n"open\n5" tall\n', ['"Hi," I said', '"open', '5" tall']),
        ("a.txt", 'a, b\n\n"c"\nd, text\ne\tf', ["a, b", '"c"', "d, text", "e\tf"]),
        ("a.txt", "just one", ["just one"]),
        ("a.txt", "text\na, b\n", ["a, b"]),
        ("a.jsonl", json.dumps({"text": [{"role": "user", "content": "Hi"}]}), ["user: Hi"]),
    ],
)
def test_texts_need_no_label(saved, name, content, texts):
    file = saved(content, name)
    assert read_texts(file, "text", "group") == (texts, None)
    assert rows_of(read_parts(file, ALONE, ONE_ROW)) == rows_of([read_table(file, ALONE)])


def test_texts_come_with_their_groups_and_none_may_be_empty(saved):
    assert read_texts(saved("g,text\n1,a\n,b\n"), "text", "g") == (["a", "b"], ["1", None])
    assert read_texts(saved("x\ta\ny\tb\n", "a.tsv"), "2", None) == (["a", "b"], None)
    with pytest.raises(InputError, match="line 3: the column 'text' is empty"):
        read_texts(saved("g,text\n1,a\n2,\n"), "text", "g")
    with pytest.raises(InputError, match="no column 'text'. Its columns are: 'sentence'"):  # noqa: RUF043
        read_texts(saved("sentence\na, b\n"), "text", None)
