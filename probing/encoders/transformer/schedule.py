"""Dividing inputs into batches, of trees where they share prefixes, and reading those batches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from probing.core.examples import Ints
from probing.encoders.transformer.opening import Runner
from probing.encoders.transformer.prefix_check import DECOYS, largest_tree, reads_trees, trial_cost
from probing.encoders.transformer.prefixes import (
    Bounds,
    Group,
    Tree,
    as_batch,
    batches_of,
    groups_of,
)

_MOST_INPUTS = 1024
_MOST_VECTORS = 4096  # a shared piece is read once, but each input that has it gets a copy


class States(NamedTuple):
    """What a model made of a batch."""

    by_site: list[Tensor]  # [pieces, width] for each representation
    places: list[Ints]  # for each input, the rows of its pieces


class Schedule:
    """The batches of a corpus. The same inputs give the same ones, so an extraction can resume.

    Input i has `lengths[i]` pieces and gives `vectors[i]` vectors. `ids_of(i)` returns its pieces,
    or None if it is not read in one go.
    """

    def __init__(
        self, runner: Runner, lengths: Sequence[int], vectors: Sequence[int],
        ids_of: Callable[[int], list[int] | None],
    ) -> None:  # fmt: skip
        self._runner = runner
        self._inputs: dict[int, list[int]] = {}
        pieces, largest = runner.batch_pieces, largest_tree(runner)
        bounds = Bounds(
            largest, pieces, runner.batch_size or _MOST_INPUTS, max(pieces, _MOST_VECTORS)
        )
        for number, length in enumerate(lengths):
            if 0 < length <= largest - DECOYS and (ids := ids_of(number)):
                self._inputs[number] = ids
        groups = list(groups_of(self._inputs, vectors, bounds))
        trees = batches_of(groups, bounds) if groups and self._pass_trial(groups) else []
        self._trees = {batch[0].numbers[0]: batch for batch in trees}  # by their first input
        packed = [[number for group in batch for number in group.numbers] for batch in trees]
        taken = {number for batch in packed for number in batch}
        rest = [0 if number in taken else length for number, length in enumerate(lengths)]
        self.batches = runner.batches(rest) + packed

    def has_trees(self, batch: Sequence[int]) -> bool:
        return len(batch) > 1 and batch[0] in self._trees

    def read_trees(self, batch: Sequence[int]) -> States:
        """Read one of `batches` that `has_trees`."""
        opened, groups = self._runner.opened, self._trees[batch[0]]
        trees = [Tree.of([self._inputs[number] for number in each.numbers]) for each in groups]
        packed, places = as_batch(trees, opened.dtype, opened.device)
        return States([each.flatten(0, 1) for each in self._runner.read(packed)], places)

    def read_padded(self, inputs: Sequence[list[int]]) -> States:
        """Read each input in a row of its own."""
        longest = max(map(len, inputs))
        places = [row * longest + np.arange(len(ids)) for row, ids in enumerate(inputs)]
        return States([each.flatten(0, 1) for each in self._runner.states(inputs)], places)

    def _pass_trial(self, groups: Sequence[Group]) -> bool:
        """Try the model out, unless the trees would save too little to pay for that."""
        longest = max((self._inputs[n] for group in groups for n in group.numbers), key=len)
        size, saving = max(each.size for each in groups), sum(each.saving for each in groups)
        runner, (length, pieces) = self._runner, self._runner.passed_trees
        if len(longest) <= length and size <= pieces:
            return True
        pays = saving > 2 * trial_cost(len(longest), size)
        if passes := pays and reads_trees(runner, longest, size):
            runner.passed_trees = len(longest), size
        return passes
