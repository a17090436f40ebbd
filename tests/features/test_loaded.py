"""A model that the caller has loaded is read as it is, and left as it was."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.errors import InputError
from tests.features.families import save_family

TEXTS = ["The cat sat", "a"]


@pytest.fixture
def tokenizer(tiny_folder):
    return transformers.AutoTokenizer.from_pretrained(tiny_folder, padding_side="left")


def state_of(model):
    return [
        (
            set(vars(module)),
            module.training,
            [*module._forward_hooks, *module._forward_pre_hooks],
            [(id(w), w.dtype, w.device, w.requires_grad) for w in module.parameters(False)],
        )
        for module in model.modules()
    ] + [model.config.to_dict(), [each.tolist() for each in model.state_dict().values()]]


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama", "t5", "rwkv"])
def test_a_model_in_training_is_read_without_dropout_and_left_so(
    tiny_folder, tmp_path, tokenizer, family
):
    model = save_family(family, tiny_folder, tmp_path).requires_grad_().train()
    next(model.children()).register_forward_hook(lambda *_: None)
    [*model.modules()][-1].eval()
    before, random_state = state_of(model), torch.get_rng_state()
    found = probing.activations(TEXTS, model, tokenizer=tokenizer)
    assert state_of(model) == before
    assert torch.get_rng_state().equal(random_state)
    assert tokenizer.padding_side == "left"
    for layer, expected in probing.activations(TEXTS, tmp_path).items():
        np.testing.assert_allclose(found[layer], expected, atol=1e-5)


def test_it_is_left_so_after_an_error_too(tiny_folder, tmp_path, tokenizer):
    def fail_on_the_text(_, inputs):
        if inputs[0].shape[1] > 9:
            raise KeyboardInterrupt

    model = save_family("llama", tiny_folder, tmp_path).train()
    model.model.layers[1].mlp.register_forward_pre_hook(fail_on_the_text)
    before = state_of(model)
    with pytest.raises(KeyboardInterrupt):
        probing.activations(TEXTS, model, tokenizer=tokenizer)
    assert state_of(model) == before


def test_the_callers_hooks_and_dtype_count_and_no_cache_hides_them(
    tiny_folder, tmp_path, tokenizer
):
    model = save_family("llama", tiny_folder, tmp_path).bfloat16()
    options = {"tokenizer": tokenizer, "cache": tmp_path / "cache"}
    plain = probing.activations(TEXTS, model, 0, **options)[0]
    model.model.embed_tokens.register_forward_hook(lambda _, __, output: 2 * output)
    np.testing.assert_array_equal(probing.activations(TEXTS, model, 0, **options)[0], 2 * plain)
    assert (plain.dtype, model.dtype) == (np.float32, torch.bfloat16)


def test_a_scans_probe_reads_texts_through_the_loaded_model(tiny_folder, tmp_path, tokenizer):
    model = save_family("gpt2", tiny_folder, tmp_path)
    texts, labels = [f"{n} {'ab'[n % 2]}" for n in range(60)], np.arange(60) % 2
    result = probing.scan(texts, labels, model=model, tokenizer=tokenizer, layers=1, site="mlp")
    assert result.best.probe.predict(["99 b", "98 a"]).tolist() == [1, 0]
    saved = probing.load_probe(result.best.probe.save(tmp_path / "probe.safetensors"))
    with pytest.raises(InputError, match="give it vectors"):
        saved.predict(["99 b"])


def test_its_untrained_twin_is_that_of_its_folder(tiny_folder, tmp_path, tokenizer):
    model = save_family("llama", tiny_folder, tmp_path)
    twin = probing.embed([["The", "cat"]], model, tokenizer=tokenizer, untrained=True)
    np.testing.assert_array_equal(twin, probing.embed([["The", "cat"]], tmp_path, untrained=True))
    assert np.abs(twin - probing.embed([["The", "cat"]], tmp_path)).max() > 0.1


def test_mistakes_in_passing_it_are_explained(tiny_folder, tmp_path, tokenizer):
    model = save_family("llama", tiny_folder, tmp_path)
    for given, options, message in [
        (model, {}, "needs its tokenizer"),
        (model, {"tokenizer": tokenizer, "dtype": "bfloat16"}, "its own dtype"),
        (torch.nn.Linear(1, 1), {"tokenizer": tokenizer}, "not a Linear"),
        (tmp_path, {"tokenizer": tokenizer}, "brings its own"),
    ]:
        with pytest.raises(InputError, match=message):
            probing.embed([["a"]], given, **options)
