"""Finding out whether a model reads a tree of prefixes as it reads each input alone."""

import inspect
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from probing.encoders.transformer.configs import is_decoder, text_config
from probing.encoders.transformer.loaded import has_hooks
from probing.encoders.transformer.opening import OpenModel, Runner
from probing.encoders.transformer.prefixes import Tree, as_batch, tree_cost
from probing.encoders.transformer.sites import Tap

log = logging.getLogger(__name__)

DECOYS = 8  # the fewest pieces of other inputs in a trial's tree
_TRUNK, _SHORT = 4, 8  # pieces before the decoys, and in the input of the small trial
_LARGEST_TREE = 4096  # its mask takes 64 MB
_FLOAT32_ROUNDING = 1e-5  # relative to a vector's norm
_OBEYS_MASKS = ("eager", "sdpa")  # flash attention takes only lengths
# Config keys for a length beyond which attention is cut off, or positions are scaled.
_LENGTH_KEY = re.compile(
    r"window(_size)?$|attention_chunk_size|max_position_embeddings|floor_scale|index_topk"
)


def largest_tree(runner: Runner) -> int:
    """Return how many pieces a tree may have, or 0 where trees are not to be tried."""
    opened = runner.opened
    config = text_config(opened.model.config)
    if not (
        is_decoder(opened.model.config)
        and opened.stack.ignores_padding
        and "position_ids" in inspect.signature(opened.network.forward).parameters
        and getattr(config, "_attn_implementation", None) in _OBEYS_MASKS
        and not has_hooks(opened.network)  # a hook may take each row for one input
    ):
        return 0
    numbers = list(_positive_numbers(config.to_dict()))
    if any("capacity" in key for key, _ in numbers):  # a full expert drops pieces of other inputs
        return 0
    stated = [int(value) for key, value in numbers if _LENGTH_KEY.search(key)]
    largest = min(_LARGEST_TREE, runner.limit or _LARGEST_TREE, *stated)
    return largest if largest >= _SHORT + DECOYS else 0


def trial_cost(longest: int, size: int) -> float:
    """Return about what `reads_trees` costs, in the units of `tree_cost`."""
    return float(tree_cost(size) + tree_cost(longest) + 3 * (_SHORT + DECOYS))


def reads_trees(runner: Runner, longest: Sequence[int], size: int) -> bool:
    """Return whether the runner's sites give the same states in a tree as in a plain pass.

    The trial has the `longest` input and the `size` of the largest tree that are to be read, so it
    also meets the limits that the config does not state.
    """
    opened, taps = runner.opened, runner.taps
    text = list(islice(cycle(longest), max(len(longest), _SHORT)))
    decoys = list(islice(cycle(text[::-1]), max(size - len(text), DECOYS)))
    try:
        return _agrees(opened, taps, text[:_SHORT], decoys[:DECOYS], [0, _TRUNK]) and _agrees(
            opened, taps, text, decoys, [_TRUNK]
        )
    except Exception as error:  # a model raises what it likes at a mask that it does not know
        log.debug("%s cannot read a tree of prefixes: %r", opened.source.name, error)
        return False


def _agrees(
    opened: OpenModel, taps: Sequence[Tap], text: list[int], decoys: list[int], trunks: list[int]
) -> bool:
    """Compare the text alone with trees in which decoys follow its first `trunks` pieces."""

    def in_trees(others: list[int]) -> list[Tensor]:
        trees = [_with_decoys(text, others, trunk) for trunk in trunks]
        batch, places = as_batch(trees, opened.dtype, opened.device)
        rows = torch.from_numpy(np.stack(places))
        return [each.flatten(0, 1)[rows] for each in _present(opened.read(taps, batch))]

    found = in_trees(decoys)
    rounding = max(_FLOAT32_ROUNDING, 4 * torch.finfo(opened.dtype).eps)
    # The trunk is read alone too, since no state may depend on what follows it, or on how much.
    for length in (_TRUNK, len(text)):
        alone = _present(opened.read(taps, opened.batch([text[:length]])))
        if not _close([each[:, :length] for each in found], alone, rounding):
            return False
    # Half precision would hide a small leak between branches. But it rounds alike in trees of one
    # shape, so other decoys must change nothing.
    return rounding == _FLOAT32_ROUNDING or _close(
        in_trees([text[0]] * len(decoys)), found, _FLOAT32_ROUNDING
    )


def _with_decoys(text: list[int], decoys: list[int], trunk: int) -> Tree:
    """Return a tree in which the text's trunk has a leaf for each decoy, and then its own rest."""
    size, leaves = len(text) + len(decoys), trunk + np.arange(len(decoys))
    path = np.delete(np.arange(size), leaves)
    positions, ends = np.full(size, trunk), np.arange(size) + 1
    positions[path], ends[path] = np.arange(len(text)), size
    return Tree(np.array([*text[:trunk], *decoys, *text[trunk:]]), positions, ends, [path])


def _present(found: list[Tensor | None]) -> list[Tensor]:
    if len(states := [each for each in found if each is not None]) < len(found):
        raise ValueError("a site does not give one vector for each piece")
    return states


def _close(ours: Sequence[Tensor], theirs: Sequence[Tensor], rounding: float) -> bool:
    """Return whether each site's relative errors are within `rounding`, or twice it at worst."""
    for one, other in zip(ours, theirs, strict=True):
        norms = other.float().norm(dim=-1).clamp(min=torch.finfo(torch.float32).tiny)
        errors = (one.float() - other.float()).norm(dim=-1) / norms
        if not (errors.mean() <= rounding and errors.max() <= 2 * rounding):  # also if NaN
            return False
    return True


def _positive_numbers(value: Any, key: str = "") -> Iterator[tuple[str, float]]:
    """Yield each positive number of a nested config with its own key."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _positive_numbers(inner, str(name))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _positive_numbers(inner, key)
    elif type(value) in (int, float) and 0 < value < np.inf:
        yield key, value
