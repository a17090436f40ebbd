"""Applying a peft adapter, such as LoRA: all of it, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from probing.encoders.transformer.model_files import ModelFiles
from probing.errors import InputError

_PEFT_PREFIX = "base_model.model."


@contextmanager
def without_adapter(files: ModelFiles) -> Iterator[ModelFiles]:
    """Yield the base's files alone. transformers would apply the adapter too, skipping misfits."""
    base = files.base or files
    if not any(base.folder.glob("adapter_config.json")):
        yield base
        return
    if base.folder != files.folder:
        raise InputError(
            f"encoder.name={files.source} is an adapter on another adapter. Merge that one into "
            "its base with merge_and_unload, and save it"
        )
    with TemporaryDirectory() as folder:
        for file in base.folder.iterdir():
            if not file.name.startswith("adapter_"):
                Path(folder, file.name).symlink_to(file)
        yield replace(base, folder=Path(folder), local=True)


def apply_adapter(files: ModelFiles, model: Any, *, whole: bool) -> None:
    """Apply the adapter to the model under the heads, whichever head it was trained with."""
    import peft
    import torch

    with files.explained_errors():
        config = peft.PeftConfig.from_pretrained(str(files.folder))
        check_in_place(config, files.source)
        saved = peft.load_peft_weights(str(files.folder), device="cpu")
        weights = {key.removeprefix(_PEFT_PREFIX): value for key, value in saved.items()}
        body, prefix = model.base_model, model.base_model_prefix
        parts = tuple(f"{name}." for name, _ in body.named_children())
        if any(key.startswith(f"{prefix}.") for key in weights):  # as its config's patterns may
            body, parts = torch.nn.ModuleDict({prefix: body}), tuple(f"{prefix}.{p}" for p in parts)
        weights = {key: value for key, value in weights.items() if key.startswith(parts)}
        if whole and len(weights) < len(saved):
            raise InputError(
                f"the adapter of {files.source} changes the model's head too. Load it with peft, "
                "and give that as model="
            )
        if not weights:
            raise ValueError(f"its adapter has no weights for a {type(model).__name__}")
        peft.inject_adapter_in_model(config, body, state_dict=weights)
        report = peft.set_peft_model_state_dict(body, weights)
        unfilled = [key for key in report.missing_keys if ".default" in key and "pooler" not in key]
        if misfits := [*report.unexpected_keys, *unfilled]:
            raise ValueError(f"its adapter does not fit its base model, at {misfits[0]}")


def check_in_place(config: Any, name: str) -> None:
    """Refuse an adapter that acts outside the network, by adding tokens or waiting for some."""
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InputError(
            f"{name} has an adapter ({config.peft_type.value}) that changes the input, not only "
            "the weights. Compute its vectors yourself, and pass those"
        )
