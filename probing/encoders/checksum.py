"""The checksum of a file's contents, computed once in a process unless the file changes."""

import hashlib
import time
from pathlib import Path

# File times move in ticks, so a file this young could change again and keep its time.
_TICK_NS = 2_000_000_000

_known: dict[tuple[int, ...], str] = {}


def checksum(path: Path) -> str:
    status = path.stat()
    version = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if version in _known:
        return _known[version]
    settled = time.time_ns() - status.st_ctime_ns > _TICK_NS
    with path.open("rb") as file:
        value = hashlib.file_digest(file, "sha256").hexdigest()[:32]
    if settled:
        _known[version] = value
    return value
