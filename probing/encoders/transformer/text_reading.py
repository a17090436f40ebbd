"""Running a transformer over whole texts and templated chats, and pooling their tokens."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from probing.core.spec import POSITION
from probing.corpus.chats import Chat
from probing.encoders.reading import MAX_CHARACTERS, POOLED, Input, Vectors, Where, Words
from probing.encoders.transformer.model_files import first_line
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.pieces import check_offsets, frame_of, marker_ids, overlapping
from probing.encoders.transformer.schedule import Schedule
from probing.errors import InputError

log = logging.getLogger(__name__)
_REPLY = "assistant"
_TODAY = datetime(2025, 1, 1)  # for templates that state the date, so that a key keeps its vectors
_DATE_CALL = re.compile(r"""strftime_now\s*\(\s*(['"])([^'"]*)\1\s*\)""")
_MARK = "\ue000"  # a private character, to see where the template puts a message


class Tokenized(NamedTuple):
    """One text as the model reads it."""

    ids: list[int]
    text: range  # the positions between the special tokens that were put around it
    pooled: range  # the positions that its vector is made of
    characters: int  # of the whole text, or of the chat in its template


class TextReading:
    def __init__(self, runner: Runner, words: Words, where: Where) -> None:
        self._runner, self._where = runner, where
        tokenizer, wanted, texts = runner.tokenizer, runner.wanted, [text for (text,) in words]
        self._opening, self._closing = frame_of(tokenizer)
        self._markers = marker_ids(tokenizer)
        if wanted.template_options and not any(isinstance(text, Chat) for text in texts):
            log.warning("template_options is for chats, and none of these texts is one")
        self._texts = [self._tokenize(text, where(at)) for at, text in enumerate(texts)]
        runner.load(zip(texts, (each.ids for each in self._texts), strict=True))
        self._fit_to_window(texts)
        self._positions = [at for at in runner.positions if isinstance(at, int)]
        self._check_positions()
        unknown = tokenizer.unk_token_id
        is_own = unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.unknown_words = sum(unknown in each.ids for each in self._texts) if is_own else 0

    @property
    def batches(self) -> list[list[int]]:
        return self._schedule.batches

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        texts, schedule = [self._texts[at] for at in batch], self._schedule
        if schedule.has_trees(batch):
            by_site, places = schedule.read_trees(batch)
        else:
            by_site, places = schedule.read_padded([each.ids for each in texts])
        if self._runner.wanted.pooling == POSITION:
            picked = (
                each[[own[text.text[at]] for own, text in zip(places, texts, strict=True)]]
                for each, at in zip(by_site, self._positions, strict=True)
            )
            return [each.float().cpu().numpy() for each in picked]
        pooled = [
            own[each.pooled.start : each.pooled.stop]
            for own, each in zip(places, texts, strict=True)
        ]
        rows, counts = torch.from_numpy(np.concatenate(pooled)), [len(each) for each in pooled]
        return [self._pool(each, rows.to(each.device), counts).cpu().numpy() for each in by_site]

    def pooled_ids(self, sentence: int) -> list[list[int]]:
        ids, _, pooled, _ = self._texts[sentence]
        return [ids[pooled.start : pooled.stop]]

    def inputs(self, batch: Sequence[int]) -> Iterator[Input]:
        for row, at in enumerate(batch):
            ids, text, pooled, _ = self._texts[at]
            yield Input(ids, list(pooled), [row] * len(pooled), text, text)

    @cached_property
    def _schedule(self) -> Schedule:
        texts, by_token = self._texts, self._runner.wanted.by_token
        lengths = [len(each.ids) for each in texts]
        vectors = [len(each.pooled) if by_token else 1 for each in texts]
        return Schedule(self._runner, lengths, vectors, lambda at: texts[at].ids)

    def _pool(self, states: torch.Tensor, rows: torch.Tensor, counts: list[int]) -> torch.Tensor:
        """Pool these rows of the states, of which each text in turn has its count."""
        if self._runner.wanted.by_token or len(rows) == len(counts):
            return states[rows].float()
        pool = torch.amax if self._runner.wanted.pooling == "max" else torch.mean
        return torch.stack(
            [pool(states.index_select(0, own).float(), 0) for own in rows.split(counts)]
        )

    def _tokenize(self, text: str, where: str, limit: int | None = None) -> Tokenized:
        """Return the text's tokens, after a start token if it needs one, and at most `limit`."""
        tokenizer, wanted = self._runner.tokenizer, self._runner.wanted
        # A chat's template writes its special tokens itself, also where the user has applied it.
        if isinstance(text, Chat):
            written = templated(tokenizer, text.messages, wanted.template_options, where)
            framed = False
        else:
            written, framed = text, not (wanted.skips_first and self._opens_itself(text))
        ids = self._encode(written, framed, limit)
        reply = None
        if wanted.pooling == "reply":
            reply = last_reply(tokenizer, text, wanted.template_options, where)

        start = []
        if self._needs_start_token(ids, reply, is_chat=isinstance(text, Chat)):
            start = [self._runner.start_token()]
            ids = start + (self._encode(written, framed, limit - 1) if limit else ids)
        candidates = range(1 if wanted.skips_first else 0, len(ids))
        if not candidates:
            raise InputError(f"{where} has no tokens to read; fill it in or remove it")
        if reply is None:
            pooled = candidates[POOLED[wanted.pooling][0]]
        else:
            pooled = range(max(reply.start + len(start), candidates.start), reply.stop + len(start))
        before, after = (len(self._opening), len(self._closing)) if framed else (0, 0)
        return Tokenized(ids, range(len(start) + before, len(ids) - after), pooled, len(written))

    def _opens_itself(self, text: str) -> bool:
        """Return whether the text begins with the start token that the tokenizer would add."""
        if not self._opening:
            return False
        return text.lstrip().startswith(
            self._runner.tokenizer.convert_ids_to_tokens(self._opening[0])
        )

    def _needs_start_token(self, ids: list[int], reply: range | None, *, is_chat: bool) -> bool:
        wanted = self._runner.wanted
        if not wanted.skips_first:
            return wanted.bos and not is_chat and not self._opening
        if ids and ids[0] in self._markers:  # it already starts with a token that is no text
            return False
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

    def _check_positions(self) -> None:
        shortest = min(range(len(self._texts)), key=lambda at: len(self._texts[at].text))
        count = len(self._texts[shortest].text)
        for position in (at for at in self._positions if not -count <= at < count):
            raise InputError(
                f"position {position} lies outside the {count} tokens of {self._where(shortest)}"
            )

    def _fit_to_window(self, texts: Sequence[str]) -> None:
        wanted, limit, where = self._runner.wanted, self._runner.limit, self._where
        long = [at for at, each in enumerate(self._texts) if limit and len(each.ids) > limit]
        for at in sorted(set(range(len(texts))).difference(long)):
            if (characters := self._texts[at].characters) > MAX_CHARACTERS:
                raise InputError(
                    f"{where(at)} has {characters:,} characters, and the limit is "
                    f"{MAX_CHARACTERS:,}. That many do not fill a window of {wanted.encoder}, so "
                    "truncate cannot cut it. Shorten it"
                )
        if not long:
            return
        by_reply = wanted.pooling == "reply"
        if not wanted.truncate or by_reply:
            way_out = "" if by_reply else ", or set truncate to let the tokenizer cut them"
            raise InputError(
                f"{len(long):,} text(s) are longer than the {limit:,} tokens that {wanted.encoder} "
                f"reads, such as {where(long[0])} with {len(self._texts[long[0]].ids):,}. Shorten "
                f"them{way_out}"
            )
        log.warning("%d text(s) are cut to the %d tokens of %s", len(long), limit, wanted.encoder)
        for at in long:
            self._texts[at] = self._tokenize(texts[at], where(at), limit)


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
