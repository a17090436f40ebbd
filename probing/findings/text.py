"""Numbers, lists and users' own text, as words in a sentence."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby
from math import isnan
from typing import Any

from probing.core.measures import MEASURES, LossUnit
from probing.findings.intervals import Estimate
from probing.printable import visible

BLANK = "-"
NAMED = 5  # how many cases a sentence spells out


def number(value: float, digits: int = 3) -> str:
    return BLANK if isnan(value) else f"{value:z,.{digits}f}"


def with_interval(estimate: Estimate, digits: int = 3) -> str:
    if isnan(estimate.low):
        return number(estimate.value, digits)
    value, low, high = (number(x, digits) for x in (estimate.value, estimate.low, estimate.high))
    return f"{value} [{low}, {high}]"


def percent(share: Estimate, digits: int = 0) -> str:
    """Write a share with its interval, as in "34% [27, 41]"."""
    value, low, high = (number(100 * end, digits) for end in (share.value, share.low, share.high))
    return f"{value}% [{low}, {high}]"


def span(found: Iterable[float], digits: int = 3) -> str:
    """Write the range of some numbers, as in "0.1 to 0.9"."""
    ordered = sorted(found)
    return " to ".join(dict.fromkeys(number(x, digits) for x in (ordered[0], ordered[-1])))


def heading(name: str, units: LossUnit) -> str:
    """Name a measure in words, with its unit."""
    measure = MEASURES[name]
    unit = f" ({measure.shown_in(units)})" if measure.unit in ("nats", "bits") else ""
    return f"{measure.title}{unit}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def values(found: Iterable[Any]) -> str:
    return ", ".join(map(str, sorted(set(found))))


def some(cases: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(cases))
    more = f"; and {len(distinct) - NAMED:,} more" if len(distinct) > NAMED else ""
    return "; ".join(distinct[:NAMED]) + more


def joined(words: Iterable[str]) -> str:
    """Join words as in "a, b and c"."""
    distinct = list(dict.fromkeys(words))
    if len(distinct) > NAMED + 1:
        distinct[NAMED:] = [f"{len(distinct) - NAMED:,} more"]
    return " and ".join(filter(None, [", ".join(distinct[:-1]), *distinct[-1:]]))


def runs(keys: Sequence[object]) -> str:
    """Write numbers as in "2, 4-7". Keys that are not all whole numbers are just listed."""
    numbers = sorted(key for key in keys if isinstance(key, int))
    if len(numbers) < len(keys):
        return ", ".join(map(str, keys))
    found = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in found)


def with_ties(best: object, ties: Sequence[object]) -> str:
    return BLANK if best is None else f"{best} (or {runs(ties)})" if ties else str(best)


def layer_runs(keys: Sequence[object]) -> str:
    noun = "layers" if len(keys) > 1 else "layer"
    return f"{noun} {runs(keys)}" if all(isinstance(key, int) for key in keys) else runs(keys)


def capital(sentence: str) -> str:
    """Capitalise a sentence of our own. A model's or a label's name should keep its case."""
    return sentence[:1].upper() + sentence[1:]


def clipped(text: str, most: int) -> str:
    """Shorten a text by its middle, since names that start alike tend to differ at the end."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}...{text[2 - most // 2 :]}"


def lines(found: Iterable[str]) -> str:
    """Join lines for a terminal, escaping the characters that it would act on."""
    return "\n".join(map(visible, filter(None, found)))


def columns_taken(text: str) -> int:
    """Return a text's width in a terminal: two for East Asian characters, none for marks."""
    if text.isascii():
        return len(text)
    spacing = (each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def slug(*parts: str) -> str:
    """Reduce words to plain letters and digits, for a file's name, a link or a LaTeX label."""
    plain = unicodedata.normalize("NFKD", " ".join(parts)).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "_", plain.lower())[:120].strip("_")
