"""Running a transformer over whole texts, tokenized just as `tokenizer(text)` does."""

import logging
from collections.abc import Iterator, Sequence

import torch

from probing.corpus.chats import Chat
from probing.errors import InputError
from probing.features.chat_pieces import last_reply, templated
from probing.features.pieces import frame_of
from probing.features.reading import POOLED, Input, Vectors, Where, Words
from probing.features.runner import Runner

log = logging.getLogger(__name__)


class TextReading:
    def __init__(self, runner: Runner, words: Words, where: Where) -> None:
        self._runner = runner
        tokenizer, texts = runner.tokenizer, [text for (text,) in words]
        opening, closing = frame_of(tokenizer)
        self._start = runner.start_token(opening)
        frame = len(self._start + opening), len(closing)
        self._frames = [(0, 0) if isinstance(text, Chat) else frame for text in texts]
        self._ids = [self._tokenize(text, where(at)) for at, text in enumerate(texts)]
        if [] in self._ids:
            at = self._ids.index([])
            raise InputError(f"{where(at)} has no tokens; fill it in or remove it")
        self._replies: list[range] | None = None
        if runner.wanted.pooling == "reply":
            self._replies = [last_reply(tokenizer, t, where(at)) for at, t in enumerate(texts)]
        runner.load(zip(texts, self._ids, strict=True))
        if runner.limit:
            self._fit_to(runner.limit, texts, where)
        unknown = tokenizer.unk_token_id
        is_own = unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id)
        self.unknown_words = sum(unknown in ids for ids in self._ids) if is_own else 0
        self.batches = runner.batches(list(map(len, self._ids)))

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        spans = [slice(each.start, each.stop) for each in map(self._pooled, batch)]
        return [
            torch.cat([self._pool(row[s].float()) for row, s in zip(states, spans, strict=True)])
            .cpu()
            .numpy()
            for states in self._runner.states([self._ids[at] for at in batch])
        ]

    def pooled_ids(self, sentence: int) -> list[list[int]]:
        return [[self._ids[sentence][at] for at in self._pooled(sentence)]]

    def inputs(self, batch: Sequence[int]) -> Iterator[Input]:
        for row, at in enumerate(batch):
            ids, (before, after), pooled = self._ids[at], self._frames[at], self._pooled(at)
            text = range(before, len(ids) - after)
            yield Input(ids, list(pooled), [row] * len(pooled), text, text)

    def _pool(self, tokens: torch.Tensor) -> torch.Tensor:
        if self._runner.wanted.by_token:
            return tokens
        return (torch.amax if self._runner.wanted.pooling == "max" else torch.mean)(tokens, 0)[None]

    def _pooled(self, at: int) -> range:
        """Of the text's tokens, the special ones included."""
        if self._replies:
            return self._replies[at]
        return range(len(self._ids[at]))[POOLED[self._runner.wanted.pooling][0]]

    def _tokenize(self, text: str, where: str, limit: int | None = None) -> list[int]:
        """A chat's template writes its special tokens itself."""
        tokenizer, is_chat = self._runner.tokenizer, isinstance(text, Chat)
        start = [] if is_chat else self._start
        ids: list[int] = tokenizer(
            templated(tokenizer, text.messages, where) if isinstance(text, Chat) else text,
            add_special_tokens=not is_chat,
            truncation=limit is not None,
            max_length=limit and limit - len(start),
            verbose=False,
        )["input_ids"]
        return start + ids

    def _fit_to(self, limit: int, texts: Sequence[str], where: Where) -> None:
        long = [at for at, ids in enumerate(self._ids) if len(ids) > limit]
        if not long:
            return
        wanted = self._runner.wanted
        if not wanted.truncate or self._replies:
            way_out = "" if self._replies else ", or set truncate to let the tokenizer cut them"
            raise InputError(
                f"{len(long):,} text(s) are longer than the {limit:,} tokens that {wanted.encoder} "
                f"reads, such as {where(long[0])} with {len(self._ids[long[0]]):,}. Shorten "
                f"them{way_out}"
            )
        log.warning("%d text(s) are cut to the %d tokens of %s", len(long), limit, wanted.encoder)
        for at in long:
            self._ids[at] = self._tokenize(texts[at], where(at), limit)
