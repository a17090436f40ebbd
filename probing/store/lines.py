"""One line of a result file: its format, its key, the result, and a checksum of those three."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from probing.spec import Result, canonical, digest, plain
from probing.store.possible import DamagedLine, check_possible

FORMATS = (1, 2)
_BEFORE_CHECKSUM = b',"checksum":"'
_CHANGED = "its values are not those that were stored"


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class _Row:
    format: Literal[1, 2]
    key: str
    result: Result
    checksum: str | None = None  # the first release wrote none, and ignores ours


_ROW = TypeAdapter(_Row)


def to_line(result: Result) -> bytes:
    row = {"format": result.fit.format, "key": result.fit.key, "result": plain(result)}
    values = json.loads(to_json(row, inf_nan_mode="strings"))
    return b'%s%s%s"}\n' % (canonical(values)[:-1], _BEFORE_CHECKSUM, digest(values).encode())


def from_line(line: bytes, *, needs_checksum: bool = False) -> Result:
    try:
        row = _ROW.validate_json(line)
    except ValidationError as error:
        raise _explain(line, error) from None
    if row.checksum is not None:
        if not (_is_as_written(line, row.checksum) or _holds_its_values(line)):
            raise DamagedLine(_CHANGED)
    elif needs_checksum:
        raise DamagedLine("it has no checksum to show that it is whole")
    else:
        check_possible(row.result)
    if row.key != row.result.fit.key:
        raise DamagedLine("the key is not that of the recipe")
    return row.result


def _is_as_written(line: bytes, checksum: str) -> bool:
    """The quick check: we write the very bytes that `digest` hashes."""
    body = line.rpartition(_BEFORE_CHECKSUM)[0] + b"}"
    return hashlib.sha256(body).hexdigest()[:32] == checksum


def _holds_its_values(line: bytes, **instead: int) -> bool:
    """Also true of a line that a script has parsed and written again."""
    values = json.loads(line) | instead
    checksum = values.pop("checksum", None)
    try:
        return bool(digest(values) == checksum)
    except ValueError:  # a bare NaN, which we never write
        return False


def _explain(line: bytes, error: ValidationError) -> ValueError:
    first = error.errors()[0]
    number = first["input"]
    if first["loc"] == ("format",) and isinstance(number, int) and number > max(FORMATS):
        if any(_holds_its_values(line, format=known) for known in FORMATS):
            return DamagedLine(_CHANGED)
        return NewerFormat(
            f"has result format {number}, and this version reads formats up to {max(FORMATS)}"
        )
    field = ".".join(map(str, first["loc"]))
    return DamagedLine(f"{field}: {first['msg']}" if field else first["msg"])
