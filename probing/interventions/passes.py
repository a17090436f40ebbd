"""Following the forward passes of a caller's model: what they read, and when sequences end.

`generate` gives no sign of itself to a hook. So while a model is followed, two of its methods are
wrapped: the one that prepares each pass, which still has the padding mask, and the one that lists
the stopping criteria, which see every new token and say which sequences have ended.
"""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import StoppingCriteriaList

from probing.encoders.transformer.loaded import unwrapped
from probing.errors import InputError
from probing.torch_state import has_turn, one_at_a_time

ONE_AT_A_TIME = (
    "a monitor follows generate only while it adds one token at a time to each sequence. Use "
    "greedy search or sampling, without num_beams, guidance_scale, an assistant or prompt lookup"
)
_CACHES = "past_key_values", "cache", "cache_params", "state"


class Pass(NamedTuple):
    """What the model is about to read."""

    ids: Tensor  # [batch, tokens]; -1 where it was given embeddings
    real: Tensor  # of the same shape: False for padding
    generating: bool  # whether `generate` runs it
    continues: bool  # whether a cache holds earlier tokens


class Follower(Protocol):
    """What is told of a model's passes. Each call comes from the thread that runs the model."""

    def begin_generating(self) -> None: ...

    def before(self, reading: Pass) -> None: ...

    def after(self) -> None: ...

    def stepped(self, sequences: Tensor) -> None:
        """Note that `generate` has added a token to these sequences."""

    def ended(self, done: list[bool]) -> None: ...


class _Following:
    """The hooks and wrappers on one model, which all its followers share."""

    def __init__(self, model: Any, given: Any) -> None:
        self.followers: list[Follower] = []
        self.undo, self._thread = ExitStack(), threading.local()
        self._names = [*inspect.signature(model.forward).parameters]
        # peft's wrapper calls the model's `forward` itself, which runs none of the model's hooks.
        for module in {model: None, given: None}:
            self.undo.enter_context(
                module.register_forward_pre_hook(self._before, with_kwargs=True)
            )
            self.undo.enter_context(module.register_forward_hook(self._after))
        if hasattr(model, "generate"):
            self._wrap(model, "prepare_inputs_for_generation", self._prepare)
            self._wrap(model, "_get_stopping_criteria", self._criteria)

    def _wrap(self, model: Any, name: str, wrapper: Callable[..., Any]) -> None:
        method = getattr(model, name)
        if name in vars(model):
            self.undo.callback(setattr, model, name, method)
        else:
            self.undo.callback(delattr, model, name)
        setattr(
            model, name, wraps(method)(lambda *given, **named: wrapper(method, *given, **named))
        )

    def _prepare(self, method: Callable[..., Any], *given: Any, **named: Any) -> Any:
        self._thread.prepared = [named.get("attention_mask")]
        return method(*given, **named)

    def _criteria(self, method: Callable[..., Any], *given: Any, **named: Any) -> Any:
        criteria = method(*given, **named)
        if has_turn():  # a call of ours, which is not the caller's generating
            return criteria
        config = given[0] if given else named["generation_config"]
        guided = config.guidance_scale not in (None, 1)
        if (config.num_beams or 1) > 1 or guided or config.prompt_lookup_num_tokens:
            raise InputError(ONE_AT_A_TIME)
        for follower in self.followers:
            follower.begin_generating()
        return _Reporting(criteria, [*self.followers])

    def _before(self, _: Any, arguments: Any, named: Any = None) -> None:
        prepared = vars(self._thread).pop("prepared", None)
        if has_turn() or named is None:
            return
        given = dict(zip(self._names, arguments, strict=False)) | named
        if (ids := given.get("input_ids")) is None:
            if (embeddings := given.get("inputs_embeds")) is None:
                return
            ids = torch.full(embeddings.shape[:2], -1)
        ids, mask = ids.reshape(-1, ids.shape[-1]), (prepared or [given.get("attention_mask")])[0]
        if mask is not None and getattr(mask, "ndim", None) != 2:
            raise InputError(
                "a monitor finds padding by a mask [batch, tokens], not by a larger one"
            )
        real = (
            torch.ones_like(ids, dtype=torch.bool)
            if mask is None
            else mask[:, -ids.shape[1] :] != 0
        )
        continues = not prepared and any(_holds_tokens(given.get(name)) for name in _CACHES)
        for follower in self.followers:
            follower.before(Pass(ids, real, bool(prepared), continues))

    def _after(self, *_: Any) -> None:
        for follower in () if has_turn() else self.followers:
            follower.after()


class _Reporting(StoppingCriteriaList):  # type: ignore[misc]
    """The criteria of one call of `generate`, which also tell the followers of each step."""

    def __init__(self, criteria: Any, followers: list[Follower]) -> None:
        super().__init__(criteria)
        self._followers, self._done = followers, list[bool]()
        # Without a token that ends a sequence, there is no padding, and all go on to the end.
        self._pads = any(hasattr(each, "eos_token_id") for each in criteria)

    def __call__(self, input_ids: Tensor, scores: Any, **named: Any) -> Tensor:
        for follower in self._followers:
            follower.stepped(input_ids)
        done: Tensor = super().__call__(input_ids, scores, **named)
        earlier = self._done or [False] * len(done)
        self._done = [old or new for old, new in zip(earlier, done.tolist(), strict=True)]
        for follower in self._followers if self._pads or all(self._done) else ():
            follower.ended(self._done)
        return done


def _holds_tokens(cache: Any) -> bool:
    return cache is not None and (
        not hasattr(cache, "get_seq_length") or cache.get_seq_length() > 0
    )


_followed: "WeakKeyDictionary[Any, _Following]" = WeakKeyDictionary()


@contextmanager
def following(given: Any, follower: Follower) -> Iterator[None]:
    """Tell the follower of every pass of a loaded model, in any thread, until the block ends."""
    model = unwrapped(given)
    with one_at_a_time():
        if model not in _followed:
            _followed[model] = _Following(model, given)
        shared = _followed[model]
        shared.followers = [*shared.followers, follower]  # a new list, as a pass may be under way
    try:
        yield
    finally:
        with one_at_a_time():
            shared.followers = [each for each in shared.followers if each is not follower]
            if not shared.followers:
                _followed.pop(model).undo.close()
