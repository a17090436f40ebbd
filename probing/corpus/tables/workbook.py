"""The records of one sheet of an xlsx workbook."""

import io
import logging
import warnings
import zipfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice
from typing import Any
from xml.etree.ElementTree import iterparse

from openpyxl import load_workbook
from openpyxl.utils import coordinate_to_tuple
from openpyxl.worksheet.cell_range import CellRange

from probing.corpus.tables.table_input import TITLE_ROWS, Record, TableFile, Unreadable
from probing.errors import InputError

_NOT_CALCULATED = Unreadable(
    "is a formula that was never calculated; open the workbook in a spreadsheet and save it"
)

log = logging.getLogger(__name__)


def sheet_records(file: TableFile, names: Sequence[str]) -> list[Record]:
    """Return the rows that hold anything. A merged cell's value goes to each of its rows."""
    content = io.BytesIO(file.content())
    with file.explained_errors(), zipfile.ZipFile(content) as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it would not save
        file.check_size(size=sum(part.file_size for part in archive.infolist()))
        # Programs that cannot calculate store 0 for a formula, and set this flag.
        stale = "xl/workbook.xml" in archive.namelist() and (
            b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        )
        book = load_workbook(content, read_only=True, data_only=True)
        sheet = _chosen_sheet(file, book, names)
        rows = dict(_filled_rows(file, sheet))
        _apply_formulas_and_merges(file, sheet, rows, stale)
    return sorted(rows.items())


def _chosen_sheet(file: TableFile, book: Any, names: Sequence[str]) -> Any:
    """Return the sheet that was asked for, or the only visible one with columns of these names."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if file.sheet is not None:
        numbered = {str(number): sheet for number, sheet in enumerate(visible, 1)}
        if (found := (numbered | sheets).get(file.sheet)) is None:
            held = ", ".join(map(repr, sheets))
            raise InputError(f"{file.path} has no sheet {file.sheet!r}. Its sheets are: {held}")
        return found
    filled = [sheet for sheet in visible if any(_filled_rows(file, sheet))]
    if len(filled) < 2:
        return (filled or book.worksheets)[0]
    fitting = [sheet for sheet in filled if _has_header(file, sheet, names)]
    if len(fitting) != 1:
        raise InputError(
            f"{file.path} has several sheets ({', '.join(repr(each.title) for each in filled)}). "
            "Choose one with --sheet NAME (for train.py, corpus.sheet=NAME)"
        )
    log.warning("%s: only the sheet %r has these columns, and is read", file.path, fitting[0].title)
    return fitting[0]


def _has_header(file: TableFile, sheet: Any, names: Sequence[str]) -> bool:
    return any(
        {name.casefold() for name in names} <= {str(cell).strip().casefold() for cell in cells}
        for _, cells in islice(_filled_rows(file, sheet), TITLE_ROWS)
    )


def _filled_rows(file: TableFile, sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # the stated size may be too small, which would drop rows
    cells = 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells += len(row)
        file.check_size(rows=number, cells=cells)
        if row.count(None) < len(row):  # cells that have only a style are empty
            yield number, [*dropwhile(lambda cell: cell is None, reversed(row))][::-1]


def _apply_formulas_and_merges(
    file: TableFile, sheet: Any, rows: dict[int, list[Any]], stale: bool
) -> None:
    """Mark the formulas that failed or have no value, and fill in merged cells, from the XML.

    openpyxl's streaming reader shows none of these, and its other one builds every cell in memory.
    """
    merges, added = [], 0

    def put(row: int, column: int, value: Any) -> None:
        nonlocal added
        cells = rows.setdefault(row, [])
        added += max(column - len(cells), 1)
        file.check_size(cells=added)
        cells += [None] * (column - len(cells))
        cells[column - 1] = value

    def put_at(address: str, value: Any) -> None:
        row, column = coordinate_to_tuple(address)
        put(row, column, value)

    with sheet._get_source() as xml:
        for _, element in iterparse(xml):
            tag = element.tag.rpartition("}")[2]
            if tag == "c" and element.get("t") == "e":
                cause = f"is a formula's error, {element.findtext('{*}v')}; correct or empty it"
                put_at(element.attrib["r"], Unreadable(cause))
            elif tag == "c" and len(element) and element[0].tag.endswith("}f"):
                value = element.findtext("{*}v")
                if (not value and element.get("t") != "str") or (stale and value == "0"):
                    put_at(element.attrib["r"], _NOT_CALCULATED)
            elif tag == "mergeCell":
                merges.append(CellRange(element.attrib["ref"]))
            elif tag == "row":
                element.clear()
    numbers = sorted(rows)
    for merge in merges:
        first = rows.get(merge.min_row, [])[merge.min_col - 1 : merge.min_col]
        if first in ([], [None]):
            continue
        across = Unreadable(f"is merged with another column, in {merge.coord}; unmerge it")
        covered = numbers[
            bisect_left(numbers, merge.min_row) : bisect_left(numbers, merge.max_row + 1)
        ]
        file.check_size(cells=added + len(covered) * merge.size["columns"])
        for row in covered:
            put(row, merge.min_col, first[0])
            for column in range(merge.min_col + 1, merge.max_col + 1):
                put(row, column, across)
