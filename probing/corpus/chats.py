"""A conversation as a text: it reads plainly, and keeps its messages for the model's template."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from probing.errors import InputError


class Chat(str):
    """Tables, baselines and the search for repeats see one `role: content` line a message."""

    messages: list[dict[str, Any]]
    outline: str | None = None  # the same chat with its passages marked, if it has any

    @classmethod
    def of(cls, messages: Any, where: str) -> Self:
        listed = [dict(each) for each in messages]
        for each in listed:
            if not all(isinstance(each.get(key), str) for key in ("role", "content")):
                raise InputError(
                    f"{where} has the message {each!r:.80}, but each needs a role and a content, "
                    'both text, such as {"role": "user", "content": "Hello"}'
                )
        made = cls("\n".join(f"{each['role']}: {each['content']}" for each in listed))
        made.messages = listed
        return made


def outline_of(text: str) -> str | None:
    """Return the copy of a text or chat that shows its marked passages, if it has any."""
    return getattr(text, "outline", None)


def is_chat(value: object) -> bool:
    """Parquet and pandas give a list of messages as an array."""
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return listed and len(value) > 0 and all(isinstance(each, Mapping) for each in value)  # type: ignore[arg-type, attr-defined]
