"""Running a transformer over whole texts and templated chats, and pooling their tokens."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from probing.core.spec import POSITION
from probing.corpus.chats import Chat
from probing.encoders.reading import MAX_CHARACTERS, Input, Vectors, Where, Words
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.schedule import Schedule
from probing.encoders.transformer.text_tokens import TextTokenizer, Tokenized
from probing.errors import InputError

log = logging.getLogger(__name__)


class TextReading:
    def __init__(self, runner: Runner, words: Words, where: Where) -> None:
        self._runner, self._where = runner, where
        tokenizer, wanted, texts = runner.tokenizer, runner.wanted, [text for (text,) in words]
        tokenize = TextTokenizer(runner, wanted)
        if wanted.template_options and not any(isinstance(text, Chat) for text in texts):
            log.warning("template_options is for chats, and none of these texts is one")
        self._texts = [tokenize(text, where(at)) for at, text in enumerate(texts)]
        runner.load(zip(texts, (each.ids for each in self._texts), strict=True))
        self._texts = fitted_to_window(runner, tokenize, texts, self._texts, where)
        self._positions = [at for at in runner.positions if isinstance(at, int)]
        self._check_positions()
        self.unknown_words = unknown_among(tokenizer, self._texts)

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

    def _check_positions(self) -> None:
        shortest = min(range(len(self._texts)), key=lambda at: len(self._texts[at].text))
        count = len(self._texts[shortest].text)
        for position in (at for at in self._positions if not -count <= at < count):
            raise InputError(
                f"position {position} lies outside the {count} tokens of {self._where(shortest)}"
            )


def fitted_to_window(
    runner: Runner,
    tokenize: TextTokenizer,
    texts: Sequence[str],
    found: list[Tokenized],
    where: Where,
) -> list[Tokenized]:
    """Return the texts' tokens, cut to the loaded model's window if that is allowed."""
    wanted, limit = tokenize.wanted, runner.limit
    long = [at for at, each in enumerate(found) if limit and len(each.ids) > limit]
    for at in sorted(set(range(len(texts))).difference(long)):
        if (characters := found[at].characters) > MAX_CHARACTERS:
            raise InputError(
                f"{where(at)} has {characters:,} characters, and the limit is "
                f"{MAX_CHARACTERS:,}. That many do not fill a window of {wanted.encoder}, so "
                "truncate cannot cut it. Shorten it"
            )
    if not long:
        return found
    by_reply = wanted.of_reply
    if not wanted.truncate or by_reply:
        way_out = "" if by_reply else ", or set truncate to let the tokenizer cut them"
        raise InputError(
            f"{len(long):,} text(s) are longer than the {limit:,} tokens that {wanted.encoder} "
            f"reads, such as {where(long[0])} with {len(found[long[0]].ids):,}. Shorten "
            f"them{way_out}"
        )
    log.warning("%d text(s) are cut to the %d tokens of %s", len(long), limit, wanted.encoder)
    for at in long:
        found[at] = tokenize(texts[at], where(at), limit)
    return found


def unknown_among(tokenizer: Any, texts: Sequence[Tokenized]) -> int:
    """Return how many texts have a piece that the tokenizer does not know."""
    unknown = tokenizer.unk_token_id
    is_own = unknown not in (tokenizer.bos_token_id, tokenizer.eos_token_id)
    return sum(unknown in each.ids for each in texts) if is_own else 0
