"""The checksums of downloaded files, kept beside them as `sha256sum` writes them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from probing.errors import InputError
from probing.files import publish

_LIST = ".sha256sums"


def record_checksums(folder: Path, names: Iterable[str]) -> None:
    with publish(folder / _LIST) as file:
        file.write("".join(f"{_checksum(folder / name)}  {name}\n" for name in names).encode())


def check_checksums(folder: Path, key: str) -> None:
    """Refuse downloaded files that changed. `key` is the setting for the user's own files."""
    listed = folder / _LIST  # the first release kept none
    for line in listed.read_text("utf-8", "replace").splitlines() if listed.exists() else []:
        checksum, _, name = line.partition("  ")
        if not (path := folder / name).is_file() or _checksum(path) != checksum:
            raise InputError(
                f"{path} is not as it was downloaded. Delete {folder} to fetch it again or, if you "
                f"changed it yourself, name it in {key}"
            )


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
