"""One random stream for each purpose, so that equal seeds do not tie one draw to another."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Stored keys stand for these draws, so a number is never changed or reused."""

    EPOCH_ORDER = 1
    CONTROL_LABELS = 2
    CONTROL_VECTORS = 3
    CODE_ORDER = 4
    BLOCKS = 5
    FOLDS = 6
    ERASED = 7
    PERMUTED = 9  # 8 is retired
    SKETCH = 10
    MEANINGLESS = 11
    ALIGNED = 12
    SITES = 13

    def generator(self, *seeds: int) -> np.random.Generator:
        return np.random.default_rng([self.value, *seeds])
