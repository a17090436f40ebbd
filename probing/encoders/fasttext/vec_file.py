"""Reading word vectors as text: a word and its numbers on each line, after an optional header."""

import codecs
import logging
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from probing.encoders.reading import Vectors
from probing.errors import InputError

log = logging.getLogger(__name__)

_Row = tuple[int, list[bytes]]  # a line's number and its fields
_LAYOUT = "Each line must be a word and then its numbers, with spaces between them"


def vec_width(path: Path) -> int:
    _, width, _ = _open(path)
    return width


def vec_words(path: Path) -> dict[str, int]:
    """Return the line that each word is on, after checking the shape of the whole file."""
    promised, width, rows = _open(path)
    lines: dict[str, int] = {}
    count = 0
    for line, fields in rows:
        if len(fields) != width + 1:
            raise InputError(
                f"{path}, line {line}: {len(fields) - 1} values follow {_shown(fields[0])}, but "
                f"the file's first line gives a width of {width}. {_LAYOUT}"
            )
        try:
            lines.setdefault(fields[0].decode(), line)
        except UnicodeDecodeError:
            raise InputError(
                f"{path}, line {line}: {_shown(fields[0])} is not UTF-8. Save the file as UTF-8"
            ) from None
        count += 1
    if promised not in (None, count):
        raise InputError(
            f"{path} has {count} vectors, but its header says {promised}. "
            "Fetch the file again or, if you shortened it, remove the header line"
        )
    if count > len(lines):
        log.warning("%s repeats %d words: using the first vector of each", path, count - len(lines))
    return lines


def vec_vectors(path: Path, lines: Collection[int]) -> dict[int, Vectors]:
    """Return the vectors on these lines. A corpus needs few of a file's millions."""
    _, _, rows = _open(path)
    return {line: _numbers(path, line, fields) for line, fields in rows if line in lines}


def _open(path: Path) -> tuple[int | None, int, Iterator[_Row]]:
    """Return the header's count of words (None without one), the width, and the vectors' rows."""
    rows = _rows(path)
    line, fields = next(rows, (1, []))
    if len(fields) < 2:
        seen = f"only {_shown(fields[0])}" if fields else "nothing"
        raise InputError(f"{path}, line {line} holds {seen}. {_LAYOUT}")
    if len(fields) == 2 and fields[0].isdigit() and fields[1].isdigit():
        return int(fields[0]), int(fields[1]), rows
    return None, len(_numbers(path, line, fields)), chain([(line, fields)], rows)


def _rows(path: Path) -> Iterator[_Row]:
    # Bytes split at ASCII spaces only, as FastText does: its words can hold a no-break space.
    with path.open("rb") as file:
        for line, text in enumerate(file, 1):
            if fields := (text.removeprefix(codecs.BOM_UTF8) if line == 1 else text).split():
                yield line, fields


def _numbers(path: Path, line: int, fields: list[bytes]) -> Vectors:
    numbers = []
    for field in fields[1:]:
        try:
            numbers.append(float(field))
        except ValueError:
            raise InputError(
                f"{path}, line {line}: {_shown(field)} is not a number such as -0.25. "
                f"{_LAYOUT}, in UTF-8"
            ) from None
    return np.array(numbers, np.float32)


def _shown(field: bytes) -> str:
    return repr(field[:40].decode(errors="replace"))
