"""A table's file: its bytes, its text, and how large it may be."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import webencodings

from probing.errors import InputError

MAX_BYTES = 500_000_000  # once unpacked
MAX_ROWS = 5_000_000  # in a text file, its lines
MAX_CELLS = 30_000_000
TITLE_ROWS = 20  # how far down the header may be

Record = tuple[int, list[Any]]  # its line or row number in the file, and its cells
Row = TypeVar("Row")


@dataclass(frozen=True)
class Unreadable:
    """A cell that has no value. It is an error only in a column that is used."""

    cause: str  # completes a sentence that opens with the column's name


@dataclass(frozen=True)
class PartSize:
    """How much of a table is held at once. A part ends with the row that reaches either bound."""

    rows: int
    characters: int  # of a Parquet file, its bytes once unpacked

    def cut(self, rows: Iterable[tuple[Row, int]]) -> Iterator[list[Row]]:
        """Gather rows, each given with its number of characters, into parts."""
        part, held = [], 0
        for row, characters in rows:
            part.append(row)
            held += characters
            if len(part) >= self.rows or held >= self.characters:
                yield part
                part, held = [], 0
        if part:
            yield part


def in_parts(records: Iterable[Record], size: PartSize | None) -> Iterator[list[Record]]:
    """Gather a text file's records into parts or, without a size, into one."""
    if size is None:
        return iter([list(records)])
    return size.cut((record, sum(map(len, record[1])) + len(record[1])) for record in records)


@dataclass(frozen=True)
class TableFile:
    path: Path
    encoding: str | None = None  # of a text file; UTF-8 by default
    sheet: str | None = None  # of a workbook, by name or by number from 1

    @property
    def suffix(self) -> str:
        """Return the suffix that tells the format: `.csv` for `rows.csv.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    @property
    def is_packed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")

    @contextmanager
    def explained_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # a damaged file raises whatever its reader stumbles on
            raise InputError(f"{self.path} cannot be read as {self.suffix}: {error}") from None

    def check_size(self, *, size: int = 0, rows: int = 0, cells: int = 0) -> None:
        for found, limit, unit in (
            (size, MAX_BYTES, "bytes, once unpacked"),
            (rows, MAX_ROWS, "rows"),
            (cells, MAX_CELLS, "cells"),
        ):
            if found > limit:
                raise InputError(
                    f"{self.path} has more than {limit:,} {unit}, which is the limit for a table. "
                    "Save a sample of its rows, with only the columns that are needed"
                )

    @contextmanager
    def read_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.path}: {cause}") from None

    def content(self) -> bytes:
        with self.read_errors():
            if self.is_packed:
                with gzip.open(self.path) as packed:
                    # Seeking unpacks without keeping anything, so a bomb costs no memory.
                    self.check_size(size=packed.seek(MAX_BYTES + 1))
                return gzip.decompress(self.path.read_bytes())
            self.check_size(size=self.path.stat().st_size)
            return self.path.read_bytes()

    def text(self) -> str:
        """Return the decoded content. A byte-order mark overrules `encoding`."""
        codec, content = self.codec(), self.content()
        self.check_size(rows=max(content.count(b"\n"), content.count(b"\r")))
        try:
            text: str = webencodings.decode(content, codec, errors="strict")[0]
        except UnicodeDecodeError as error:
            raise self.undecodable(error) from None
        self.check_no_nul(text)
        return text

    def codec(self) -> Any:
        name = self.encoding or "UTF-8"
        try:
            "".encode(name)  # refuses codecs such as hex too, which give no text
            return webencodings.Encoding(name, codecs.lookup(name))
        except (LookupError, UnicodeError):
            raise InputError(f"{name!r} is no encoding; give one such as cp1252") from None

    def undecodable(self, error: UnicodeDecodeError, lines_before: int = 0) -> InputError:
        return self.error(
            lines_before + len(error.object[: error.start + 1].splitlines()),
            f"byte 0x{error.object[error.start]:02x} is not {self.encoding or 'UTF-8'}. Name the "
            "file's encoding, as in --encoding cp1252 (for train.py, corpus.encoding=cp1252), or "
            "save it as UTF-8",
        )

    def check_no_nul(self, text: str, lines_before: int = 0) -> None:
        if "\0" in text:
            raise self.error(
                lines_before + text.count("\n", 0, text.index("\0")) + 1,
                "found a NUL byte. If this is UTF-16 text, use --encoding utf-16-le (for train.py, "
                "corpus.encoding=utf-16-le)",
            )
