"""Reading chosen columns from a table: CSV, TSV, JSON, Parquet, xlsx or SentEval's layout."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from probing.core.objectives.numbers import is_number
from probing.corpus.cells import is_missing
from probing.corpus.tables.delimited import delimited_records, lines_of, tab_separated_records
from probing.corpus.tables.parquet import ParquetTable
from probing.corpus.tables.table_input import TITLE_ROWS, Record, TableFile, Unreadable
from probing.corpus.tables.workbook import sheet_records
from probing.corpus.treebanks.text_file import quote
from probing.errors import InputError

SENTEVAL = ("split", "label", "text")
MAX_DEPTH = 100  # of lists and objects in JSON
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".zip", ".bz2", ".xz", ".zst", ".arrow", ".feather")
_TOO_DEEP = f"lists and objects are nested more than {MAX_DEPTH} deep, which is the limit"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each by its name or by its number from 1."""

    needed: Sequence[str]  # the texts, then a label, then any others
    optional: Sequence[str] = ()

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
    elif file.suffix in (".xlsx", ".xlsm"):
        table = _from_records(file, sheet_records(file, wanted.needed), wanted, is_sheet=True)
    else:
        written = file.text()
        text = written.replace("\r\n", "\n").replace("\r", "\n")
        if file.suffix in (".jsonl", ".ndjson", ".json"):
            table = _from_json(file, text, wanted)
        else:
            table = replace(_from_text(file, text, wanted), joins_line_ends="\r\n" in written)
    if not table.lines:
        raise _no_rows(file)
    return table


def _from_parquet(file: TableFile, wanted: Wanted) -> RawTable:
    table = ParquetTable(file)
    places = wanted.places(file, [name.strip() for name in table.names])
    names = {asked: table.names[at] for asked, at in places.items()}
    columns = {asked: table.column(name) for asked, name in names.items()}
    classes = {asked: table.classes[n] for asked, n in names.items() if n in table.classes}
    return RawTable(file, range(1, table.rows + 1), columns, names, classes)


def _from_text(file: TableFile, text: str, wanted: Wanted) -> RawTable:
    if not text.strip():
        raise _no_rows(file)
    if re.match(r"\s*(tr|va|te)\t", text) and not all(map(_as_number, wanted.needed)):
        return _senteval(file, tab_separated_records(file, text), wanted)
    names = [name for name in wanted.needed if not _as_number(name)]
    return _from_records(file, delimited_records(file, text, names), wanted)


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
    file: TableFile, records: list[Record], wanted: Wanted, *, is_sheet: bool = False
) -> RawTable:
    """Find the header, and make each record below it a row, but for empty ones and its repeats."""
    records = [record for record in records if not all(map(_is_empty, record[1]))]
    if len(records) < 2:
        raise _no_rows(file)
    numbered = _are_only_numbered(wanted, records[0][1])
    top = _unnamed_header(records, wanted) if numbered else _named_header(records, wanted)
    first_line, first = records[top or 0]
    names = _names(first)
    if numbered:
        width = max(len(cells) for _, cells in records) if is_sheet else len(first)
        places = wanted.places(file, [f"column {at + 1}" for at in range(width)])
    else:
        width = max((at + 1 for at, name in enumerate(names) if name), default=0)
        places = wanted.places(file, names[:width])
    rows = []
    for line, cells in records if top is None else records[top + 1 :]:
        # A sheet leaves out the empty cells at the end of a row.
        if (len(cells) < width and not is_sheet) or not all(map(_is_blank, cells[width:])):
            raise file.error(
                line,
                f"found {len(cells)} cell(s), but line {first_line} has {width} columns. Remove "
                "notes outside the table, and quote a text that holds the separator",
            )
        if top is None or not _repeats_header(cells, names):
            rows.append((line, cells))
    table = _table(file, rows, places, () if top is None else names)
    _check_titles(table, records[: top or 0], places, wanted)
    if numbered and rows:
        log.warning(
            "%s: %s. The first row has %s",
            file.path,
            "no line is read as a header" if top is None else f"line {first_line} is the header",
            " and ".join(f"{table.columns[n][0]!r:.60} in column {n}" for n in wanted.needed[:2]),
        )
    return table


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
    text, label = (_as_number(name) - 1 for name in wanted.needed[:2])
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
    text, label = wanted.needed[:2]
    labels = {*_names(table.columns[label])} - {""}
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


def _from_json(file: TableFile, text: str, wanted: Wanted) -> RawTable:
    """Read JSON or JSON Lines. pandas would turn ids into numbers, and a `date` into dates."""
    file.check_size(cells=text.count(",") + text.count("["))
    objects = []
    for number, found in _json_values(file, text):
        if _is_too_deep(found):
            raise file.error(number, _TOO_DEEP)
        if not isinstance(found, dict):
            raise file.error(number, f"each row must be an object, not {found!r:.60}")
        if not all(map(_is_empty, found.values())):
            objects.append((number, found))
    if not objects:
        raise _no_rows(file)
    names = list(dict.fromkeys(name for _, found in objects for name in found))
    keys = {asked: names[at] for asked, at in wanted.places(file, _names(names)).items()}
    columns = {asked: [row.get(key) for _, row in objects] for asked, key in keys.items()}
    return RawTable(file, [number for number, _ in objects], columns, keys)


def _json_values(file: TableFile, text: str) -> Iterator[tuple[int, Any]]:
    """Yield each line's value or, if the file is one list, each item with its place in that."""
    if re.match(r"\s*\[", text):
        yield from enumerate(_json(file, 1, text, "this is not one list of objects"), 1)
        return
    for number, line in enumerate(lines_of(text), 1):
        if not line.isspace():
            fault = "JSON Lines needs one object on each line"
            yield number, _json(file, number, line.rstrip(), fault)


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


def _no_rows(file: TableFile) -> InputError:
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
