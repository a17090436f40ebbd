"""A message for each ordinary mistake under Hydra, whose own report is often a traceback."""

import errno
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import CompactHydraException, HydraException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from probing.cli.entry import describe, prepare_output

_FULL_ERROR = "HYDRA_FULL_ERROR"
_CANNOT_WRITE = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES}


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
    """What to tell the user, or None if the fault is neither in their input nor their machine."""
    if type(error) is CompactHydraException:  # ours, and worded already
        return str(error)
    if isinstance(error, OverrideParseException):
        return f"Error: {_unreadable(error)}"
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
    """Such as that of `probe=null`, or of two flags that exclude each other."""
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
