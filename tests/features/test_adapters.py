"""An adapter is applied as peft applies it, or refused. It is never skipped."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.transformer import model_files
from probing.errors import InputError
from tests.features.families import save_family

TEXT = "The cat sat"
TUNERS = {
    "lora": lambda: peft.LoraConfig(r=2, target_modules=["q_proj", "up_proj"], lora_alpha=6),
    "patterns": lambda: peft.LoraConfig(
        r=2,
        target_modules=["v_proj"],
        alpha_pattern={"model.layers.0.self_attn.v_proj": 64},
        rank_pattern={"model.layers.1.self_attn.v_proj": 4},
    ),
    "dora": lambda: peft.LoraConfig(r=2, target_modules=["v_proj"], use_dora=True),
    "norms": lambda: peft.LoraConfig(r=2, target_modules=["q_proj"], modules_to_save=["norm"]),
    "ia3": lambda: peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[]),
}


@pytest.fixture(scope="module")
def base(tiny_folder, tmp_path_factory):
    save_family("llama", tiny_folder, folder := tmp_path_factory.mktemp("base"))
    return folder


def tuned(base, folder, tuner="lora", kind=transformers.AutoModelForCausalLM):
    torch.manual_seed(1)
    model = peft.get_peft_model(kind.from_pretrained(base), TUNERS[tuner]()).eval()
    for weight in (each for each in model.parameters() if each.requires_grad):
        weight.data += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model


def expected(model, base):
    inputs = transformers.AutoTokenizer.from_pretrained(base)(TEXT, return_tensors="pt")
    with torch.no_grad():
        return model(input_ids=inputs.input_ids, output_hidden_states=True).hidden_states[-1][:, -1]


def read(model, **options):
    return probing.activations([TEXT], model, -1, **options)[-1]


@pytest.mark.parametrize("tuner", TUNERS)
def test_an_adapter_alone_is_put_on_its_base(base, tmp_path, tuner):
    model = tuned(base, tmp_path, tuner)
    np.testing.assert_allclose(read(tmp_path), expected(model, base), atol=1e-4)
    assert np.abs(read(tmp_path) - read(base)).max() > 0.01


@pytest.mark.parametrize("kind", ["AutoModel", "AutoModelForSequenceClassification"])
def test_it_may_have_been_trained_under_another_head(base, tmp_path, kind):
    model = tuned(base, tmp_path, kind=getattr(transformers, kind))
    np.testing.assert_allclose(read(tmp_path), expected(model, base), atol=1e-4)


def test_an_adapter_beside_its_base_is_applied_once(base, tmp_path):
    model = tuned(base, folder := shutil.copytree(base, tmp_path / "both"))
    np.testing.assert_allclose(read(folder), expected(model, base), atol=1e-4)


def test_a_loaded_peft_model_is_read_with_its_adapter(base, tmp_path):
    model, tokenizer = tuned(base, tmp_path), transformers.AutoTokenizer.from_pretrained(base)
    np.testing.assert_allclose(read(model, tokenizer=tokenizer), expected(model, base), atol=1e-4)
    with model.disable_adapter():
        np.testing.assert_allclose(read(model, tokenizer=tokenizer), read(base), atol=1e-4)


def test_another_base_gives_another_key(base, tiny_folder, tmp_path):
    copy = shutil.copytree(base, tmp_path / "base")
    tuned(copy, adapter := tmp_path / "adapter")
    before = describe(EncoderSpec(name=adapter), [1])
    save_family("llama", tiny_folder, copy, rms_norm_eps=0.1)
    assert describe(EncoderSpec(name=adapter), [1]) != before


def test_without_peft_it_is_refused(base, tmp_path, monkeypatch):
    tuned(base, folder := shutil.copytree(base, tmp_path / "both"))
    monkeypatch.setattr(model_files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"probe-select\[peft\]"):
        read(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {key.replace("layers.2", "layers.7"): v for key, v in weights.items()},
        lambda weights: {key: v for key, v in weights.items() if "1.mlp.up_proj.lora_B" not in key},
        lambda weights: {key.replace("layers", "blocks"): v for key, v in weights.items()},
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(base, tmp_path, change):
    tuned(base, tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    save_file(change(load_file(file)), file)
    with pytest.raises(InputError, match="its adapter"):
        read(tmp_path)


def test_a_lost_base_is_named(base, tmp_path):
    tuned(base, tmp_path)
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"base_model_name_or_path": "/gone"}))
    with pytest.raises(InputError, match=r"Correct base_model_name_or_path .*/gone"):
        read(tmp_path)


def test_an_adapter_that_adds_tokens_is_refused(base, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(base), config)
    model.save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    for given, options in [(tmp_path, {}), (model, {"tokenizer": tokenizer})]:
        with pytest.raises(InputError, match="changes the input"):
            read(given, **options)
