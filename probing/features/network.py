"""Loading a Hugging Face model as a frozen stack of layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from probing.errors import InputError
from probing.features.model_files import ModelFiles

_WINDOW_IF_UNSTATED = 512
_LARGEST_WINDOW = 2048  # attention's memory grows with its square
_NO_LIMIT = 10**9  # tokenizers state "no limit" as 1e30

# In these, nothing follows the last layer but the pooler, so the top can be cut off.
_PLAIN_STACKS = {
    f"transformers.models.{name}.modeling_{name}"
    for name in ("bert", "camembert", "roberta", "xlm_roberta")
}


def load_tokenizer(model_files: ModelFiles) -> Any:
    with _quiet():
        return model_files.load(transformers.AutoTokenizer)


def load_network(model_files: ModelFiles, untrained_seed: int | None) -> Any:
    """The model in float32 without dropout; of an encoder-decoder, the encoder."""
    missing: list[str] = []
    with _quiet(), torch.random.fork_rng(devices=[]):
        if untrained_seed is None:
            model, report = model_files.load(transformers.AutoModel, output_loading_info=True)
            missing = report["missing_keys"]
        else:
            config = model_files.load(transformers.AutoConfig)
            torch.default_generator.manual_seed(untrained_seed)
            with model_files.explained_errors():
                model = transformers.AutoModel.from_config(
                    config, trust_remote_code=model_files.trust_remote_code
                )
    unused = {"pooler"}
    if hasattr(model, "encoder") and hasattr(model, "decoder"):
        model = model.encoder
        unused.add("decoder")
    # transformers would fill these with random numbers, and only log it.
    if missing := [key for key in missing if key.partition(".")[0] not in unused]:
        raise InputError(
            f"encoder.name={model_files.source} lacks {len(missing)} of its weights, such as "
            f"{missing[0]}. Save the whole model with save_pretrained, or set "
            "encoder.untrained=true if you want random weights"
        )
    if model.main_input_name != "input_ids":
        raise InputError(
            f"encoder.name={model_files.source} reads {model.main_input_name}, not text. "
            "Choose a text model"
        )
    model.config.use_cache = False
    return model.float().eval()


def drop_above(network: Any, layer: int, depth: int) -> int:
    """Remove what `layer` does not need, where that is safe. Returns the depth that is left."""
    if type(network).__module__ not in _PLAIN_STACKS:
        return depth
    network.pooler = None
    network.encoder.layer = network.encoder.layer[:layer]
    return layer


def window_size(network: Any, tokenizer: Any) -> int:
    """The most pieces, special ones included, that we give the model at once."""
    return min(stated_limit(network, tokenizer) or _WINDOW_IF_UNSTATED, _LARGEST_WINDOW)


def stated_limit(network: Any, tokenizer: Any) -> int | None:
    limits = [tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", None)]
    for name, module in network.named_modules():
        # RoBERTa and its kin number their positions from just after the padding index.
        if (
            name.endswith("position_embeddings")
            and getattr(module, "padding_idx", None) is not None
        ):
            limits.append(len(module.weight) - module.padding_idx - 1)
    stated = [int(limit) for limit in limits if limit is not None and 0 < limit < _NO_LIMIT]
    return min(stated, default=None)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the notes about unused and missing weights, which are checked here instead."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
