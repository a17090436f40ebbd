"""Writing files so that readers see all or none, clearing up after killed writes, and checksums."""

import hashlib
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from probing.errors import InputError

_TEMPORARY = ".probing.tmp"  # a name that no other program gives, as we write into users' folders
_UNLOCKED_SECONDS = 60  # far longer than a writer takes to lock its file, or to rename it
# File times move in ticks, so a file this young could change again and keep its time.
_TICK_NS = 2_000_000_000

_checksums: dict[tuple[int, ...], str] = {}


@contextmanager
def publish(path: Path) -> Iterator[BinaryIO]:
    """Write under a unique temporary name, and rename to `path` if all went well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_once(path.parent.absolute())
    temporary = path.with_name(f".{uuid.uuid4().hex}{_TEMPORARY}")
    try:
        with temporary.open("wb") as file:
            with suppress(OSError):  # where nothing can be locked, nothing is removed either
                _lock(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def expand_home(path: str | Path) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(f"{path} names a home folder that does not exist; yours is ~/") from None


def checksum(path: Path) -> str:
    """Return the checksum of a file, which a process computes once unless the file changes."""
    status = path.stat()
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if version in _checksums:
        return _checksums[version]
    settled = time.time_ns() - status.st_ctime_ns > _TICK_NS
    with path.open("rb") as file:
        value = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if settled:
        _checksums[version] = value
    return value


def remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of writers that were killed. A live writer locks its own."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}{_TEMPORARY}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNLOCKED_SECONDS:
                with path.open("r+b") as file:
                    _lock(file)
                path.unlink()


_remove_abandoned_once = cache(remove_abandoned)


def _lock(file: BinaryIO) -> None:
    """Lock the file until it is closed. Windows needs no lock: it removes no file that is open."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
