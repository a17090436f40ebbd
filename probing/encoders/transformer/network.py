"""Loading a Hugging Face model, its adapter and tokenizer, and finding the part that reads text."""

import copy
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from probing.devices import check_memory
from probing.encoders.transformer import hub
from probing.encoders.transformer.configs import UPGRADE, is_newer, text_config
from probing.encoders.transformer.loaded import LoadedModel, check_in_place
from probing.encoders.transformer.model_files import Model, ModelFiles
from probing.errors import InputError
from probing.torch_state import one_at_a_time

_WINDOW_IF_UNSTATED = 512
_LARGEST_WINDOW = 2048  # attention's memory grows with its square
_NEVER_RUN = re.compile(r"^pooler|vision_(tower|model)\.")
_NO_LIMIT = 10**9  # tokenizers state "no limit" as 1e30
_PEFT_PREFIX = "base_model.model."


@one_at_a_time()
def load_tokenizer(files: ModelFiles) -> Any:
    """Load the tokenizer: an adapter's own, if it has one."""
    # The library would let defaults stand in for any file that is missing.
    if files.base and not any(files.folder.glob("tokenizer*")):
        return load_tokenizer(files.base)
    options = {"config": files.config}
    with _quiet():
        if files.local or hub.was_sought(files.source, files.revision, "tokenizer_config.json"):
            with suppress(*() if files.local else (InputError,)):
                found = replace(files, local=True).load(transformers.AutoTokenizer, **options)
                return _with_vocabulary(files, found)
        return _with_vocabulary(files, files.download(transformers.AutoTokenizer, **options))


@one_at_a_time()
def load_model(files: ModelFiles, dtype: str, device_map: Any = None, whole: bool = False) -> Any:
    """Load the model and its adapter in eval mode. Unless `whole`, its heads may lack weights."""
    with _quiet(), torch.random.fork_rng(devices=[]), without_adapter(files) as base:
        config = _config_to_build(files)
        if device_map is None:
            _check_room(files, config, dtype)
        model, report = base.load(
            _class_with_head(config, files.trust_remote_code) if whole else _saved_class(config),
            config=config,
            dtype=getattr(torch, dtype),
            device_map=device_map,
            output_loading_info=True,
        )
        needed = model if whole else text_network(model, files.source)
        _check_weights(files, model, needed, report["missing_keys"])
        if files.base:
            apply_adapter(files, model, whole=whole)
    return model.eval()


@one_at_a_time()
def untrained_model(source: Model, seed: int, dtype: str) -> Any:
    """Build the model with random weights, drawn in the config's dtype whatever `dtype` is."""
    config = _config_to_build(source)
    vars(config).pop("quantization_config", None)
    with _quiet(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if isinstance(source, LoadedModel):
            model = type(source.unwrapped().base_model)(config)
        else:
            with source.explained_errors():
                model = transformers.AutoModel.from_config(
                    config, trust_remote_code=source.trust_remote_code
                )
    for weight in model.parameters():  # and not the buffers: rotary frequencies stay float32
        weight.data = weight.data.to(getattr(torch, dtype))
    return (model.float() if dtype == "float32" else model).eval()


def text_network(model: Any, name: str) -> Any:
    """Return the part that reads text: the model without heads, its encoder or its text tower."""
    network = model
    while (inner := _inner(network)) is not network:
        network = inner
    if "input_ids" not in inspect.signature(network.forward).parameters or (
        getattr(network, "main_input_name", "input_ids") != "input_ids"
    ):
        reads = getattr(network, "main_input_name", "something else")
        raise InputError(f"encoder.name={name} reads {reads}, not text. Choose a text model")
    return network


def window_size(limit: int | None) -> int:
    """Return the most pieces, special ones included, that we give the model at once."""
    return min(limit or _WINDOW_IF_UNSTATED, _LARGEST_WINDOW)


def stated_limit(network: Any, config: Any, tokenizer: Any) -> int | None:
    positions = getattr(text_config(config), "max_position_embeddings", None)
    limits = [tokenizer.model_max_length, positions]
    for name, module in network.named_modules():
        # RoBERTa and its kin number their positions from just after the padding index.
        if (
            name.endswith("position_embeddings")
            and getattr(module, "padding_idx", None) is not None
        ):
            limits.append(len(module.weight) - module.padding_idx - 1)
    stated = [int(limit) for limit in limits if limit is not None and 0 < limit < _NO_LIMIT]
    return min(stated, default=None)


def _inner(network: Any) -> Any:
    children = dict(network.named_children())
    if "encoder" in children and not children.keys() & {"embeddings", "embed_tokens"}:
        own = inspect.signature(children["encoder"].forward).parameters
        if "decoder" in children or "input_ids" in own:
            return children["encoder"]
    if "text_model" in children and "connector" not in children:
        return children["text_model"]
    if (base := getattr(network, "base_model", network)) is not network:
        return base
    if hasattr(network, "generate"):  # it has a head, but `base_model_prefix` names no module
        return children.get("model", children.get("language_model", network))
    return network


def _config_to_build(source: Model) -> Any:
    """Return a copy of the model's config, with the attention that it has without flash-attn."""
    config = copy.deepcopy(source.config)
    if config.model_type == "modernbert":
        # It alone takes flash-attn unasked, which needs a GPU and rounds float32 to bfloat16.
        config._attn_implementation = "sdpa"
    return config


def _check_room(files: ModelFiles, config: Any, dtype: str) -> None:
    """Refuse a model that is too large for memory, before its weights are downloaded.

    Weights that keep their saved dtype are mapped from their files, and so need not fit at once.
    """
    wanted, saved = getattr(torch, dtype), config.dtype
    if saved in (None, wanted) or hasattr(config, "quantization_config"):
        return
    if type(config) not in transformers.MODEL_MAPPING:  # only its own code could count its weights
        return
    with files.explained_errors(), torch.device("meta"):
        shapes = transformers.AutoModel.from_config(copy.deepcopy(config), trust_remote_code=False)
    check_memory(
        shapes.num_parameters() * wanted.itemsize,
        f"the weights of {files.name} in {dtype}",
        f"Set dtype=auto, which keeps them in {str(saved).removeprefix('torch.')}, or "
        "device_map=auto, or use a quantized checkpoint",
    )


def _class_with_head(config: Any, trust_remote_code: bool) -> Any:
    """Return the class that gives the model's logits, if it was saved with a head."""
    name = (config.architectures or [""])[0]
    auto_map = getattr(config, "auto_map", None) or {}
    # An entry is such as "AutoModelForCausalLM": "modeling_falcon.FalconForCausalLM".
    remote = [key for key, path in auto_map.items() if str(path).endswith(f".{name}")]
    saved = getattr(transformers, name, None)
    if getattr(saved, "config_class", None) is type(config) and not (remote and trust_remote_code):
        return saved
    head = name.replace("LMHeadModel", "ForCausalLM").rpartition("For")[2]
    declared = [key for key in ("AutoModelForCausalLM", "AutoModelForMaskedLM") if key in auto_map]
    # Some list their language model under AutoModel too, or only there.
    remote.sort(key=lambda key: key == "AutoModel")
    for auto_class in (*remote, f"AutoModelFor{head}", *declared):
        if hasattr(transformers, auto_class):
            return getattr(transformers, auto_class)
    return transformers.AutoModel


def _saved_class(config: Any) -> Any:
    """Return the class that wrote the weights, as some bare models cannot find theirs in a file."""
    if "AutoModel" in (remote := getattr(config, "auto_map", None) or {}):
        return transformers.AutoModel
    if "AutoModelForCausalLM" in remote:
        return transformers.AutoModelForCausalLM
    saved = getattr(transformers, (config.architectures or [""])[0], None)
    return saved if getattr(saved, "config_class", None) is type(config) else transformers.AutoModel


def _check_weights(files: ModelFiles, model: Any, needed: Any, missing: list[str]) -> None:
    """Refuse missing weights, which transformers would fill with random numbers and only log."""
    path = next(name for name, module in model.named_modules() if module is needed)
    own = [key.removeprefix(f"{path}.") for key in missing if key.startswith(path)]
    if own := sorted(key for key in own if not _NEVER_RUN.search(key)):
        newer = is_newer(files.folder / hub.CONFIG)
        upgrade = f". transformers {newer} saved it, so try: {UPGRADE}" if newer else ""
        raise InputError(
            f"encoder.name={files.source} lacks {len(own)} of its weights, such as {own[0]}. Save "
            "the whole model with save_pretrained, or set encoder.untrained=true if you want "
            f"random weights{upgrade}"
        )


def _with_vocabulary(files: ModelFiles, tokenizer: Any) -> Any:
    """Refuse a tokenizer without its files: under transformers 5 it reads all words as unknown."""
    names = [*tokenizer.vocab_files_names.values()]
    if names and not any((files.folder / name).exists() for name in [*names, "tokenizer.json"]):
        with files.explained_errors():
            raise ValueError("it has no tokenizer files")
    return tokenizer


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the notes about unused and missing weights, which are checked here instead."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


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
    """Apply all of a peft adapter, or none, to the model under whichever head it had."""
    import peft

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
