"""Finding fonts for the scripts that a figure's names are written in.

font_manager lists the fonts, but cannot find one by character. Naming them all as fallbacks would
slow every figure, and draw Last Resort's boxes where a later font has the character.
"""

import logging
from collections.abc import Iterator
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

from probing.findings.text import clipped

log = logging.getLogger(__name__)

USUAL = "DejaVu Sans"  # comes with matplotlib


def fonts_for(text: str) -> tuple[list[str], str]:
    """Return the font families that together draw the text, and the characters that none has."""
    families, missing = [USUAL], {each for each in text if not each.isascii() and each.strip()}
    for family, path in _installed() if missing else ():
        if drawn := missing & _characters(path):
            families.append(family)
            if not (missing := missing - drawn):
                break
    return list(dict.fromkeys(families)), "".join(sorted(missing))


def font_warning(unwritten: str) -> str:
    return (
        f"No font known to matplotlib has {clipped(unwritten, 20)}, so PDF and PNG figures show "
        "boxes there. Install one, and delete matplotlib's font cache."
    )


def warn_of(unwritten: str) -> None:
    if unwritten:
        log.warning("%s", font_warning("".join(sorted(set(unwritten)))))


def _installed() -> Iterator[tuple[str, str]]:
    """Return the regular faces' families and files, sans first. Last Resort has only boxes."""
    faces = [
        face
        for face in font_manager.fontManager.ttflist
        if face.style == "normal" and face.weight in (400, "normal", "regular")
        if not face.name.replace(" ", "").lstrip(".").startswith(("LastResort", "cm"))
    ]
    faces.sort(key=lambda face: (face.name != USUAL, "Sans" not in face.name, face.name))
    return ((face.name, face.fname) for face in faces)


@cache
def _characters(path: str) -> frozenset[str]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # matplotlib's list outlives the fonts that it names
        return frozenset()
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()
