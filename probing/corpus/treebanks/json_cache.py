"""Values that are slow to make, kept as JSON."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from filelock import FileLock

from probing.files import publish

Value = TypeVar("Value")

log = logging.getLogger(__name__)


def cached(path: Path, build: Callable[[], Value]) -> Value:
    """Return the value kept at `path`. One process builds it if it is absent or damaged."""
    if (body := _read(path)) is None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if (body := _read(path)) is None:
                if path.exists():
                    log.warning("The cached file %s is damaged, and is made again", path)
                body = json.dumps(build(), separators=(",", ":")).encode()
                with publish(path) as file:
                    file.write(_checksum(body) + b"\n" + body)
    return cast(Value, json.loads(body))


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    checksum, _, body = path.read_bytes().partition(b"\n")
    return body if checksum == _checksum(body) else None


def _checksum(body: bytes) -> bytes:
    return json.dumps({"sha256": hashlib.sha256(body).hexdigest()}).encode()
