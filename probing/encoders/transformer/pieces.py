"""Splitting sentences into a tokenizer's pieces, word by word or as they were written."""

import logging
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from probing.corpus.written import Span, Written, by_script, if_unspaced
from probing.encoders.encoder_spec import BY_SCRIPT
from probing.encoders.reading import MAX_CHARACTERS, Words
from probing.errors import InputError

# Tokenizers mark a space in many ways, and several ignore `add_prefix_space`. All of them do the
# right thing for a word in running text, so each word is read after this one.
_ANCHOR = "a"
_TEXTS_PER_CALL = 4096
log = logging.getLogger(__name__)


class SentencePieces(NamedTuple):
    ids: list[int]
    words: list[range]  # each word's positions in `ids`; never empty


class PlainText:
    """A tokenizer for text in which nothing is a special token."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._special = set(tokenizer.all_special_ids)
        self._unknown_id: int | None = tokenizer.unk_token_id
        self.opening, self.closing = frame_of(tokenizer)

    def _encode(self, texts: list[str], **options: bool) -> Any:
        return self._tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False, **options
        )

    def _stand_in(self, word: str) -> int:
        """Return the piece to use for a word that the tokenizer erases, like a soft hyphen."""
        if self._unknown_id is None:
            raise InputError(
                f"the word {word!r} gives no piece, and this tokenizer has no unknown token "
                "to stand for it. Replace the word, or use another encoder.name"
            )
        return self._unknown_id

    def _as_text(self, piece: int, source: str) -> list[int]:
        """Spell out a special piece, since SentencePiece matches `<s>` even in plain text."""
        if piece not in self._special:
            return [piece]
        if piece == self._unknown_id and source != self._tokenizer.unk_token:
            return [piece]
        characters = list(self._tokenizer.convert_ids_to_tokens(piece))
        spelt: list[int] = self._tokenizer.convert_tokens_to_ids(characters)
        return spelt


class Pieces(PlainText):
    """The pieces of each word as it is read after a space. Each has at least one of its own."""

    def __init__(self, tokenizer: Any, sentences: Words) -> None:
        super().__init__(tokenizer)
        self._sentences = sentences
        self._anchor, self._anchor_and_space = self._encode([_ANCHOR, _ANCHOR + " "])["input_ids"]
        self.of: dict[str, list[int]] = {}
        distinct = list(dict.fromkeys(chain.from_iterable(sentences)))
        for part in tokenizer_calls(distinct):
            some = distinct[part]
            encoded = self._encode([f"{_ANCHOR} {word}" for word in some])["input_ids"]
            for word, ids in zip(some, encoded, strict=True):
                self.of[word] = self._own_pieces(word, ids)

    def sentence(self, number: int) -> SentencePieces:
        pieces = [self.of[word] for word in self._sentences[number]]
        ends = pairwise(accumulate(map(len, pieces), initial=0))
        return SentencePieces(list(chain.from_iterable(pieces)), [range(*each) for each in ends])

    def by_text(self) -> Iterable[tuple[str, list[int]]]:
        return self.of.items()

    def unknown_words(self) -> int:
        words = chain.from_iterable(self._sentences)
        return sum(self._unknown_id in self.of[word] for word in words)

    def _own_pieces(self, word: str, ids: list[int]) -> list[int]:
        if ids in (self._anchor, self._anchor_and_space):
            return [self._stand_in(word)]
        if ids[: len(self._anchor)] != self._anchor:
            raise InputError(
                f"this tokenizer joins the word {word!r} to the word before it, so the word has "
                "no vector of its own. Set encoder.as_written=true, or use another encoder.name"
            )
        return [each for piece in ids[len(self._anchor) :] for each in self._as_text(piece, word)]


def tokenizer_calls(texts: Sequence[str]) -> Iterator[slice]:
    """Divide the texts into runs that are small enough to tokenize at once."""
    start = characters = 0
    for at, text in enumerate(texts):
        is_full = at - start == _TEXTS_PER_CALL or characters + len(text) > MAX_CHARACTERS
        if is_full and at > start:
            yield slice(start, at)
            start, characters = at, 0
        characters += len(text)
    if texts:
        yield slice(start, len(texts))


def marker_ids(tokenizer: Any) -> set[int]:
    """Return the special tokens that stand for no text, such as a template's <|im_start|>."""
    added = {piece for piece, token in tokenizer.added_tokens_decoder.items() if token.special}
    unknown = {tokenizer.unk_token_id} - {tokenizer.bos_token_id, tokenizer.eos_token_id}
    return (added | set(tokenizer.all_special_ids)) - unknown


def frame_of(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the special IDs that the tokenizer puts before a text, and those after it."""
    framed, bare = (tokenizer(_ANCHOR, add_special_tokens=on)["input_ids"] for on in (True, False))
    start = framed.index(bare[0])
    return framed[:start], framed[start + len(bare) :]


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
