"""Tiny random models of many families, and their states from a plain pass with hooks."""

from typing import NamedTuple

import torch
import transformers

DEPTH = 3
PLAIN = {
    "hidden_size": 16,
    "num_hidden_layers": DEPTH,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
GROUPED = PLAIN | {"num_key_value_heads": 1, "head_dim": 8}
GEMMA = GROUPED | {"sliding_window": 4, "query_pre_attn_scalar": 8}
TOWER = PLAIN | {"image_size": 8, "patch_size": 4}
T5 = {"d_model": 16, "d_ff": 24, "d_kv": 8, "num_heads": 2, "num_layers": DEPTH}
BART = {
    **{"d_model": 16, "encoder_layers": DEPTH, "decoder_layers": 1},
    **{"encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}
OPT = {"hidden_size": 16, "num_hidden_layers": DEPTH, "num_attention_heads": 2, "ffn_dim": 24}
IDS = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}


class Family(NamedTuple):
    kind: str  # its model_type
    saved_as: str
    sizes: dict
    blocks: str  # their path in the saved class
    reader: str  # the path of what reads the text
    inner: tuple = ()  # the keys of the configs that hold the vocabulary
    adds_up: bool = False  # a block gives its input, plus its attention, plus its MLP


def decoder(kind, saved_as, sizes, blocks="model.layers", adds_up=True):
    return Family(kind, saved_as, sizes, blocks, blocks.split(".")[0], adds_up=adds_up)


def encoder(kind, saved_as, sizes, blocks="encoder.layer"):
    return Family(kind, saved_as, sizes, blocks, "")


FAMILIES = {
    # Encoders
    "bert": Family("bert", "BertForMaskedLM", PLAIN, "bert.encoder.layer", "bert"),
    "xlm-roberta": encoder("xlm-roberta", "XLMRobertaModel", PLAIN),
    "distilbert": encoder(
        "distilbert",
        "DistilBertModel",
        {"dim": 16, "n_layers": DEPTH, "n_heads": 2, "hidden_dim": 8},
        "transformer.layer",
    ),
    "albert": encoder("albert", "AlbertModel", PLAIN, "encoder.albert_layer_groups"),
    "deberta-v2": encoder("deberta-v2", "DebertaV2Model", PLAIN),
    "convbert": encoder("convbert", "ConvBertModel", PLAIN | {"embedding_size": 16}),
    "modernbert": Family(
        "modernbert", "ModernBertModel", PLAIN | {"local_attention": 4}, "layers", "", adds_up=True
    ),
    # Decoders
    "gpt2": decoder(
        "gpt2", "GPT2LMHeadModel", {"n_embd": 16, "n_layer": DEPTH, "n_head": 2}, "transformer.h"
    ),
    "gpt_neox": decoder("gpt_neox", "GPTNeoXForCausalLM", PLAIN, "gpt_neox.layers"),
    "llama": decoder("llama", "LlamaForCausalLM", GROUPED),
    "qwen3": decoder("qwen3", "Qwen3ForCausalLM", GROUPED),
    "gemma3_text": decoder("gemma3_text", "Gemma3ForCausalLM", GEMMA, adds_up=False),
    "bloom": decoder(
        "bloom",
        "BloomForCausalLM",
        {"hidden_size": 16, "n_layer": DEPTH, "n_head": 2},
        "transformer.h",
    ),
    "opt": decoder("opt", "OPTForCausalLM", OPT, "model.decoder.layers"),
    "opt-350m": decoder(
        "opt",
        "OPTForCausalLM",
        OPT | {"word_embed_proj_dim": 8, "do_layer_norm_before": False},
        "model.decoder.layers",
        adds_up=False,
    ),
    # Mixtures of experts
    "mixtral": decoder("mixtral", "MixtralForCausalLM", GROUPED | {"num_local_experts": 4}),
    "qwen3_moe": decoder(
        "qwen3_moe",
        "Qwen3MoeForCausalLM",
        GROUPED | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8},
    ),
    # State-space and recurrent
    "mamba": decoder(
        "mamba",
        "MambaForCausalLM",
        {"hidden_size": 16, "num_hidden_layers": DEPTH, "state_size": 4},
        "backbone.layers",
        adds_up=False,
    ),
    "mamba2": decoder(
        "mamba2",
        "Mamba2ForCausalLM",
        {"hidden_size": 16, "num_hidden_layers": DEPTH, "state_size": 4, "chunk_size": 8}
        | {"num_heads": 4, "head_dim": 8, "n_groups": 1},
        "backbone.layers",
        adds_up=False,
    ),
    "rwkv": decoder(
        "rwkv",
        "RwkvForCausalLM",
        {"hidden_size": 16, "num_hidden_layers": DEPTH},
        "rwkv.blocks",
        adds_up=False,
    ),
    # Encoder-decoders
    "t5": Family("t5", "T5ForConditionalGeneration", T5, "encoder.block", "encoder", adds_up=True),
    "t5-encoder": Family("t5", "T5EncoderModel", T5, "encoder.block", "encoder"),
    "bart": Family("bart", "BartModel", BART, "encoder.layers", "encoder"),
    "t5gemma": Family(
        "t5gemma",
        "T5GemmaForConditionalGeneration",
        {"encoder": GEMMA, "decoder": GEMMA | {"cross_attention_hidden_size": 16}},
        "model.encoder.layers",
        "model.encoder",
        ("encoder", "decoder", ""),
    ),
    # Multimodal
    "clip": Family(
        "clip",
        "CLIPModel",
        {"text_config": PLAIN | {"max_position_embeddings": 40}, "vision_config": TOWER},
        "text_model.encoder.layers",
        "text_model",
        ("text_config",),
        adds_up=True,
    ),
    "gemma3": Family(
        "gemma3",
        "Gemma3ForConditionalGeneration",
        {"text_config": GEMMA, "vision_config": TOWER, "mm_tokens_per_image": 4},
        "model.language_model.layers",
        "model",
        ("text_config",),
    ),
    "llava": Family(
        "llava",
        "LlavaForConditionalGeneration",
        {"text_config": GROUPED | {"max_position_embeddings": 40}, "vision_config": TOWER},
        "model.language_model.layers",
        "model",
        ("text_config",),
        adds_up=True,
    ),
}


def save_family(name, tokenizer_folder, folder, **changes):
    """Returns the model as it was saved, with weights large enough for every part to matter."""
    family = FAMILIES[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder, padding_side="left")
    tokenizer.save_pretrained(folder)
    sizes, vocabulary = family.sizes | changes, IDS | {"vocab_size": len(tokenizer)}
    for key in family.inner or [""]:
        sizes = sizes | ({key: sizes[key] | vocabulary} if key else vocabulary)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family.kind, **sizes)
    model = getattr(transformers, family.saved_as)(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.15 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


def plain_states(reader, blocks, ids):
    """Of one unpadded input: the embeddings, each block's output, and then the model's output."""
    seen = []

    def first(value):
        return (value[0] if isinstance(value, tuple) else value)[0].clone()

    def before(_, args, kwargs):
        seen.extend([] if seen else [first(args or kwargs["hidden_states"])])

    hooks = [blocks[0].register_forward_pre_hook(before, with_kwargs=True)]
    hooks += [b.register_forward_hook(lambda _, __, out: seen.append(first(out))) for b in blocks]
    with torch.no_grad():
        output = reader(input_ids=torch.tensor([ids])).last_hidden_state[0]
    for hook in hooks:
        hook.remove()
    return [each.float().numpy() for each in (*seen, output)]


def layers_of(states):
    return [*states[:-2], states[-1]]
