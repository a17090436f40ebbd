"""Tokenizing a sentence as it was written, and finding its words' pieces by their characters."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any

from probing.corpus.written import Span, Written, by_script, if_unspaced
from probing.encoders.encoder_spec import BY_SCRIPT
from probing.encoders.reading import Words
from probing.encoders.transformer.pieces import Pieces, PlainText, SentencePieces, tokenizer_calls
from probing.errors import InputError

log = logging.getLogger(__name__)


class WrittenPieces(PlainText):
    """The pieces of sentences as written. A piece belongs to each word that it overlaps."""

    def __init__(self, tokenizer: Any, sentences: Words) -> None:
        check_offsets(tokenizer, "as_written")
        super().__init__(tokenizer)
        written = [each if isinstance(each, Written) else by_script(each) for each in sentences]
        self._texts = [each.text for each in written]
        self._sentences: list[SentencePieces] = []
        for some in tokenizer_calls(self._texts):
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


class PiecesByScript:
    """The pieces of sentences: as written in a script without spaces, and else word by word."""

    def __init__(self, tokenizer: Any, sentences: Words) -> None:
        self._unspaced = unspaced = [if_unspaced(each) for each in sentences]
        # Both have a place for every sentence, which is empty in one of them.
        self._written = WrittenPieces(tokenizer, [each or () for each in unspaced])
        pairs = zip(sentences, unspaced, strict=True)
        self._spaced = Pieces(tokenizer, [() if written else words for words, written in pairs])
        self.opening, self.closing = self._spaced.opening, self._spaced.closing

    def sentence(self, number: int) -> SentencePieces:
        return (self._written if self._unspaced[number] else self._spaced).sentence(number)

    def by_text(self) -> Iterable[tuple[str, list[int]]]:
        return chain(self._written.by_text(), self._spaced.by_text())

    def unknown_words(self) -> int:
        return self._written.unknown_words() + self._spaced.unknown_words()


def pieces_of(
    tokenizer: Any, sentences: Words, spacing: str
) -> Pieces | WrittenPieces | PiecesByScript:
    """Split the sentences in the way that a representation's `spacing` names."""
    if spacing == BY_SCRIPT:
        return PiecesByScript(tokenizer, sentences)
    return (WrittenPieces if spacing else Pieces)(tokenizer, sentences)


def overlapping(offsets: Sequence[Span], spans: Iterable[Span]) -> list[range]:
    """Return, for each span, the pieces that have a character of it. Offsets never go backwards."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    return [range(bisect_right(ends, start), bisect_left(starts, end)) for start, end in spans]


def check_offsets(tokenizer: Any, option: str) -> None:
    if not tokenizer.is_fast:
        raise InputError(
            f"{option} needs each piece's characters, which {type(tokenizer).__name__} does not "
            "give. Use a model with a fast tokenizer, which has a tokenizer.json"
        )
