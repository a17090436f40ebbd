"""Every family gives the vectors of a plain, unpadded pass, whichever transformers is installed."""

from typing import Any, NamedTuple

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.transformer import opening
from probing.encoders.transformer.configs import installed
from probing.errors import InputError
from tests.features.families import DEPTH, FAMILIES, layers_of, plain_states, save_family

SENTENCES = [["The", "cat", "sat", "down"], ["a"], ["Où", "est", "il", "?"], ["I"]]
TEXTS = [" ".join(words) for words in SENTENCES]
READ_BOTH_WAYS = {
    *("bert", "xlm-roberta", "distilbert", "albert", "deberta-v2", "convbert", "modernbert"),
    *("t5", "t5-encoder", "bart", "t5gemma"),
}


class Case(NamedTuple):
    name: str
    folder: Any
    model: Any
    states: list  # for each text
    owners: list  # for each text, the word of each piece


def make_case(name, tiny_folder, folder):
    model, family = save_family(name, tiny_folder, folder), FAMILIES[name]
    reader, blocks = model.get_submodule(family.reader), model.get_submodule(family.blocks)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    encoded = [tokenizer(words, is_split_into_words=True) for words in SENTENCES]
    states = [plain_states(reader, blocks, each["input_ids"]) for each in encoded]
    return Case(name, folder, model, states, [np.array(each.word_ids()) for each in encoded])


@pytest.fixture(scope="module", params=FAMILIES)
def case(request, tiny_folder, tmp_path_factory):
    return make_case(request.param, tiny_folder, tmp_path_factory.mktemp(request.param))


def words_of(case, pick):
    return [
        pick(states)[owners == word].mean(0)
        for states, owners, words in zip(case.states, case.owners, SENTENCES, strict=True)
        for word in range(len(words))
    ]


def assert_close(ours, expected):
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)


def test_batched_words_and_texts_equal_a_plain_pass(case):
    words = probing.embed(SENTENCES, case.folder, "all")
    texts = probing.activations(TEXTS, case.folder, pooling="mean")
    assert list(words) == list(texts) == list(range(DEPTH + 1))
    first = 0 if case.name in READ_BOTH_WAYS else 1
    for layer in words:
        assert_close(words[layer], words_of(case, lambda s, layer=layer: layers_of(s)[layer]))
        assert_close(texts[layer], [layers_of(each)[layer][first:].mean(0) for each in case.states])


def test_the_last_block_can_be_read_before_the_final_norm(case):
    ours = probing.embed(SENTENCES, case.folder, final_norm=False)
    assert_close(ours, words_of(case, lambda states: states[-2]))


def test_blocks_above_the_highest_layer_do_not_run(case, tiny_folder):
    blocks = case.model.get_submodule(FAMILIES[case.name].blocks)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    lengths = []

    def note(_, __, output):
        lengths.append((output[0] if isinstance(output, tuple) else output).shape[1])

    hooks = [block.register_forward_hook(note) for block in blocks]
    found = probing.activations(TEXTS[:1], case.model, 1, tokenizer=tokenizer, pooling="last")
    for hook in hooks:
        hook.remove()
    assert lengths.count(len(case.owners[0])) == 1
    assert_close(found[1], [case.states[0][1][-1]])


@pytest.mark.parametrize("name", [name for name, family in FAMILIES.items() if family.adds_up])
def test_a_block_adds_its_attention_and_its_mlp_to_the_stream(name, tiny_folder, tmp_path):
    save_family(name, tiny_folder, tmp_path)
    stream = probing.embed(SENTENCES, tmp_path, "all", final_norm=False)
    attention, mlp = (
        probing.embed(SENTENCES, tmp_path, "all", site=s) for s in ("attention", "mlp")
    )
    assert list(attention) == list(mlp) == [1, 2, 3]
    for layer in mlp:
        assert_close(stream[layer - 1] + attention[layer] + mlp[layer], stream[layer])


def test_berts_sites_come_before_its_residuals_and_norms(tiny_folder, tmp_path):
    block = save_family("bert", tiny_folder, tmp_path).bert.encoder.layer[1]
    below, attention, mlp, above = (
        torch.tensor(probing.embed(SENTENCES, tmp_path, layer, site=site, pooling="first"))
        for layer, site in [(1, "residual"), (2, "attention"), (2, "mlp"), (2, "residual")]
    )
    between = block.attention.output.LayerNorm(below + attention)
    assert_close(block.output.LayerNorm(between + mlp), above)


@pytest.mark.parametrize(
    ("site", "path", "layer"),
    [
        ("mlp.up_proj", "model.layers.1.mlp.up_proj", 2),
        ("model.layers.1.mlp.up_proj", "model.layers.1.mlp.up_proj", 2),
        ("layers.0", "model.layers.0", 1),
        ("embed_tokens", "model.embed_tokens", 0),
        ("model.norm", "model.norm", DEPTH),
    ],
)
def test_any_module_can_be_read_by_name(tiny_folder, tmp_path, site, path, layer):
    model, seen = save_family("llama", tiny_folder, tmp_path), []
    model.get_submodule(path).register_forward_hook(lambda _, __, out: seen.append(out[0, -1]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    for text in TEXTS:
        model(torch.tensor([tokenizer(text)["input_ids"]]))
    found = probing.activations(TEXTS, tmp_path, site=site)
    assert list(found) == ([1, 2, 3] if site == "mlp.up_proj" else [layer])
    assert_close(found[layer], torch.stack(seen))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("llama", {"site": "mlp.upproj"}, r"such as: mlp\.up_proj"),
        ("llama", {"site": "mlp", "layers": 0}, "layers 1 to 3 at site=mlp"),
        ("llama", {"site": "layers.1.mlp", "layers": 1}, "only layer 2"),
        ("llama", {"site": "lm_head"}, "does not run once"),
        ("llama", {"site": "rotary_emb"}, "one vector for each piece"),
        ("t5", {"site": "decoder.block.1"}, "does not run once"),
        ("mamba", {"site": "attention"}, "such as: norm, mixer"),
    ],
)
def test_a_site_that_is_not_there_is_explained(tiny_folder, tmp_path, name, options, message):
    save_family(name, tiny_folder, tmp_path)
    with pytest.raises(InputError, match=message):
        probing.embed(SENTENCES, tmp_path, **options)


def test_a_part_of_the_mlp_is_not_passed_off_as_the_whole(tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    sizes = FAMILIES["bert"].sizes | {"shared_intermediate_size": 8, "vocab_size": len(tokenizer)}
    model = transformers.GraniteMoeSharedModel(transformers.GraniteMoeSharedConfig(**sizes))
    with pytest.raises(InputError, match="a second MLP, shared_mlp"):
        probing.embed(SENTENCES, model, tokenizer=tokenizer, site="mlp")


@pytest.mark.parametrize("name", ["clip", "llava"])
def test_a_multimodal_models_limit_is_that_of_its_text_part(tiny_folder, tmp_path, name):
    save_family(name, tiny_folder, tmp_path)
    assert probing.embed([["x"] * 100], tmp_path).shape == (100, 16)
    with pytest.raises(InputError, match="longer than the 40 tokens"):
        probing.activations(["x " * 100], tmp_path)


@pytest.mark.parametrize(
    ("name", "under_4", "under_5"),
    [
        ("bert", [0, 0], [0, 0]),
        ("llama", [0, 0], [5, 5]),
        ("modernbert", [0, 4], [5, 5]),
        ("mamba", [4, 0], [5, 5]),
        ("convbert", [4, 4], [5, 5]),
    ],
)
def test_vectors_that_format_1_named_otherwise_have_keys_of_their_own(
    tiny_folder, tmp_path, name, under_4, under_5
):
    save_family(name, tiny_folder, tmp_path)
    found = [each.library for each in describe(EncoderSpec(name=tmp_path), [1, -1])]
    assert found == (under_4 if installed().major == 4 else under_5)


def test_a_model_whose_blocks_are_not_found_is_read_through_the_library(tiny_folder, tmp_path):
    """SqueezeBERT's blocks pass [inputs, width, pieces] between them."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    sizes = FAMILIES["bert"].sizes | {"embedding_size": 16, "vocab_size": len(tokenizer)}
    model = transformers.SqueezeBertModel(transformers.SqueezeBertConfig(**sizes)).eval()
    states = model(**tokenizer(TEXTS[0], return_tensors="pt"), output_hidden_states=True)
    found = probing.activations(TEXTS, model, tokenizer=tokenizer)
    for layer, expected in enumerate(states.hidden_states):
        assert_close(found[layer][0], expected[0].mean(0).detach())
    with pytest.raises(InputError, match="final_norm=false needs"):
        probing.activations(TEXTS, model, tokenizer=tokenizer, final_norm=False)


def test_a_batch_holds_no_more_than_its_size(tiny_folder, monkeypatch):
    sizes, read = [], opening.OpenModel.read
    monkeypatch.setattr(
        opening.OpenModel, "read", lambda *a: sizes.append(len(a[-1].ids)) or read(*a)
    )
    found = probing.embed(SENTENCES, tiny_folder, batch_size=3)
    assert_close(found, probing.embed(SENTENCES, tiny_folder))
    assert sizes == [3, 1, 4]
