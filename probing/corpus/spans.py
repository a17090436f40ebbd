"""A text with one or two labelled spans, given by character offsets or by marks."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

from probing.corpus.written import Span, is_unspaced
from probing.errors import InputError

_MARK = re.compile(r"<([^<>/]+)>")
# By how many values a row has: the spans, and the values of each.
_LAYOUTS = {2: (1, 2), 3: (1, 3), 4: (2, 2), 6: (2, 3)}


class Spanned(str):
    """Tables and the search for repeats see the text with its spans in brackets."""

    text: str
    spans: tuple[Span, ...]

    @classmethod
    def of(cls, text: str, spans: Sequence[Span]) -> Self:
        brackets = ("[]",) if len(spans) == 1 else (("[1: ", "]"), ("[2: ", "]"))
        pairs = zip(spans, brackets, strict=True)
        marks = [(span[side], 1 - side, pair[side]) for span, pair in pairs for side in (0, 1)]
        shown = text
        for at, _, mark in sorted(marks, reverse=True):
            shown = shown[:at] + mark + shown[at:]
        made = cls(shown)
        made.text, made.spans = text, tuple(spans)
        return made

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    @property
    def cuts_a_word(self) -> bool:
        around = (self.text[at - 1 : at + 1] for span in self.spans for at in span if at)
        return any(len(two) == 2 and two.isalnum() and not is_unspaced(two[0]) for two in around)


def marks_in(spans: Any) -> list[str] | None:
    """Return the names of marks such as <e1>, if `spans` is one or two of those."""
    given = [spans] if isinstance(spans, str) else spans
    if not isinstance(given, list | tuple) or not 1 <= len(given) <= 2:
        return None
    found = [_MARK.fullmatch(each) if isinstance(each, str) else None for each in given]
    return [each[1] for each in found if each] if all(found) else None


def by_marks(text: str, names: Sequence[str]) -> Spanned:
    """Take the named marks out of a text, and return it with the spans that they enclosed."""
    tags = [f"<{slash}{name}>" for name in names for slash in ("", "/")]
    for tag in tags:
        if text.count(tag) != 1:
            raise InputError(f"the text has {tag} {text.count(tag)} times, and needs it once")
    pattern = re.compile("|".join(map(re.escape, tags)))
    ends = [len(pattern.sub("", text[: text.index(tag)])) for tag in tags]
    return _checked(pattern.sub("", text), list(zip(ends[::2], ends[1::2], strict=True)))


def by_offsets(text: str, given: Any) -> Spanned:
    """Return a text with one or two spans, each given as (start, end) or (start, end, words)."""
    values = _flat(given)
    if len(values) not in _LAYOUTS:
        raise InputError(f"{given!r:.60} is not one or two spans, each as (start, end)")
    count, size = _LAYOUTS[len(values)]
    parts = [values[at * size : (at + 1) * size] for at in range(count)]
    found = _checked(text, [(_offset(start), _offset(end)) for start, end, *_ in parts])
    for (start, end, *stated), words in zip(parts, found.words, strict=True):
        if stated and str(stated[0]).strip() != words.strip():
            raise InputError(
                f"characters {start} to {end} are {words!r:.60}, not {stated[0]!r:.60}. Offsets "
                "count characters from 0, and the end is not included"
            )
    return found


def cut_share(texts: Sequence[str]) -> float:
    """Return the share of rows with a span that starts or ends inside a word."""
    cut = [text.cuts_a_word for text in texts if isinstance(text, Spanned)]
    return sum(cut) / len(cut) if cut else 0.0


def _checked(text: str, spans: Sequence[Span]) -> Spanned:
    for start, end in spans:
        if not 0 <= start < end <= len(text):
            raise InputError(
                f"the span {start} to {end} is empty or outside its text of {len(text)} characters"
            )
        if text[start:end].isspace():
            raise InputError(f"the span {start} to {end} holds only white space")
    # A space at either end would bring in the piece of the next word.
    inner = (re.search(r"\S(.*\S)?", text[start:end], re.S) for start, end in spans)
    pairs = zip(spans, filter(None, inner), strict=True)
    return Spanned.of(text, [(start + m.start(), start + m.end()) for (start, _), m in pairs])


def _flat(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        [v for each in value for v in _flat(each)] if isinstance(value, list | tuple) else [value]
    )


def _offset(value: Any) -> int:
    if isinstance(value, str) and re.fullmatch(r"\s*\d{1,15}([.,]0*)?\s*", value, re.ASCII):
        return int(re.split("[.,]", value)[0])
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return int(float(value))
    raise InputError(f"the offset {value!r:.40} is not a whole number")
