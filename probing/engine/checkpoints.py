"""Each bank's folder for checkpoints: claiming one, and clearing up those that are of no use."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from probing.core.spec import digest
from probing.files import remove_abandoned
from probing.store import REQUEST, read_request, record_request

log = logging.getLogger(__name__)

KEPT_DAYS = 30  # a checkpoint that some command could still resume
_CHECKPOINTS = [f"{device}-[0-9]*.pt" for device in ("cpu", "cuda", "mps")]


@contextmanager
def claimed(
    root: Path, keys: Sequence[str], keep_probes: bool, stored: Collection[str]
) -> Iterator[Path]:
    """Lock and yield the checkpoint folder of the bank with these fits.

    It is removed when the bank is done.
    """
    folder = root / "checkpoints" / digest([sorted(keys), keep_probes])
    if folder.exists():
        log.info("This bank has been begun: waiting for its process, or resuming it")
    with _lock(folder):
        record_request(folder, (key for key in keys if key not in stored))
        yield folder
        _remove(folder)


def clear_up(root: Path, stored: Collection[str]) -> None:
    """Remove what interrupted commands left, unless a process holds it or may resume it."""
    for folder in (root / "checkpoints").glob(f"{'[0-9a-f]' * 32}/"):
        with suppress(OSError), _lock(folder).acquire(blocking=False):  # a Timeout is an OSError
            if _is_stale(folder, stored):
                _remove(folder)
    _remove_temporaries(root.absolute())


@cache  # listing the probes for each job of a long sweep would add up
def _remove_temporaries(root: Path) -> None:
    for name in "results", "probes":
        remove_abandoned(root / name)


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.parent / "locks" / folder.name)


def _is_stale(folder: Path, stored: Collection[str]) -> bool:
    # A bank holds only unfinished fits, so once another has finished one it never forms again.
    if (folder / REQUEST).exists() and any(key in stored for key in read_request(folder / REQUEST)):
        return True
    saved = max((path.stat().st_mtime for path in folder.glob("*.pt")), default=0)
    return time.time() - saved > KEPT_DAYS * 24 * 3600


def _remove(folder: Path) -> None:
    """Our own files, under the folder's lock. Any other file keeps the folder."""
    with suppress(OSError):
        for pattern in *_CHECKPOINTS, f".{'[0-9a-f]' * 32}*.tmp", REQUEST:
            for path in folder.glob(pattern):
                path.unlink()
        folder.rmdir()
