"""A model that the caller has loaded, which is read where it is and left as it was."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from probing.errors import InputError
from probing.torch_state import one_at_a_time

_eager_stance = ExitStack()
_eager_blocks = 0  # of `uncompiled`, that are open in any thread


@dataclass(frozen=True)
class LoadedModel:
    module: Any
    tokenizer: Any

    # No digest of its weights would show the caller's hooks, so its vectors are never cached.
    revision = "loaded"
    base = None
    config_was_translated = False

    def __post_init__(self) -> None:
        if not hasattr(self.module, "named_modules") or not hasattr(self.module, "config"):
            raise InputError(
                "model must be a hub name, a folder or a loaded Hugging Face model, not a "
                f"{type(self.module).__name__}. Of a wrapper, pass the transformers model inside"
            )
        if not hasattr(self.tokenizer, "all_special_ids"):
            raise InputError(
                "a loaded model needs its tokenizer: pass tokenizer=AutoTokenizer.from_pretrained"
                f"(...), not {self.tokenizer!r:.60}"
            )

    @property
    def config(self) -> Any:
        return self.module.config

    @property
    def name(self) -> str:
        return name_of(self.module)

    def unwrapped(self) -> Any:
        return unwrapped(self.module)


def name_of(module: Any) -> str:
    return str(module.config.name_or_path or type(unwrapped(module)).__name__)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Run compiled code eagerly, since it never calls a hook that was added after compiling.

    The setting is global, and threads end their blocks in any order, so the last one restores it.
    """
    import torch

    global _eager_blocks
    with one_at_a_time():
        if not _eager_blocks:
            _eager_stance.enter_context(torch.compiler.set_stance("force_eager"))
        _eager_blocks += 1
    try:
        yield
    finally:
        with one_at_a_time():
            _eager_blocks -= 1
            if not _eager_blocks:
                _eager_stance.close()


def unwrapped(module: Any) -> Any:
    """Return the model inside torch.compile's and peft's wrappers. Its adapters stay in place."""
    module = getattr(module, "_orig_mod", module)
    if hasattr(module, "get_base_model"):
        check_in_place(module.active_peft_config, "model")
        return module.get_base_model()
    return module


def check_in_place(config: Any, name: str) -> None:
    """Refuse an adapter that acts outside the network, by adding tokens or waiting for some."""
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InputError(
            f"{name} has an adapter ({config.peft_type.value}) that changes the input, not only "
            "the weights. Compute its vectors yourself, and pass those"
        )


def has_hooks(model: Any) -> bool:
    """Return whether the model's passes call any hooks, besides those that transformers leaves."""
    from torch.nn.modules import module as everywhere

    tables = [everywhere._global_forward_hooks, everywhere._global_forward_pre_hooks]
    for module in model.modules():
        tables += [module._forward_hooks, module._forward_pre_hooks]
    hooks = [hook for table in tables for hook in [*table.values()]]
    return not all(str(getattr(h, "__module__", "")).startswith("transformers.") for h in hooks)


@contextmanager
def left_as_found(model: Any) -> Iterator[None]:
    """Put the model in eval mode, and then restore each module's attributes, buffers and hooks.

    transformers leaves hooks or wrappers behind when it records states, and some modules keep
    tensors from their last call.
    """
    with one_at_a_time():
        tables = [vars(module) for module in model.modules()]
        tables += [each for table in tables for each in [*table.values()] if isinstance(each, dict)]
        before = [table.copy() for table in tables]
        try:
            for module in model.modules():
                module.training = False
            with uncompiled():
                yield
        finally:
            # A table is never emptied, since a thread of the caller's may be running the model.
            for table, contents in zip(tables, before, strict=True):
                for added in table.keys() - contents.keys():
                    del table[added]
                table.update(contents)
