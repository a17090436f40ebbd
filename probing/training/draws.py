"""Every random draw but the initial weights: the controls and the order of the examples."""

import math

import numpy as np
from numpy.typing import NDArray

from probing.corpus.examples import Examples, Ints
from probing.spec import Unit

# One stream a purpose, so that equal seeds do not tie one draw to another.
_ORDER, _LABELS, _VECTORS, _SENTENCES = 1, 2, 3, 4

CODE_BLOCK_ENDS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)  # % of the sentences


def epoch_order(size: int, seed: int, epoch: int) -> Ints:
    return np.random.default_rng([_ORDER, seed, epoch]).permutation(size)


def form_labels(examples: Examples, seed: int) -> Ints:
    """A label for each word form, drawn from the training labels' distribution."""
    counts = examples.label_counts("train")
    generator = np.random.default_rng([_LABELS, seed])
    forms = int(examples.word_forms().max()) + 1
    return generator.choice(len(counts), forms, p=counts / counts.sum())


def control_labels(examples: Examples, unit: Unit, seed: int) -> Ints:
    """[N]: the control task's labels, for all three splits."""
    if unit == "type":
        return form_labels(examples, seed)[examples.example_forms()]
    generator = np.random.default_rng([_LABELS, seed])
    return generator.integers(len(examples.classes), size=len(examples.labels))


def control_vectors(
    examples: Examples, unit: Unit, seed: int, width: int
) -> tuple[NDArray[np.float32], Ints]:
    """The control function: a table of random vectors, and each example's rows in it."""
    rows = examples.word_forms()[examples.rows] if unit == "type" else examples.rows
    generator = np.random.default_rng([_VECTORS, seed])
    table = generator.random((rows.max() + 1, width), dtype=np.float32)
    table -= 0.5
    table *= math.sqrt(12)  # U(0, 1) has variance 1/12
    return table, rows


def code_blocks(examples: Examples, seed: int) -> list[Ints]:
    """The training examples in the non-empty blocks of the online code, whole sentences each."""
    train = np.arange(len(examples.labels))[examples.splits["train"]]
    _, sentence = np.unique(examples.sentences[train], return_inverse=True)
    count = int(sentence.max()) + 1
    place = np.random.default_rng([_SENTENCES, seed]).permutation(count)[sentence]
    ends = [count * round(100 * percent) // 10_000 for percent in CODE_BLOCK_ENDS]
    block = np.searchsorted(ends, place, side="right")
    return [train[block == number] for number in np.unique(block)]
