"""Running a transformer over whole texts and chats, and pooling their tokens."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from probing.corpus.chats import Chat
from probing.encoders.reading import MAX_CHARACTERS, POOLED, Input, Vectors, Where, Words
from probing.encoders.transformer.chat_pieces import last_reply, templated
from probing.encoders.transformer.pieces import frame_of, marker_ids
from probing.encoders.transformer.runner import Runner
from probing.errors import InputError

log = logging.getLogger(__name__)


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
        unknown = tokenizer.unk_token_id
        is_own = unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.unknown_words = sum(unknown in each.ids for each in self._texts) if is_own else 0
        self.batches = runner.batches([len(each.ids) for each in self._texts])

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        texts = [self._texts[at] for at in batch]
        spans = [slice(each.pooled.start, each.pooled.stop) for each in texts]
        return [
            torch.cat([self._pool(row[s].float()) for row, s in zip(states, spans, strict=True)])
            .cpu()
            .numpy()
            for states in self._runner.states([each.ids for each in texts])
        ]

    def pooled_ids(self, sentence: int) -> list[list[int]]:
        ids, _, pooled, _ = self._texts[sentence]
        return [ids[pooled.start : pooled.stop]]

    def inputs(self, batch: Sequence[int]) -> Iterator[Input]:
        for row, at in enumerate(batch):
            ids, text, pooled, _ = self._texts[at]
            yield Input(ids, list(pooled), [row] * len(pooled), text, text)

    def _pool(self, tokens: torch.Tensor) -> torch.Tensor:
        if self._runner.wanted.by_token:
            return tokens
        return (torch.amax if self._runner.wanted.pooling == "max" else torch.mean)(tokens, 0)[None]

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
