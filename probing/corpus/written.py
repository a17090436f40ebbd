"""A sentence as it was written, with the characters of each of its words."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Self

from probing.errors import InputError

Span = tuple[int, int]  # the first character, and the one after the last

_UNSPACED = (
    *("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "FULLWIDTH", "BOPOMOFO"),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN"),
)


class Written(tuple[str, ...]):
    """The words, with `text` and their `spans` in it. Words of one contraction share a span."""

    text: str
    spans: tuple[Span, ...]

    @classmethod
    def of(cls, words: Iterable[str], text: str, spans: Iterable[Span]) -> Self:
        made = cls(words)
        made.text, made.spans = text, tuple(spans)
        return made


def from_surfaces(words: Sequence[str], surfaces: Sequence[str]) -> Written:
    """Build a sentence from each word's characters and any space that follows them."""
    spans: list[Span] = []
    start = 0
    for surface in surfaces:
        spans.append((start, start + len(surface.removesuffix(" "))) if surface else spans[-1])
        start += len(surface)
    return Written.of(words, "".join(surfaces).removesuffix(" "), spans)


def by_script(words: Sequence[str]) -> Written:
    """Join words by spaces, except beside a script that has none."""
    if "" in words:
        raise InputError(f"{list(words)!r:.80} has an empty word, which cannot be read as written")
    spaces = ["" if is_unspaced(a[-1]) or is_unspaced(b[0]) else " " for a, b in pairwise(words)]
    return _with_spaces(words, spaces)


def if_unspaced(words: Sequence[str]) -> Written | None:
    """Return the sentence as it is written, if a space before each word would misspell it."""
    if "" in words or all(map(str.isascii, words)):
        return None
    if is_mostly_unspaced(words):
        return by_script(words)
    # A Japanese name in an English sentence keeps the spaces around it, but has none inside.
    spaces = ["" if is_unspaced(a[-1]) and is_unspaced(b[0]) else " " for a, b in pairwise(words)]
    return _with_spaces(words, spaces) if "" in spaces else None


def is_mostly_unspaced(words: Sequence[str]) -> bool:
    """Return whether half of the words that have letters are in a script without spaces."""
    if all(map(str.isascii, words)):
        return False
    letters = (next(filter(str.isalpha, word), "") for word in words)
    unspaced = [is_unspaced(letter) for letter in letters if letter]
    return any(unspaced) and 2 * sum(unspaced) >= len(unspaced)


def _with_spaces(words: Sequence[str], spaces: Sequence[str]) -> Written:
    return from_surfaces(words, [a + b for a, b in zip(words, [*spaces, " "], strict=False)])


def in_text(words: Sequence[str], text: object, where: str) -> Written:
    """Find the words in their text, which must hold nothing else but white space."""
    if not isinstance(text, str):
        raise InputError(f"{where} is written as {text!r:.80}, which is not a text")
    spans, end = [], 0
    for word in words:
        start = text.find(word, end) if word else -1
        if start < 0 or text[end:start].strip():
            raise InputError(
                f"{where} has the word {word!r} where its text goes on with {text[end:]!r:.40}"
            )
        end = start + len(word)
        spans.append((start, end))
    if text[end:].strip():
        raise InputError(f"{where} has no word for the end of its text, {text[end:]!r:.40}")
    return Written.of(words, text, spans)


def is_unspaced(character: str) -> bool:
    return unicodedata.name(character, "").startswith(_UNSPACED)
