"""Putting a conversation through a model's own template."""

import json
import re
from datetime import datetime
from typing import Any

from probing.corpus.chats import Chat
from probing.encoders.transformer.model_files import first_line
from probing.encoders.transformer.written_pieces import check_offsets, overlapping
from probing.errors import InputError

_REPLY = "assistant"
_TODAY = datetime(2025, 1, 1)  # for templates that state the date, so that a key keeps its vectors
_DATE_CALL = re.compile(r"""strftime_now\s*\(\s*(['"])([^'"]*)\1\s*\)""")
_MARK = "\ue000"  # a private character, to see where the template puts a message


def templated(tokenizer: Any, messages: list[dict[str, Any]], options: str, where: str) -> str:
    """Render a chat, with the template's own `options` as JSON.

    Unless the model spoke last, the text ends as the model sees it when it is about to reply.
    """
    if not tokenizer.chat_template:
        raise InputError(
            f"{where} is a chat, but this model's tokenizer has no chat template. Use an "
            "instruction-tuned model, or give plain texts"
        )
    try:
        given = json.loads(options or "{}")
        template = tokenizer.get_chat_template(tools=given.get("tools"))
        for name in given:  # Jinja would ignore a misspelt one
            if not re.search(rf"\b{re.escape(name)}\b", template):
                raise ValueError(f"it has no option {name!r}, which template_options sets")
        text: str = tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            chat_template=_at_a_fixed_date(template),
            **{"add_generation_prompt": messages[-1]["role"] != _REPLY} | given,
        )
    except Exception as error:  # a template raises what it likes
        raise InputError(f"the model's template refuses {where}: {first_line(error)}") from None
    return text


def _at_a_fixed_date(template: str) -> str:
    """Write a fixed date into the template, since transformers 5 passes it no function of ours."""
    fixed = _DATE_CALL.sub(lambda call: repr(_TODAY.strftime(call[2])), template)
    if re.search(r"strftime_now\s*\(", fixed):
        raise ValueError(
            "it computes the format of today's date, so its vectors would change daily"
        )
    return fixed


def last_reply(tokenizer: Any, chat: str, options: str, where: str) -> range:
    """Return the pieces of the model's last reply, without the template's marks around it."""
    check_offsets(tokenizer, "pooling=reply")
    messages = chat.messages if isinstance(chat, Chat) else []
    replies = [at for at, message in enumerate(messages) if message["role"] == _REPLY]
    if not replies:
        raise InputError(f'pooling=reply needs a message with the role "{_REPLY}" in {where}')
    marked = [*messages]
    marked[replies[-1]] = messages[replies[-1]] | {"content": _MARK}
    text, outline = (templated(tokenizer, each, options, where) for each in (messages, marked))
    before, *rest = outline.split(_MARK)
    if len(rest) != 1 or not (text.startswith(before) and text[len(before) :].endswith(rest[0])):
        raise InputError(
            f"the model's template rewrites the last reply of {where}, so its pieces cannot be "
            "found. Use pooling=last"
        )
    start, end = len(before), len(text) - len(rest[0])
    if start == end:
        raise InputError(f"the last reply of {where} is empty; fill it in or remove it")
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    return overlapping(found["offset_mapping"], [(start, end)])[0]
