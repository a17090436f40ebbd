"""The options that save memory: precision, half storage, placement and quantized weights."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import load_features
from probing.encoders.transformer import sites
from probing.encoders.transformer import word_reading as transformer
from probing.errors import InputError
from tests.features.families import layers_of, plain_states, save_family

WORDS = [["The", "cat", "sat"], ["Où", "est", "il", "?"], ["a"]]
TEXT = "The cat sat"


def last_tokens(folder, **options):
    model = transformers.AutoModel.from_pretrained(folder, **options)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    return [states[-1:] for states in layers_of(plain_states(model, model.layers, ids))]


@pytest.fixture
def llama(tiny_folder, tmp_path):
    save_family("llama", tiny_folder, tmp_path / "llama")
    return tmp_path / "llama"


@pytest.fixture
def outlier(tiny_folder, tmp_path):
    """As in Gemma and T5, the stream outgrows float16 before the final norm; here for one word."""
    model = save_family("llama", tiny_folder, folder := tmp_path / "outlier")
    piece = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids("a")
    model.model.embed_tokens.weight[piece] *= 1e6
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_model_runs_in_the_dtype_asked_for(llama, dtype):
    found = probing.activations([TEXT], llama, dtype=dtype)
    np.testing.assert_array_equal([*found.values()], last_tokens(llama, dtype=dtype))
    assert (found[1] != probing.activations([TEXT], llama)[1]).any()


def test_float32_is_the_default_and_auto_is_the_checkpoints_own(tiny_folder, tmp_path):
    save_family("llama", tiny_folder, tmp_path).bfloat16().save_pretrained(tmp_path)
    found = probing.activations([TEXT], tmp_path)
    np.testing.assert_allclose([*found.values()], last_tokens(tmp_path, dtype="float32"), atol=1e-5)
    named = [describe(EncoderSpec(name=tmp_path, dtype=each), [1]) for each in ("auto", "bfloat16")]
    assert named[0] == named[1] != describe(EncoderSpec(name=tmp_path), [1])


def test_half_storage_rounds_each_layer_that_fits_its_range(outlier, tmp_path):
    spec = EncoderSpec(name=outlier, storage="float16", batch_size=1)
    exact = probing.embed(WORDS, outlier, [1, 3], batch_size=1)
    cached = load_features(spec, describe(spec, [1, 3]), WORDS, "words", tmp_path / "cache")
    in_memory = probing.embed(WORDS, outlier, [1, 3], storage="float16", batch_size=1)
    for wide, narrow in ([each.vectors for each in cached], in_memory.values()):
        assert (wide.dtype, narrow.dtype) == (np.float32, np.float16)
        np.testing.assert_array_equal(wide, exact[1])
        np.testing.assert_array_equal(narrow, exact[3].astype(np.float16))


def test_an_extraction_that_was_widened_resumes(outlier, tmp_path, batches_run, monkeypatch):
    spec = EncoderSpec(name=outlier, storage="float16", batch_size=1)
    arguments = (spec, describe(spec, [1]), WORDS, "words", tmp_path / "cache")
    recording = transformer.TransformerReading.vectors

    def interrupted(self, batch):
        if len(batches_run) == 5:  # three before the overflow, and two after
            raise KeyboardInterrupt
        return recording(self, batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transformer.TransformerReading, "vectors", interrupted)
        load_features(*arguments)
    (features,) = load_features(*arguments)
    assert batches_run[5:] == [[2]]
    np.testing.assert_array_equal(features.vectors, probing.embed(WORDS, outlier, 1, batch_size=1))


def test_overflow_in_float16_names_bfloat16(outlier):
    with pytest.raises(InputError, match=r"sentence 3.*dtype=bfloat16"):
        probing.embed(WORDS, outlier, dtype="float16")


def test_a_scan_of_half_vectors_is_that_of_their_values(llama):
    texts, labels = [f"{n} {'ab'[n % 2]}{n % 7}" for n in range(60)], np.arange(60) % 2
    halves = probing.activations(texts, llama, 1, storage="float16")[1]
    ours = probing.scan(texts, labels, model=llama, layers=1, storage="float16")
    expected = probing.scan(halves.astype(np.float32), labels)
    np.testing.assert_allclose(ours.predictions.loss, expected.predictions.loss, atol=1e-5)


@pytest.mark.parametrize("device_map", ["auto", {"model": "cpu", "lm_head": "cpu"}])
def test_a_device_map_gives_the_same_vectors(llama, device_map):
    found = probing.embed(WORDS, llama, device_map=device_map)
    np.testing.assert_array_equal(found, probing.embed(WORDS, llama))


def test_blocks_that_were_left_on_the_disk_are_read_too(llama):
    places = {"model.embed_tokens": "cpu", "model.layers": "disk", "model.norm": "cpu"}
    found = probing.embed(WORDS, llama, device_map=places | {"lm_head": "cpu"})
    np.testing.assert_array_equal(found, probing.embed(WORDS, llama))


def test_a_quantized_checkpoint_is_read_as_the_library_runs_it(tiny_folder, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "head_dim": 32}
    save_family("llama", tiny_folder, tmp_path / "whole", **sizes)
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "whole", quantization_config=config, dtype=torch.float32, device_map="cpu"
    ).save_pretrained(folder := tmp_path / "small")
    transformers.AutoTokenizer.from_pretrained(tiny_folder).save_pretrained(folder)
    found = probing.activations([TEXT], folder)
    np.testing.assert_allclose([*found.values()], last_tokens(folder, dtype="float32"), atol=1e-4)
    assert np.abs(found[3] - probing.activations([TEXT], tmp_path / "whole")[3]).max() > 0.01


def test_running_out_of_memory_names_what_helps(llama, monkeypatch):
    monkeypatch.setattr(sites, "read", lambda *_: torch.empty(2**50))
    with pytest.raises(InputError, match=r"out of memory.*bfloat16.*device_map.*batch_size"):
        probing.embed(WORDS, llama)
