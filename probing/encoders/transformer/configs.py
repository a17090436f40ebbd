"""Reading a model's config, whichever version of transformers wrote it: depth, width, direction."""

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from probing.errors import InputError

# Real checkpoints of these give the same pieces and vectors under transformers 4 and 5.
_SAME_IN_5 = {"bert", "distilbert", "gpt2", "gpt_neox", "roberta", "t5", "xlm-roberta"}
# Under transformers 4, the library's `hidden_states` or its padding gave other vectors for these
# than the layers that we define, and results of format 1 hold those under the plain key.
_OTHER_LOWER_LAYERS = {"falcon_mamba", "mamba", "mamba2", "gptsan-japanese", "rwkv", "xlstm"}
_OTHER_LAST_LAYER = {"biogpt", "clip_text_model", "modernbert", "reformer", "roberta-prelayernorm"}
_OTHER_WHEN_PADDED = {"convbert", "cpmant", "doge", "nystromformer", "yoso"}
UPGRADE = "pip install -U 'transformers>=5'"

# Keys that published configs carry along, and that no version reads in a forward pass.
_INERT = {
    *("directionality", "gradient_checkpointing", "is_llama_config", "n_ctx", "n_positions"),
    *("output_past", "rope_interleaved", "task_specific_params", "tie_weights_", "use_cache"),
    *("transformers.js_config", "_num_labels", "_name_or_path", "auto_map", "torch_dtype"),
    *("quantization_config", "num_labels", "pooler_fc_size", "pooler_num_attention_heads"),
    *("pooler_num_fc_layers", "pooler_size_per_head", "pooler_type"),
    # These act only in training, in a decoder or a head that we never run, or on speed.
    *("dropout_rate", "scale_decoder_outputs", "num_nextn_predict_layers", "use_associative_scan"),
}
# Where version 4 keeps each of version 5's rope parameters, by the layers that they are for.
_ROPE_HOMES: dict[str, dict[str, tuple[str, ...]]] = {
    "full_attention": {
        "rope_theta": ("rope_theta", "rotary_emb_base", "global_rope_theta"),
        "partial_rotary_factor": ("partial_rotary_factor", "rotary_pct"),
        "scaling": ("rope_scaling",),
    },
    "sliding_attention": {"rope_theta": ("rope_local_base_freq", "local_rope_theta")},
}


def text_config(config: Any) -> Any:
    """Return the config of the part that reads text: a language model within, or an encoder."""
    if config.is_encoder_decoder and not hasattr(getattr(config, "encoder", None), "to_dict"):
        return config
    return (config.encoder if config.is_encoder_decoder else config).get_text_config()


def depth_of(config: Any, name: str) -> int:
    return _size(config, name, "num_hidden_layers")


def heads_of(config: Any, name: str, width: int) -> int:
    """Return how many heads lie side by side in the `width` that an output projection reads."""
    text = text_config(config)
    count = getattr(text, "num_attention_heads", None)
    # Half of what ConvBERT projects is a convolution, and pruning leaves layers unlike each other.
    unusual = text.model_type == "convbert" or getattr(text, "pruned_heads", None)
    if unusual or not isinstance(count, int) or width % count:
        raise InputError(
            f"site=heads is not known for {name}, a {text.model_type} model whose attention is not "
            "one number of equal heads. Give site= the name of a module"
        )
    return count


def width_of(config: Any, name: str, *, of_output: bool = False) -> int:
    """Return the hidden size, or the output's width: OPT-350m projects, Reformer joins streams."""
    width = _size(config, name, "hidden_size")
    if not of_output:
        return width
    streams = 2 if config.model_type == "reformer" else 1
    return getattr(text_config(config), "word_embed_proj_dim", None) or streams * width


def is_decoder(config: Any) -> bool:
    """Return whether each token sees only earlier ones. An encoder-decoder counts as an encoder."""
    from transformers.models.auto import modeling_auto as kinds

    text = text_config(config)
    if config.is_encoder_decoder or getattr(text, "use_bidirectional_attention", False):
        return False
    if text.model_type == "xlnet":  # it has a causal head, yet reads both ways unless told
        return bool(text.attn_type == "uni")
    if text.model_type in kinds.MODEL_FOR_MASKED_LM_MAPPING_NAMES:  # BERT has a causal head too
        return bool(getattr(text, "is_decoder", False))
    causal = any(name.endswith("ForCausalLM") for name in config.architectures or [])
    causal_types = {*kinds.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "clip_text_model"}
    return causal or bool({config.model_type, text.model_type} & causal_types)


def predicts_tokens(model: Any) -> bool:
    """Return whether a located model has a head that gives each token's probability."""
    config = model.config
    if config.is_encoder_decoder or config.model_type == "xlnet":  # they need more than a text
        return False
    if hasattr(model, "unwrapped"):
        return model.unwrapped().get_output_embeddings() is not None
    heads = (
        ("CausalLM", "LMHeadModel", "ConditionalGeneration")
        if is_decoder(config)
        else ("MaskedLM",)
    )
    return any(name.endswith(heads) for name in config.architectures or ())


def library_in_key(config: Any, *, last: bool, untrained: bool, translated: bool) -> int:
    """Return transformers' major version, or 0 where it gives the vectors of the plain key."""
    kind, major = config.model_type, installed().major
    if major > 4:
        same = major == 5 and kind in _SAME_IN_5 and not (untrained or translated)
        return 0 if same else major
    others = _OTHER_WHEN_PADDED | (_OTHER_LAST_LAYER if last else _OTHER_LOWER_LAYERS)
    return major if translated or kind in others else 0


def _size(config: Any, name: str, key: str) -> int:
    size = getattr(text_config(config), key, None)
    if not isinstance(size, int):
        raise InputError(f"the config of {name} has no {key}. Choose a text model")
    return size


class Config(NamedTuple):
    config: Any
    translated: bool  # version 4 alone would read it otherwise


@cache
def installed() -> Version:
    return Version(version("transformers"))


def is_newer(config_file: Path) -> str | None:
    """Return the version that saved this config, if it came after the installed one."""
    try:
        saved = Version(json.loads(config_file.read_bytes())["transformers_version"])
    except (OSError, ValueError, LookupError, TypeError, InvalidVersion):
        return None
    return str(saved) if saved.release[:2] > installed().release[:2] else None


def read_config(config: Any, file: Path, source: str) -> Config:
    """Translate a config for the installed version, and refuse keys that it would ignore."""
    written, newer = json.loads(file.read_bytes(), object_hook=_as_float), is_newer(file)
    translated, lost = installed().major < 5 and written != json.loads(file.read_bytes()), []
    for part, values in _parts(config, written):
        if values.get("rope_parameters") and installed().major < 5:
            if (older := _older_rope(values["rope_parameters"], _known_keys(type(part)))) is None:
                lost.append("rope_parameters")
                continue
            translated |= any(getattr(part, key) != value for key, value in older.items())
            values.update(older)
            del values["rope_parameters"]
        if newer:
            unknown = values.keys() - _known_keys(type(part)) - _INERT
            lost += [key for key in unknown if _matters(key, values[key])]
    if lost:
        raise InputError(
            f"encoder.name={source} was saved by transformers {newer or 5}, and {installed()} "
            f"would ignore {', '.join(sorted(set(lost)))} in its config.json. Run: {UPGRADE}"
        )
    if not translated:
        return Config(config, installed().major > 4 and "rope_parameters" in written)
    return Config(type(config).from_dict(written | {"_name_or_path": config.name_or_path}), True)


def _as_float(values: dict[str, Any]) -> Any:
    """Decode a float such as {"__float__": "Infinity"}, as version 5 writes it."""
    return float(values["__float__"]) if values.keys() == {"__float__"} else values


def _matters(key: str, value: object) -> bool:
    return value is not None and value is not False and not key.startswith("unsloth")


def _parts(config: Any, written: dict[str, Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the config and those inside it, each with what the file says of it."""
    for key, values in written.items():
        inner = getattr(config, key, None) if isinstance(values, dict) else None
        if hasattr(inner, "to_diff_dict") and key not in ("vision_config", "audio_config"):
            yield from _parts(inner, values)
    yield config, written


def _known_keys(kind: Any) -> set[str]:
    from transformers import PretrainedConfig

    classes: list[Any] = [each for each in kind.__mro__ if issubclass(each, PretrainedConfig)]
    named = {name for each in classes for name in inspect.signature(each.__init__).parameters}
    made = PretrainedConfig()
    with suppress(TypeError, ValueError):  # some have no defaults
        made = kind()
    return named | set(made.to_dict()) | set(kind.attribute_map)


def _older_rope(parameters: dict[str, Any], known: set[str]) -> dict[str, Any] | None:
    """Return version 4's keys for these rope parameters, or None if it has no place for one."""
    by_layers = parameters if "full_attention" in parameters else {"full_attention": parameters}
    if by_layers.get("sliding_attention") == by_layers["full_attention"] and not (
        known & set(_ROPE_HOMES["sliding_attention"]["rope_theta"])
    ):
        by_layers = {"full_attention": by_layers["full_attention"]}
    older: dict[str, Any] = {}
    for layers, given in by_layers.items():
        scaling = dict(given or {})
        values = {key: scaling.pop(key, None) for key in ("rope_theta", "partial_rotary_factor")}
        if scaling.keys() - {"rope_type"} or scaling.get("rope_type", "default") != "default":
            values["scaling"] = scaling
        for key, value in values.items():
            homes = [name for name in _ROPE_HOMES.get(layers, {}).get(key, ()) if name in known]
            if value is not None and not homes:
                return None
            older |= dict.fromkeys(homes if value is not None else (), value)
    return older
