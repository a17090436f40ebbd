"""The lines of a table's text file: held in memory, or read from the disk on every pass."""

import gzip
import io
import re
from collections.abc import Iterator

import webencodings

from probing.corpus.tables.table_input import MAX_BYTES, TableFile

MAX_ROW_CHARACTERS = 20_000_000  # in a file that is read in parts
_CHUNK_BYTES = 1 << 16


class HeldLines:
    """A file that is read whole, under the limits of a table. Its lines end in LF."""

    longest_row = MAX_BYTES

    def __init__(self, file: TableFile) -> None:
        self.file, written = file, file.text()
        self.joins_line_ends = "\r\n" in written
        self._text = written.replace("\r\n", "\n").replace("\r", "\n")

    def __iter__(self) -> Iterator[str]:
        return (found[0] for found in re.finditer(r".*\n|.+", self._text))

    def pieces(self) -> Iterator[str]:
        yield self._text

    def holds(self, part: str) -> bool:
        return part in self._text

    def check_cells(self, separators: str) -> None:
        self.file.check_size(cells=sum(map(self._text.count, separators)))


class StreamedLines:
    """A file of any length, of which one line is held at a time. Its lines end in LF."""

    def __init__(self, file: TableFile) -> None:
        self.file, self.longest_row = file, MAX_ROW_CHARACTERS
        self.joins_line_ends = False  # in what has been read so far

    def __iter__(self) -> Iterator[str]:
        line, begun = 1, io.StringIO()
        for piece in self.pieces():
            *ended, rest = piece.split("\n")
            if ended:
                ended[0], begun = begun.getvalue() + ended[0], io.StringIO()
                line += len(ended)
                yield from (f"{each}\n" for each in ended)
            begun.write(rest)
            if begun.tell() > self.longest_row:
                raise self.file.error(
                    line, f"this line has more than {self.longest_row:,} characters, the limit"
                )
        if begun.tell():
            yield begun.getvalue()

    def pieces(self) -> Iterator[str]:
        """Yield the text in pieces that may end anywhere."""
        file, lines = self.file, 0
        decoder = webencodings.IncrementalDecoder(file.codec(), errors="strict")
        ends = io.IncrementalNewlineDecoder(None, translate=True)
        with file.read_errors(), (gzip.open if file.is_packed else open)(file.path, "rb") as source:
            last = False
            while not last:
                chunk = source.read(_CHUNK_BYTES)
                last = not chunk
                try:
                    piece = ends.decode(decoder.decode(chunk, last), last)
                except UnicodeDecodeError as error:
                    raise file.undecodable(error, lines) from None
                file.check_no_nul(piece, lines)
                lines += piece.count("\n")
                self.joins_line_ends |= "\r\n" in (ends.newlines or ())
                yield piece

    def holds(self, part: str) -> bool:
        return any(part in line for line in self)

    def check_cells(self, separators: str) -> None:
        """Allow any number of cells."""


Lines = HeldLines | StreamedLines
