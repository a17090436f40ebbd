"""Reading named columns from a table: CSV, TSV, JSON Lines, Parquet, xlsx or SentEval's layout."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from probing.corpus.cells import is_missing
from probing.corpus.text import TextFile, quote
from probing.errors import InputError

SEPARATORS = (",", "\t", ";", "|")
TITLE_ROWS = 20  # how far down the header may be
SENTEVAL = ("split", "label", "text")

Record = tuple[int, list[Any]]  # its line or row number in the file, and its cells


@dataclass(frozen=True)
class RawTable:
    """The rows under a header. An empty cell is None, and `NA` is text."""

    path: Path
    names: list[str]
    records: list[Record]
    headerless: bool = False  # SentEval's layout
    joins_line_ends: bool = False  # a CR LF inside a cell was read as one character

    def column(self, name: str) -> list[Any]:
        if self.names.count(name) != 1:
            fault = "several columns named" if name in self.names else "no column"
            held = ", ".join(map(quote, filter(None, self.names)))
            raise InputError(f"{self.path} has {fault} {name!r}. Its columns are: {held}")
        at = self.names.index(name)
        return [None if _is_empty(cells[at]) else cells[at] for _, cells in self.records]

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.records[row][0]}: {cause}")


def read_sheet(path: Path, wanted: Sequence[str]) -> RawTable:
    """The header is the first row that names most of the `wanted` columns."""
    file, suffix = TextFile.read(path), path.suffix.lower()
    if suffix in (".parquet", ".xlsx"):
        return _under_header(path, _binary_records(file), wanted)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _under_header(path, _json_records(file), wanted)
    text = file.text()
    if text.lstrip().startswith(("tr\t", "va\t", "te\t")):
        return _senteval(file)
    separator = max(SEPARATORS, key=lambda each: _merit(_opening(text, each), wanted))
    sheet = _under_header(path, _delimited_records(file, separator), wanted)
    return replace(sheet, joins_line_ends=b"\r\n" in file.content)


def _under_header(path: Path, records: list[Record], wanted: Sequence[str]) -> RawTable:
    records = [record for record in records if not all(map(_is_empty, record[1]))]
    if len(records) < 2:
        raise InputError(f"{path} has no rows under a header")
    top = -_merit([cells for _, cells in records[:TITLE_ROWS]], wanted)[2]
    names = _names(records[top][1])
    while not names[-1]:
        names.pop()
    rows = []
    for line, cells in records[top + 1 :]:
        if len(cells) < len(names) or not all(map(_is_empty, cells[len(names) :])):
            if set(wanted) <= set(names):
                raise InputError(
                    f"{path}, line {line}: found {len(cells)} cell(s) under a header of "
                    f"{len(names)}. Remove notes below the table, and quote a text that holds the "
                    "separator"
                )
        elif _names(cells[: len(names)]) != names:  # files that were joined repeat their header
            rows.append((line, cells))
    as_asked = {name.casefold(): name for name in wanted if name not in names}
    sheet = RawTable(path, [as_asked.get(name.casefold(), name) for name in names], rows)
    for name in wanted:
        sheet.column(name)
    return sheet


def _merit(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, bool, int]:
    """Of the best header among these rows: the most wanted names, or the first of several cells."""
    found = [
        (
            len({*map(str.casefold, names)} & {*map(str.casefold, wanted)}),
            sum(map(bool, names)) > 1,
            -at,
        )
        for at, names in enumerate(map(_names, rows))
    ]
    return max(found, default=(0, False, 0))


def _names(cells: Sequence[Any]) -> list[str]:
    return ["" if _is_empty(cell) else str(cell).strip() for cell in cells]


def _is_empty(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def _opening(text: str, separator: str) -> list[list[str]]:
    lines = islice(filter(str.strip, io.StringIO(text, newline=None)), TITLE_ROWS)
    return [[cell.strip().strip('"') for cell in line.split(separator)] for line in lines]


def _delimited_records(file: TextFile, separator: str) -> list[Record]:
    """A tab-separated file may be quoted as CSV is, or hold its quotes as they are."""
    bare = list(_split_lines(file, separator)) if separator == "\t" else []
    reader = csv.reader(io.StringIO(file.text(), newline=None), delimiter=separator, strict=True)
    records, line = [], 1
    try:
        for cells in reader:
            records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if bare:
            return bare
        raise file.error(line, f'{error}. Inside a quoted text, write a quote as ""') from None
    # A writer that quotes leaves no quote bare, and no text of its holds whole rows.
    marked = [cell for _, cells in bare for cell in cells if '"' in cell]
    swallowed = any("\t" in cell and "\n" in cell for _, cells in records for cell in cells)
    unquoted = len(bare) == len(records) and any(not cell.startswith('"') for cell in marked)
    return bare if bare and (swallowed or unquoted) else records


def _split_lines(file: TextFile, separator: str) -> Iterator[Record]:
    for number, line in enumerate(io.StringIO(file.text(), newline=None), 1):
        yield number, list(line.rstrip("\n").split(separator))


def _senteval(file: TextFile) -> RawTable:
    """Split, label and text. Any cells between the label and the text are notes."""
    records = []
    for line, cells in _delimited_records(file, "\t"):
        while cells and _is_empty(cells[-1]):
            cells.pop()
        if cells and len(cells) < len(SENTEVAL):
            raise file.error(line, "SentEval's layout needs a split, a label and a text, by tabs")
        if cells:
            records.append((line, [*cells[:2], cells[-1]]))
    return RawTable(file.path, list(SENTEVAL), records, headerless=True)


def _json_records(file: TextFile) -> list[Record]:
    """Not through pandas, which would turn ids into numbers and names like `date` into dates."""
    objects = []
    for number, found in _json_values(file):
        if not isinstance(found, dict):
            raise file.error(number, f"each row must be an object, not {found!r:.60}")
        objects.append((number, found))
    names = list(dict.fromkeys(name for _, found in objects for name in found))
    return [(0, list(names)), *((n, [found.get(name) for name in names]) for n, found in objects)]


def _json_values(file: TextFile) -> Iterator[tuple[int, Any]]:
    """Each line's value or, if the file is one list, each item with its place in that."""
    if (text := file.text()).lstrip().startswith("["):
        try:
            yield from enumerate(json.loads(text), 1)
        except json.JSONDecodeError as error:
            raise file.error(
                error.lineno, f"this is not one list of objects: {error.msg}"
            ) from None
        return
    for number, line in (line for block in file.blocks() for line in block):
        try:
            yield number, json.loads(line)
        except ValueError as error:
            raise file.error(number, f"JSON Lines needs one object on each line: {error}") from None


def _binary_records(file: TextFile) -> list[Record]:
    content = io.BytesIO(file.content)
    try:
        if file.path.suffix.lower() == ".parquet":
            frame = pd.read_parquet(content)
            return list(enumerate([list(frame.columns), *frame.astype(object).to_numpy().tolist()]))
        sheets = pd.read_excel(content, None, header=None, dtype=object, keep_default_na=False)
    except Exception as error:  # each engine has classes of its own
        raise InputError(f"{file.path} cannot be read as {file.path.suffix}: {error}") from None
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if len(filled) > 1:
        raise InputError(
            f"{file.path} has several sheets ({', '.join(filled)}); save the one alone"
        )
    return [
        record for sheet in filled.values() for record in enumerate(sheet.to_numpy().tolist(), 1)
    ]
