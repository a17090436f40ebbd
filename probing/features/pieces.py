"""Splitting words into a tokenizer's pieces, so that each word has at least one of its own."""

from collections.abc import Iterable
from typing import Any

from probing.errors import InputError

# Tokenizers mark a space in many ways, and several ignore `add_prefix_space`. All of them do the
# right thing for a word in running text, so each word is read after this one.
_ANCHOR = "a"
_WORDS_PER_CALL = 4096


class Pieces:
    """The piece IDs of each distinct word, and the special IDs that go around a sentence."""

    def __init__(self, tokenizer: Any, words: Iterable[str]) -> None:
        self._tokenizer = tokenizer
        self._special = set(tokenizer.all_special_ids)
        self._unknown_id: int | None = tokenizer.unk_token_id
        self._anchor, self._anchor_and_space = self._encode([_ANCHOR, _ANCHOR + " "])

        framed: list[int] = tokenizer(_ANCHOR)["input_ids"]
        start = framed.index(self._anchor[0])
        self.opening, self.closing = framed[:start], framed[start + len(self._anchor) :]

        self.of: dict[str, list[int]] = {}
        distinct = list(dict.fromkeys(words))
        for first in range(0, len(distinct), _WORDS_PER_CALL):
            some = distinct[first : first + _WORDS_PER_CALL]
            encoded = self._encode([f"{_ANCHOR} {word}" for word in some])
            for word, ids in zip(some, encoded, strict=True):
                self.of[word] = self._own_pieces(word, ids)

    def is_unknown(self, word: str) -> bool:
        return self._unknown_id in self.of[word]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        ids: list[list[int]] = self._tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )["input_ids"]
        return ids

    def _own_pieces(self, word: str, ids: list[int]) -> list[int]:
        if ids in (self._anchor, self._anchor_and_space):  # it was erased, like a soft hyphen
            if self._unknown_id is None:
                raise InputError(
                    f"the word {word!r} gives no piece, and this tokenizer has no unknown token "
                    "to stand for it. Replace the word, or use another encoder.name"
                )
            return [self._unknown_id]
        if ids[: len(self._anchor)] != self._anchor:
            raise InputError(
                f"this tokenizer joins the word {word!r} to the word before it, so the word has "
                "no vector of its own. Use another encoder.name"
            )
        return [each for piece in ids[len(self._anchor) :] for each in self._as_text(piece, word)]

    def _as_text(self, piece: int, word: str) -> list[int]:
        """SentencePiece vocabularies match `<s>` even as plain text, so spell such a piece out."""
        if piece not in self._special:
            return [piece]
        if piece == self._unknown_id and word != self._tokenizer.unk_token:
            return [piece]
        characters = list(self._tokenizer.convert_ids_to_tokens(piece))
        spelt: list[int] = self._tokenizer.convert_tokens_to_ids(characters)
        return spelt
