"""The stored results: JSON Lines under `<root>/results/`, one file a bank, never rewritten.

Beside them, each command leaves a list of the fits that it asked for.
"""

import codecs
import hashlib
import json
import logging
import lzma
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from probing.core.damage import DamagedLine, check_possible
from probing.core.records import Result
from probing.core.spec import canonical, plain
from probing.errors import InputError
from probing.files import publish

log = logging.getLogger(__name__)
FORMATS = (1, 2, 3)
_BEFORE_CHECKSUM = b',"checksum":"'
_CHANGED = "its values are not those that were stored"
REQUEST = "fits.txt"
_KEY = re.compile("[0-9a-f]{32}")


class Store:
    """The results under one `paths.root`. Any number of processes may share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.damaged: dict[Path, str] = {}  # file -> what is wrong with it
        self._results: dict[str, Result] = {}
        self._seen: set[Path] = set()
        self._shared: dict[Any, Any] = {}

    def read(self) -> dict[str, Result]:
        """Return every stored result by key. Only files new since the last call are opened."""
        for path in sorted((self.root / "results").glob("[!.]*")):
            if path not in self._seen and path.name.lower().endswith((".jsonl", ".jsonl.xz")):
                self._seen.add(path)
                for result in self._read_file(path):
                    self._results.setdefault(result.fit.key, result)
        return self._results

    def write(self, results: Iterable[Result]) -> Path:
        text = b"".join(map(to_line, results))
        path = self.root / "results" / f"{uuid.uuid4().hex}.jsonl"
        with publish(path) as file:
            file.write(text)
        return path

    def requested(self, sweep: str) -> tuple[Path, set[str]]:
        """Return the folder of one command (`latest`, or its path) and the keys it asked for."""
        sweeps = self.root / "sweeps"
        folder = sweeps / sweep if (sweeps / sweep).is_dir() else Path(sweep)
        if sweep == "latest":
            lists = [*sweeps.glob(f"*/{REQUEST}"), *sweeps.glob(f"*/*/{REQUEST}")]
            names = [path.relative_to(sweeps).parts[0] for path in lists]
            if not names:
                raise InputError(f"sweep=latest: no command has left a folder in {sweeps}")
            folder = sweeps / max(names)  # named by starting time
        keys = {key for path in folder.rglob(REQUEST) for key in read_request(path)}
        if not keys:
            raise InputError(f"sweep={sweep}: found no {REQUEST}; name a folder in {sweeps}")
        return folder, keys

    def requests(self) -> dict[str, set[str]]:
        """Return the keys that each command asked for, by its folder."""
        found = {}
        for folder in sorted((self.root / "sweeps").glob("*/")):
            with suppress(InputError):  # a refused command, or a dry run, asked for nothing
                found[f"sweeps/{folder.name}"] = self.requested(str(folder.absolute()))[1]
        return found

    def _read_file(self, path: Path) -> Iterator[Result]:
        """Yield the sound results of a file. Damage is named, and the file is left as it is."""
        lines, failure = _lines(path)
        problems = [str(failure)] if failure else [] if any(lines) else ["it is empty"]
        garbled = isinstance(failure, lzma.LZMAError)  # xz notices some way past the damage
        for number, line in enumerate(lines, 1):
            if not line:
                continue
            try:
                result = from_line(line, needs_checksum=garbled)
            except (DamagedLine, NewerFormat) as error:
                if isinstance(error, NewerFormat) and not garbled:
                    raise InputError(
                        f"{path}, line {number} {error}. Upgrade probe-select or, if no later "
                        "version wrote that line, delete it."
                    ) from None
                problems.append(f"line {number}: {error}")
                continue
            yield replace(result, summary=self._shared.setdefault(result.summary, result.summary))
        if problems:
            more = f"; and {len(problems) - 1:,} more" if problems[1:] else ""
            self.damaged[path] = problems[0] + more
            log.warning("Damaged result file, left as it is: %s (%s)", path, self.damaged[path])


def _lines(path: Path) -> tuple[list[bytes], Exception | None]:
    """Return a file's lines as far as it can be read, and the error that stopped that."""
    lines = []
    try:
        with lzma.open(path) if path.suffix.lower() == ".xz" else path.open("rb") as file:
            for line in file:
                lines += [each.strip() for each in line.removeprefix(codecs.BOM_UTF8).splitlines()]
    except (OSError, EOFError, lzma.LZMAError) as error:
        return lines, error
    return lines, None


class NewerFormat(ValueError):
    pass


@dataclass(frozen=True)
class _Row:
    format: Literal[1, 2, 3]
    key: str
    result: Result
    checksum: str | None = None  # the first release wrote none


_ROW, _RESULT = TypeAdapter(_Row), TypeAdapter(Result)


def to_line(result: Result, format: int = FORMATS[-1]) -> bytes:
    """Serialise a result. Each value has one spelling, so equal results give equal lines."""
    typed = _RESULT.validate_json(to_json(plain(result), inf_nan_mode="strings"))
    row = {"format": format, "key": result.fit.key, "result": plain(typed)}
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
    """Return whether a line that a script has rewritten still has the values that were stored."""
    try:
        return bool(json.loads(to_line(row.result, row.format))["checksum"] == row.checksum)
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


def record_request(folder: Path, keys: Iterable[str]) -> None:
    with publish(folder / REQUEST) as file:
        file.write("".join(f"{key}\n" for key in keys).encode())


def read_request(path: Path) -> set[str]:
    listed = path.read_text("utf-8-sig", "replace").split()
    if damaged := [line for line in listed if not _KEY.fullmatch(line)]:
        log.warning("Damaged list of fits, left as it is: %s (%.40r is no key)", path, damaged[0])
    return set(listed).difference(damaged)
