"""The order of the examples: in an epoch, and in the online code."""

import numpy as np

from probing.core.examples import Examples, Ints
from probing.core.streams import Stream

CODE_BLOCK_ENDS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)  # % of the sentences


def epoch_order(size: int, seed: int, epoch: int) -> Ints:
    return Stream.EPOCH_ORDER.generator(seed, epoch).permutation(size)


def code_blocks(examples: Examples, seed: int) -> list[Ints]:
    """Return the training examples of each non-empty online-code block, in whole sentences."""
    train = examples.numbers("train")
    _, sentence = np.unique(examples.sentences[train], return_inverse=True)
    count = int(sentence.max()) + 1
    place = Stream.CODE_ORDER.generator(seed).permutation(count)[sentence]
    ends = [count * round(100 * percent) // 10_000 for percent in CODE_BLOCK_ENDS]
    block = np.searchsorted(ends, place, side="right")
    return [train[block == number] for number in np.unique(block)]
