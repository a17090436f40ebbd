"""The control function's table: uniform entries with mean 0 and variance 1."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Ints
from probing.core.streams import Stream


@dataclass(frozen=True)
class RandomVectors:
    """A table of random vectors from one stream, in which any row can be drawn again alone."""

    seed: int
    width: int

    def first(self, count: int) -> NDArray[np.float32]:
        generator = Stream.CONTROL_VECTORS.generator(self.seed)
        return _centred(generator.random((count, self.width), dtype=np.float32))

    def rows(self, numbers: Ints) -> NDArray[np.float32]:
        generator, spent = Stream.CONTROL_VECTORS.generator(self.seed), 0
        advance = generator.bit_generator.advance  # type: ignore[attr-defined]
        drawn = np.empty((len(numbers), self.width), np.float32)
        for row, number in zip(drawn, numbers.tolist(), strict=True):
            start, halfway = divmod(number * self.width, 2)  # 64 random bits give two entries
            advance(start - spent)
            if halfway:
                generator.random(dtype=np.float32)
            generator.random(dtype=np.float32, out=row)
            spent = start + (halfway + self.width + 1) // 2
        return _centred(drawn)


def _centred(uniform: NDArray[np.float32]) -> NDArray[np.float32]:
    uniform -= 0.5
    uniform *= math.sqrt(12)  # U(0, 1) has variance 1/12
    return uniform
