"""The result files: JSON Lines under `<root>/results/`, one file a bank, never rewritten."""

import codecs
import logging
import lzma
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from probing.core.spec import Result
from probing.errors import InputError
from probing.files import publish
from probing.store.keys import REQUEST, read_request
from probing.store.lines import NewerFormat, from_line, to_line
from probing.store.possible import DamagedLine

log = logging.getLogger(__name__)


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
        """The folder of one command (`latest`, or its path) and the keys that it asked for."""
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

    def _read_file(self, path: Path) -> Iterator[Result]:
        """The sound lines of a file. Damage is named, and the file is left as it is."""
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
    """As far as the file can be read, and what stopped that."""
    lines = []
    try:
        with lzma.open(path) if path.suffix.lower() == ".xz" else path.open("rb") as file:
            for line in file:
                lines += [each.strip() for each in line.removeprefix(codecs.BOM_UTF8).splitlines()]
    except (OSError, EOFError, lzma.LZMAError) as error:
        return lines, error
    return lines, None
