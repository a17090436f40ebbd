"""The records of a text file whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from probing.corpus.tables.lines import HeldLines, Lines
from probing.corpus.tables.table_input import (
    MAX_BYTES,
    TITLE_ROWS,
    PartSize,
    Record,
    TableFile,
    in_parts,
)
from probing.errors import InputError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000  # that the sniffer sees, at most
_WATCHED = PartSize(2048, 4_000_000)  # the rows of a streamed file that are compared at once
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_HOLDS_A_VALUE = re.compile(r'[^\s,;|"]')
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
# As a CSV writer leaves a file with tabs: each cell is quoted whole, or has no quote at all.
_QUOTED_BY_A_WRITER = re.compile(rf'(?:(?:{_QUOTED_CELL.pattern}|[^"\t\n]*+)(?:[\t\n]|\Z))*+')
_WHOLE_LINE = re.compile(rf'{_QUOTED_CELL.pattern}|[^,\t;|"]*')  # a line of one cell

log = logging.getLogger(__name__)


def delimited_records(lines: Lines, names: Sequence[str], *, alone: bool) -> Iterator[Record]:
    """Return every record of a file whose header, if it has one, holds these `names`.

    With `alone`, the file may have just one column.
    """
    sample = _sample_from_header(lines, names)
    header = sample.partition("\n")[0]
    if alone and _WHOLE_LINE.fullmatch(header):
        records, headings = _one_column(lines), [header]
    else:
        separator = _sniffed_separator(lines.file, sample)
        if separator == "\t":
            records = tab_separated_records(lines)
        else:
            spaced = bool(names) and header.count(separator) == header.count(f"{separator} ")
            records = _parsed(lines, separator, spaced=spaced)
        records = _watched_for_enclosed_rows(lines, records, separator)
        headings = header.split(separator)
    # R quotes every name and every text, so where it wrote a bare NA the value is missing.
    if all(map(_QUOTED_CELL.fullmatch, headings)) and not lines.holds('"NA"'):
        return ((line, ["" if cell == "NA" else cell for cell in cells]) for line, cells in records)
    return records


def tab_separated_records(lines: Lines) -> Iterator[Record]:
    """Return the records of a TSV file. Many have no quoting, and their quotes are then text."""
    return _parsed(lines, "\t", quoted=lines.holds('"') and _has_quoting(lines))


def has_columns(lines: Lines, name: str) -> bool:
    """Return whether a file is a table, and not one text on each line.

    It is if its first line or one with tabs has `name` as a cell, or if all its lines have tabs.
    """
    opening = [*islice(filter(str.strip, lines), TITLE_ROWS)]
    with_tabs = [line for line in opening if "\t" in line.strip()]
    named = any(_names_in(line, [name]) for line in (*opening[:1], *with_tabs))
    return named or len(with_tabs) == len(opening) > 1


def _has_quoting(lines: Lines) -> bool:
    """Return whether the quotes of a TSV file enclose cells, as in CSV."""
    if _is_quoted_by_a_writer(lines):
        if lines.holds('""'):
            return True
        first = None
        for line, cells in _parsed(lines, "\t"):
            if _has_several_lines(cells):
                if not _enclosed_rows(cells, "\t"):
                    return True
                first = first or line
        if first:
            log.warning(
                "%s, line %d: the quote that opens here would enclose whole rows, so all quotes "
                "are read as part of the texts",
                *(lines.file.path, first),
            )
        return not first
    bare = {len(cells) for _, cells in _parsed(lines, "\t", quoted=False) if cells}
    with suppress(InputError):  # a spreadsheet's clipboard quotes only the texts of several lines
        widths, encloses = set(), False
        for _, cells in _parsed(lines, "\t"):
            widths.add(len(cells))
            encloses = encloses or any("\t" in cell and "\n" in cell for cell in cells)
        if widths - {0} < bare and not encloses:
            return True
    _check_quoting_is_not_mixed(lines.file, _parsed(lines, "\t", quoted=False))
    return False


def _is_quoted_by_a_writer(lines: Lines) -> bool:
    inside = False
    for line in lines:
        if '"' in line:
            # A cell of several lines is closed at the end of each, and opened again on the next.
            opening = '"' if inside else ""
            inside ^= line.count('"') % 2 == 1
            if not _QUOTED_BY_A_WRITER.fullmatch(opening + line + ('"' if inside else "")):
                return False
    return not inside


def _one_column(lines: Lines) -> Iterator[Record]:
    """Yield records of one cell, which may hold any separator.

    A text that is quoted whole, as a CSV writer does it, loses that quoting. Other quotes are text.
    """
    held: list[str] = []  # the lines since a quote opened, and did not close
    first = characters = 0
    for number, line in enumerate(lines, 1):
        if held:
            closes = _QUOTED_CELL.fullmatch('"' + line.removesuffix("\n"))
            if closes or (_QUOTED_CELL.fullmatch(f'"{line}"') and characters < lines.longest_row):
                held.append(line)
                characters += len(line)
                if closes:
                    yield _one_cell(first, "".join(held))
                    held = []
                continue
            yield from (_one_cell(at, each) for at, each in enumerate(held, first))
            held = []
        if line.startswith('"') and _QUOTED_CELL.fullmatch(f'{line}"'):
            held, first, characters = [line], number, len(line)
        else:
            yield _one_cell(number, line)
    yield from (_one_cell(at, each) for at, each in enumerate(held, first))


def _one_cell(line: int, written: str) -> Record:
    text = written.removesuffix("\n")
    if _QUOTED_CELL.fullmatch(text):
        return line, [text[1:-1].replace('""', '"')]
    return line, [text] if text.strip() else []


def _sample_from_header(lines: Lines, names: Sequence[str]) -> str:
    """Return a sample from the line with most of the names on, as a title misleads the sniffer."""
    filled = (line[:_SAMPLE_CHARACTERS] for line in lines if _HOLDS_A_VALUE.search(line))
    opening = [*islice(filled, TITLE_ROWS)]
    found = [_names_in(line, names) for line in opening]
    sample = "".join(opening[found.index(max(found)) if found else 0 :])
    for line in islice(filled, _SAMPLE_LINES - len(opening)):
        if len(sample) >= _SAMPLE_CHARACTERS:
            break
        sample += line
    return sample[:_SAMPLE_CHARACTERS]


def _names_in(line: str, names: Sequence[str]) -> int:
    """Return how many of the names are cells of a line, under any separator."""
    as_cells = (rf'(?i)(^|[,\t;|])[ "]*+{re.escape(name)}[ "]*+($|[,\t;|])' for name in names)
    return sum(bool(re.search(cell, line)) for cell in as_cells)


def _sniffed_separator(file: TableFile, sample: str) -> str:
    """Return the separator that DuckDB finds.

    DuckDB does not read the rows too: it may skip bad ones as a title or as comments, and strip
    apostrophes as quotes, and it does not tell a row's line.
    """
    with TemporaryDirectory() as folder, duckdb.connect(config={**_OFFLINE, "threads": 1}) as base:
        (path := Path(folder, "sample.csv")).write_bytes(sample.encode(errors="replace"))
        try:
            [(separator,)] = base.execute(
                "SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, "
                "comment = '', ignore_errors = true, max_line_size = ?)",
                [str(path), 4 * _SAMPLE_CHARACTERS],
            ).fetchall()
        except duckdb.Error:
            raise InputError(
                f"{file.path} has no columns separated by commas, tabs, semicolons or bars"
            ) from None
    return str(separator)


def _parsed(
    lines: Lines, separator: str, *, quoted: bool = True, spaced: bool = False
) -> Iterator[Record]:
    lines.check_cells(separator)
    line, characters = 1, 0  # of the record that is being read

    def bounded() -> Iterator[str]:
        nonlocal characters
        for each in lines:
            if characters > lines.longest_row:
                raise csv.Error(f"a quote is still open after {lines.longest_row:,} characters")
            characters += len(each)
            yield each

    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # by default only 128 kB
    reader = csv.reader(
        bounded(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )
    try:
        for cells in reader:
            yield line, cells
            line, characters = reader.line_num + 1, 0
    except csv.Error as error:
        cause = f'{error}. Inside a quoted text, write a quote as ""'
        raise lines.file.error(line, cause) from None


def _check_quoting_is_not_mixed(file: TableFile, bare: Iterable[Record]) -> None:
    """Refuse a file that a writer quoted, and to which a stray quote was added later."""
    lead = doubled = stray = 0  # of quoted cells over the others, and the first line of two kinds
    for line, cell in ((line, cell) for line, cells in bare for cell in cells if '"' in cell):
        if _QUOTED_CELL.fullmatch(cell):
            lead, doubled = lead + 1, doubled or (line if '""' in cell[1:-1] else 0)
        else:
            lead, stray = lead - 1, stray or line
    if doubled and stray and lead > 0:
        raise file.error(
            stray,
            f"a quote is left bare here, though line {doubled} is quoted as in CSV. Put this "
            'text in quotes, and write its own quote as ""',
        )


def _watched_for_enclosed_rows(
    lines: Lines, records: Iterator[Record], separator: str
) -> Iterator[Record]:
    warned = False
    for some in in_parts(records, None if isinstance(lines, HeldLines) else _WATCHED):
        warned = warned or _warn_of_enclosed_rows(lines.file, some, separator)
        yield from some


def _warn_of_enclosed_rows(file: TableFile, records: list[Record], separator: str) -> bool:
    """Warn where two stray quotes may have made one text of several rows. Return whether it did."""
    seen: set[tuple[int, str]] = set()
    for line, cells in records:
        if _has_several_lines(cells) and (rows := _enclosed_rows(cells, separator)):
            seen = seen or {
                cell for _, own in records if not _has_several_lines(own) for cell in enumerate(own)
            }
            if any(all((at, row[at]) in seen for row in rows) for at in range(len(cells))):
                log.warning(
                    "%s, line %d: a quoted text of %d lines looks like as many rows. If it is, "
                    'put each of their texts in quotes, and write a quote inside as ""',
                    *(file.path, line, len(rows)),
                )
                return True
    return False


def _has_several_lines(cells: list[str]) -> bool:
    return "\n" in "".join(cells)


def _enclosed_rows(cells: list[str], separator: str) -> list[list[str]]:
    """Return the lines of a record as rows, if each would be a full one."""
    rows = [line.split(separator) for line in separator.join(cells).split("\n")]
    return rows if all(len(row) == len(cells) and all(row) for row in rows) else []
