"""Running the blocks below a change once, for passes over one batch that differ only above them."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import Tensor, nn

from probing.encoders.transformer.loaded import has_hooks, left_as_found
from probing.encoders.transformer.opening import OpenModel
from probing.encoders.transformer.sites import Tap, edited
from probing.encoders.transformer.stack import first_tensor, forward

log = logging.getLogger(__name__)


class LowerBlocks:
    """Blocks that run in the first pass. In later ones, they give what the last of them gave."""

    def __init__(self, blocks: Sequence[nn.Module]) -> None:
        self._blocks = blocks
        self._output: Any = None

    @contextmanager
    def run_once(self) -> Iterator[None]:
        """Surround one pass of this thread."""
        thread, known = threading.get_ident(), self._output is not None

        def stand_in(own: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
            if threading.get_ident() != thread:
                return own(*arguments, **named)
            if not known:
                self._output = own(*arguments, **named)
            return _copy(self._output)  # the next block may add to it in place

        blocks = self._blocks if known else self._blocks[-1:]
        with left_as_found(nn.ModuleList(blocks)):
            for block in blocks:
                block.forward = partial(stand_in, block.forward)
            yield


def blocks_to_skip(opened: OpenModel, tap: Tap) -> Sequence[nn.Module]:
    """Return the blocks below an `editable` tap, or none if skipping them could change the output.

    A block may hand on more than its output, such as keys that later blocks share.
    """
    stack, inside = opened.stack, tap.module is not None and tap.in_block
    blocks = stack.blocks[: tap.layer - 1 if inside else tap.layer]
    if not blocks or len(set(stack.blocks)) < stack.depth or has_hooks(opened.model):
        return ()

    def output(lower: LowerBlocks, *, changed: bool) -> Tensor:
        edit = edited(stack, tap, lambda states: states.flip(-1)) if changed else nullcontext()
        with opened.running(), edit, lower.run_once():
            found = first_tensor(forward(opened.model, stack.trial))
        assert found is not None
        return found

    try:
        output(lower := LowerBlocks(blocks), changed=False)
        same = output(lower, changed=True).equal(output(LowerBlocks(()), changed=True))
    except Exception as error:  # a model raises what it likes when it misses a block's work
        log.debug("%s cannot skip its lower blocks: %r", opened.source.name, error)
        return ()
    return blocks if same else ()


def _copy(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_copy, value))
    return value.clone() if isinstance(value, Tensor) else value
