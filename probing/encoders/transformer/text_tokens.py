"""A whole text or a templated chat as the tokens that a model reads, and which of them count."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from probing.core.spec import ANSWER, DIFFERENCE, EVERY_TOKEN, Representation
from probing.corpus.chats import Chat, outline_of
from probing.corpus.passages import passages_in
from probing.corpus.prompts import REPLIER, rivals_of
from probing.encoders.reading import MAX_CHARACTERS, POOLED
from probing.encoders.transformer.model_files import first_line
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.pieces import check_offsets, frame_of, marker_ids, overlapping
from probing.errors import InputError

_TODAY = datetime(2025, 1, 1)  # for templates that state the date, so that a key keeps its vectors
_DATE_CALL = re.compile(r"""strftime_now\s*\(\s*(['"])([^'"]*)\1\s*\)""")
_MARK = "\ue000"  # a private character, to see where the template puts a message


class Tokenized(NamedTuple):
    """One text as the model reads it."""

    ids: list[int]
    text: range  # the positions between the special tokens that were put around it
    pooled: range  # the positions that its vector is made of
    characters: int  # of the whole text, or of the chat in its template


class TextTokenizer:
    """A tokenizer of texts for one way to read them. It needs none of the model's weights."""

    def __init__(self, runner: Runner, wanted: Representation) -> None:
        self._runner, self.wanted = runner, wanted
        self._opening, self._closing = frame_of(runner.tokenizer)
        self._markers = marker_ids(runner.tokenizer)

    def __call__(self, text: str, where: str, limit: int | None = None) -> Tokenized:
        """Return the text's tokens, after a start token if it needs one, and at most `limit`."""
        tokenizer, wanted = self._runner.tokenizer, self.wanted
        # A chat's template writes its special tokens itself, also where the user has applied it.
        if isinstance(text, Chat):
            written = templated(tokenizer, text.messages, wanted.template_options, where)
            framed = False
        else:
            written, framed = text, not (wanted.skips_first and self._opens_itself(text))
        ids = self._encode(written, framed, limit)
        reply = None
        if wanted.of_reply:
            reply = last_reply(tokenizer, text, wanted.template_options, where)

        start = []
        if self._needs_start_token(ids, reply, is_chat=isinstance(text, Chat)):
            start = [self._runner.start_token()]
            ids = start + (self._encode(written, framed, limit - 1) if limit else ids)
        candidates = range(1 if wanted.skips_first else 0, len(ids))
        if not candidates:
            raise InputError(f"{where} has no tokens to read; fill it in or remove it")
        if wanted.pooling == DIFFERENCE and (rivals := rivals_of(text)):
            # A text that is the start of its rival has no such token, and is read at its last.
            at = shared_start([ids, *(self(each, where, limit).ids for each in rivals)])
            at = max(candidates.start, min(at, len(ids) - 1))
            pooled = range(at, at + 1)
        elif reply is None:
            pooled = candidates[POOLED[wanted.pooling][0]]
        else:
            pooled = range(max(reply.start + len(start), candidates.start), reply.stop + len(start))
        before, after = (len(self._opening), len(self._closing)) if framed else (0, 0)
        return Tokenized(ids, range(len(start) + before, len(ids) - after), pooled, len(written))

    def in_passages(self, text: str, where: str) -> list[bool]:
        """Return whether each pooled token lies in a marked passage. Without any, all do."""
        tokenizer, found = self._runner.tokenizer, self(text, where)
        if (outline := outline_of(text)) is None:
            return [True] * len(found.pooled)
        check_offsets(tokenizer, "spans")
        written = text
        if isinstance(text, Chat) and isinstance(outline, Chat):
            options = self.wanted.template_options
            written, outline = (
                templated(tokenizer, c.messages, options, where) for c in (text, outline)
            )
        plain, spans = passages_in(outline)
        if plain != written:
            raise InputError(f"the model's template rewrites the marked passages of {where}")
        pieces = tokenizer(
            plain, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        inside = {
            found.text.start + at
            for own in overlapping(pieces["offset_mapping"], spans)
            for at in own
        }
        if not inside.intersection(found.pooled):
            raise InputError(f"no token that is read of {where} lies in one of its marked passages")
        return [at in inside for at in found.pooled]

    def _opens_itself(self, text: str) -> bool:
        """Return whether the text begins with the start token that the tokenizer would add."""
        if not self._opening:
            return False
        return text.lstrip().startswith(
            self._runner.tokenizer.convert_ids_to_tokens(self._opening[0])
        )

    def _needs_start_token(self, ids: list[int], reply: range | None, *, is_chat: bool) -> bool:
        wanted = self.wanted
        if not wanted.skips_first:
            return wanted.bos and not is_chat and not self._opening
        if ids and ids[0] in self._markers:  # it already starts with a token that is no text
            return False
        if wanted.pooling in (EVERY_TOKEN, ANSWER):  # as `generate` reads it, which adds none
            return len(ids) < 2 or (wanted.bos and not is_chat)
        pooled = range(len(ids))[POOLED[wanted.pooling][0]] if reply is None else reply
        return 0 in pooled or (wanted.bos and not is_chat)

    def _encode(self, text: str, framed: bool, limit: int | None) -> list[int]:
        """Return the text's IDs. A very long text is first cut to the end that truncation keeps."""
        tokenizer = self._runner.tokenizer
        keeps_end = tokenizer.truncation_side == "left"
        ids: list[int] = tokenizer(
            text[-MAX_CHARACTERS:] if keeps_end else text[:MAX_CHARACTERS],
            add_special_tokens=framed,
            truncation=limit is not None,
            max_length=limit,
            verbose=False,
        )["input_ids"]
        return ids


def shared_start(inputs: Sequence[Sequence[int]]) -> int:
    """Return how many tokens all these inputs begin with."""
    differing = (at for at, each in enumerate(zip(*inputs, strict=False)) if len({*each}) > 1)
    return next(differing, min(map(len, inputs)))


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
            **{"add_generation_prompt": messages[-1]["role"] != REPLIER} | given,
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
    replies = [at for at, message in enumerate(messages) if message["role"] == REPLIER]
    if not replies:
        raise InputError(f'pooling=reply needs a message with the role "{REPLIER}" in {where}')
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
