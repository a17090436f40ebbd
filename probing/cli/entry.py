"""What the commands share: where the config is, and how bad input is shown."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from probing.errors import InputError

# A wheel holds conf/ inside the package; a checkout holds it beside the package.
_PACKAGE = Path(__file__).resolve().parents[1]
CONFIG_PATH = str(_PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf")


def explain(error: ValidationError) -> str:
    """Each bad value under its config key."""
    lines = []
    for problem in error.errors():
        key = ".".join(part for part in problem["loc"] if isinstance(part, str))
        message = problem["msg"].removeprefix("Value error, ")
        if not isinstance(problem["input"], dict):
            key = f"{key}={problem['input']!r}"
        lines.append(f"{key}: {message}" if key else message)
    return "; ".join(lines)


@contextmanager
def friendly_errors() -> Iterator[None]:
    """End the command with a message, not a traceback, when the fault is in its input."""
    try:
        yield
    except ValidationError as error:
        raise SystemExit(f"Error: {explain(error)}") from None
    except InputError as error:
        raise SystemExit(f"Error: {error}") from None


def spin_briefly() -> None:
    """Call it before torch is imported, which reads the variable once.

    Idle OpenMP threads spin for milliseconds by default, which beside any other busy process slows
    extraction and the plain loop many times over.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
