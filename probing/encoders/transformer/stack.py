"""A network as a stack of blocks, found by watching it read a few pieces.

Layer k is what block k + 1 reads, so layer 0 is the embeddings. The last layer is what the network
gives out, after its final norm. Blocks are trusted only if they reproduce the library's own states.
"""

import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Unequal, so that the axes of a tensor can be told apart.
TRIAL_INPUTS, TRIAL_LENGTH = 2, 7
_SHORT_LENGTH = 4

Watcher = Callable[[Tensor | None], None]


class Batch(NamedTuple):
    ids: Tensor  # [inputs, longest], padded on the right, which shifts no position
    mask: Tensor  # of the same shape; for trees of prefixes, added to the attention scores
    positions: Tensor | None = None  # only for trees

    @classmethod
    def of(cls, inputs: Sequence[Sequence[int]], padding: int, device: torch.device) -> "Batch":
        length = max(map(len, inputs))
        ids = [[*each, *[padding] * (length - len(each))] for each in inputs]
        mask = torch.arange(length) < torch.tensor([[len(each)] for each in inputs])
        return cls(torch.tensor(ids, device=device), mask.long().to(device))


class Call(NamedTuple):
    """One call of a block. Where weights are shared, the same module is called for each layer."""

    module: nn.Module
    reads: Tensor | None
    gives: Tensor | None


@dataclass(frozen=True)
class Stack:
    network: Any
    depth: int
    trial: Batch
    blocks: tuple[nn.Module, ...]  # one a layer; none if only the library's states can be read
    chained: bool  # each block's output is the residual stream, as against a part of a block's
    time_first: bool  # between the blocks, tensors are [pieces, inputs, width]
    ignores_padding: bool  # so inputs of different lengths can share a batch


def forward(network: Any, batch: Batch, *, all_states: bool = False) -> Any:
    """Run the network, keeping no cache and no attention weights, whatever its config says."""
    known = inspect.signature(network.forward).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
    usual = {"attention_mask": batch.mask, "output_hidden_states": all_states}
    if batch.positions is not None:
        usual["position_ids"] = batch.positions
    optional = {"use_cache": False, "output_attentions": False, "return_dict": True}
    return network(
        input_ids=batch.ids,
        **{key: value for key, value in usual.items() if takes_any or key in known},
        **{key: value for key, value in optional.items() if key in known},
    )


def first_tensor(value: Any) -> Tensor | None:
    """Return the first tensor of a module's arguments or output, or its `hidden_states`."""
    if isinstance(value, dict):
        value = [value["hidden_states"]] if "hidden_states" in value else list(value.values())
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value if isinstance(value, Tensor) else None


def by_piece(tensor: Tensor | None, batch: Batch, *, time_first: bool = False) -> Tensor | None:
    """Return the tensor as [inputs, longest, width], or None unless it has one vector a piece."""
    inputs, length = batch.ids.shape
    if tensor is None or tensor.ndim < 2 or not tensor.is_floating_point():
        return None
    if tensor.ndim == 2:  # all pieces in one row each
        fits = len(tensor) == inputs * length and not time_first
        return tensor.reshape(inputs, length, -1) if fits else None
    tensor = tensor.transpose(0, 1) if time_first else tensor
    if len(tensor) != inputs or tensor.shape[1] < length:
        return None
    return tensor[:, :length].flatten(2)  # Longformer pads further by itself


@contextmanager
def watching(
    before: Sequence[tuple[nn.Module, Watcher]],
    after: Sequence[tuple[nn.Module, Watcher]],
    *,
    unedited: bool = False,
) -> Iterator[None]:
    """Show each watcher what its module reads (`before`) or gives (`after`) in this thread.

    With `unedited`, an input is seen before other hooks change it, as the library sees it.
    """
    thread = threading.get_ident()
    with ExitStack() as hooks:
        for module, see in before:
            hook = module.register_forward_pre_hook(
                partial(_show_input, thread, see), with_kwargs=True, prepend=unedited
            )
            hooks.enter_context(hook)
        for module, see in after:
            hooks.enter_context(module.register_forward_hook(partial(_show_output, thread, see)))
        yield


@contextmanager
def _other_threads_paused(modules: Sequence[nn.Module]) -> Iterator[None]:
    """Make other threads wait before these modules, as transformers would record their states."""
    thread, ended = threading.get_ident(), threading.Event()

    def pause(*_: Any) -> None:
        if threading.get_ident() != thread:
            ended.wait()

    with ExitStack() as undo:
        undo.callback(ended.set)
        for module in modules:
            undo.enter_context(module.register_forward_pre_hook(pause))
        yield


def find_stack(network: Any, depth: int, trial: Batch, padding: int) -> Stack:
    lists = [each for each in network.modules() if isinstance(each, nn.ModuleList | nn.Sequential)]
    calls: list[list[Call]] = [[] for _ in lists]
    before, after = [], []
    for members, made in zip(lists, calls, strict=True):
        for module in dict.fromkeys(members) if len(members) <= depth else ():
            before.append((module, _on_entry(module, made)))
            after.append((module, _on_exit(made)))
    with watching(before, after, unedited=True), _other_threads_paused([m for m, _ in before]):
        output = forward(network, trial, all_states=True)
    states = getattr(output, "hidden_states", None) or ()
    ignores_padding = _ignores_padding(network, trial, first_tensor(output), padding)
    for made in (each for each in calls if len(each) == depth):
        for time_first in (False, True):
            reads = [by_piece(call.reads, trial, time_first=time_first) for call in made]
            gives = [by_piece(call.gives, trial, time_first=time_first) for call in made]
            chained = _all_same(gives[:-1][-1:], reads[1:][-1:])
            # The library's states start after the first block for Mamba, and SigLIP gives none.
            # It may record the first one after a caller's hook has changed it.
            above = slice(1 if depth > 1 else 0, depth)
            ours = any(_all_same(each[above], states[above]) for each in (reads, gives))
            if ours or (chained and not states and reads[0] is not None):
                blocks = tuple(call.module for call in made)
                if made[0].reads is not None and made[0].reads.ndim == 2:  # a row for each piece
                    ignores_padding &= _keeps_padding(network, blocks[0], trial, padding)
                return Stack(network, depth, trial, blocks, chained, time_first, ignores_padding)
    return Stack(network, depth, trial, (), False, False, ignores_padding)


def _show_input(thread: int, see: Watcher, _: nn.Module, arguments: Any, named: Any = None) -> None:
    # torch passes no `named` to a hook that another thread is just adding or removing.
    if threading.get_ident() == thread:
        see(first_tensor(arguments or named))


def _show_output(thread: int, see: Watcher, _: nn.Module, __: Any, output: Any) -> None:
    if threading.get_ident() == thread:
        see(first_tensor(output))


def _on_entry(module: nn.Module, calls: list[Call]) -> Watcher:
    return lambda tensor: calls.append(Call(module, _copy(tensor), None))


def _on_exit(calls: list[Call]) -> Watcher:
    return lambda tensor: calls.append(calls.pop()._replace(gives=_copy(tensor)))


def _copy(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.clone()  # a block may add to it in place


def _all_same(ours: Sequence[Tensor | None], theirs: Sequence[Any]) -> bool:
    return len(ours) == len(theirs) and all(
        one is not None and isinstance(other, Tensor) and one.cpu().equal(other.cpu())
        for one, other in zip(ours, theirs, strict=True)
    )


def _keeps_padding(network: Any, block: nn.Module, trial: Batch, padding: int) -> bool:
    """Return whether the block reads a row for padding. ModernBERT's do not under flash-attn."""
    inputs = [trial.ids[1, :_SHORT_LENGTH].tolist(), trial.ids[0].tolist()]
    padded = Batch.of(inputs, padding, trial.ids.device)
    seen: list[Tensor | None] = []
    with watching([(block, seen.append)], []):
        forward(network, padded)
    return by_piece(seen[0], padded) is not None


def _ignores_padding(network: Any, trial: Batch, output: Tensor | None, padding: int) -> bool:
    """Return whether padding leaves the output alone."""
    # Convolutions, Fourier transforms and pooling read it, mask or no mask.
    whole, short = trial.ids[0].tolist(), trial.ids[1, :_SHORT_LENGTH].tolist()
    padded, alone = (
        first_tensor(forward(network, Batch.of(inputs, padding, trial.ids.device)))
        for inputs in ([short, whole], [short])
    )
    if padded is None or alone is None:
        return False
    rounding = max(1e-5, 4 * torch.finfo(next(network.parameters()).dtype).eps)
    error = (padded[0, :_SHORT_LENGTH].float() - alone[0].float()).norm(dim=-1)
    return bool((error <= rounding * alone[0].float().norm(dim=-1)).all())
