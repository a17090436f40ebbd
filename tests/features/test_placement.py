"""Where an untrained twin is put. There is no GPU, so moves are recorded and not made."""

from functools import partial

import accelerate
import numpy as np
import pytest
import torch
import transformers

import probing
import probing.api.scanning  # now, or the engine would import the `device_name` that `card` patches
from tests.features.families import save_family

WORDS = [["The", "cat", "sat"], ["Dogs"]]
SPREAD = {"model.embed_tokens": 0, "model.layers": 1, "model.norm": "disk", "model.rotary_emb": 1}
FOR_THE_TWIN = {"embed_tokens": 0, "layers": 1, "norm": "cpu", "rotary_emb": 1}


@pytest.fixture(scope="module")
def llama(tiny_folder, tmp_path_factory):
    save_family("llama", tiny_folder, folder := tmp_path_factory.mktemp("llama"))
    return folder


@pytest.fixture
def asked(monkeypatch):
    """The devices and device maps that models are sent to."""
    asked = []
    monkeypatch.setattr(transformers.PreTrainedModel, "to", lambda _, at: asked.append(at))
    monkeypatch.setattr(accelerate, "dispatch_model", lambda _, places: asked.append(places))
    return asked


@pytest.mark.parametrize(
    ("device_map", "expected"),
    [("cuda:1", "cuda:1"), ({"": 1}, {"": 1}), (SPREAD | {"lm_head": 0}, FOR_THE_TWIN)],
)
def test_the_twin_follows_the_device_map(llama, asked, device_map, expected):
    probing.embed(WORDS, llama, untrained=True, device_map=device_map)
    assert asked == [expected]


@pytest.mark.parametrize("strategy", ["auto", "sequential"])
def test_the_twin_is_shared_out_among_the_cards(llama, asked, monkeypatch, strategy):
    memory = {0: 10**9, "cpu": 10**9}
    monkeypatch.setattr("accelerate.utils.modeling.get_max_memory", lambda _=None: dict(memory))
    probing.embed(WORDS, llama, untrained=True, device_map=strategy)
    assert asked == [{"": 0}]


def test_the_twin_of_a_loaded_model_goes_where_that_is(llama, asked):
    model = transformers.AutoModelForCausalLM.from_pretrained(llama)
    tokenizer = transformers.AutoTokenizer.from_pretrained(llama)
    embed = partial(probing.embed, WORDS, model, tokenizer=tokenizer, untrained=True)
    torch.nn.Module.to(model, "meta")
    embed()
    model.hf_device_map = SPREAD | {"lm_head": 0}
    embed()
    assert asked == ["meta", FOR_THE_TWIN]


@pytest.mark.parametrize("device_map", ["auto", {"model": "cpu", "lm_head": "disk"}])
def test_a_device_map_leaves_the_twins_vectors_as_they_are(llama, device_map):
    embed = partial(probing.embed, WORDS, llama, untrained=True)
    np.testing.assert_array_equal(embed(device_map=device_map), embed())


@pytest.fixture
def card(monkeypatch):
    """torch seems to have a card, and probes are still trained on the CPU."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**34, 2**34))
    monkeypatch.setattr("probing.training.options.device_name", lambda _: "cpu")
    return "cuda:0"


def test_every_pass_runs_on_the_card_that_was_asked_for(llama, asked, card):
    texts = [f"The cat {'sat ' * (n % 5)}" for n in range(40)]
    options = {"site": "mlp.up_proj", "layers": 1, "probe": "means", "folds": 3, "device": card}
    probe = probing.scan(texts, [0, 1] * 20, model=llama, **options).best.probe
    assert asked == [card, card]  # to measure the module, and to read
    for _ in range(2):
        probe.predict(texts[:2])
    assert asked == [card] * 3
