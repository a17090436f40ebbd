"""ModernBERT where flash-attn is installed. The library's code runs on plain stand-in kernels."""

from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers
from transformers.models.modernbert import modeling_modernbert as modernbert

import probing
from tests.features.families import save_family
from tests.interventions import by_hand

pytestmark = pytest.mark.skipif(
    not hasattr(modernbert, "_unpad_modernbert_input"), reason="only transformers 4 unpads"
)

WORDS = [["The", "cat", "sat"], ["Dogs", "bark"], ["Cats", "purr"], ["A"]]


class Rotary(torch.nn.Module):
    def __init__(self, dim, base, max_seqlen):
        super().__init__()
        self.dim, self.base = dim, base

    def forward(self, qkv, cu_seqlens, max_seqlen):
        positions = torch.cat([torch.arange(length) for length in cu_seqlens.diff()])
        angles = positions[:, None] * self.base ** -(torch.arange(0, self.dim, 2) / self.dim)
        angles, qk = angles.repeat(1, 2)[:, None, None], qkv[:, :2]
        turned = qk * angles.cos() + modernbert.rotate_half(qk) * angles.sin()
        return torch.cat([turned, qkv[:, 2:]], 1)


def attend(qkv, cu_seqlens, window_size, **_):
    parts = []
    for start, stop in pairwise(cu_seqlens.tolist()):
        at = torch.arange(stop - start)
        near = (at[:, None] - at).abs() <= (window_size[0] if window_size[0] >= 0 else len(at))
        own = qkv[start:stop].permute(1, 2, 0, 3).float()
        parts.append(torch.nn.functional.scaled_dot_product_attention(*own, near).transpose(0, 1))
    return torch.cat(parts).to(qkv.dtype).contiguous()


@pytest.fixture
def install_flash(monkeypatch):
    def install():
        model = transformers.PreTrainedModel
        monkeypatch.setattr(model, "_flash_attn_2_can_dispatch", lambda *_, **__: True)
        monkeypatch.setattr(
            "transformers.modeling_utils.lazy_import_flash_attention", lambda *_, **__: None
        )
        monkeypatch.setattr(modernbert, "ModernBertUnpaddedRotaryEmbedding", Rotary)
        monkeypatch.setattr(modernbert, "flash_attn_varlen_qkvpacked_func", attend, raising=False)

    return install


@pytest.fixture
def folder(tiny_folder, tmp_path):
    save_family("modernbert", tiny_folder, tmp_path)
    return tmp_path


def loaded(folder, kind=transformers.AutoModel):
    torch.manual_seed(0)  # of a head that the folder lacks
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return {"model": kind.from_pretrained(folder), "tokenizer": tokenizer}


@pytest.mark.parametrize("untrained", [False, True])
def test_a_named_model_gives_the_vectors_that_it_gives_without_flash(
    folder, install_flash, untrained
):
    expected = probing.embed(WORDS, folder, "all", untrained=untrained)
    install_flash()
    np.testing.assert_equal(probing.embed(WORDS, folder, "all", untrained=untrained), expected)


def test_a_loaded_model_that_removes_the_padding_is_read(folder, install_flash):
    without_flash = probing.embed(WORDS, folder, "all")
    install_flash()
    flash = loaded(folder)
    model = flash["model"]
    assert model.config._attn_implementation == "flash_attention_2"
    found = probing.embed(WORDS, layers="all", **flash, pooling="first")
    expected = {layer: [] for layer in found}
    for words in WORDS:
        pieces = flash["tokenizer"](words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            output = model(pieces.input_ids, output_hidden_states=True)
        starts = [pieces.word_ids().index(at) for at in range(len(words))]
        for layer, states in enumerate([*output.hidden_states[:-1], output.last_hidden_state]):
            expected[layer] += states[0, starts].tolist()
    for layer in found:
        np.testing.assert_allclose(found[layer], expected[layer], atol=1e-4)
    # The stand-ins are right, up to the library's rounding to bfloat16.
    np.testing.assert_allclose(probing.embed(WORDS, **flash), without_flash[3], atol=0.05)


@pytest.mark.slow
def test_labels_are_erased_in_a_model_that_removes_the_padding(folder, install_flash):
    words = [each[: 3 + at % 4] for at, each in enumerate(by_hand.sentences(40))]
    tags = [[word.isupper() for word in each] for each in words]

    def ablated():
        model = loaded(folder, transformers.AutoModelForMaskedLM)
        return probing.ablate(words, tags, **model, layers=1, C=1).layers.excess[0]

    expected = ablated()
    install_flash()
    assert ablated() == pytest.approx(expected, abs=2e-3)
