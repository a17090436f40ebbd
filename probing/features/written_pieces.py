"""Tokenizing a sentence as it was written, and finding its words' pieces by their characters."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from probing.corpus.written import Span, Written, by_script
from probing.errors import InputError
from probing.features.pieces import TEXTS_PER_CALL, PlainText, SentencePieces
from probing.features.reading import Words

log = logging.getLogger(__name__)


class WrittenPieces(PlainText):
    """As `Pieces`. A piece belongs to every word with which it shares a character."""

    def __init__(self, tokenizer: Any, sentences: Words) -> None:
        check_offsets(tokenizer, "as_written")
        super().__init__(tokenizer)
        written = [each if isinstance(each, Written) else by_script(each) for each in sentences]
        self._texts = [each.text for each in written]
        self._sentences: list[SentencePieces] = []
        for first in range(0, len(written), TEXTS_PER_CALL):
            some = slice(first, first + TEXTS_PER_CALL)
            found = self._encode(self._texts[some], return_offsets_mapping=True)
            self._sentences += map(
                self._align, written[some], found["input_ids"], found["offset_mapping"]
            )
        pairs = (pair for each in self._sentences for pair in pairwise(each.words))
        if shared := sum(before.start <= after.start < before.stop for before, after in pairs):
            log.info("As written, %d word(s) or span(s) share a piece with the one before", shared)

    def sentence(self, number: int) -> SentencePieces:
        return self._sentences[number]

    def by_text(self) -> Iterable[tuple[str, list[int]]]:
        return zip(self._texts, (each.ids for each in self._sentences), strict=True)

    def unknown_words(self) -> int:
        own = (ids[word.start : word.stop] for ids, words in self._sentences for word in words)
        return sum(self._unknown_id in pieces for pieces in own)

    def _align(self, sentence: Written, ids: list[int], offsets: list[Span]) -> SentencePieces:
        if not sentence:
            return SentencePieces([], [])
        placed = [
            (span, each)
            for piece, span in zip(ids, offsets, strict=True)
            for each in self._as_text(piece, sentence.text[slice(*span)].strip())
        ]
        found = overlapping([span for span, _ in placed], sentence.spans)
        erased = {
            s: (own.start, w)
            for s, own, w in zip(sentence.spans, found, sentence, strict=True)
            if not own
        }
        for span, (position, word) in sorted(erased.items(), reverse=True):
            placed.insert(position, (span, self._stand_in(word)))
        if erased:
            found = overlapping([span for span, _ in placed], sentence.spans)
        return SentencePieces([piece for _, piece in placed], found)


def overlapping(offsets: Sequence[Span], spans: Iterable[Span]) -> list[range]:
    """For each span, the pieces that have a character of it. Offsets never go backwards."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    return [range(bisect_right(ends, start), bisect_left(starts, end)) for start, end in spans]


def check_offsets(tokenizer: Any, option: str) -> None:
    if not tokenizer.is_fast:
        raise InputError(
            f"{option} needs each piece's characters, which {type(tokenizer).__name__} does not "
            "give. Use a model with a fast tokenizer, which has a tokenizer.json"
        )
