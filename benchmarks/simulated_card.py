"""A GPU that is not there: torch's rules for devices, enforced on tensors that stay on the CPU.

It finds a tensor that was left on the wrong device. It says nothing of CUDA's kernels, their
rounding, or their speed.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partialmethod
from typing import Any
from unittest import mock
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CARD = torch.device("cuda", 0)
_ANSWERS = {"device": CARD, "is_cpu": False, "is_cuda": True, "get_device": 0}
# These may take tensors of both devices, and their result is where the first is.
_ACROSS = {"copy_", "_foreach_copy_", "view_as", "expand_as", "reshape_as", "new_tensor"}
_ACROSS |= {"_has_compatible_shallow_copy_type", "__set__"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "addmm", "addmm_", "linear", "einsum"}


class CardGenerator(torch.Generator):
    """A generator that was asked for on the card."""


class DeviceRules(TorchFunctionMode):
    """A mode that marks the memory of tensors sent to the card, and refuses what CUDA refuses."""

    def __init__(self) -> None:
        super().__init__()
        self._marked: WeakSet[torch.UntypedStorage] = WeakSet()
        self.calls: Counter[str] = Counter()  # of the functions that ran on the card

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, given: Any = (), named: Any = None
    ) -> Any:
        name, named = getattr(function, "__name__", ""), dict(named or {})
        name = function.__self__.__name__ if name == "__get__" else name
        if name in _ANSWERS and self._holds(given[0]):
            return _ANSWERS[name]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, given, named)
        tensors = [each for each in tree_leaves((given, named)) if isinstance(each, Tensor)]
        if name in ("numpy", "__array__") and self._holds(given[0]):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        on_card = any(map(self._holds, tensors[:1] if name in _ACROSS else tensors))
        if named.get("device") is not None and name != "_parse_to":
            if on_card := _is_card(named["device"]):
                named["device"] = "cpu"
            # `as_tensor` would share its source's memory, where a real transfer copies it.
            if name == "as_tensor" and on_card != self._holds(given[0]):
                return self._placed(function(*given, **named).clone(), on_card)
        elif name not in _ACROSS:
            self._check(name, given, tensors)
        if (drawn := named.get("generator")) and isinstance(drawn, CardGenerator) != on_card:
            raise RuntimeError(f"{name} was given a generator of another device")
        if on_card:
            self.calls[name] += 1
        return self._placed(function(*given, **named), on_card)

    def _holds(self, value: Any) -> bool:
        return isinstance(value, Tensor) and _memory(value) in self._marked

    def _placed(self, result: Any, on_card: bool) -> Any:
        for each in tree_leaves(result) if on_card else ():
            if isinstance(each, Tensor):
                self._marked.add(_memory(each))
        return result

    def _check(self, name: str, given: Any, tensors: list[Tensor]) -> None:
        if name in ("__getitem__", "__setitem__"):
            indices = [each for each in tree_leaves(given[1]) if getattr(each, "ndim", 0)]
            if not self._holds(given[0]) and any(map(self._holds, indices)):
                raise RuntimeError("a tensor on the CPU was given indices on cuda:0")
            # Indices may be on the CPU, and assigning to a slice copies across devices.
            tensors = [each for each in (given[0], *given[2:]) if indices and torch.is_tensor(each)]
        if not any(map(self._holds, tensors)):
            return
        if any(each.ndim and not self._holds(each) for each in tensors):  # a scalar goes anywhere
            raise RuntimeError(f"{name} was given tensors on both cuda:0 and the CPU")
        if name in _PRODUCTS and not tensors[-1].is_floating_point():
            raise RuntimeError(f"CUDA has no {name} for {tensors[-1].dtype}")

    def _move(self, name: str, given: Any, named: dict[str, Any]) -> Tensor:
        tensor, *rest = given
        if name in ("cpu", "cuda"):
            result, on_card = tensor, name == "cuda"
        else:
            places = [each for each in (*rest, *named.values()) if _names_a_device(each)]
            on_card = self._is_there(places[0] if places else tensor)
            rest, named = tree_map(
                lambda each: "cpu" if _names_a_device(each) and _is_card(each) else each,
                (rest, named),
            )
            result = tensor.to(*rest, **named)
        if result is tensor and on_card != self._holds(tensor):
            result = result.clone()
        return self._placed(result, on_card)

    def _is_there(self, place: Any) -> bool:
        return self._holds(place) or _is_card(place)


def _memory(tensor: Tensor) -> torch.UntypedStorage:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside `torch.vmap`
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _names_a_device(value: Any) -> bool:
    return isinstance(value, str | torch.device | Tensor) or type(value) is int


def _is_card(place: Any) -> bool:
    return type(place) is int or (not torch.is_tensor(place) and str(place).startswith("cuda"))


@contextmanager
def simulated_card() -> Iterator[DeviceRules]:
    """Make torch see one card, in this thread and in the work that it gives to thread pools."""
    rules, plain, submit = DeviceRules(), torch.Generator, ThreadPoolExecutor.submit

    def under_rules(work: Callable[..., Any], *given: Any, **named: Any) -> Any:
        with rules:
            return work(*given, **named)

    class Generator(plain):
        def __new__(cls, device: Any = "cpu") -> Any:
            return CardGenerator() if _is_card(device) else plain()

    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_name": "a simulated card",
        "get_device_capability": (7, 0),
        "is_current_stream_capturing": False,
        "mem_get_info": (2**36, 2**36),
        "device": nullcontext(),
        **dict.fromkeys(["set_device", "empty_cache", "synchronize"]),
    }
    functions = {name: mock.Mock(return_value=answer) for name, answer in answers.items()}
    functions["get_rng_state"] = lambda *_: torch.get_rng_state()
    functions["set_rng_state"] = lambda state, *_: torch.set_rng_state(state)
    with (
        mock.patch.multiple(torch.cuda, **functions),
        mock.patch.object(torch, "Generator", Generator),
        mock.patch.object(ThreadPoolExecutor, "submit", partialmethod(submit, under_rules)),
        rules,
    ):
        yield rules
