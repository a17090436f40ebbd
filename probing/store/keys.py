"""A folder's list of the fits that were asked for: one key a line."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from probing.files import publish

log = logging.getLogger(__name__)

REQUEST = "fits.txt"
_KEY = re.compile("[0-9a-f]{32}")


def record_request(folder: Path, keys: Iterable[str]) -> None:
    with publish(folder / REQUEST) as file:
        file.write("".join(f"{key}\n" for key in keys).encode())


def read_request(path: Path) -> set[str]:
    listed = path.read_text("utf-8-sig", "replace").split()
    if damaged := [line for line in listed if not _KEY.fullmatch(line)]:
        log.warning("Damaged list of fits, left as it is: %s (%.40r is no key)", path, damaged[0])
    return set(listed).difference(damaged)
