"""Reading a table's cells as texts, labels, groups and splits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from probing.corpus.cells import split_names
from probing.corpus.chats import Chat, is_chat
from probing.corpus.span_rows import with_spans
from probing.corpus.spans import marks_in
from probing.corpus.tables.raw_table import RawTable, Wanted, read_table
from probing.corpus.tables.table_input import TableFile
from probing.corpus.tables.table_labels import labels_of
from probing.corpus.treebanks.load import find_splits
from probing.errors import InputError

_NO_CLASS = -1  # as Hugging Face marks a row of a ClassLabel column that has no label
# What a spreadsheet shows, and exports, for a formula that failed.
_SHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}
TEXT, LABEL, SPANS, SPLIT = "text", "label", "spans", "split"  # the columns of an edge table


@dataclass(frozen=True, eq=False)
class TextTable:
    texts: list[str]
    labels: Any  # a Series, or a DataFrame of several columns
    groups: list[str | None] | None
    splits: list[Any] | None
    erase: Any  # other labels in the same form, or None
    beyond: dict[str, Any]  # each confound in that form
    scores_by: dict[str, list[str | None]]


@dataclass(frozen=True)
class Columns:
    """The role of each column of a table, and how its labels are to be read."""

    text: str
    labels: Sequence[str]
    group: str | None = None
    split: str | None = None
    spans: Sequence[str] = ()  # columns of offsets, or marks
    objective: str | None = None  # None lets the labels tell it
    erase: Sequence[str] = ()
    erase_objective: str | None = None
    beyond: Sequence[str] = ()
    scores_by: Sequence[str] = ()

    def read(self, file: TableFile, *, optional: bool = False) -> RawTable:
        """Read these columns. With `optional`, the table may lack those of groups and splits."""
        offsets = [] if marks_in(self.spans) else self.spans
        needed = [self.text, *self.labels, *self.erase, *self.beyond, *self.scores_by, *offsets]
        others = [name for name in (self.group, self.split) if name]
        return read_table(file, Wanted(needed, others) if optional else Wanted(needed + others))


def read_text_table(file: TableFile, columns: Columns, *, optional: bool = False) -> TextTable:
    return text_tables([columns.read(file, optional=optional)], columns)[0]


def read_texts(
    file: TableFile, text: str, group: str | None
) -> tuple[list[str], list[str | None] | None]:
    """Return the texts or chats of a table without labels, and its groups if it has that column."""
    table = read_table(file, Wanted([text], [group] if group else [], labelled=False))
    texts = texts_of(table, text)
    if "" in texts:
        raise _empty_text(table, text, texts.index(""))
    return texts, groups_in(table, group) if group and group in table.columns else None


def texts_of(table: RawTable, name: str, spans: Sequence[str] = ()) -> list[str]:
    """Return a column as texts or chats, with "" for an empty cell, and with their spans."""
    cells = _without_errors(table, name, table.column(name))
    texts = [_text(table, name, row, cell) for row, cell in enumerate(cells)]
    return _with_spans(table, texts, spans) if spans else texts


def read_edge_table(path: Path, objective: str | None = None) -> TextTable:
    columns = Columns(TEXT, [LABEL], spans=[SPANS], objective=objective)
    return text_tables([_read_edges(path)], columns)[0]


def text_tables(tables: Sequence[RawTable], columns: Columns) -> list[TextTable]:
    """Interpret the tables. Their labels are read as one column, to mean the same in each."""
    labels = {name: _labels(tables, name, columns.objective) for name in columns.labels}
    return [
        _text_table(table, columns, {name: own[at] for name, own in labels.items()})
        for at, table in enumerate(tables)
    ]


def _text_table(table: RawTable, columns: Columns, labels: dict[str, list[Any]]) -> TextTable:
    texts = _without_errors(table, columns.text, table.column(columns.text))
    for row, cell in enumerate(texts):
        if cell is None and all(column[row] is not None for column in labels.values()):
            raise _empty_text(table, columns.text, row)
    if _ends_in_a_total(texts, labels[columns.labels[0]]):
        raise table.error(len(texts) - 1, "this row is the total of those above; remove it")
    texts = [_text(table, columns.text, row, cell) for row, cell in enumerate(texts)]
    group, split = columns.group, columns.split if columns.split in table.columns else table.split
    erased = [name for name in columns.erase if name in table.columns]
    erase = {name: _labels([table], name, columns.erase_objective)[0] for name in erased}
    beyond = {n: _labels([table], n, None)[0] for n in columns.beyond if n in table.columns}
    return TextTable(
        texts=_with_spans(table, texts, columns.spans) if columns.spans else texts,
        labels=_as_pandas(table, labels),
        groups=groups_in(table, group) if group and group in table.columns else None,
        splits=splits_in(table, split) if split else None,
        erase=_as_pandas(table, erase) if erase else None,
        beyond={table.headings.get(n, n): _as_pandas(table, {n: own}) for n, own in beyond.items()},
        scores_by={n: groups_in(table, n) for n in columns.scores_by if n in table.columns},
    )


def _empty_text(table: RawTable, name: str, row: int) -> InputError:
    return table.error(row, f"the column {name!r} is empty; fill it in, or remove the row")


def _labels(tables: Sequence[RawTable], name: str, objective: str | None) -> list[list[Any]]:
    """Return each table's labels."""
    own = [_label_cells(table, name, objective) for table in tables]
    starts = [*accumulate(map(len, own), initial=0)]

    def error(row: int, cause: str) -> InputError:
        at = max(at for at, start in enumerate(starts) if start <= row)
        return tables[at].error(row - starts[at], cause)

    if objective != "numbers" and any(table.classes.get(name) for table in tables):
        return [[str(c) if type(c) in (int, float) else c for c in cells] for cells in own]
    labels = labels_of(name, [cell for cells in own for cell in cells], objective, error)
    parts = zip(tables, pairwise(starts), strict=True)
    return [_without_errors(table, name, labels[start:stop]) for table, (start, stop) in parts]


def _label_cells(table: RawTable, name: str, objective: str | None) -> list[Any]:
    cells = named_cells(table, name, numbered=objective == "numbers")
    for row, cell in enumerate(cells):
        items = cell if isinstance(cell, list) else [cell]
        if any(isinstance(item, dict) for item in items):
            raise table.error(row, f"{name} is {cell!r:.60}, which is no label")
    return cells


def named_cells(table: RawTable, name: str, *, numbered: bool = False) -> list[Any]:
    """Return the cells, with the class names that the file declares unless they stay `numbered`."""
    if not (names := table.classes.get(name)):
        return table.column(name)

    def named(row: int, cell: Any) -> Any:
        if isinstance(cell, list):
            return [named(row, each) for each in cell if each != _NO_CLASS]
        if cell is None or cell == _NO_CLASS:
            return None
        if not isinstance(cell, int | float):  # the column was rewritten, and the metadata kept
            return cell
        if cell not in range(len(names)):
            raise table.error(
                row, f"{name} is {cell}, but the file's metadata names {len(names)} classes"
            )
        return cell if numbered else names[int(cell)]

    return [named(row, cell) for row, cell in enumerate(table.column(name))]


def _as_pandas(table: RawTable, labels: dict[str, list[Any]]) -> Any:
    frame = pd.DataFrame(labels, dtype=object)
    if len(labels) > 1:
        return frame
    ((name, values),) = labels.items()
    declared = table.classes.get(name) == () and any(type(value) is int for value in values)
    return frame[name].astype("category") if declared else frame[name]


def groups_in(table: RawTable, name: str) -> list[str | None]:
    """Return each row's group as text. JSON and Parquet may hold the group 7 as 7.0."""
    cells = _without_errors(table, name, table.column(name))
    cells = [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells]
    return [None if cell is None else str(cell).strip() for cell in cells]


def splits_in(table: RawTable, name: str) -> list[Any]:
    return split_names(named_cells(table, name), table.headings.get(name, name))


def _without_errors(table: RawTable, name: str, cells: list[Any]) -> list[Any]:
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and cell.strip() in _SHEET_ERRORS:
            raise table.error(
                row, f"{name} is a formula's error, {cell}; correct it, or empty the cell"
            )
    return cells


def _with_spans(table: RawTable, texts: list[str], spans: Sequence[str]) -> list[str]:
    if marks_in(spans):
        return with_spans(texts, spans, table.error)
    offsets = [list(row) for row in zip(*map(table.column, spans), strict=True)]
    found = with_spans(texts, offsets, table.error)
    if table.joins_line_ends and len(spans) % 3:  # else each span's own text was checked
        for row, each in enumerate(found):
            if each and "\n" in each.text[: max(end for _, end in each.spans)]:
                raise table.error(
                    row,
                    "this text has a line break, and the file ends its lines in CR LF, so the "
                    "offsets may count that as one character or as two. Use JSON Lines, or name a "
                    "column with each span's text too",
                )
    return found


def _text(table: RawTable, name: str, row: int, cell: Any) -> str:
    if cell is None:
        return ""
    if type(cell) in (str, int, float, Decimal):  # a sheet stores the title 1984 as a number
        return str(cell)
    if is_chat(cell):
        try:
            return Chat.of(cell, "this chat")
        except InputError as error:
            raise table.error(row, str(error)) from None
    if isinstance(cell, list):
        raise table.error(row, f"{name} holds a list, {cell!r:.60}; join its items into one text")
    raise table.error(
        row, f"{name} holds {cell!s:.60}, which is no text but a {type(cell).__name__}"
    )


def _ends_in_a_total(texts: Sequence[Any], labels: Sequence[Any]) -> bool:
    named = len(texts) > 2 and re.fullmatch(
        r"(grand )?(total|sum)s?:?", str(texts[-1]).strip(), re.I
    )
    numbers = [label for label in labels if isinstance(label, int | float)]
    return bool(named and numbers and math.isclose(sum(numbers[:-1]), numbers[-1], rel_tol=1e-3))


def _read_edges(path: Path) -> RawTable:
    """Read jiant's edge-probing JSON Lines, as a table with one row for each target.

    `path` is a file, or a folder with one for each split. Words are separated by white space.
    """
    found = find_splits(path, (".json", ".jsonl"))
    lines: list[int] = []
    columns: dict[str, list[Any]] = {TEXT: [], LABEL: [], SPANS: [], SPLIT: []}
    for split, file in ((split, file) for split, files in found.items() for file in files):
        sheet = read_table(TableFile(file), Wanted([TEXT, "targets"]))
        for row, (text, targets) in enumerate(
            zip(*map(sheet.column, (TEXT, "targets")), strict=True)
        ):
            words = [each.span() for each in re.finditer(r"\S+", str(text or ""))]
            try:
                rows = [_edge_row(target, words) for target in _edge_targets(targets)]
            except InputError as error:
                raise sheet.error(row, str(error)) from None
            for label, offsets in rows:
                lines.append(sheet.lines[row])
                for column, cell in zip(
                    columns.values(), (text, label, offsets, split), strict=True
                ):
                    column.append(cell)
    return RawTable(TableFile(path), lines, columns, split=SPLIT if len(found) > 1 else None)


def _edge_targets(targets: Any) -> list[dict[str, Any]]:
    targets = [] if targets is None else targets
    if not isinstance(targets, list) or not all(isinstance(each, dict) for each in targets):
        raise InputError("targets must be a list of objects, each with a span1 and a label")
    return targets


def _edge_row(target: dict[str, Any], words: list[tuple[int, int]]) -> tuple[Any, list[int]]:
    offsets = []
    for name in ["span1"] if target.get("span2") is None else ["span1", "span2"]:
        match target.get(name):
            case [int(start), int(stop)] if 0 <= start < stop <= len(words):
                offsets += [words[start][0], words[stop - 1][1]]
            case [int(), int()] as other:
                raise InputError(f"{name} is {other!r:.40}, but the text has {len(words)} words")
            case other:
                raise InputError(f"{name} is {other!r:.40}, not two whole numbers such as [0, 2]")
    match target.get(LABEL):
        case [label] | (str() | int() | float() | None as label) | ([*_] as label):
            return label, offsets
        case other:
            raise InputError(f"a target's label is {other!r:.60}, not a name or a list of them")
