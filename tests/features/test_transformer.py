import logging
import random
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import encode
from probing.encoders.transformer import word_reading as transformer
from probing.encoders.transformer.word_reading import windows
from probing.errors import InputError

WORDS = [["The", "cat", "sat"], [], ["a"], ["Où", "est", "10 000", "?"]]
POOL = {"mean": lambda x: x.mean(axis=0), "first": lambda x: x[0], "last": lambda x: x[-1]}


def by_hand(folder, words, layer, pooling="mean", part=lambda model: model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = part(transformers.AutoModel.from_pretrained(folder))
    rows = []
    for sentence in filter(None, words):
        encoded = tokenizer(sentence, is_split_into_words=True, return_tensors="pt")
        output = model(input_ids=encoded["input_ids"], output_hidden_states=True)
        states = output.hidden_states[layer][0].detach().numpy()
        owners = np.array(encoded.word_ids())
        rows += [POOL[pooling](states[owners == word]) for word in range(len(sentence))]
    return np.array(rows)


def save_other_model(tiny_folder, folder, model_type, **sizes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder, padding_side="left")
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    return EncoderSpec(name=folder)


@pytest.fixture
def blind(tiny_folder, tmp_path):
    """A spec without position embeddings, and the vector that layer 0 must then give a word."""
    folder = shutil.copytree(tiny_folder, tmp_path / "blind")
    model = transformers.AutoModel.from_pretrained(folder)
    model.embeddings.position_embeddings.weight.data.zero_()
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    assert tokenizer.model_max_length > 10**9
    everything = torch.arange(len(tokenizer))[:, None]
    table = model.embeddings(everything)[:, 0].detach().numpy()

    def vector(word, pooling="mean"):
        ids = tokenizer(word, add_special_tokens=False)["input_ids"] or [tokenizer.unk_token_id]
        return POOL[pooling](table[ids])

    return folder, vector


@pytest.mark.parametrize("pooling", POOL)
@pytest.mark.parametrize("layers", [[0], [1], [2, 0, 1]])
def test_vectors_equal_pieces_pooled_by_hand(tiny_folder, pooling, layers):
    ours = encode(EncoderSpec(name=tiny_folder, pooling=pooling), layers, WORDS)
    for layer in layers:
        assert ours[layer].dtype == np.float32
        expected = by_hand(tiny_folder, WORDS, layer, pooling)
        np.testing.assert_allclose(ours[layer], expected, atol=1e-5)


SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BART = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 8}


@pytest.mark.parametrize(
    ("model_type", "sizes"),
    [
        ("t5", {"d_model": 16, "d_ff": 8, "num_layers": 2, "num_decoder_layers": 1}),
        ("bart", BART),
        ("llama", SIZES | {"intermediate_size": 8}),
        ("distilbert", {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 8}),
    ],
)
def test_other_architectures(tiny_folder, tmp_path, model_type, sizes):
    spec = save_other_model(tiny_folder, tmp_path, model_type, **sizes)
    part = (lambda model: model.encoder) if model_type in ("t5", "bart") else (lambda model: model)
    ours = encode(spec, [1, -1], WORDS)
    assert describe(spec, [-1])[0].layer == 2
    for layer in (1, -1):
        expected = by_hand(tmp_path, WORDS, layer, part=part)
        np.testing.assert_allclose(ours[layer], expected, atol=1e-5)


def test_a_tokenizer_written_in_python(tiny_folder, tmp_path):
    spec = save_other_model(tiny_folder, tmp_path, "bert", **SIZES)
    expected = by_hand(tmp_path, WORDS, 2)
    (tmp_path / "tokenizer.json").unlink()
    slow = transformers.BertJapaneseTokenizer(tiny_folder / "vocab.txt", do_lower_case=False)
    slow.save_pretrained(tmp_path)
    assert not transformers.AutoTokenizer.from_pretrained(tmp_path).is_fast
    np.testing.assert_allclose(encode(spec, [2], WORDS)[2], expected, atol=1e-5)


@pytest.mark.parametrize("pooling", POOL)
def test_a_sentence_of_600_words_with_one_longer_than_a_window(blind, pooling):
    folder, vector = blind
    words = [f"w{number}" for number in range(600)]
    words[300] = "-".join("abcdefg"[number % 7] for number in range(700))
    ours = encode(EncoderSpec(name=folder, pooling=pooling), [0, 2], [["a"], words])
    expected = [vector(word, pooling) for word in ["a", *words]]
    np.testing.assert_allclose(ours[0], expected, atol=1e-5)
    assert ours[2].shape == (601, 32)


def test_the_start_of_a_long_sentence_is_read_in_a_full_window(tiny, tiny_folder):
    words = [f"{number:03}" for number in range(600)]
    expected = by_hand(tiny_folder, [words[:170]], 2)  # 510 pieces
    np.testing.assert_allclose(encode(tiny, [2], [words])[2][:120], expected[:120], atol=1e-5)


def test_robertas_offset_positions_limit_the_window(tiny_folder, tmp_path):
    spec = save_other_model(tiny_folder, tmp_path, "roberta", max_position_embeddings=20, **SIZES)
    assert encode(spec, [-1], [["x"] * 100])[-1].shape == (100, 16)


def test_arbitrary_unicode_words_each_get_their_own_vector(blind):
    folder, vector = blind
    rng = random.Random(0)
    ranges = [(0x21, 0x7F)] * 4 + [(0, 0x250), (0x2000, 0x2070), (0xE000, 0x110000)]

    def word():
        return "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(rng.randint(0, 5)))

    sentences = [[word() for _ in range(rng.choice([0, 1, 3, 20, 250]))] for _ in range(40)]
    expected = [vector(word) for sentence in sentences for word in sentence]
    ours = encode(EncoderSpec(name=folder), [0], sentences)[0]
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_windows_keep_each_piece_once_and_cut_only_overlong_words():
    rng = random.Random(0)
    for _ in range(500):
        room = rng.randint(1, 24)
        counts = [rng.choice([1, 1, 1, 2, 3, 9, 30]) for _ in range(rng.randint(1, 40))]
        owner = [word for word, count in enumerate(counts) for _ in range(count)]
        positions, kept_positions = range(len(owner)), []
        for read, kept in windows(counts, room):
            assert read.start <= kept.start < kept.stop <= read.stop <= read.start + room
            for cut in {read.start, kept.start, kept.stop, read.stop} - {0, len(owner)}:
                assert owner[cut - 1] != owner[cut] or counts[owner[cut]] > room
            kept_positions += positions[kept]
        assert kept_positions == list(positions)


def test_windows_give_context_on_both_sides():
    spans = [(r.start, k.start, k.stop, r.stop) for r, k in windows([1] * 16, 8)]
    assert spans == [(0, 0, 6, 8), (4, 6, 10, 12), (8, 10, 16, 16)]


def test_untrained_weights_follow_their_seed_alone(tiny, tiny_folder):
    def untrained(seed, layers):
        return encode(EncoderSpec(name=tiny_folder, untrained=True, seed=seed), layers, WORDS)[1]

    first = untrained(1, [1])
    torch.rand(3)
    np.testing.assert_array_equal(untrained(1, [1, 2]), first)
    assert np.abs(untrained(2, [1]) - first).max() > 0.1
    assert np.abs(encode(tiny, [1], WORDS)[1] - first).max() > 0.1


def test_encode_leaves_no_trace(tiny_folder, tmp_path, monkeypatch):
    def state():
        levels = [logging.getLogger(name).level for name in (None, "transformers")]
        return torch.get_rng_state().tolist(), random.getstate(), levels, torch.is_grad_enabled()

    monkeypatch.chdir(tmp_path)
    before = state()
    encode(EncoderSpec(name=tiny_folder, untrained=True), [-1], WORDS)
    assert state() == before
    assert not list(tmp_path.iterdir())


def test_missing_weights_are_not_filled_at_random(tiny_folder, tmp_path):
    file = shutil.copytree(tiny_folder, tmp_path / "cut") / "model.safetensors"
    weights = {key: value for key, value in load_file(file).items() if "layer.1." not in key}
    save_file(weights, file, {"format": "pt"})
    with pytest.raises(InputError, match=r"lacks 16 of its weights, such as encoder\.layer\.1\."):
        encode(EncoderSpec(name=file.parent), [-1], WORDS)


@pytest.mark.parametrize("lost", ["model.safetensors", "[tv]*"])
def test_an_incomplete_folder_is_explained(tiny_folder, tmp_path, lost):
    folder = shutil.copytree(tiny_folder, tmp_path / "part", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(InputError, match="config, tokenizer and weights"):
        encode(EncoderSpec(name=folder), [-1], WORDS)


def test_a_tokenizer_larger_than_its_model_is_explained(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "grown")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["cat"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(InputError, match=r"'cat'.*no embedding"):
        encode(EncoderSpec(name=folder), [-1], WORDS)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["The cat"], "sentence 1 is 'The cat', but .* list of words"),
        ([["a"], ["b", None]], "sentence 2 is"),
        ([[]], "no words"),
        ([["a"], ["." * (transformer.MAX_PIECES_PER_SENTENCE + 1)]], "sentence 2 has 200,001"),
    ],
    ids=["text", "none", "empty", "huge"],
)
def test_bad_words_are_refused(tiny, words, message):
    with pytest.raises(InputError, match=message):
        encode(tiny, [-1], words)
