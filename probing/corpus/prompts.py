"""Texts that a model is asked about: a prompt with an answer after it, and a text's rivals."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from probing.corpus.chats import Chat
from probing.errors import InputError

TEXT, ANSWER = "{text}", "{answer}"  # where a prompt has them
ASKER, REPLIER = "user", "assistant"


class Rival(str):
    """A text of a pair, or one answer to a question, which is read in view of the others."""

    rivals: tuple[str, ...]
    prompt: str | None  # that all of them begin with, if the caller gave it apart

    @classmethod
    def among(cls, texts: Sequence[str], at: int, prompt: str | None) -> str:
        text = texts[at]
        made: Any = Chat.of(text.messages, "a chat") if isinstance(text, Chat) else cls(text)
        made.rivals, made.prompt = (*texts[:at], *texts[at + 1 :]), prompt
        return made  # type: ignore[no-any-return]


def rivals_of(text: str) -> tuple[str, ...]:
    return getattr(text, "rivals", ())


def prompt_of(text: str) -> str | None:
    return getattr(text, "prompt", None)


def identity_of(text: str) -> Any:
    """Return all that a text's vectors depend on, as JSON."""
    own = getattr(text, "messages", text)
    if not rivals_of(text):
        return own
    return [own, [*map(identity_of, rivals_of(text))], identity_of(prompt_of(text) or "")]


def continued(before: str, more: str) -> str:
    """Join two texts with just the space that is missing, as between a question and its answer."""
    if before[-1:].isspace():
        return before + more.lstrip(" ")
    is_word = more[:1].isalnum() or more[:1] in "([\"'"
    spaced = before and more and is_word and unicodedata.east_asian_width(more[0]) != "W"
    return f"{before} {more}" if spaced else before + more


def answered(prompt: str, answer: str) -> str:
    """Return a prompt with its answer: in place of {answer}, after it, or as a chat's reply."""
    if isinstance(answer, Chat):
        raise InputError("after a prompt, an answer is a plain text and not a chat")
    if not isinstance(prompt, Chat):
        before, _, after = prompt.partition(ANSWER)
        return continued(before, answer) + after
    *earlier, last = prompt.messages
    if last["role"] == REPLIER:  # the reply is begun, and the answer goes on with it
        return Chat.of([*earlier, last | {"content": answered(last["content"], answer)}], "a chat")
    return Chat.of([*prompt.messages, {"role": REPLIER, "content": answer.lstrip()}], "a chat")


def asked_about(text: str, prompt: Any) -> str:
    """Return the prompt that asks about a text. Without {text}, the prompt follows the text.

    A prompt is a text or a list of messages. After a chat, a plain one is the user's next words.
    """
    if isinstance(text, Chat):
        *earlier, last = messages = text.messages
        if prompt is None and last["role"] == REPLIER:
            raise InputError("a chat that ends in a reply asks nothing, so give prompt= a question")
        if TEXT in str(prompt):
            raise InputError(f"after a chat, the prompt comes as further words and has no {TEXT}")
        if isinstance(prompt, str) and last["role"] == ASKER:
            messages = [*earlier, last | {"content": continued(last["content"], prompt)}]
        elif prompt is not None:
            asking = [{"role": ASKER, "content": prompt}] if isinstance(prompt, str) else prompt
            messages = [*messages, *asking]
        return Chat.of(messages, "a chat")
    if isinstance(prompt, list):
        if TEXT not in str(prompt):
            raise InputError(f"a prompt of messages needs {TEXT} where each text is to stand")
        return Chat.of(
            [m | {"content": m["content"].replace(TEXT, text)} for m in prompt], "a chat"
        )
    text = text.replace(ANSWER, "{ answer}")  # a user's text is no template
    if prompt is None or TEXT not in prompt:
        return continued(text, prompt or "")
    return str(prompt.replace(TEXT, text))
