import csv
import gzip
import io
import json
import re
import zipfile
from datetime import datetime
from itertools import count

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probing.corpus.rows import Rows
from probing.corpus.tables import table_input
from probing.corpus.tables.table_input import TableFile
from probing.corpus.tables.text_table import Columns, read_edge_table, read_text_table, text_tables
from probing.errors import InputError

TEXTS = ["NA", 'She said "no", twice; then left', "007", "two\nlines", "null"]
FRAME = pd.DataFrame(
    {"text": TEXTS, "label": [1.5, -2, None, 4, 0.25], "group": ["a", "NA", "1", "1", "b"]}
)
CSV = FRAME.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(
        content, name="table.csv", group=None, split=None, *, text="text", label="label",
        objective=None, **options,
    ):  # fmt: skip
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        columns = Columns(text, [label], group, split, objective=objective)
        return read_text_table(TableFile(tmp_path / name, **options), columns)

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.csv", CSV.replace("text,label", " TEXT,Label ")),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("a.csv", "sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=",")),
        ("a.csv", "My label study,,\n\n,,\n" + CSV + ",,\n\n"),
        ("a.csv", FRAME.to_csv(quoting=1, na_rep="NA")),
        ("a.csv", FRAME[:2].to_csv(index=False) + FRAME[2:].to_csv(index=False)),
        ("a.tsv", FRAME.to_csv(index=False, sep="\t")),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
        ("a.json", FRAME.to_json(orient="records", indent=1)),
        ("a.parquet", FRAME.to_parquet),
        ("a.xlsx", lambda path: FRAME.to_excel(path, startrow=2, startcol=1, index=False)),
    ],
)
def test_every_way_to_save_a_table_reads_the_same(read, name, content):
    table = read(content, name, "group")
    assert (table.texts, table.groups) == (TEXTS, ["a", "NA", "1", "1", "b"])
    assert table.labels.tolist() == [1.5, -2, None, 4, 0.25]


@pytest.mark.parametrize(
    "texts", [['"Open', "middle", 'closed"'], ['"Yes."', 'A 5" disk'], ['"Hi," he said.', "b"]]
)
def test_a_tab_separated_file_may_hold_its_quotes_as_they_are(read, texts):
    assert read("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts), "a.tsv").texts == texts


def test_sentevals_layout(read):
    table = read('tr\t1\tA "b"\nva\t0\tnote\tC\nte\t1\tD\n', "gapping.txt")
    assert (table.texts, table.labels.tolist()) == (['A "b"', "C", "D"], [1, 0, 1])
    assert table.splits == ["train", "dev", "test"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("EU NA EU", ["EU", "NA", "EU"]),
        ("1 NA 0.0", [1, None, 0]),
        ("TRUE false True", [True, False, True]),
        ("01 1 001", ["01", "1", "001"]),
    ],
)
def test_labels_are_numbers_only_if_all_are(read, cells, labels):
    assert (
        read("text,label\n" + "".join(f"a,{cell}\n" for cell in cells.split())).labels.tolist()
        == labels
    )


@pytest.mark.parametrize(("name", "first"), [("is_test", "test"), ("is_train", "train")])
def test_a_flag_is_read_by_its_name(read, name, first):
    assert read(f"text,label,{name}\na,1,True\nb,0,False\n", split=name).splits[0] == first


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "sentence,label\na,1\n",
            "no column 'text'. Its columns are: 'sentence', 'label'",
        ),
        ("a.csv", "x;y\na, b, c;1\n", "Its columns are: 'x', 'y'"),
        ("a.csv", "text,label,label\na,1,0\n", "several columns named 'label'"),
        ("a.csv", "text,label\na,1\nb, c,0\n", "line 3: found 3 cell"),
        ("a.csv", "text,label\na,1\nSource: me\n", "line 3: found 1 cell"),
        ("a.csv", 'text,label\n"a,1\nb,0\n', "line 2: unexpected end of data"),
        ("a.csv", "text,label\na,1\n,0\n", "line 3: the column 'text' is empty"),
        ("a.csv", "text;label\na;1,234\nb;5\n", "line 2: the comma in label '1,234'"),
        ("a.csv", "text,label\na,1.5\nb,2.5\nc,3 km\n", "line 4: label is '3 km' among numbers"),
        ("a.csv", "text,label\ncafé,1\n".encode("cp1252"), "line 2: byte 0xe9 is not UTF-8"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\na,1.5\nb,2\nTotal,3.5\n", "line 4: this row is the total"),
        ("a.json", '[{"text": "a", "label": 1},\n]', "not one list of objects"),
        ("a.json", '["a", "b"]', "each row must be an object"),
        ("a.jsonl", '{"text": "a",\n"label": 1}', "line 1: .*one object on each line"),
        ("a.xlsx", "text,label\n", "cannot be read as .xlsx"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_formulas_error_is_no_class(read):
    with pytest.raises(InputError, match="line 3: label is a formula's error"):
        read("text,label\na,0\nb,#DIV/0!\nc,1\n")


@pytest.mark.parametrize(
    ("labels", "stray", "shown"),
    [
        (["0", "1"], "about 0", "about 0"),
        (["true", "false"], "ture", "ture"),
        (["0", "1"], "\uff10", r"\uff10"),
        (["yes", "no"], "Yes.", "Yes."),
        (["caf\xe9", "tea"], "cafe\u0301", r"cafe\u0301"),
        (["yes", "no"], "maybe", None),
        ([".", "..", "1", "other"], "2", None),
    ],
)
def test_a_stray_label_is_pointed_out(read, caplog, labels, stray, shown):
    table = read("text,label\n" + "".join(f"a,{label}\n" for label in [*labels * 20, stray]))
    assert len(Rows.of(table.labels, None, None).classes) == len(labels) + 1
    assert shown in caplog.text if shown else not caplog.text


ROWS = [(f"Text {at}", ["bad", "good"][at % 2]) for at in range(6)]
BODY = "".join(f"{text},{label}\n" for text, label in ROWS)


def rows_of(table):
    return list(zip(table.texts, table.labels, strict=True))


def with_labels(cells, separator=";"):
    return f"text{separator}label\n" + "".join(f"a{separator}{cell}\n" for cell in cells.split())


@pytest.mark.parametrize("separator", ",\t;|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("title", ["", "A study, by me; with text | label in it\n\n"])
def test_any_text_comes_back_as_a_writer_saved_it(read, separator, quoting, title):
    random = np.random.default_rng(0)
    signs = ["a", "b c", ", ", ";", "|", "\t", "\n", '"', "'", "#", "\\", "é", "\u2028"]
    for columns in ["text", "label"], ["label", "text"]:
        texts = ["".join(random.choice(signs, 4)) + "x" for _ in range(30)]
        frame = pd.DataFrame({"text": texts, "label": ["bad", "good"] * 15})
        content = frame[columns].to_csv(index=False, sep=separator, quoting=quoting)
        assert rows_of(read(title + content)) == list(frame.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv.gz", gzip.compress(f"text,label\n{BODY}".encode()), {}),
        ("a.tsv", f"text,label\n{BODY}".replace(",", "\t").encode("utf-16"), {}),
        ("a.csv", f"text,label\n{BODY}".encode("utf-16"), {"encoding": "cp1252"}),
        ("a.csv", f"text,label\n{BODY}".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("a.csv", "text,label,notes\n" + BODY.replace("\n", "," + "word " * 30_000 + "\n"), {}),
        ("a.csv", "label, text\n" + "".join(f'{y}, "{x}"\n' for x, y in ROWS), {}),
        ("a.csv", "text,label\n" + BODY.replace("Text 3", "\ufefftext,label\nText 3"), {}),
        ("a.csv", BODY, {"text": "1", "label": "2"}),
        ("a.csv", f"Title\nsentence,rating\n{BODY}", {"text": "1", "label": "2"}),
        ("a.csv", f"text,rating\n{BODY}", {"label": "2"}),
        ("a.csv", pd.DataFrame(ROWS).to_csv(), {"text": "0", "label": "1"}),
        ("a.csv", pd.DataFrame(ROWS, columns=["2", "1"]).to_csv(), {"text": "2", "label": "1"}),
        (
            "a.parquet",
            pd.DataFrame(ROWS, columns=["text", "label"]).set_index("text").to_parquet,
            {},
        ),
        (
            "a.parquet",
            pd.DataFrame([(x.encode(), y) for x, y in ROWS], columns=["text", "label"]).to_parquet,
            {},
        ),
    ],
    ids=count(),
)
def test_other_forms_give_the_clean_rows(read, name, content, options):
    assert rows_of(read(content, name, **options)) == ROWS


def test_a_first_row_that_holds_the_columns_numbers_is_a_row(read, caplog):
    table = read("3\t2\tOne\n4\t1\tTwo\n5\t1\tThree\n", "a.tsv", text="3", label="2")
    assert rows_of(table) == [("One", 2), ("Two", 1), ("Three", 1)]
    assert "no line is read as a header" in caplog.text


def test_a_flag_given_by_number_is_read_by_its_heading(read):
    assert read("text,label,is_test\na,1,1\nb,0,0\n", split="3").splits == ["test", "train"]


def test_an_encoding_is_named_and_never_guessed(read):
    content = "text,label\n“café”,1\n".encode("cp1252")
    with pytest.raises(InputError, match=r"line 2: .* --encoding cp1252"):
        read(content)
    assert read(content, encoding="cp1252").texts == ["“café”"]
    for name in "latin-9000", "hex":
        with pytest.raises(InputError, match="is no encoding"):
            read(content, encoding=name)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('label\ttext\nbad\t"if a:\n\tb()"\ngood\t"Say ""b""."\n', ["if a:\n\tb()", 'Say "b".']),
        ('label\ttext\nbad\t"if a:\n\tb()"\ngood\tc\n', ["if a:\n\tb()", "c"]),
        ('label\ttext\nbad\t"two\nlines"\ngood\tA 5" disk\n', ["two\nlines", 'A 5" disk']),
        ("text,label\n'a',1\n'b',0\n#c,1\n", ["'a'", "'b'", "#c"]),
    ],
)
def test_a_text_is_neither_cut_nor_left_in_its_quoting(read, content, texts):
    assert read(content).texts == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", f"Text,Label\n{BODY}Well, no,bad\n{BODY}", "line 8: found 3 cell"),
        ("a.csv", f"text,label\nWell, no,bad\n{BODY}", "line 2: found 3 cell"),
        ("a.csv", f'text,label\n"a\nb",bad\n\n# note\n{BODY}', "line 5: found 1 cell"),
        ("a.csv", f"Early,bad\ntext,label\n{BODY}", "line 1: .* data above the header"),
        ("a.csv", BODY, "If that is a row of data, give the columns by number"),
        ("a.tsv", 'text\tlabel\n"a ""b"""\t1\n"c"\t0\n5" d\t1\n', "line 4: a quote is left bare"),
        ("a.csv", f"text,label\n{BODY}a,#N/A\n", "line 8: label is a formula's error"),
        ("a.csv", f"text,label\n#NAME?,bad\n{BODY}", "line 2: text is a formula's error"),
        ("a.csv", with_labels("950 1.200 12.500"), "line 3: the point in label '1.200'"),
        ("a.csv", with_labels(" ".join(map(str, range(1950, 1990))) + " ?"), "line 42: .* among"),
        ("a.jsonl", '{"text": ["a", "b"], "label": 1}', "text holds a list"),
        ("a.jsonl", '{"text": {"en": "a"}, "label": 1}', "no text but a dict"),
        ("a.jsonl", '{"text": "a", "label": {"en": 1}}', "which is no label"),
        ("a.parquet", pd.DataFrame({"text": [["a"]], "label": 1}).to_parquet, r"list, \['a'\]"),
        ("a.parquet", "text,label\n", "cannot be read as .parquet"),
        ("a.csv.gz", gzip.compress(BODY.encode())[:-9], "cannot read"),
        ("a.ods", "", ".ods files are not read"),
        ("a.csv", ",,\n", "no rows|no columns"),
    ],
    ids=count(),
)
def test_no_row_is_lost_and_no_value_changed_without_an_error(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_what_is_left_out_or_may_be_enclosed_is_said(read, caplog):
    assert rows_of(read(f"text,label\n{BODY}")) == ROWS and not caplog.text
    assert rows_of(read(f"My study\ntext,label\n{BODY}")) == ROWS
    assert "left out as a title: 1 line(s) above the header, from 'My study'" in caplog.text
    read(f'text,label\n{BODY}"Open,bad\nmiddle,good\n5 inches",bad\n')
    assert "line 8: a quoted text of 3 lines looks like as many rows" in caplog.text


@pytest.mark.parametrize(
    ("cells", "objective", "labels"),
    [
        ("3.1 3.10 3.2", "classes", ["3.1", "3.10", "3.2"]),
        ("3.1 3.10 3.2", None, ["3.1", "3.10", "3.2"]),
        ("3.1 3.10 3.2", "numbers", [3.1, 3.1, 3.2]),
        ("3.9 3.10 NA", "classes", ["3.9", "3.10", None]),
        ("0.5 1.5", "classes", [0.5, 1.5]),
        ("1 1.0 0.000000e+00", "classes", [1, 1, 0]),
        ("1.200 950", "classes", ["1.200", "950"]),
        ("1.200 2.345", None, [1.2, 2.345]),
        ("1e3 1000", "classes", ["1e3", "1000"]),
        ("1,2 2 1,20", "multilabel", ["1,2", "2", "1,20"]),
        ("01 02 10", "numbers", [1, 2, 10]),
        ("9007199254740993.0 9007199254740992.0", None, [2**53 + 1, 2**53]),
        ("TRUE NA FALSE", None, [True, None, False]),
    ],
)
def test_labels_stay_as_written_until_they_are_known_to_be_numbers(read, cells, objective, labels):
    found = read(with_labels(cells), objective=objective).labels.tolist()
    assert [(type(each), each) for each in found] == [(type(each), each) for each in labels]


def test_a_bare_na_is_missing_where_r_quoted_every_text(read):
    content = '"","text","label"\n"1","a","EU"\n"2","b",NA\n"3","c","AS"\n'
    assert read(content).labels.tolist() == ["EU", None, "AS"]
    assert read(content.replace("NA", '"NA"')).labels.tolist() == ["EU", "NA", "AS"]


def test_a_label_means_the_same_in_every_file(tmp_path):
    columns, tables = Columns("text", ["label"], objective="classes"), []
    for at, cells in enumerate(["3.1 3.10", "3.1 3.2"]):
        (path := tmp_path / f"{at}.csv").write_text(with_labels(cells))
        tables.append(columns.read(TableFile(path)))
    found = [table.labels.tolist() for table in text_tables(tables, columns)]
    assert found == [["3.1", "3.10"], ["3.1", "3.2"]]


def parquet(columns, features=None):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    return lambda path: pq.write_table(pa.table(columns, metadata=metadata), path)


def test_ids_beside_a_gap_stay_exact(read):
    ids = [2**60, 2**60 + 1, None]
    table = read(parquet({"text": [*"abc"], "label": ids, "id": ids}), "a.parquet", "id")
    assert (table.labels.tolist(), table.groups) == (ids, [str(2**60), str(2**60 + 1), None])


def test_hugging_faces_class_names_are_obeyed(read):
    def named(labels, feature, **options):
        content = parquet({"text": [*"abc"], "label": labels}, {"label": feature})
        return read(content, "a.parquet", **options).labels.tolist()

    feature = {"names": ["bad", "good"], "_type": "ClassLabel"}
    assert named([1, -1, 0], feature) == ["good", None, "bad"]
    assert named([1, -1, 0], feature, objective="numbers") == [1, None, 0]
    assert named([1, -1, 0], feature | {"names": ["1.5", "2"]}) == ["2", None, "1.5"]
    for several in [feature], {"feature": feature, "_type": "List"}:
        assert named([[0, 1], [], [1]], several) == [["bad", "good"], [], ["good"]]
    with pytest.raises(InputError, match=r"line 3: label is 2, but .* names 2 classes"):
        named([0, 1, 2], feature)


def test_a_categorical_column_of_parquet_stays_classes(read):
    years = pd.Categorical([*range(1950, 1990)] * 3 + [None])
    table = read(pd.DataFrame({"text": "a", "label": years}).to_parquet, "a.parquet")
    assert Rows.of(table.labels, None, None).classes == tuple(range(1950, 1990))


def workbook(edit=lambda book: None):
    book = openpyxl.Workbook()
    for row in [("text", "label"), *ROWS]:
        book.active.append(row)
    edit(book)
    return book.save


def with_cell(place, value):
    return workbook(lambda book: book.active.__setitem__(place, value))


def test_a_sheet_is_chosen_by_name_by_number_or_by_being_the_only_one(read, caplog):
    def second(state, *rows):
        def edit(book):
            sheet = book.create_sheet("More")
            sheet.sheet_state = state
            for row in rows:
                sheet.append(row)

        return workbook(edit)

    table = ["text", "label"], ["Other", "bad"]
    assert rows_of(read(second("hidden", *table), "a.xlsx")) == ROWS
    assert rows_of(read(second("visible", ["Read me"]), "a.xlsx")) == ROWS
    assert "only the sheet 'Sheet'" in caplog.text
    for sheet in "More", "2":
        assert read(second("visible", *table), "a.xlsx", sheet=sheet).texts == ["Other"]
    with pytest.raises(InputError, match=r"several sheets \('Sheet', 'More'\).* --sheet"):
        read(second("visible", *table), "a.xlsx")
    with pytest.raises(InputError, match=r"no sheet 'Less'. Its sheets are: 'Sheet', 'More'"):
        read(second("visible", *table), "a.xlsx", sheet="Less")


def test_a_merged_label_belongs_to_each_of_its_rows(read):
    table = read(workbook(lambda book: book.active.merge_cells("B2:B4")), "a.xlsx")
    assert table.labels.tolist() == ["bad", "bad", "bad", "good", "bad", "good"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell("B3", "#N/A"), "line 3: label is a formula's error, #N/A"),
        (with_cell("A3", "#REF!"), "line 3: text is a formula's error, #REF!"),
        (with_cell("B3", "=B2"), "line 3: label is a formula that was never calculated"),
        (with_cell("A3", datetime(2020, 1, 2)), "line 3: text holds 2020-01-02"),
        (workbook(lambda book: book.active.merge_cells("A3:B3")), "merged .* in A3:B3"),
    ],
    ids=count(),
)
def test_a_cell_of_a_sheet_that_has_no_value_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, "a.xlsx")


def rewritten(save, old, new):
    """A workbook with its sheet's XML changed, for what openpyxl does not write."""

    def write(path):
        save(source := io.BytesIO())
        with zipfile.ZipFile(source) as parts, zipfile.ZipFile(path, "w") as archive:
            assert re.search(old, parts.read("xl/worksheets/sheet1.xml"))
            for name in parts.namelist():
                archive.writestr(name, re.sub(old, new, parts.read(name)))

    return write


def test_a_formula_gives_its_stored_value(read):
    def stored(cell):
        return rewritten(with_cell("B3", "=B2"), rb'<c r="B3">.*?</c>', cell)

    for value, label in (b"good", "good"), (b"", None):
        cell = b'<c r="B3" t="str"><f>B2</f><v>%s</v></c>' % value
        assert read(stored(cell), "a.xlsx").labels[1] == label
    with pytest.raises(InputError, match="never calculated"):  # as XlsxWriter leaves it
        read(stored(b'<c r="B3"><f>B2</f><v>0</v></c>'), "a.xlsx")


@pytest.mark.parametrize("size", [b"A1:B2", b"A1:XFD1048576"])
def test_the_size_that_a_sheet_states_is_not_believed(read, size):
    assert rows_of(read(rewritten(workbook(), b"A1:B7", size), "a.xlsx")) == ROWS


@pytest.mark.parametrize("depth", [101, 900, 2_000, 200_000])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "edges.jsonl"])
def test_deeply_nested_json_is_refused(tmp_path, name, depth):
    row = '{"text": "a", "targets": [], "label": %s}' % ("[" * depth + "]" * depth)
    (path := tmp_path / name).write_text(f"[{row}]" if name == "a.json" else row)
    with pytest.raises(InputError, match=r"line 1: .* nested more than 100 deep"):
        if name == "edges.jsonl":
            read_edge_table(path)
        read_text_table(TableFile(path), Columns("text", ["label"]))


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("a.csv", "text,label\n" + "a" * 100_000, "100,000 bytes"),
        ("a.csv.gz", gzip.compress(b"a" * 100_001), "100,000 bytes"),
        ("a.csv", "text,label\n" + "a,1\n" * 1_000, "1,000 rows"),
        ("a.csv", "text,label\na" + "," * 20_000, "10,000 cells"),
        ("a.json", "[" + "[]," * 20_000 + "[]]", "10,000 cells"),
        ("a.parquet", parquet({"text": ["a" * 200] * 999, "label": [1] * 999}), "100,000 bytes"),
        ("a.parquet", parquet({"text": ["a"] * 1_001, "label": [1] * 1_001}), "1,000 rows"),
        ("a.parquet", parquet({"text": ["a"], "label": [[1] * 20_000]}), "10,000 cells"),
        ("a.xlsx", with_cell("A1002", "a"), "1,000 rows"),
        ("a.xlsx", with_cell("XFD2", "a"), "10,000 cells"),
        ("a.xlsx", rewritten(workbook(), b"<sheetData>", b"<sheetData>" + b" " * 10**5), "100,000"),
    ],
    ids=count(),
)
def test_a_table_past_a_limit_is_refused(read, monkeypatch, name, content, limit):
    for constant, value in ("MAX_BYTES", 100_000), ("MAX_ROWS", 1_000), ("MAX_CELLS", 10_000):
        monkeypatch.setattr(table_input, constant, value)
    with pytest.raises(InputError, match=f"more than {limit}"):
        read(content, name)
