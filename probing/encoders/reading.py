"""The interface between extraction and an encoder that has been given a corpus."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from probing.core.spec import ANSWER, DIFFERENCE, EVERY_TOKEN, REPLY_TOKENS

Words = Sequence[Sequence[str]]  # by sentence
Where = Callable[[int], str]  # names a sentence in an error
Vectors = NDArray[np.float32]  # a table in a cache, or a caller's, may be float16

# Of a text or a sentence. A tokenizer needs some hundred bytes for each, and aborts without them.
MAX_CHARACTERS = 1_000_000

# Which pieces each part of a vector is pooled over. The parts are joined.
POOLED = {
    **{name: (slice(None),) for name in ("mean", "max", "reply", "tokens", "position")},
    **{name: (slice(None),) for name in (EVERY_TOKEN, REPLY_TOKENS, DIFFERENCE, ANSWER)},
    "first": (slice(1),),
    "last": (slice(-1, None),),
    "ends": (slice(1), slice(-1, None)),
}


def parts_of(pooling: str) -> int:
    return len(POOLED[pooling])


class Reading(Protocol):
    unknown_words: int

    @property
    def batches(self) -> list[list[int]]:
        """Return the sentence numbers of each batch. Each sentence with words is in one."""
        ...

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        """Return [words, width] for each representation: these sentences' words, in order."""
        ...


class Input(NamedTuple):
    """Pieces that a model reads at once: a text, a sentence, or a window on a long one."""

    ids: list[int]
    positions: list[int]  # in `ids`, of the pieces to pool
    rows: list[int]  # the word that each of those belongs to; or its part, if it has several
    text: range  # the positions between the special tokens
    kept: range  # those of them that are not mere context for another window


class ModelReading(Reading, Protocol):
    def pooled_ids(self, sentence: int) -> list[list[int]]:
        """Return the IDs of each word's pieces. Unpooled, `vectors` has a row for each piece."""
        ...

    def inputs(self, batch: Sequence[int]) -> Iterable[Input]:
        """Return the model's inputs for these sentences, whose words are numbered from 0."""
        ...
