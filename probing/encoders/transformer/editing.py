"""Changing the states at one place of a stack while its model runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from probing.encoders.transformer.loaded import left_as_found
from probing.encoders.transformer.sites import Tap
from probing.encoders.transformer.stack import Stack, first_tensor, forward, watching
from probing.errors import InputError
from probing.torch_state import one_at_a_time

Change = Callable[[Tensor], Tensor]  # gives a new tensor, and leaves the one it is given alone


def editable(stack: Stack, tap: Tap) -> Tap:
    """Return the tap's place as the input of a block or the output of a module."""
    if not stack.chained:
        raise InputError(
            f"the layers of {type(stack.network).__name__} are not one module each, so they cannot "
            "be changed as it runs. Choose another model"
        )
    if tap != Tap(stack.depth):
        return tap
    # Not the network's own output, since a pooler inside it would read the unchanged states.
    given: list[tuple[nn.Module, Tensor]] = []

    def note(module: nn.Module, tensor: Tensor | None) -> None:
        if tensor is not None:
            given.append((module, tensor.flatten().clone()))

    after = [(each, partial(note, each)) for each in stack.network.modules()]
    with watching([], after), left_as_found(stack.network):
        output = first_tensor(forward(stack.network, stack.trial))
    assert output is not None
    last = next(module for module, each in given if each.cpu().equal(output.flatten().cpu()))
    return Tap(stack.depth, last, in_block=last in set(stack.blocks[-1].modules()))


def adding(step: Tensor) -> Change:
    def change(states: Tensor) -> Tensor:
        if states.shape[-1] != len(step):
            raise InputError(
                f"the probe reads {len(step)} features, but this place in the model has "
                f"{states.shape[-1]}. Steer the model that it was trained on"
            )
        return states + step.to(states.dtype).to(states.device)

    return change


@contextmanager
def edited(
    stack: Stack, tap: Tap, change: Change, *, also_here: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """Change the states at an `editable` tap, in every pass of this thread until the block ends.

    Another thread's pass is changed too if `also_here`, called in that thread, says so.
    """
    thread, this_pass = threading.get_ident(), _Pass()

    def applies() -> bool:
        return threading.get_ident() == thread or also_here()

    def enter(block: nn.Module, arguments: Any, named: Any = None) -> Any:
        if stack.blocks.count(block) > 1:
            this_pass.entered = this_pass.entered % stack.depth + 1
        else:
            this_pass.entered = stack.blocks.index(block) + 1
        # torch passes no `named` to a hook that another thread is just adding or removing.
        if tap != Tap(this_pass.entered - 1) or named is None or not applies():
            return None
        if arguments:
            return _changed(arguments, change), named
        return arguments, _changed(named, change)

    def leave(_: nn.Module, __: Any, output: Any) -> Any:
        at_tap = this_pass.entered == tap.layer or not tap.in_block
        return _changed(output, change) if at_tap and applies() else None

    # Hooks come and go between other threads' turns, which put a model's hooks back as they were.
    hooks = ExitStack()
    try:
        with one_at_a_time():
            for block in dict.fromkeys(stack.blocks):
                hooks.enter_context(block.register_forward_pre_hook(enter, with_kwargs=True))
            if tap.module is not None:
                hooks.enter_context(tap.module.register_forward_hook(leave))
        yield
    finally:
        with one_at_a_time():
            hooks.close()


class _Pass(threading.local):
    """The progress of each thread's forward pass."""

    entered = 0  # blocks


def _changed(value: Any, change: Change) -> Any:
    """Return the value with its `first_tensor` changed."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        named = type(value) is dict and "hidden_states" in value  # a model's output lists all there
        key = "hidden_states" if named else next(iter(value))
        value[key] = _changed(value[key], change)
        return value
    items = [_changed(value[0], change), *value[1:]]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)
