"""Reading a model's depth, width and direction from its config."""

from typing import Any

from probing.encoders.transformer.versions import installed
from probing.errors import InputError

# Real checkpoints of these give the same pieces and vectors under transformers 4 and 5.
_SAME_IN_5 = {"bert", "distilbert", "gpt2", "gpt_neox", "roberta", "t5", "xlm-roberta"}
# Under transformers 4, the library's `hidden_states` or its padding gave other vectors for these
# than the layers that we define, and results of format 1 hold those under the plain key.
_OTHER_LOWER_LAYERS = {"falcon_mamba", "mamba", "mamba2", "gptsan-japanese", "rwkv", "xlstm"}
_OTHER_LAST_LAYER = {"biogpt", "clip_text_model", "modernbert", "reformer", "roberta-prelayernorm"}
_OTHER_WHEN_PADDED = {"convbert", "cpmant", "doge", "nystromformer", "yoso"}


def text_config(config: Any) -> Any:
    """Return the config of the part that reads text: a language model within, or an encoder."""
    if config.is_encoder_decoder and not hasattr(getattr(config, "encoder", None), "to_dict"):
        return config
    return (config.encoder if config.is_encoder_decoder else config).get_text_config()


def depth_of(config: Any, name: str) -> int:
    return _size(config, name, "num_hidden_layers")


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
