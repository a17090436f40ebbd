"""One line of a result file: its format, its key, the result, and a checksum of those three."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from probing.core.spec import Result, canonical, plain
from probing.store.possible import DamagedLine, check_possible

FORMATS = (1, 2, 3)
_BEFORE_CHECKSUM = b',"checksum":"'
_CHANGED = "its values are not those that were stored"


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class _Row:
    format: Literal[1, 2, 3]
    key: str
    result: Result
    checksum: str | None = None  # the first release wrote none, and ignores ours


_ROW, _RESULT = TypeAdapter(_Row), TypeAdapter(Result)


def to_line(result: Result) -> bytes:
    """Each value has one spelling, that of its field's type, so equal results give equal lines."""
    typed = _RESULT.validate_json(to_json(plain(result), inf_nan_mode="strings"))
    row = {"format": result.format, "key": result.fit.key, "result": plain(typed)}
    body = canonical(json.loads(to_json(row, inf_nan_mode="strings")))
    return body[:-1] + _ending(body) + b"\n"


def from_line(line: bytes, *, needs_checksum: bool = False) -> Result:
    try:
        row = _ROW.validate_json(line)
    except ValidationError as error:
        raise _explain(line, error) from None
    if row.checksum is not None:
        if not (_is_as_written(line) or _holds_its_values(row)):
            raise DamagedLine(_CHANGED)
    elif needs_checksum:
        raise DamagedLine("it has no checksum to show that it is whole")
    else:
        check_possible(row.result)
    if row.key != row.result.fit.key:
        raise DamagedLine("the key is not that of the recipe")
    return row.result


def _ending(body: bytes) -> bytes:
    return b'%s%s"}' % (_BEFORE_CHECKSUM, hashlib.sha256(body).hexdigest()[:32].encode())


def _is_as_written(line: bytes) -> bool:
    return line.endswith(_ending(line.rpartition(_BEFORE_CHECKSUM)[0] + b"}"))


def _holds_its_values(row: _Row) -> bool:
    """The slow check, for a line that a script or jq has parsed and written in its own way."""
    try:
        return bool(json.loads(to_line(row.result))["checksum"] == row.checksum)
    except ValueError:  # a recipe that holds NaN has no key
        return False


def _explain(line: bytes, error: ValidationError) -> ValueError:
    first = error.errors()[0]
    number = first["input"]
    if first["loc"] == ("format",) and isinstance(number, int) and number > max(FORMATS):
        if any(_is_as_written(line.replace(b":%d" % number, b":%d" % n, 1)) for n in FORMATS):
            return DamagedLine(_CHANGED)
        return NewerFormat(
            f"has result format {number}, and this version reads formats up to {max(FORMATS)}"
        )
    field = ".".join(map(str, first["loc"]))
    return DamagedLine(f"{field}: {first['msg']}" if field else first["msg"])
