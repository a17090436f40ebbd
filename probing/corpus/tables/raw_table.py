"""Reading chosen columns from a table: CSV, TSV, JSON, Parquet, xlsx or SentEval's layout."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from typing import Any

from probing.core.objectives.numbers import is_number
from probing.corpus.cells import is_missing
from probing.corpus.tables.delimited import delimited_records, has_columns, tab_separated_records
from probing.corpus.tables.lines import HeldLines, Lines
from probing.corpus.tables.parquet import ParquetBatches, ParquetTable
from probing.corpus.tables.table_input import (
    TITLE_ROWS,
    PartSize,
    Record,
    TableFile,
    Unreadable,
    in_parts,
)
from probing.corpus.tables.workbook import sheet_records
from probing.corpus.treebanks.text_file import quote
from probing.errors import InputError

SENTEVAL = ("split", "label", "text")
MAX_DEPTH = 100  # of lists and objects in JSON
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".arrow", ".feather")
_WORKBOOKS = (".xlsx", ".xlsm")
NOT_TEXT = (".parquet", *_WORKBOOKS, *_OTHER_FORMATS)
JSON = (".jsonl", ".ndjson", ".json")
_HEAD_ROWS = 200  # among which the header of a file that is read in parts is found
_TOO_DEEP = f"lists and objects are nested more than {MAX_DEPTH} deep, which is the limit"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each by its name or by its number from 1."""

    needed: Sequence[str]  # the texts, then a label if there is one, then any others
    optional: Sequence[str] = ()
    labelled: bool = True

    @property
    def main(self) -> Sequence[str]:
        """The column of texts and, in a labelled table, that of the first label."""
        return self.needed[: 2 if self.labelled else 1]

    @property
    def alone(self) -> bool:
        """Whether a table of one column would do."""
        return not self.labelled and len(self.needed) == 1

    def places(self, file: TableFile, names: Sequence[str]) -> dict[str, int]:
        """Return the place of each one among `names`. A name wins over a number."""
        places = {}
        for asked in (*self.needed, *self.optional):
            found = [at for at, name in enumerate(names) if name == asked] or [
                at for at, name in enumerate(names) if name.casefold() == asked.casefold()
            ]
            if not found and 1 <= _as_number(asked) <= len(names):
                found = [_as_number(asked) - 1]
            if len(found) == 1:
                places[asked] = found[0]
            elif found or asked in self.needed:
                fault = "several columns named" if found else "no column"
                held = ", ".join(map(quote, filter(None, names)))
                raise InputError(
                    f"{file.path} has {fault} {asked!r}. Its columns are: {held:.1000}. If that is "
                    "a row of data, give the columns by number, counted from 1"
                )
        return places


@dataclass(frozen=True)
class RawTable:
    """The wanted columns, under the names by which they were asked for."""

    file: TableFile
    lines: Sequence[int]  # of each row
    columns: Mapping[str, list[Any]]
    headings: Mapping[str, str] = field(default_factory=dict)  # what the file calls each column
    # The columns that the file declares to be classes, with the name of each number if it has any.
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    split: str | None = None  # the column of splits, where the layout has one
    joins_line_ends: bool = False  # a CR LF inside a cell was read as one character

    def column(self, name: str) -> list[Any]:
        """Return the cells, with None for an empty one. `NA` is text."""
        for row, cell in enumerate(self.columns[name]):
            if isinstance(cell, Unreadable):
                raise self.error(row, f"{name} {cell.cause}")
        return [None if _is_empty(cell) else cell for cell in self.columns[name]]

    def error(self, row: int, cause: str) -> InputError:
        return self.file.error(self.lines[row], cause)


def read_table(file: TableFile, wanted: Wanted) -> RawTable:
    if file.suffix in _OTHER_FORMATS:
        raise InputError(
            f"{file.path}: {file.suffix} files are not read. Save the table as CSV, JSON Lines, "
            "Parquet or xlsx"
        )
    if file.suffix == ".parquet":
        table = _from_parquet(file, wanted)
    elif file.suffix in _WORKBOOKS:
        [table] = _from_records(file, sheet_records(file, wanted.needed), wanted, is_sheet=True)
    else:
        [table] = text_parts(HeldLines(file), wanted)
    if not table.lines:
        raise no_rows(file)
    return table


def text_parts(lines: Lines, wanted: Wanted, size: PartSize | None = None) -> Iterator[RawTable]:
    """Yield the rows of a text file in parts, which may be empty, or without a size in one."""
    if lines.file.suffix in JSON:
        return _from_json(lines, wanted, size)
    parts = _from_text(lines, wanted, size)
    return (replace(part, joins_line_ends=lines.joins_line_ends) for part in parts)


def parquet_columns(
    file: TableFile, table: ParquetTable | ParquetBatches, wanted: Wanted
) -> tuple[dict[str, str], dict[str, Sequence[str]]]:
    """Return what the file calls each wanted column, and the classes that it declares for them."""
    places = wanted.places(file, [name.strip() for name in table.names])
    names = {asked: table.names[at] for asked, at in places.items()}
    return names, {asked: table.classes[n] for asked, n in names.items() if n in table.classes}


def _from_parquet(file: TableFile, wanted: Wanted) -> RawTable:
    table = ParquetTable(file)
    names, classes = parquet_columns(file, table, wanted)
    columns = {asked: table.column(name) for asked, name in names.items()}
    return RawTable(file, range(1, table.rows + 1), columns, names, classes)


def _from_text(lines: Lines, wanted: Wanted, size: PartSize | None) -> Iterator[RawTable]:
    file, first = lines.file, next(filter(str.strip, lines), None)
    if first is None:
        raise no_rows(file)
    names = [name for name in wanted.needed if not _as_number(name)]
    if names and re.match(r"\s*(tr|va|te)\t", first):
        parts = in_parts(tab_separated_records(lines), size)
        return (_senteval(file, records, wanted) for records in parts)
    if file.suffix == ".txt" and wanted.alone and names and not has_columns(lines, names[0]):
        texts = (
            (at, [line.removesuffix("\n")]) for at, line in enumerate(lines, 1) if line.strip()
        )
        return (_table(file, rows, {names[0]: 0}, ()) for rows in in_parts(texts, size))
    return _from_records(file, delimited_records(lines, names, alone=wanted.alone), wanted, size)


def _senteval(file: TableFile, records: list[Record], wanted: Wanted) -> RawTable:
    """Read SentEval's layout: split, label and text. Cells between label and text are notes."""
    rows = []
    for line, cells in records:
        while cells and _is_empty(cells[-1]):
            cells.pop()
        if cells and len(cells) < len(SENTEVAL):
            raise file.error(line, "SentEval's layout needs a split, a label and a text, by tabs")
        if cells:
            rows.append((line, [*cells[:2], cells[-1]]))
    places = {SENTEVAL[0]: 0} | wanted.places(file, SENTEVAL)
    return replace(_table(file, rows, places, SENTEVAL), split=SENTEVAL[0])


def _from_records(
    file: TableFile, records: Iterable[Record], wanted: Wanted, size: PartSize | None = None,
    *, is_sheet: bool = False,
) -> Iterator[RawTable]:  # fmt: skip
    """Find the header, and make each record below it a row, but for empty ones and its repeats."""
    # A writer marks an empty text in a table of one column as "", which is a row.
    filled = (
        (line, cells)
        for line, cells in records
        if not all(map(_is_empty, cells)) or (wanted.alone and cells == [""])
    )
    head = [*islice(filled, _HEAD_ROWS if size else None)]
    numbered = bool(head) and _are_only_numbered(wanted, head[0][1])
    if len(head) < (1 if numbered and not wanted.labelled else 2):
        raise no_rows(file)
    top = _unnamed_header(head, wanted) if numbered else _named_header(head, wanted)
    first_line, first = head[top or 0]
    names = _names(first)
    if numbered:
        width = max(len(cells) for _, cells in head) if is_sheet else len(first)
        places = wanted.places(file, [f"column {at + 1}" for at in range(width)])
    else:
        width = max((at + 1 for at, name in enumerate(names) if name), default=0)
        places = wanted.places(file, names[:width])

    def rows(below: Iterable[Record]) -> Iterator[Record]:
        for line, cells in below:
            # A sheet leaves out the empty cells at the end of a row.
            if (len(cells) < width and not is_sheet) or not all(map(_is_blank, cells[width:])):
                if not any(cells):
                    continue
                raise file.error(
                    line,
                    f"found {len(cells)} cell(s), but line {first_line} has {width} columns. "
                    "Remove notes outside the table, and quote a text that holds the separator",
                )
            # In a single column, a text that equals the heading is no sign of joined files.
            if top is None or width == 1 or not _repeats_header(cells, names):
                yield line, cells

    headings = () if top is None else names
    first_rows = [*rows(head if top is None else head[top + 1 :])]
    opening = _table(file, first_rows, places, headings)
    _check_titles(opening, head[: top or 0], places, wanted)
    if numbered and first_rows:
        log.warning(
            "%s: %s. The first row has %s",
            file.path,
            "no line is read as a header" if top is None else f"line {first_line} is the header",
            " and ".join(f"{opening.columns[n][0]!r:.60} in column {n}" for n in wanted.main),
        )
    if size is None:
        yield opening
    else:
        for part in in_parts(chain(first_rows, rows(filled)), size):
            yield _table(file, part, places, headings)


def _named_header(records: list[Record], wanted: Wanted) -> int:
    """Return the first row that names most of the columns, or else the first of several cells."""
    asked = {name.casefold() for name in wanted.needed}
    rows = [[*filter(None, _names(cells))] for _, cells in records[:TITLE_ROWS]]
    merits = [(len(asked & {*map(str.casefold, names)}), len(names) > 1) for names in rows]
    return merits.index(max(merits))


def _are_only_numbered(wanted: Wanted, first: list[Any]) -> bool:
    """Return whether all columns are given by number. pandas' headings 0, 1, 2 count as names."""
    names = [name for name in _names(first) if name]
    named = {*wanted.needed} <= {*names} and all(name.isdigit() for name in names)
    return all(map(_as_number, wanted.needed)) and not named


def _unnamed_header(records: list[Record], wanted: Wanted) -> int | None:
    """Return the first full row if its label is unlike the labels below it, and otherwise None."""
    if not wanted.labelled:
        return None
    text, label = (_as_number(name) - 1 for name in wanted.main)
    full = [
        (at, cells)
        for at, (_, cells) in enumerate(records)
        if len(cells) > max(text, label) and not (_is_blank(cells[text]) or _is_blank(cells[label]))
    ]
    if len(full) < 2:
        return None
    top, first = full[0]
    below = Counter(
        str(cells[label]).strip()
        for _, cells in full
        if (cells[text], cells[label]) != (first[text], first[label])
    )
    own = str(first[label]).strip()
    if own in below or _is_numeral(own):
        return None
    usual = sum(count for word, count in below.items() if count > 1 or _is_numeral(word))
    return top if usual > 0.9 * below.total() else None


def _repeats_header(cells: list[Any], names: list[str]) -> bool:
    """Return whether a row repeats the header, as in joined files, even with a byte-order mark."""
    pairs = zip_longest(cells, names, fillvalue="")
    return all(str("" if c is None else c).strip('\ufeff" ') == name for c, name in pairs if name)


def _check_titles(
    table: RawTable, titles: list[Record], places: Mapping[str, int], wanted: Wanted
) -> None:
    """Say what is left out above the header, and refuse data there, as a sorted sheet has them."""
    if not titles:
        return
    text, label = wanted.main[0], wanted.main[-1]
    labels = {*_names(table.columns[label])} - {""} if wanted.labelled else set()
    for line, cells in titles:
        words = dict(enumerate(_names(cells)))
        if words.get(places[text]) and words.get(places[label]) in labels:
            raise table.file.error(
                line, "this seems to be a row of data above the header; move it below, or remove it"
            )
    log.warning(
        "%s: left out as a title: %d line(s) above the header, from %s",
        *(table.file.path, len(titles), quote(" ".join(filter(None, _names(titles[0][1]))))),
    )


def is_json_list(lines: Lines) -> bool:
    firsts = (re.search(r"\S", piece) for piece in lines.pieces())
    return next((first[0] for first in firsts if first), "") == "["


def _from_json(lines: Lines, wanted: Wanted, size: PartSize | None) -> Iterator[RawTable]:
    """Read JSON or JSON Lines. pandas would turn ids into numbers, and a `date` into dates."""
    lines.check_cells(",[")
    file, objects = lines.file, _json_objects(lines, wanted)
    if size is None:
        whole = [row for row, _ in objects]
        parts, names = iter([whole]), [*dict.fromkeys(name for _, row in whole for name in row)]
    else:
        parts, names = size.cut(objects), _json_names(lines, wanted)
    if not names:
        raise no_rows(file)
    keys = {asked: names[at] for asked, at in wanted.places(file, _names(names)).items()}
    for part in parts:
        columns = {asked: [row.get(key) for _, row in part] for asked, key in keys.items()}
        yield RawTable(file, [number for number, _ in part], columns, keys)


def _json_names(lines: Lines, wanted: Wanted) -> list[str]:
    """Return the keys of the rows, from as many as it takes to see every wanted one."""
    names: dict[str, None] = {}
    for (_, row), _ in _json_objects(lines, wanted):
        names |= dict.fromkeys(row)
        if all(name in names for name in (*wanted.needed, *wanted.optional)):
            break
    return [*names]


def _json_objects(lines: Lines, wanted: Wanted) -> Iterator[tuple[tuple[int, dict[str, Any]], int]]:
    """Yield each row with its number, and then the characters that it takes in JSON Lines."""
    for number, found, characters in _json_values(lines):
        if _is_too_deep(found):
            raise lines.file.error(number, _TOO_DEEP)
        if not isinstance(found, dict):
            raise lines.file.error(number, f"each row must be an object, not {found!r:.60}")
        if found and not (wanted.labelled and all(map(_is_empty, found.values()))):
            yield (number, found), characters


def _json_values(lines: Lines) -> Iterator[tuple[int, Any, int]]:
    """Yield each line's value or, if the file is one list, each item with its place in that."""
    if is_json_list(lines):
        items = _json(lines.file, 1, "".join(lines.pieces()), "this is not one list of objects")
        yield from ((number, item, 0) for number, item in enumerate(items, 1))
        return
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            fault = "JSON Lines needs one object on each line"
            yield number, _json(lines.file, number, line.rstrip(), fault), len(line)


def _json(file: TableFile, line: int, text: str, fault: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise file.error(line, _TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise file.error(line + error.lineno - 1, f"{fault}: {error.msg}") from None
    except ValueError:  # Python's own limit
        raise file.error(line, "a number has thousands of digits; put it in quotes") from None


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [v for values in inner for v in values if type(v) in (list, dict)]):
            return False
    return True


def _table(
    file: TableFile, rows: list[Record], places: Mapping[str, int], names: Sequence[str]
) -> RawTable:
    columns = {
        asked: [cells[at] if at < len(cells) else None for _, cells in rows]
        for asked, at in places.items()
    }
    headings = {asked: names[at] for asked, at in places.items() if at < len(names)}
    return RawTable(file, [line for line, _ in rows], columns, headings)


def no_rows(file: TableFile) -> InputError:
    return InputError(f"{file.path} has no rows under a header")


def _as_number(column: str) -> int:
    """Return the number by which a column is given, or 0 for a name."""
    return int(column) if re.fullmatch(r"[1-9][0-9]{0,5}", column) else 0


def _is_numeral(word: str) -> bool:
    return is_number(word.replace(",", "."))


def _names(cells: Sequence[Any]) -> list[str]:
    return ["" if _is_blank(cell) else str(cell).strip() for cell in cells]


def _is_blank(cell: Any) -> bool:
    return isinstance(cell, Unreadable) or _is_empty(cell)


def _is_empty(cell: Any) -> bool:
    return cell is None or (not cell.strip() if isinstance(cell, str) else is_missing(cell))
