"""A job's failure: logged and shown when it happens, and listed again at the sweep's end."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hydra.errors import CompactHydraException

from probing.cli.hydra_errors import failure_message

NOTE = "failed.txt"  # in the job's folder, for a command that cannot see the job's screen


@contextmanager
def reported(folder: Path, heading: str | None) -> Iterator[None]:
    """With a `heading` this is one job of a sweep, whose error Hydra would keep until the end."""
    try:
        yield
    except Exception as error:
        message = failure_message(error)
        _write_to_log(message or traceback.format_exc().rstrip())
        if heading:
            news = f"{heading} failed; its log is in {folder}\n    {cause(error)}"
            print(news, file=sys.stderr, flush=True)
            with suppress(OSError):
                (folder / NOTE).write_text(news, "utf-8", "backslashreplace")
        if message is None:
            raise
        raise CompactHydraException(message) from error  # which any launcher can pickle


def cause(error: Exception) -> str:
    return failure_message(error) or repr(error)


class RemoteFailures:
    """Of jobs whose output goes to a file, as under Slurm."""

    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self._shown = dict(self._notes())  # those of an earlier command in the same folder

    def news(self, _now: float) -> str | None:
        before, self._shown = self._shown, dict(self._notes())
        new = [path for path, written in self._shown.items() if before.get(path) != written]
        return "\n".join(path.read_text("utf-8", "replace") for path in new) or None

    def _notes(self) -> Iterator[tuple[Path, int]]:
        return ((path, path.stat().st_mtime_ns) for path in self._sweep.glob(f"*/{NOTE}"))


def _write_to_log(text: str) -> None:
    """Not to the console's handler: errors go to stderr, and once."""
    record = logging.LogRecord(__name__, logging.ERROR, __file__, 0, text, None, None)
    for handler in logging.root.handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handle(record)
