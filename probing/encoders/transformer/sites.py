"""Places in a stack of blocks: reading them without running what lies above, and changing them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from probing.encoders.encoder_spec import HEADS, NEURONS, RESIDUAL
from probing.encoders.transformer.loaded import left_as_found
from probing.encoders.transformer.stack import (
    Batch,
    Stack,
    Watcher,
    by_piece,
    first_tensor,
    forward,
    watching,
)
from probing.errors import InputError
from probing.torch_state import one_at_a_time

# What a block's attention and its MLP compute, before any norm and before the residual is added.
# That is often not the output of the module called `attention`. The first path that exists counts.
_SUBLAYERS = {
    "attention": (
        *("self_attn.o_proj", "self_attn.out_proj", "self_attn.dense", "self_attention.dense"),
        *("attention.output.dense", "attention.dense", "attention.out_lin", "attention.attn.o"),
        *("attention.o_proj", "attn.c_proj", "attn.out_proj", "attn.Wo", "attn.attention.out_proj"),
        *("layer.0.SelfAttention.o", "albert_layers.0.attention.dense"),
    ),
    "mlp": (
        *("mlp.dense_4h_to_h", "ffn.down_proj", "ffn.lin2", "mlp", "block_sparse_moe"),
        *("feed_forward", "output.dense", "fc2", "layer.1.DenseReluDense"),
        "albert_layers.0.ffn_output",
    ),
}
# The modules that read all heads side by side, and an MLP's hidden units after any gate.
_READERS = {
    HEADS: _SUBLAYERS["attention"],
    NEURONS: (
        *("mlp.down_proj", "mlp.dense_4h_to_h", "mlp.c_proj", "mlp.fc2", "mlp.fc_out", "mlp.Wo"),
        *("ffn.down_proj", "ffn.lin2", "output.dense", "fc2", "layer.1.DenseReluDense.wo"),
        *("feed_forward.down_proj", "feed_forward.w2", "feed_forward.value"),
        "albert_layers.0.ffn_output",
    ),
}
_SECOND_MLPS = ("shared_mlp", "residual_mlp", "shared_expert", "mlp_res")
Change = Callable[[Tensor], Tensor]  # gives a new tensor, and leaves the one it is given alone


class Tap(NamedTuple):
    """A place to read: the output of `module` at this layer or, with none, the residual stream."""

    layer: int
    module: nn.Module | None = None
    in_block: bool = True
    before: bool = False  # the module's input is meant, and not its output


class _Enough(Exception):
    """The signal that ends a forward pass which has given all that was asked for."""


def tap_at(stack: Stack, site: str, layer: int, *, final_norm: bool, model: Any) -> Tap:
    if site == RESIDUAL and (final_norm or layer < stack.depth):
        return Tap(layer)
    if site == RESIDUAL:
        _need_blocks(stack, "final_norm=false")
        return Tap(layer, stack.blocks[-1])
    taps = taps_of(stack, site, model)
    if layer not in taps:
        raise InputError(
            f"site={site} is not in layer {layer}, only in {', '.join(map(str, taps))}. "
            "Ask for those layers"
        )
    return taps[layer]


def taps_of(stack: Stack, site: str, model: Any) -> dict[int, Tap]:
    """Return the tap in each layer, for a path inside each block or the full name of one module."""
    inside = [dict(block.named_modules()) for block in stack.blocks]
    paths, before = (_SUBLAYERS | _READERS).get(site, (site,)), site in _READERS
    found = [next((modules[each] for each in paths if each in modules), None) for modules in inside]
    if taps := {n: Tap(n, m, before=before) for n, m in enumerate(found, 1) if m is not None}:
        _need_blocks(stack, f"site={site}")
        if site in ("mlp", NEURONS) and (
            more := [n for each in inside for n in _SECOND_MLPS if n in each]
        ):
            raise InputError(
                f"the blocks of this model have a second MLP, {more[0]}, so site={site} would be "
                "only a part. Give site= the name of one module"
            )
        return taps
    if before:
        kind = (
            "attention heads" if site == HEADS else "single MLP, as a mixture of experts has none"
        )
        raise InputError(
            f"site={site} is not known for {model.config.model_type} models, whose blocks show no "
            f"{kind}. Give site= the name of a module"
        )
    named = _by_full_name(stack, model)
    if site in _SUBLAYERS or site not in named:
        known = [name for name in dict.fromkeys(n for each in inside for n in each) if name]
        near = get_close_matches(site, [*_SUBLAYERS, RESIDUAL, *known, *named], 5, 0.5)
        near = known if site in _SUBLAYERS or not near else near
        raise InputError(
            f"site={site} names no module that is known in this model. Give one of a block's own, "
            f"or a full name, such as: {', '.join(near[:40]) or ', '.join([*named][1:20])}"
        )
    module = named[site]
    owners = [n for n, each in enumerate(inside, 1) if any(m is module for m in each.values())]
    if owners:
        return {n: Tap(n, module) for n in owners}
    layer = 0 if _runs_first(stack, module) else stack.depth
    return {layer: Tap(layer, module, in_block=False)}


def read(stack: Stack, taps: Sequence[Tap], batch: Batch) -> list[Tensor | None]:
    """Return [inputs, longest, width] for each tap, or None where it lacks one vector a piece."""
    plain = [tap for tap in taps if tap.module is None and tap.layer < stack.depth]
    if plain and not stack.blocks:
        found = dict(zip(plain, _from_library(stack, plain, batch), strict=True))
        found |= _by_hooks(stack, set(taps) - set(plain), batch)
    else:
        found = _by_hooks(stack, set(taps), batch)
    return [found.get(tap) for tap in taps]


def _by_hooks(stack: Stack, wanted: set[Tap], batch: Batch) -> dict[Tap, Tensor | None]:
    found: dict[Tap, Tensor | None] = {}
    if not wanted:
        return found
    entered = 0

    def keep(tap: Tap, tensor: Tensor | None, *, time_first: bool) -> None:
        states = by_piece(tensor, batch, time_first=time_first)
        # A copy, since later steps may add to it in place. A module that runs twice is ambiguous.
        found[tap] = None if states is None or tap in found else states.clone()

    def enter_block(tensor: Tensor | None) -> None:
        nonlocal entered
        if Tap(entered) in wanted:
            keep(Tap(entered), tensor, time_first=stack.time_first)
        if len(found) == len(wanted):
            raise _Enough
        entered += 1

    def leave(tap: Tap) -> Watcher:
        def see(tensor: Tensor | None) -> None:
            if entered == tap.layer or not tap.in_block:
                keep(tap, tensor, time_first=stack.time_first and tap.in_block)

        return see

    before: list[tuple[nn.Module, Watcher]] = [
        (block, enter_block) for block in dict.fromkeys(stack.blocks)
    ]
    before += [(tap.module, leave(tap)) for tap in wanted if tap.module is not None and tap.before]
    after = [
        (tap.module, leave(tap)) for tap in wanted if tap.module is not None and not tap.before
    ]
    with watching(before, after), suppress(_Enough):
        output = first_tensor(forward(stack.network, batch))
        if Tap(stack.depth) in wanted:
            found[Tap(stack.depth)] = by_piece(output, batch, time_first=False)
    return found


def _from_library(stack: Stack, taps: Sequence[Tap], batch: Batch) -> list[Tensor | None]:
    output = forward(stack.network, batch, all_states=True)
    states = output.hidden_states or ()
    if len(states) != stack.depth + 1:
        return [None] * len(taps)
    found = [first_tensor(states[tap.layer]) for tap in taps]
    return [
        each if each is not None and each.shape[:-1] == batch.ids.shape else None for each in found
    ]


def _runs_first(stack: Stack, module: nn.Module) -> bool:
    """Return whether the module is done before the first block begins."""
    order: list[nn.Module] = []
    before = [(block, lambda _: order.append(stack.network)) for block in stack.blocks]
    with watching(before, [(module, lambda _: order.append(module))]), left_as_found(stack.network):
        forward(stack.network, stack.trial)
    return bool(stack.blocks) and order[0] is module


def _by_full_name(stack: Stack, model: Any) -> dict[str, nn.Module]:
    """Return the modules by their names with the model's head and without, as users copy either."""
    body = dict(model.base_model.named_modules())
    prefixed = {f"{model.base_model_prefix}.{name}": module for name, module in body.items()}
    return body | prefixed | dict(model.named_modules()) | dict(stack.network.named_modules())


def _need_blocks(stack: Stack, option: str) -> None:
    if not stack.chained:
        raise InputError(
            f"{option} needs a model whose layers are one module each, and those of "
            f"{type(stack.network).__name__} are not. Give site= the full name of a module"
        )


def editable(stack: Stack, tap: Tap) -> Tap:
    """Return the tap's place as the input of a block, or the input or output of a module."""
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

    def at_module(_: nn.Module, *given: Any) -> Any:
        at_tap = this_pass.entered == tap.layer or not tap.in_block
        return _changed(given[-1], change) if at_tap and applies() else None

    # Hooks come and go between other threads' turns, which put a model's hooks back as they were.
    hooks = ExitStack()
    try:
        with one_at_a_time():
            for block in dict.fromkeys(stack.blocks):
                hooks.enter_context(block.register_forward_pre_hook(enter, with_kwargs=True))
            if tap.module is not None:
                own = tap.module
                register = (
                    own.register_forward_pre_hook if tap.before else own.register_forward_hook
                )
                hooks.enter_context(register(at_module))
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
