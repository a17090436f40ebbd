"""Alignment with real weights and tokenizers, against pieces pooled by hand."""

import random
import re
from functools import cache
from itertools import chain

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import encode, load_features
from probing.encoders.transformer import opening
from probing.encoders.transformer.model_files import locate
from probing.encoders.transformer.pieces import Pieces
from probing.errors import InputError

MBERT = "google-bert/bert-base-multilingual-cased"
XLMR = "FacebookAI/xlm-roberta-base"
ROBERTA = "FacebookAI/roberta-base"
GPT2 = "distilbert/distilgpt2"
SHORT, LONG = ["Dogs", "bark"], ["The", "unflappable", "café", "didn't", "close"]


@pytest.fixture(scope="module", params=[MBERT, XLMR, ROBERTA, GPT2])
def spec(request):
    """Each model is loaded once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(opening, "load_model", cache(opening.load_model))
        patch.setattr(opening, "load_tokenizer", cache(opening.load_tokenizer))
        yield EncoderSpec(name=request.param)


@pytest.fixture(scope="module")
def stock_tokenizer(spec):
    options = {"add_prefix_space": True} if spec.name in (ROBERTA, GPT2) else {}
    return AutoTokenizer.from_pretrained(spec.name, **options)


def run(spec, ids):
    """Return the states of these pieces in each layer. GPT-2 reads them after its start token."""
    start = [50256] if spec.name == GPT2 else []
    with torch.no_grad():
        network = opening.load_model(locate(spec), "float32", None).base_model
        states = network(torch.tensor([start + ids]), output_hidden_states=True).hidden_states
    return [layer[0, len(start) :].numpy() for layer in states]


def pieces_of(spec, words):
    return Pieces(opening.load_tokenizer(locate(spec)), [words])


def test_batched_vectors_are_the_means_of_the_pieces_of_each_sentence_alone(spec, stock_tokenizer):
    ours = encode(spec, [0, 3, -1], [SHORT, LONG])
    expected = {layer: [] for layer in ours}
    for words in (SHORT, LONG):
        encoded = stock_tokenizer(words, is_split_into_words=True)
        assert encoded["input_ids"] == stock_tokenizer(" ".join(words))["input_ids"]
        states, owners = run(spec, encoded["input_ids"]), np.array(encoded.word_ids())
        for layer, rows in expected.items():
            rows += [states[layer][owners == word].mean(axis=0) for word in range(len(words))]
    for layer, rows in expected.items():
        np.testing.assert_allclose(ours[layer], rows, rtol=1e-4, atol=1e-4)


def test_forms_that_look_special_are_text(spec, stock_tokenizer):
    words = ["_", "#", "10 000", "NA", "[SEP]", *stock_tokenizer.all_special_tokens]
    words = list(dict.fromkeys(words))
    pieces = pieces_of(spec, words)
    for word in words:
        assert not set(pieces.of[word]) & set(stock_tokenizer.all_special_ids)
        assert stock_tokenizer.decode(pieces.of[word]).replace(" ", "") == word.replace(" ", "")
    assert len(np.unique(encode(spec, [-1], [words])[-1], axis=0)) == len(words)


@pytest.mark.parametrize("invisible", ["\u200b", "\u00ad"])
def test_an_invisible_word_keeps_its_row(spec, stock_tokenizer, invisible, tmp_path):
    words = ["a", invisible, "dog"]
    # Byte-level tokenizers, and XLM-R for the soft hyphen, have real pieces for it.
    erased = spec.name == MBERT or (spec.name, invisible) == (XLMR, "\u200b")
    text = ["a", stock_tokenizer.unk_token, "dog"] if erased else words
    encoded = stock_tokenizer(text, is_split_into_words=True)
    states, owners = run(spec, encoded["input_ids"])[-1], np.array(encoded.word_ids())
    (features,) = load_features(spec, describe(spec, [-1]), [words], "words", tmp_path)
    expected = [states[owners == word].mean(axis=0) for word in range(3)]
    np.testing.assert_allclose(features.vectors, expected, rtol=1e-4, atol=1e-4)
    assert features.unknown_words == (stock_tokenizer.unk_token_id in encoded["input_ids"])


def test_arbitrary_unicode_words_get_their_own_pieces(spec, stock_tokenizer):
    rng = random.Random(0)
    ranges = [(0, 0x250), (0x2000, 0x2070), (0x300, 0xD800), (0xE000, 0x10000), (0x10000, 0x110000)]
    words = [
        "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randint(1, 4)))
        for _ in range(2000)
    ]
    pieces = pieces_of(spec, words)
    forbidden = set(stock_tokenizer.all_special_ids) - {stock_tokenizer.unk_token_id}
    assert all(pieces.of[word] for word in words)
    assert not forbidden & set(chain.from_iterable(pieces.of.values()))
    assert encode(spec, [-1], [words[:3], words[3:8]])[-1].shape == (8, 768)


def test_a_word_carries_its_leading_space(spec, stock_tokenizer):
    (piece,) = pieces_of(spec, ["the", "dog"]).of["dog"]
    expected = {MBERT: "dog", XLMR: "▁dog", ROBERTA: "Ġdog", GPT2: "Ġdog"}[spec.name]
    assert stock_tokenizer.convert_ids_to_tokens(piece) == expected


def test_the_description_pins_the_commit_and_knows_the_range(spec):
    depth = 6 if spec.name == GPT2 else 12
    (last,) = describe(spec, [-1])
    assert (last.encoder, last.layer, last.width) == (spec.name, depth, 768)
    assert re.fullmatch("[0-9a-f]{40}", last.revision)
    with pytest.raises(InputError, match=f"encoder.layer=13 .* 0 to {depth}"):
        describe(spec, [0, 13])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(MBERT, "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        *("EleutherAI/pythia-70m", "google-t5/t5-small"),
    ],
)
def test_every_layer_of_real_weights_equals_a_plain_pass(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name, dtype=torch.float32)
    model = model.encoder if model.config.is_encoder_decoder else model
    texts = [" ".join(words) for words in (SHORT, LONG)]
    by_text = probing.activations(texts, name, pooling="mean")
    by_word = probing.embed([SHORT, LONG], name, "all", as_written=True, pooling="last")
    for row, (text, last_word) in enumerate(zip(texts, (1, 6), strict=True)):
        encoded = tokenizer(text)
        start = [] if name in (MBERT, "google-t5/t5-small") else [tokenizer.bos_token_id]
        with torch.no_grad():
            output = model(torch.tensor([start + encoded.input_ids]), output_hidden_states=True)
        assert len(output.hidden_states) == len(by_text)
        for layer, with_start in enumerate(output.hidden_states):
            states = with_start[0, len(start) :]
            for ours, expected in [
                (by_text[layer][row], states.mean(0)),
                (by_word[layer][last_word], states[encoded.char_to_token(len(text) - 1)]),
            ]:
                # Entries reach 30,000 in decoders, where float32's own step is above 1e-4.
                assert np.abs(ours - expected.numpy()).max() <= 1e-4 * max(1, expected.abs().max())
