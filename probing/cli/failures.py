"""Failures under Hydra: a plain message for each ordinary mistake, shown when a job fails."""

import errno
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hydra.errors import CompactHydraException, HydraException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from probing.cli.entry import describe, prepare_output
from probing.cli.job_log import write_to_log
from probing.printable import visible, visible_lines

_FULL_ERROR = "HYDRA_FULL_ERROR"
_CANNOT_WRITE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES}
NOTE = "failed.txt"  # in the job's folder, for a command that cannot see the job's screen


@contextmanager
def plain_errors(after_interruption: str) -> Iterator[None]:
    prepare_output()
    asked = os.environ.get(_FULL_ERROR, "")
    os.environ[_FULL_ERROR] = "1"  # Hydra then leaves errors to us
    try:
        yield
    except KeyboardInterrupt:
        print(f"\nInterrupted. {after_interruption}", file=sys.stderr)
        raise SystemExit(130) from None
    except Exception as error:
        if asked == "1" or (message := failure_message(error)) is None:
            raise
        print(message, file=sys.stderr)
        raise SystemExit(1) from None
    finally:
        os.environ[_FULL_ERROR] = asked


def failure_message(error: BaseException) -> str | None:
    """Return what to tell the user, or None if the fault is not in their input or machine."""
    message = _worded(error)
    return message and visible_lines(message)


def _worded(error: BaseException) -> str | None:
    if type(error) is CompactHydraException:  # ours, and worded already
        return str(error)
    if isinstance(error, OverrideParseException):
        return f"Error: {visible(_unreadable(error))}"
    if isinstance(error, HydraException | OmegaConfBaseException) or _is_hydras_refusal(error):
        cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else None
        return "Error: " + "\n".join(filter(None, [str(error), str(cause or "")]))
    if type(error) is ValueError and isinstance(error.__cause__, OSError):  # from opening the log
        error = error.__cause__
    if isinstance(error, OSError):
        elsewhere = "Set paths.root and paths.cache to where you can write. "
        return (
            f"Error: {error}. {elsewhere if error.errno in _CANNOT_WRITE else ''}"
            "Finished fits are kept, and the same command carries on."
        )
    return describe(error)


def _is_hydras_refusal(error: BaseException) -> bool:
    """Return whether Hydra itself refused the command, as it does `probe=null`."""
    modules = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    return type(error) is ValueError and any(name.startswith("hydra.") for name in modules[-1:])


def _unreadable(error: OverrideParseException) -> str:
    key, equals, value = error.override.partition("=")
    if not equals:
        return f"{error.override} is not of the form key=value, with no space around the ="
    if "while evaluating" in error.message:  # a function, such as range
        return error.message.removeprefix("Error ")
    return (
        f"Hydra cannot read {error.override}. If the value is text with accents, brackets or other "
        f"signs, quote it for the shell and for Hydra too: \"{key}='{value}'\""
    )


@contextmanager
def reported(folder: Path, heading: str | None) -> Iterator[None]:
    """Log a job's failure. With a `heading`, show it at once, as Hydra waits for a sweep's end."""
    try:
        yield
    except Exception as error:
        message = failure_message(error)
        write_to_log(message or visible_lines(traceback.format_exc().rstrip()), logging.ERROR)
        if heading:
            news = visible(f"{heading} failed; its log is in {folder}") + f"\n    {cause(error)}"
            print(news, file=sys.stderr, flush=True)
            with suppress(OSError):
                (folder / NOTE).write_text(news, "utf-8", "backslashreplace")
        if message is None:
            raise
        raise CompactHydraException(message) from error  # which any launcher can pickle


def cause(error: Exception) -> str:
    return failure_message(error) or repr(error)


class RemoteFailures:
    """A watcher for the failures of jobs whose output goes to a file, as under Slurm."""

    def __init__(self, sweep: Path) -> None:
        self._sweep = sweep
        self._shown = dict(self._notes())  # those of an earlier command in the same folder

    def news(self, _now: float) -> str | None:
        before, self._shown = self._shown, dict(self._notes())
        new = [path for path, written in self._shown.items() if before.get(path) != written]
        return "\n".join(path.read_text("utf-8", "replace") for path in new) or None

    def _notes(self) -> Iterator[tuple[Path, int]]:
        return ((path, path.stat().st_mtime_ns) for path in self._sweep.glob(f"*/{NOTE}"))
