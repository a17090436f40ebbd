"""Vectors that are not pooled: a run of tokens for each word, span or text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np

from probing.core.examples import Ints
from probing.encoders.reading import Vectors


@dataclass(frozen=True, eq=False)
class Tokens:
    """The token vectors of N rows, in one or two runs each. They stay in place, as in the cache."""

    vectors: Vectors  # [T, width]
    pieces: Sequence[str]  # [T]
    starts: Ints  # [N, runs]
    counts: Ints  # [N, runs]

    @classmethod
    def of(cls, vectors: Vectors, pieces: Sequence[Sequence[str]]) -> Self:
        counts = np.array([*map(len, pieces)], np.int64)[:, None]
        return cls(vectors, [*chain.from_iterable(pieces)], counts.cumsum(0) - counts, counts)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints) -> Self:
        """Select rows. Indices of shape [n, 2] join two runs into each row."""
        starts, counts = (each[rows].reshape(len(rows), -1) for each in (self.starts, self.counts))
        return replace(self, starts=starts, counts=counts)

    def last(self) -> Vectors:
        """Return [N, width]: the last vector of each row's first run."""
        return self.vectors[self.starts[:, 0] + self.counts[:, 0] - 1]


Held = Vectors | Tokens


def concatenated(parts: Sequence[tuple[Held, Ints]]) -> Held:
    """Copy the chosen rows of each part into one table."""
    taken = [held[rows] for held, rows in parts]
    if not (runs := [each for each in taken if isinstance(each, Tokens)]):
        return np.concatenate([np.asarray(each) for each in taken])
    words = [
        (own, slice(start, start + count))
        for own in runs
        for start, count in zip(own.starts[:, 0], own.counts[:, 0], strict=True)
    ]
    vectors = np.concatenate([own.vectors[run] for own, run in words])
    return Tokens.of(vectors, [own.pieces[run] for own, run in words])
