"""Reading a table of any length in parts of bounded size, which hold the rows of `read_table`."""

from collections.abc import Iterator
from dataclasses import replace

from probing.corpus.tables.lines import StreamedLines
from probing.corpus.tables.parquet import ParquetBatches
from probing.corpus.tables.raw_table import (
    JSON,
    NOT_TEXT,
    RawTable,
    Wanted,
    is_json_list,
    no_rows,
    parquet_columns,
    read_table,
    text_parts,
)
from probing.corpus.tables.table_input import PartSize, TableFile

PART = PartSize(rows=2048, characters=4_000_000)


def read_parts(file: TableFile, wanted: Wanted, size: PartSize = PART) -> Iterator[RawTable]:
    """Yield the rows in parts, none of them empty, with the lines that they have in the file.

    A workbook, a JSON list and a pipe are read whole, under the limits of a table, and then cut.
    """
    found = False
    for part in _parts(file, wanted, size):
        if part.lines:
            found = True
            yield part
    if not found:
        raise no_rows(file)


def _parts(file: TableFile, wanted: Wanted, size: PartSize) -> Iterator[RawTable]:
    if file.path.is_file():  # a file's quoting is found in a pass of its own, and a pipe has one
        if file.suffix == ".parquet":
            return _parquet_parts(file, wanted, size)
        lines = StreamedLines(file)
        if file.suffix not in NOT_TEXT and not (file.suffix in JSON and is_json_list(lines)):
            return text_parts(lines, wanted, size)
    return _cut(read_table(file, wanted), size.rows)


def _parquet_parts(file: TableFile, wanted: Wanted, size: PartSize) -> Iterator[RawTable]:
    with ParquetBatches.opened(file) as table:
        names, classes = parquet_columns(file, table, wanted)
        line = 1
        for rows, cells in table.batches([*dict.fromkeys(names.values())], size):
            columns = {asked: cells[name] for asked, name in names.items()}
            yield RawTable(file, range(line, line + rows), columns, names, classes)
            line += rows


def _cut(table: RawTable, rows: int) -> Iterator[RawTable]:
    for start in range(0, len(table.lines), rows):
        own = slice(start, start + rows)
        columns = {name: cells[own] for name, cells in table.columns.items()}
        yield replace(table, lines=table.lines[own], columns=columns)
