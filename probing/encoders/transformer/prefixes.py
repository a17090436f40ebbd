"""Trees of inputs, in which a decoder reads each shared prefix once.

A decoder's state at a piece depends only on the pieces up to it. So inputs that begin alike can lie
in one sequence, where each piece has its position in its own input and sees only its ancestors.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from probing.core.examples import Ints
from probing.encoders.transformer.stack import Batch

# The length at which masked attention costs as much as the rest of a block that is 700 wide.
_ATTENTION_DOUBLES = 4096
_WORTH_A_TREE = 0.9  # the most that it may cost, as a share of reading its inputs one by one
_LEAST_FILLED = 0.9  # of a row, so that padding does not use up what was saved


class Tree(NamedTuple):
    """N pieces in depth-first order, so that the descendants of each come right after it."""

    ids: Ints  # [N]
    positions: Ints  # [N], in the inputs that have the piece
    ends: Ints  # [N], one past the piece's last descendant
    paths: list[Ints]  # for each input, where its pieces are among the N

    @classmethod
    def of(cls, inputs: Sequence[Sequence[int]]) -> "Tree":
        """Join each input to the one before it. Sorted inputs share the most."""
        ids: list[int] = []
        positions: list[int] = []
        paths, path = [], np.arange(0)
        for each, shared in zip(inputs, shared_lengths(inputs).tolist(), strict=True):
            path = np.concatenate([path[:shared], len(ids) + np.arange(len(each) - shared)])
            paths.append(path)
            ids += each[shared:]
            positions += range(shared, len(each))
        ends = np.zeros(len(ids), np.int64)
        for path in paths:
            ends[path] = np.maximum(ends[path], path[-1] + 1)
        return cls(np.array(ids), np.array(positions), ends, paths)


class Bounds(NamedTuple):
    """The most that one forward pass may hold."""

    tree: int  # pieces in one tree
    pieces: int  # in all trees, unless there is only one
    inputs: int
    vectors: int  # that its inputs give in one layer, unless there is only one input


class Group(NamedTuple):
    """The inputs of one tree."""

    numbers: list[int]
    size: int  # the tree's pieces
    vectors: int
    saving: float  # in the units of `tree_cost`


def shared_lengths(inputs: Sequence[Sequence[int]]) -> Ints:
    """Return how many leading pieces each input has in common with the one before it."""
    found = np.zeros(len(inputs), np.int64)
    for at, (one, other) in enumerate(pairwise(inputs), 1):
        unequal = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
        found[at] = next(unequal, min(len(one), len(other)))
    return found


def tree_cost(size: Any) -> Any:
    """Return the work of reading a tree, where a piece of a short input costs 1."""
    return size * (1 + size / _ATTENTION_DOUBLES)


def groups_of(
    inputs: dict[int, list[int]], vectors: Sequence[int], bounds: Bounds
) -> Iterator[Group]:
    """Cut the sorted inputs into trees, and yield those that save work. Both go by number."""
    order = sorted(inputs, key=inputs.__getitem__)
    lengths = np.array([len(inputs[each]) for each in order], np.int64)
    shared = np.append(shared_lengths([inputs[each] for each in order]), 0)
    new_before = np.append(0, np.cumsum(lengths - shared[:-1]))
    vectors_before = np.cumsum([0, *(vectors[each] for each in order)])
    alone = lengths * (1 + lengths / (2 * _ATTENTION_DOUBLES))  # causal attention skips half
    start = 0
    while start < len(order):
        stops = np.arange(start + 1, min(start + bounds.inputs, len(order)) + 1)
        new = new_before[stops] - new_before[start]
        sizes, given = shared[start] + new, vectors_before[stops] - vectors_before[start]
        room = min(bounds.tree, max(bounds.pieces, 2 * lengths[start]))
        fitting = max(1, int(((sizes <= room) & (given <= bounds.vectors)).sum()))
        # A long tree pays for attention, and a cut for the prefix that the next tree reads again.
        waste = (tree_cost(sizes) - sizes + shared[stops]) / np.maximum(new, 1)
        best = fitting - 1 - int(waste[:fitting][::-1].argmin())  # the last of equals
        stop, size = int(stops[best]), int(sizes[best])
        cost, plain = tree_cost(size), alone[start:stop].sum()
        if cost <= _WORTH_A_TREE * plain:
            yield Group(order[start:stop], size, int(given[best]), float(plain - cost))
        start = stop


def batches_of(groups: Sequence[Group], bounds: Bounds) -> list[list[Group]]:
    """Batch trees of like size, largest first so that a lack of memory shows early."""

    def fits(batch: list[Group]) -> bool:
        return (
            batch[-1].size >= _LEAST_FILLED * batch[0].size
            and len(batch) * batch[0].size <= bounds.pieces
            and sum(len(each.numbers) for each in batch) <= bounds.inputs
            and sum(each.vectors for each in batch) <= bounds.vectors
        )

    batches: list[list[Group]] = []
    for group in sorted(groups, key=lambda each: -each.size):
        if not batches or not fits([*batches[-1], group]):
            batches.append([])
        batches[-1].append(group)
    return batches


def as_batch(
    trees: Sequence[Tree], dtype: torch.dtype, device: torch.device
) -> tuple[Batch, list[Ints]]:
    """Return the trees as a batch, and where each input's pieces are once it is flattened."""
    size = max(len(tree.ids) for tree in trees)
    # Padding repeats a real piece, and sees only itself: a row that sees nothing gives NaN.
    table = np.empty((3, len(trees), size), np.int64)
    table[0], table[1], table[2] = trees[0].ids[0], 0, np.arange(size) + 1
    for row, tree in enumerate(trees):
        table[:, row, : len(tree.ids)] = tree.ids, tree.positions, tree.ends
    ids, positions, ends = torch.from_numpy(table).to(device)
    key = torch.arange(size, device=device)
    hidden = (key[:, None] < key) | (key[:, None] >= ends[:, None, None])  # [trees, 1, query, key]
    mask = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
    places = [row * size + path for row, tree in enumerate(trees) for path in tree.paths]
    return Batch(ids, mask, positions), places
