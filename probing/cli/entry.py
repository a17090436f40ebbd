"""What the commands share: where the config is, and how bad input is shown."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from pydantic import ValidationError

from probing.errors import InputError
from probing.printable import visible, visible_lines

# A wheel holds conf/ inside the package; a checkout holds it beside the package.
_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_PATH = str(_PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf")
MOST_PROBLEMS = 10  # a range may hold thousands of bad values


class Parser(argparse.ArgumentParser):
    """A parser whose refusals escape what they quote, such as the file names of a shell's glob."""

    def error(self, message: str) -> NoReturn:
        super().error(visible(message))


class _EscapedRecord(logging.LogRecord):
    """A log record whose message has its control characters escaped, for every handler."""

    def getMessage(self) -> str:
        message = super().getMessage()
        if self.args and "\n" not in str(self.msg):  # any line break is then in a quoted name
            return visible(message)
        return visible_lines(message.removeprefix("\t"))  # Hydra indents its list of jobs


def explain(error: ValidationError) -> str:
    """Return a message that names each bad value by its config key."""
    lines = []
    for problem in error.errors()[:MOST_PROBLEMS]:
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "string_unicode":
            message = "is not UTF-8; rename it"
        if not isinstance(problem["input"], dict):
            key = f"{key}={problem['input']!r:.200}"
        lines.append(f"{key}: {message}" if key else message)
    return visible_lines("; ".join(lines))


def describe(error: BaseException) -> str | None:
    """Return the message for an error in the user's input, or None for any other error."""
    if isinstance(error, ValidationError):
        return f"Error: {explain(error)}"
    return f"Error: {error}" if isinstance(error, InputError) else None


@contextmanager
def friendly_errors() -> Iterator[None]:
    """End the command with a message, not a traceback, when the fault is in its input."""
    try:
        yield
    except (ValidationError, InputError) as error:
        raise SystemExit(describe(error)) from None


def prepare_output() -> None:
    """Keep names from steering the terminal, and odd names or a full disk from a traceback."""
    logging.setLogRecordFactory(_EscapedRecord)
    logging.raiseExceptions = False
    logs = (getattr(handler, "stream", None) for handler in logging.root.handlers)
    for stream in sys.stdout, *logs:
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")


def spin_briefly() -> None:
    """Call it before torch is imported, which reads the variable once.

    Idle OpenMP threads spin for milliseconds by default, which beside any other busy process slows
    extraction and the plain loop many times over.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
