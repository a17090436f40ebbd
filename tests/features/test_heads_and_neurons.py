"""Each family's heads and neurons are those of plain hooks, or the family is refused by name."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.description import describe, site_size
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.errors import InputError
from tests.features.families import DEPTH, FAMILIES, save_family

TEXTS = ["The cat sat down", "a", "Où est il ?"]
_LLAMA, _BERT = ("self_attn.o_proj", "mlp.down_proj"), ("attention.output.dense", "output.dense")
_T5 = "layer.0.SelfAttention.o", "layer.1.DenseReluDense.wo"
# The modules of a block that read its heads and its neurons; None where it has no such thing.
READERS = {
    **dict.fromkeys(("bert", "xlm-roberta", "deberta-v2"), _BERT),
    **dict.fromkeys(("llama", "qwen3", "gemma3_text", "t5gemma", "gemma3", "llava"), _LLAMA),
    **dict.fromkeys(("opt", "opt-350m", "bart"), ("self_attn.out_proj", "fc2")),
    **dict.fromkeys(("mixtral", "qwen3_moe"), (_LLAMA[0], None)),
    **dict.fromkeys(("mamba", "mamba2"), (None, None)),
    **dict.fromkeys(("t5", "t5-encoder"), _T5),
    "distilbert": ("attention.out_lin", "ffn.lin2"),
    "albert": ("albert_layers.0.attention.dense", "albert_layers.0.ffn_output"),
    "convbert": (None, "output.dense"),
    "modernbert": ("attn.Wo", "mlp.Wo"),
    "gpt2": ("attn.c_proj", "mlp.c_proj"),
    "gpt_neox": ("attention.dense", "mlp.dense_4h_to_h"),
    "bloom": ("self_attention.dense", "mlp.dense_4h_to_h"),
    "rwkv": (None, "feed_forward.value"),
    "clip": ("self_attn.out_proj", "mlp.fc2"),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_heads_and_neurons_equal_plain_hooks(name, tiny_folder, tmp_path):
    model, family = save_family(name, tiny_folder, tmp_path), FAMILIES[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    for site, path in zip(("heads", "neurons"), READERS[name], strict=True):
        if path is None:
            with pytest.raises(InputError, match=f"site={site} is not known for.* {family.kind} "):
                probing.activations(TEXTS, tmp_path, site=site)
            continue
        seen = []
        for block in model.get_submodule(family.blocks):
            block.get_submodule(path).register_forward_pre_hook(
                lambda _, given, seen=seen: seen.append(given[0].flatten(0, -2)[-1].clone())
            )
        for text in TEXTS:
            model.get_submodule(family.reader)(input_ids=torch.tensor([tokenizer(text).input_ids]))
        found = probing.activations(TEXTS, tmp_path, site=site, pooling="last")
        assert list(found) == [1, 2, 3]
        for layer, vectors in found.items():
            np.testing.assert_allclose(vectors, torch.stack(seen[layer - 1 :: DEPTH]), atol=1e-4)


def test_a_head_is_one_slice_also_if_it_is_not_the_width_over_the_heads(tiny_folder, tmp_path):
    sizes = {"head_dim": 6, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = save_family("qwen3", tiny_folder, tmp_path, **sizes)
    model.model.layers[0].self_attn.v_proj.weight[6:] = 0  # the values of the last two heads
    model.save_pretrained(tmp_path)
    spec = TextEncoderSpec(name=str(tmp_path), site="heads")
    assert site_size(spec, describe(spec, [1])[0]) == 6
    heads = probing.activations(TEXTS, tmp_path, 1, site="heads")[1].reshape(len(TEXTS), 4, 6)
    assert heads.any((0, 2)).tolist() == [True, True, False, False]
