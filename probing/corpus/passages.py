"""Texts and chats with marked passages, on whose tokens a probe of tokens is trained.

A text is read without its marks. Its `outline` is a copy with a private character at each end of a
passage, which shows where the passages lie even after a chat's template has been applied.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from probing.corpus.cells import cells, is_missing
from probing.corpus.chats import Chat, is_chat
from probing.corpus.spans import by_offsets, marks_in
from probing.corpus.written import Span
from probing.errors import InputError

_OPENS, _CLOSES = "\ue001", "\ue002"
_PASSAGE = re.compile(f"{_OPENS}([^{_OPENS}{_CLOSES}]*){_CLOSES}")


class Outlined(str):
    """A plain text with passages."""

    outline: str


def passages_in(outline: str) -> tuple[str, list[Span]]:
    """Return an outline's text, and the characters of each of its passages."""
    found = enumerate(_PASSAGE.finditer(outline))
    spans = [(each.start() - 2 * at, each.end() - 2 * at - 2) for at, each in found]
    return _PASSAGE.sub(r"\1", outline), spans


def with_passages(texts: Sequence[Any], spans: Any) -> list[Any]:
    """Attach passages to texts, from named marks or each row's offsets. A row may have none."""
    marks, found = marks_in(spans), list(texts)
    offsets = [None] * len(texts) if marks else cells("spans", spans, len(texts), wide=True)
    for row, text in enumerate(texts):
        try:
            if marks and (isinstance(text, Chat) or is_chat(text)):
                found[row] = _chat_by_marks(getattr(text, "messages", text), marks)
            elif marks and isinstance(text, str):
                found[row] = _outlined(text, _by_marks(text, marks))
            elif not (is_missing(offsets[row]) or offsets[row] in ([], ())):
                found[row] = _outlined(text, _by_offsets(text, offsets[row]))
        except InputError as error:
            raise InputError(f"spans, row {row}: {error}") from None
    return found


def _outlined(text: str, outline: str) -> str:
    if outline == text:
        return text
    made = Outlined(passages_in(outline)[0])
    made.outline = outline
    return made


def _chat_by_marks(messages: Any, marks: Sequence[str]) -> Chat:
    given = Chat.of(messages, "the chat")
    outlines = [each | {"content": _by_marks(each["content"], marks)} for each in given.messages]
    if outlines == given.messages:
        return given
    made = Chat.of([m | {"content": passages_in(m["content"])[0]} for m in outlines], "the chat")
    made.outline = Chat.of(outlines, "the chat")
    return made


def _by_marks(text: str, marks: Sequence[str]) -> str:
    for name in marks:
        text = text.replace(f"<{name}>", _OPENS).replace(f"</{name}>", _CLOSES)
    if {_OPENS, _CLOSES} & {*passages_in(text)[0]}:
        raise InputError(f"each <{marks[0]}> needs its </{marks[0]}> before the next one")
    # A space at either end would bring in the piece of the next word.
    return _PASSAGE.sub(lambda found: re.sub(r"(?s)\S(.*\S)?", _enclosed, found[1]), text)


def _enclosed(found: re.Match[str]) -> str:
    return f"{_OPENS}{found[0]}{_CLOSES}"


def _by_offsets(text: Any, given: Any) -> str:
    if not isinstance(text, str) or isinstance(text, Chat):
        raise InputError('offsets lie in plain texts. In a chat, use marks such as spans="<lie>"')
    pairs = np.array(given, dtype=object)
    if pairs.ndim not in (1, 2) or pairs.shape[-1] != 2:
        raise InputError(f"{given!r:.60} is neither (start, end) nor a list of those")
    outline, later = text, len(text)
    spans = (by_offsets(text, list(pair)).spans[0] for pair in pairs.reshape(-1, 2))
    for start, end in sorted(spans, reverse=True):
        if end > later:
            raise InputError(f"the spans {given!r:.60} overlap")
        outline = f"{outline[:start]}{_OPENS}{outline[start:end]}{_CLOSES}{outline[end:]}"
        later = start
    return outline
