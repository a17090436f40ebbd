"""The records of a text file whose cells are separated by commas, tabs, semicolons or bars."""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from probing.corpus.table_input import MAX_BYTES, Record, TableFile
from probing.errors import InputError

TITLE_ROWS = 20  # how far down the header may be
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 1_000_000  # that the sniffer sees, at most
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_HOLDS_A_VALUE = re.compile(r'[^\s,;|"]')
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
# As a CSV writer leaves a file with tabs: each cell is quoted whole, or has no quote at all.
_QUOTED_BY_A_WRITER = re.compile(rf'(?:(?:{_QUOTED_CELL} *+|[^"\t\n]*+)(?:[\t\n]|\Z))*+')

log = logging.getLogger(__name__)


def lines_of(text: str) -> Iterator[str]:
    """Yield the lines of a text whose line ends are LF, without copying all of it."""
    return (found[0] for found in re.finditer(r".*\n|.+", text))


def find_separator(file: TableFile, text: str, names: Sequence[str]) -> str:
    """Return the separator that DuckDB's sniffer finds.

    Nothing else of its answer is used, since it would take bad rows for a title, `#` for a
    comment and `'` for a quote. A title misleads it, so it sees the file from the line that has
    most of the columns' `names`.
    """
    lines = [*islice(filter(_HOLDS_A_VALUE.search, lines_of(text)), _SAMPLE_LINES)]
    as_cells = [rf'(?i)(^|[,\t;|])[ "]*+{re.escape(name)}[ "]*+($|[,\t;|])' for name in names]
    found = [sum(bool(re.search(cell, line)) for cell in as_cells) for line in lines[:TITLE_ROWS]]
    sample = "".join(lines[found.index(max(found)) if found else 0 :])[:_SAMPLE_CHARACTERS]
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


def delimited_records(file: TableFile, text: str, separator: str) -> list[Record]:
    """Return every record. Cells may be quoted as in RFC 4180, which is read strictly.

    Files with tabs are often written with no quoting at all. So their quotes are part of the
    texts, unless a CSV writer could have put them all there.
    """
    file.check_size(cells=text.count(separator))
    if separator != "\t":
        return _parsed(file, text, separator, quoted=True)
    if not _QUOTED_BY_A_WRITER.fullmatch(text):
        bare = _parsed(file, text, separator, quoted=False)
        _check_quoting_is_not_mixed(file, bare)
        return bare
    records = _parsed(file, text, separator, quoted=True)
    if '""' not in text and (line := _line_of_swallowed_rows(records)):
        log.warning(
            "%s, line %d: the quote that opens here would enclose whole rows, so all quotes are "
            "read as part of the texts",
            *(file.path, line),
        )
        return _parsed(file, text, separator, quoted=False)
    return records


def with_gaps_of_r(text: str, records: list[Record]) -> list[Record]:
    """R quotes every name and every text, so where it wrote a bare NA the value is missing."""
    if '"NA"' in text or not re.match(r'("[^"\n]*"[,\t;|])+"[^"\n]*"\n', text):
        return records
    return [(line, ["" if cell == "NA" else cell for cell in cells]) for line, cells in records]


def _parsed(file: TableFile, text: str, separator: str, *, quoted: bool) -> list[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # by default only 128 kB
    reader = csv.reader(
        lines_of(text),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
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


def _check_quoting_is_not_mixed(file: TableFile, bare: list[Record]) -> None:
    """Refuse a file that a writer quoted, and to which a stray quote was added later."""
    marked = [(line, cell) for line, cells in bare for cell in cells if '"' in cell]
    written = [(line, cell) for line, cell in marked if re.fullmatch(_QUOTED_CELL, cell)]
    doubled = [line for line, cell in written if '""' in cell[1:-1]]
    if doubled and len(written) > len(marked) / 2:
        stray = next(line for line, cell in marked if not re.fullmatch(_QUOTED_CELL, cell))
        raise file.error(
            stray,
            f"a quote is left bare here, though line {doubled[0]} is quoted as in CSV. Put this "
            'text in quotes, and write its own quote as ""',
        )


def _line_of_swallowed_rows(records: list[Record]) -> int | None:
    """Return the first record of several lines, if each line of all those is a full row."""
    long = [(line, cells) for line, cells in records if any("\n" in cell for cell in cells)]
    for _, cells in long:
        rows = (row.split("\t") for row in "\t".join(cells).split("\n"))
        if not all(len(row) == len(cells) and all(row) for row in rows):
            return None
    return long[0][0] if long else None
