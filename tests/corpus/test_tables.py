import pandas as pd
import pytest

from probing.corpus.rows import Rows
from probing.corpus.table_input import TableFile
from probing.corpus.text_table import Columns, read_text_table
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
    assert len(Rows.of(table.labels, None, None, gaps=True).classes) == len(labels) + 1
    assert shown in caplog.text if shown else not caplog.text
