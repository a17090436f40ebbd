"""The records of a text file whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from probing.corpus.tables.table_input import MAX_BYTES, TITLE_ROWS, Record, TableFile
from probing.errors import InputError

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000  # that the sniffer sees, at most
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_HOLDS_A_VALUE = re.compile(r'[^\s,;|"]')
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
# As a CSV writer leaves a file with tabs: each cell is quoted whole, or has no quote at all.
_QUOTED_BY_A_WRITER = re.compile(rf'(?:(?:{_QUOTED_CELL.pattern}|[^"\t\n]*+)(?:[\t\n]|\Z))*+')

log = logging.getLogger(__name__)


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines of a text whose line ends are LF, without copying all of it."""
    return (found[0] for found in re.finditer(r".*\n|.+", text))


def delimited_records(file: TableFile, text: str, names: Sequence[str]) -> list[Record]:
    """Return every record of a file whose header, if it has one, holds these `names`."""
    sample = _sample_from_header(text, names)
    separator, header = _sniffed_separator(file, sample), sample.partition("\n")[0]
    if separator == "\t":
        records = tab_separated_records(file, text)
    else:
        spaced = bool(names) and header.count(separator) == header.count(f"{separator} ")
        records = _parsed(file, text, separator, spaced=spaced)
    _warn_of_enclosed_rows(file, records, separator)
    # R quotes every name and every text, so where it wrote a bare NA the value is missing.
    if all(map(_QUOTED_CELL.fullmatch, header.split(separator))) and '"NA"' not in text:
        return [(line, ["" if cell == "NA" else cell for cell in cells]) for line, cells in records]
    return records


def tab_separated_records(file: TableFile, text: str) -> list[Record]:
    """Return the records of a TSV file. Many have no quoting, and their quotes are then text."""
    if _QUOTED_BY_A_WRITER.fullmatch(text):
        records = _parsed(file, text, "\t")
        long = [(line, cells) for line, cells in records if _has_several_lines(cells)]
        if '""' in text or not long or not all(_enclosed_rows(cells, "\t") for _, cells in long):
            return records
        log.warning(
            "%s, line %d: the quote that opens here would enclose whole rows, so all quotes are "
            "read as part of the texts",
            *(file.path, long[0][0]),
        )
        return _parsed(file, text, "\t", quoted=False)
    bare = _parsed(file, text, "\t", quoted=False)
    with suppress(InputError):  # a spreadsheet's clipboard quotes only the texts of several lines
        records = _parsed(file, text, "\t")
        encloses = any("\t" in cell and "\n" in cell for _, cells in records for cell in cells)
        if _widths(records) < _widths(bare) and not encloses:
            return records
    _check_quoting_is_not_mixed(file, bare)
    return bare


def _sample_from_header(text: str, names: Sequence[str]) -> str:
    """Return a sample from the line with most of the names on, as a title misleads the sniffer."""
    lines = [*islice(filter(_HOLDS_A_VALUE.search, lines_of(text)), _SAMPLE_LINES)]
    as_cells = [rf'(?i)(^|[,\t;|])[ "]*+{re.escape(name)}[ "]*+($|[,\t;|])' for name in names]
    openings = (line[:_SAMPLE_CHARACTERS] for line in lines[:TITLE_ROWS])
    found = [sum(bool(re.search(cell, line)) for cell in as_cells) for line in openings]
    return "".join(lines[found.index(max(found)) if found else 0 :])[:_SAMPLE_CHARACTERS]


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
    file: TableFile, text: str, separator: str, *, quoted: bool = True, spaced: bool = False
) -> list[Record]:
    file.check_size(cells=text.count(separator))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # by default only 128 kB
    reader = csv.reader(
        lines_of(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=spaced,
        strict=True,
    )
    records, line = [], 1
    try:
        for cells in reader:
            records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise file.error(line, f'{error}. Inside a quoted text, write a quote as ""') from None
    return records


def _widths(records: list[Record]) -> set[int]:
    return {len(cells) for _, cells in records if cells}


def _check_quoting_is_not_mixed(file: TableFile, bare: list[Record]) -> None:
    """Refuse a file that a writer quoted, and to which a stray quote was added later."""
    marked = [(line, cell) for line, cells in bare for cell in cells if '"' in cell]
    written = [(line, cell) for line, cell in marked if _QUOTED_CELL.fullmatch(cell)]
    doubled = [line for line, cell in written if '""' in cell[1:-1]]
    if doubled and len(written) > len(marked) / 2:
        stray = next(line for line, cell in marked if not _QUOTED_CELL.fullmatch(cell))
        raise file.error(
            stray,
            f"a quote is left bare here, though line {doubled[0]} is quoted as in CSV. Put this "
            'text in quotes, and write its own quote as ""',
        )


def _warn_of_enclosed_rows(file: TableFile, records: list[Record], separator: str) -> None:
    """Warn where two stray quotes may have made one text of the rows between them."""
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
                return


def _has_several_lines(cells: list[str]) -> bool:
    return "\n" in "".join(cells)


def _enclosed_rows(cells: list[str], separator: str) -> list[list[str]]:
    """Return the lines of a record as rows, if each would be a full one."""
    rows = [line.split(separator) for line in separator.join(cells).split("\n")]
    return rows if all(len(row) == len(cells) and all(row) for row in rows) else []
