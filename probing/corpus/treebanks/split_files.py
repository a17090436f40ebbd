"""Telling from their names which files of a folder make each split."""

import logging
import re
from pathlib import Path

from probing.core.spec import SPLITS, Split
from probing.errors import InputError

# CoNLL-2002 and 2003 call dev and test `testa` and `testb`.
_SPLIT_NAME = re.compile(
    r"(?P<before>.*)(?<![a-z])"
    r"(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el(?:opment)?)?|val(?:id(?:ation)?)?|testa)"
    r"|(?P<test>test(?:ing|b)?))"
    r"(?![a-z])(?P<after>.*)"
)
# One letter or a number, so that train-en and train-fr, or train-v1 and train-v2, are not joined.
_PART = re.compile(r"(?:\d+|(?:[-_.](?:part[-_]?)?(?:[a-z]|\d+))+)(?P<suffix>\.\w+)?")
_RELEASED_PART = re.compile(r"-[a-z]{1,2}(?:-\d+)?(?P<suffix>\.conllu)")

log = logging.getLogger(__name__)


def find_splits(source: Path, suffix: str | tuple[str, ...]) -> dict[Split, list[Path]]:
    """Return the files of each split that `source` has, among those whose names end in `suffix`.

    A lone file that names no split is taken as train, for `corpus.split` to divide.
    """
    if source.is_file():
        return {"train": [source]}
    try:
        entries = sorted(path for path in source.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot open the folder {source}: {error.strerror}") from None
    files = [path for path in entries if not path.is_dir() and path.name.lower().endswith(suffix)]
    if not files:
        held = ", ".join(path.name for path in entries[:8]) or "nothing"
        way_out = ""
        if suffix == ".conllu":
            way_out = "; for files with a word on each line, use corpus=columns"
        kind = suffix if isinstance(suffix, str) else " or ".join(suffix)
        raise InputError(f"{source} has no {kind or 'corpus'} files; it holds {held}{way_out}")
    names = {path: name for path in files if (name := _SPLIT_NAME.fullmatch(path.name.lower()))}
    if not names and len(files) == 1:
        return {"train": files}
    if not names:
        raise InputError(
            f"no file in {source} has train, dev or test in its name: "
            f"{', '.join(path.name for path in files[:8])}. Rename them, or point lang.path "
            "at one file and set corpus.split=true"
        )
    if skipped := [path.name for path in files if path not in names]:
        log.warning("Not read, as they name no split: %s in %s", ", ".join(skipped), source)
    found = {split: {path: name for path, name in names.items() if name[split]} for split in SPLITS}
    return {split: _order_parts(split, parts) for split, parts in found.items() if parts}


def _order_parts(split: Split, names: dict[Path, re.Match[str]]) -> list[Path]:
    """Return a split's files in order, and refuse several that are not plainly its parts."""
    if len(names) == 1:
        return list(names)
    shapes = set()
    for name in names.values():
        part = _PART.fullmatch(name["after"])
        if name["before"].endswith("-ud-"):
            part = part or _RELEASED_PART.fullmatch(name["after"])
        shapes.add(part and (name["before"], part["suffix"]))
    if len(shapes) > 1 or None in shapes:
        raise InputError(
            f"several files in {next(iter(names)).parent} could be the {split} split: "
            f"{', '.join(path.name for path in names)}. Keep one, or name them as its parts "
            f"({split}-a and {split}-b, or {split}-1 and {split}-2)"
        )
    parts = sorted(names, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(9), path.name))
    log.info("The %s split is %s", split, " + ".join(path.name for path in parts))
    return parts
