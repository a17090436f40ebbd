"""The result files: JSON Lines under `<root>/results/`, one file a bank, never rewritten."""

import logging
import lzma
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from probing.errors import InputError
from probing.files import publish
from probing.spec import Result, plain

log = logging.getLogger(__name__)

NEWEST_FORMAT = 2
REQUEST = "fits.txt"


@dataclass(frozen=True)
class _Row:
    format: Literal[1, 2]
    key: str
    result: Result


_ROW = TypeAdapter(_Row)


class Store:
    """The results under one `paths.root`. Any number of processes may share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.damaged: dict[Path, str] = {}  # file -> what is wrong with it
        self._results: dict[str, Result] = {}
        self._seen: set[Path] = set()
        self._shared: dict[Any, Any] = {}

    def read(self) -> dict[str, Result]:
        """Every stored result by key. Only files that are new since the last call are opened."""
        for path in sorted((self.root / "results").glob("[!.]*.jsonl*")):
            if path not in self._seen and path.name.endswith((".jsonl", ".jsonl.xz")):
                self._seen.add(path)
                for result in self._read_file(path):
                    self._results.setdefault(result.fit.key, result)
        return self._results

    def write(self, results: Iterable[Result]) -> Path:
        rows = (plain(_Row(result.fit.format, result.fit.key, result)) for result in results)
        text = b"".join(to_json(row, inf_nan_mode="strings") + b"\n" for row in rows)
        path = self.root / "results" / f"{uuid.uuid4().hex}.jsonl"
        with publish(path) as file:
            file.write(text)
        return path

    def requested(self, sweep: str) -> tuple[Path, set[str]]:
        """The folder of one command (`latest`, or its path) and the keys that it asked for."""
        sweeps = self.root / "sweeps"
        folder = sweeps / sweep if (sweeps / sweep).is_dir() else Path(sweep)
        if sweep == "latest":
            lists = [*sweeps.glob(f"*/{REQUEST}"), *sweeps.glob(f"*/*/{REQUEST}")]
            names = [path.relative_to(sweeps).parts[0] for path in lists]
            if not names:
                raise InputError(f"sweep=latest: no command has left a folder in {sweeps}")
            folder = sweeps / max(names)  # named by starting time
        keys = {key for path in folder.rglob(REQUEST) for key in path.read_text().split()}
        if not keys:
            raise InputError(f"sweep={sweep}: found no {REQUEST}; name a folder in {sweeps}")
        return folder, keys

    def _read_file(self, path: Path) -> Iterator[Result]:
        """The sound rows of a file. Damage is named, and the file is left as it is."""
        try:
            text = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        except (OSError, lzma.LZMAError) as error:
            self._report(path, str(error))
            return
        if not text.strip():
            self._report(path, "it is empty")
        for number, line in enumerate(text.decode("utf-8-sig", "replace").split("\n"), 1):
            if not line.strip():
                continue
            try:
                row = _ROW.validate_json(line)
            except ValidationError as error:
                first = error.errors()[0]
                if first["loc"] == ("format",) and isinstance(first["input"], int):
                    raise InputError(
                        f"{path} has result format {first['input']}, and this version reads "
                        f"formats up to {NEWEST_FORMAT}. Upgrade probe-select."
                    ) from None
                self._report(path, f"line {number}: {first['msg']}")
                continue
            if row.key != row.result.fit.key:
                self._report(path, f"line {number}: the key is not that of the recipe")
                continue
            summary = self._shared.setdefault(row.result.summary, row.result.summary)
            yield replace(row.result, summary=summary)

    def _report(self, path: Path, problem: str) -> None:
        if path not in self.damaged:
            self.damaged[path] = problem
            log.warning("Damaged result file, left as it is: %s (%s)", path, problem)


def record_request(folder: Path, keys: Iterable[str]) -> None:
    """Note in a command's own folder which fits it asked for."""
    with publish(folder / REQUEST) as file:
        file.write("".join(f"{key}\n" for key in keys).encode())
