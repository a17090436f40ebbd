"""A table's file: its bytes, its text, and how large it may be."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import webencodings

from probing.errors import InputError

MAX_BYTES = 500_000_000  # once unpacked
MAX_ROWS = 5_000_000  # in a text file, its lines
MAX_CELLS = 30_000_000
TITLE_ROWS = 20  # how far down the header may be

Record = tuple[int, list[Any]]  # its line or row number in the file, and its cells


@dataclass(frozen=True)
class Unreadable:
    """A cell that has no value. It is an error only in a column that is used."""

    cause: str  # completes a sentence that opens with the column's name


@dataclass(frozen=True)
class TableFile:
    path: Path
    encoding: str | None = None  # of a text file; UTF-8 by default
    sheet: str | None = None  # of a workbook, by name or by number from 1

    @property
    def suffix(self) -> str:
        """Return the suffix that tells the format: `.csv` for `rows.csv.gz`."""
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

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

    def content(self) -> bytes:
        try:
            if self.path.suffix.lower() == ".gz":
                with gzip.open(self.path) as packed:
                    # Seeking unpacks without keeping anything, so a bomb costs no memory.
                    self.check_size(size=packed.seek(MAX_BYTES + 1))
                return gzip.decompress(self.path.read_bytes())
            self.check_size(size=self.path.stat().st_size)
            return self.path.read_bytes()
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.path}: {cause}") from None

    def text(self) -> str:
        """Return the decoded content. A byte-order mark overrules `encoding`."""
        name = self.encoding or "UTF-8"
        try:
            "".encode(name)  # refuses codecs such as hex too, which give no text
            encoding = webencodings.Encoding(name, codecs.lookup(name))
        except (LookupError, UnicodeError):
            raise InputError(f"{name!r} is no encoding; give one such as cp1252") from None
        content = self.content()
        self.check_size(rows=max(content.count(b"\n"), content.count(b"\r")))
        try:
            text: str = webencodings.decode(content, encoding, errors="strict")[0]
        except UnicodeDecodeError as error:
            line = len(error.object[: error.start + 1].splitlines())
            raise self.error(
                line,
                f"byte 0x{error.object[error.start]:02x} is not {name}. Name the file's encoding, "
                "as in --encoding cp1252 (for train.py, corpus.encoding=cp1252), or save it as "
                "UTF-8",
            ) from None
        if "\0" in text:
            raise self.error(
                text.count("\n", 0, text.index("\0")) + 1,
                "found a NUL byte. If this is UTF-16 text, use --encoding utf-16-le (for train.py, "
                "corpus.encoding=utf-16-le)",
            )
        return text
