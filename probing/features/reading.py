"""What the cache needs of an encoder that has been given a corpus."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Words = Sequence[Sequence[str]]  # by sentence
Where = Callable[[int], str]  # names a sentence in an error
Vectors = NDArray[np.float32]  # a table in a cache, or a caller's, may be float16


class Reading(Protocol):
    batches: list[list[int]]  # sentence numbers; each sentence with words is in one batch
    unknown_words: int

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        """For each representation, [words, width]: the words of these sentences, in order."""
        ...
