"""Replacing the files of a folder, so that a kill never leaves old ones beside new ones."""

import ctypes
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from probing.errors import InputError

_STAGING = ".probing-report.tmp"
_ABANDONED_SECONDS = 600  # far longer than writing a report's finished bytes takes
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # of Linux's renameat2


def check_creatable(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which these files could not be made. It tries, and leaves no trace."""
    try:
        for wanted in {folder, *((folder / name).parent for name in names)}:
            wanted = wanted.resolve()
            nearest = next(path for path in (wanted, *wanted.parents) if path.exists())
            if not nearest.is_dir():
                raise InputError(f"{nearest} is a file, and a report needs a folder")
            with tempfile.TemporaryDirectory(_STAGING, ".", nearest) as trial:
                (trial / wanted.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:  # the second is for a loop of links
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot write the report in {folder}: {cause}") from None


def replace_files(folder: Path, old: Collection[str], new: Mapping[str, bytes]) -> None:
    """Put the `new` files in place of the `old` ones. Any other file in the folder stays.

    All are written aside first. A folder that holds nothing else is then swapped in one step. In
    any other, all old files leave before a new one comes. The first file of `new` is then there
    whenever another is, and the last only when all are.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    for place in folder.parent, folder:
        _remove_abandoned(place)
    whole = not folder.exists() or _is_swappable(folder, old)
    staging = (folder.parent if whole else folder) / f".{uuid.uuid4().hex}{_STAGING}"
    try:
        for name, content in new.items():
            (staging / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            with (staging / "new" / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not folder.exists():
            (staging / "new").rename(folder)
        elif not (whole and _is_swappable(folder, old) and _swap(staging / "new", folder)):
            _move_each(folder, staging, old, list(new))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _is_swappable(folder: Path, ours: Collection[str]) -> bool:
    """Return whether the folder holds only our files, and can be renamed without harm."""
    in_use = Path.cwd().is_relative_to(folder) or os.path.ismount(folder)
    if in_use or not os.access(folder.parent, os.W_OK):
        return False
    known = {folder / each for name in ours for each in (Path(name), *Path(name).parents)}
    return all(path in known and not path.is_symlink() for path in folder.rglob("*"))


def _swap(new: Path, folder: Path) -> bool:
    """Exchange two folders at once, and return whether the system could. NFS, for one, cannot."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if rename is None:
        return False
    shutil.copymode(folder, new)
    return not rename(_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE)


def _move_each(folder: Path, staging: Path, old: Collection[str], new: list[str]) -> None:
    """Move the old files out and the new ones in. An error or Ctrl-C moves them all back."""
    first, last = new[0], new[-1]
    leaving = sorted(old, key=lambda name: (name != last, name == first))
    moves = [
        (path, staging / str(number))
        for number, path in enumerate(folder / name for name in leaving)
        # The names of old files are read from the folder, and must not lead outside it.
        if path.is_file() and path.resolve().is_relative_to(folder)
    ]
    moves += [(staging / "new" / name, folder / name) for name in new]
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)
        undo.pop_all()


def _remove_abandoned(place: Path) -> None:
    """Remove what killed writers left aside."""
    for path in place.glob(f".{'[0-9a-f]' * 32}{_STAGING}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(path)
