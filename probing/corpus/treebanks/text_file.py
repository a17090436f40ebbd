"""A corpus file as numbered lines, and errors that point into it."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Self

from probing.corpus.treebanks.corpus import MAX_SENTENCE_WORDS
from probing.errors import InputError

Line = tuple[int, str]  # a line's number and text
Row = tuple[int, list[str]]  # a line's number and fields

QUOTED = "seems to be quoted by a spreadsheet or a CSV writer; save the file without quoting"
_IN_QUOTES = re.compile(r'"((?:[^"]|"")+)"')


@dataclass(frozen=True)
class TextFile:
    """A file's bytes, read once so that those which key the cache are those that were parsed."""

    path: Path
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(path, path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None

    def error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")

    def blocks(self) -> Iterator[list[Line]]:
        """Yield the runs of lines between blank lines."""
        # Not splitlines(), which also breaks at characters that a word may hold, such as U+2028.
        lines = enumerate(io.StringIO(self.text(), newline=None), start=1)
        for is_blank, run in groupby(lines, lambda numbered: numbered[1].isspace()):
            if not is_blank:
                yield [(number, line.rstrip(" \t\n")) for number, line in run]

    def check_length(self, line: int, words: int) -> None:
        if words > MAX_SENTENCE_WORDS:
            raise self.error(
                line,
                f"this sentence has {words:,} words, and the limit is {MAX_SENTENCE_WORDS:,}; "
                "put a blank line after each sentence",
            )

    def check_quoting(self, forms: list[Line]) -> None:
        """Refuse words quoted by a spreadsheet, which quotes any with a comma or a quote."""
        marked = [(number, form) for number, form in forms if '"' in form]
        if not all(_IN_QUOTES.fullmatch(form) for _, form in marked):
            return
        for number, form in marked:
            if len(marked) == len(forms) or {'"', ","} & set(form[1:-1]):
                raise self.error(number, f"the word {form} {QUOTED}")

    def text(self) -> str:
        try:
            text = self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = len(error.object[: error.start + 1].splitlines())
            byte = error.object[error.start]
            raise self.error(line, f"byte 0x{byte:02x} is not UTF-8; save it as UTF-8") from None
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise self.error(line, "found a NUL byte, as in UTF-16; save it as UTF-8 text")
        return text


def quote(text: str) -> str:
    """Return the start of a text in quotes, with invisible characters shown."""
    return repr(text[:60]) + ("..." if len(text) > 60 else "")


def new_document(line: str) -> str | None:
    """Return the ID in a `# newdoc` comment, "" if it has none, or None for any other line."""
    found = re.fullmatch(r"#\s*newdoc(?:[\s_]+id)?(?:\s*=(.*)|\s.*)?", line)
    return found and (found[1] or "").strip()


def stated_columns(blocks: Iterable[list[Line]]) -> Iterator[Row]:
    """Yield the names in each `# global.columns = ...` line, CoNLL-U Plus's statement of layout."""
    for block in blocks:
        for number, line in block:
            if line.startswith("#") and (found := re.match(r"#\s*global\.columns\s*=(.*)", line)):
                yield number, found[1].split()
