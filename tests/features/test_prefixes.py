"""A decoder reads each shared prefix once, wherever that gives the vectors of a plain pass."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.extraction import extract
from probing.encoders.transformer import opening, prefix_check, schedule
from probing.encoders.transformer.prefixes import Bounds, Tree, as_batch, batches_of, groups_of
from probing.encoders.transformer.text_reading import TextReading
from probing.errors import InputError
from tests.features.families import FAMILIES, GROUPED, IDS, PLAIN, save_family
from tests.features.test_loaded import state_of

# Each character is a piece. Some texts repeat, and some share nothing.
TEXTS = [f"The city of {a}{b} is {c}" for a in "abcd" for b in "xyz" for c in ("in", "it", "up")]
TEXTS += [TEXTS[0], "The city", "Où", "I"]
WORDS = [text.split() for text in TEXTS]
SHARING = {"gpt2", "gpt_neox", "llama", "qwen3", "opt", "opt-350m", "mixtral", "qwen3_moe", "llava"}


@pytest.fixture(scope="module")
def tokenizer(tiny_folder):
    return transformers.AutoTokenizer.from_pretrained(tiny_folder)


@pytest.fixture(scope="module")
def folder(tiny_folder, tmp_path_factory):
    save_family("llama", tiny_folder, folder := tmp_path_factory.mktemp("llama"))
    return folder


@pytest.fixture
def llama(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return {"model": transformers.AutoModel.from_pretrained(folder), "tokenizer": tokenizer}


def built(kind, tokenizer, **sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **IDS, **sizes)
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += 0.15 * torch.randn_like(weight)
    return {"model": model, "tokenizer": tokenizer}


@contextmanager
def recording(owner=opening.Runner):
    """Yield the batches that a `Runner` reads for vectors, or an `OpenModel` for trials too."""
    batches, read = [], owner.read
    with mock.patch.object(owner, "read", lambda *a: batches.append(a[-1]) or read(*a)):
        yield batches


def trees_among(batches):
    return [each for each in batches if each.positions is not None]


def pieces_in(batches):
    return sum(each.ids.numel() for each in batches)


def plainly(read):
    with mock.patch.object(schedule, "largest_tree", return_value=0):
        return read()


def trees_of_an_equal_reading(read, atol=1e-4):
    """Assert that `read` gives its plain vectors, and return the batches of trees that it ran."""
    with recording() as batches:
        found = read()
    for layer, expected in plainly(read).items():
        np.testing.assert_allclose(found[layer], expected, atol=atol, rtol=0)
    return trees_among(batches)


def test_each_piece_of_a_tree_sees_its_own_input_up_to_itself():
    random = np.random.default_rng(0)
    inputs = sorted(random.integers(2, size=random.integers(1, 7)).tolist() for _ in range(40))
    trees = [Tree.of(inputs[:30]), Tree.of(inputs[30:])]
    prefixes = {tuple(each[: n + 1]) for each in inputs[:30] for n in range(len(each))}
    assert len(trees[0].ids) == len(prefixes)
    batch, places = as_batch(trees, torch.float32, torch.device("cpu"))
    size, visible = batch.ids.shape[1], batch.mask.flatten(0, 2) == 0
    assert visible.any(1).all()
    for ids, own in zip(inputs, places, strict=True):
        assert batch.ids.flatten()[own].tolist() == ids
        assert batch.positions.flatten()[own].tolist() == list(range(len(ids)))
        for at, row in enumerate(own):
            assert visible[row].nonzero().flatten().tolist() == (own[: at + 1] % size).tolist()


@pytest.mark.parametrize(
    "bounds", [Bounds(30, 99, 99, 999), Bounds(99, 99, 5, 999), Bounds(99, 99, 99, 20)]
)
def test_batches_of_trees_keep_their_bounds(bounds):
    random = np.random.default_rng(0)
    inputs = {n: [7] * 10 + random.integers(3, size=5).tolist() for n in range(200)}
    batches = batches_of(list(groups_of(inputs, [3] * 200, bounds)), bounds)
    taken = [n for batch in batches for group in batch for n in group.numbers]
    assert len(set(taken)) == len(taken) > 190
    for batch in batches:
        sizes = [len(Tree.of([inputs[n] for n in group.numbers]).ids) for group in batch]
        count = sum(len(group.numbers) for group in batch)
        assert max(sizes) <= bounds.tree and len(batch) * max(sizes) <= bounds.pieces
        assert count <= bounds.inputs and 3 * count <= bounds.vectors


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_gives_its_plain_vectors(name, tiny_folder, tokenizer, tmp_path):
    loaded = {"model": save_family(name, tiny_folder, tmp_path), "tokenizer": tokenizer}
    for read in (
        lambda: probing.activations(TEXTS, **loaded, pooling="mean"),
        lambda: probing.embed(WORDS, layers="all", **loaded),
    ):
        trees = trees_of_an_equal_reading(read)
        if name != "clip":  # whether it takes such a mask is up to the version of transformers
            assert bool(trees) == (name in SHARING)


@pytest.mark.parametrize(
    "options",
    [
        *({"pooling": each} for each in ("first", "last", "max")),
        *({"site": each} for each in ("attention", "mlp", "mlp.up_proj", "model.norm")),
        {"final_norm": False},
        {"bos": False},
        {"untrained": True},
        {"spans": [(len(text) // 2, len(text)) for text in TEXTS]},
        {"spans": [(0, len(text)) for text in TEXTS], "pooling": "ends"},
    ],
    ids=lambda options: "-".join(f"{key}={value}"[:20] for key, value in options.items()),
)
def test_every_way_of_reading_takes_trees(folder, options):
    assert trees_of_an_equal_reading(lambda: probing.activations(TEXTS, folder, **options))


def test_an_attention_probe_gets_the_same_tokens(llama):
    def read():
        spec = TextEncoderSpec.of(**llama).unpooled()
        return {1: extract(spec, describe(spec, [1]), [(text,) for text in TEXTS])[0].vectors}

    assert trees_of_an_equal_reading(read)


@pytest.mark.parametrize("pooling", ["last", "reply"])
def test_a_long_system_prompt_is_read_about_once(llama, pooling):
    llama["tokenizer"].chat_template = "{% for m in messages %}{{ m.content }} | {% endfor %}"
    system = {"role": "system", "content": "Be brief. " * 40}
    chats = [[system, {"role": "assistant", "content": text}] for text in TEXTS]
    with recording() as batches:
        trees_of_an_equal_reading(lambda: probing.activations(chats, **llama, pooling=pooling))
    trees = trees_among(batches)
    assert pieces_in(trees) < 2 * 320 and pieces_in(batches) > len(chats) * 320


def test_long_contrast_pairs_stay_together(llama):
    random = np.random.default_rng(0)
    stories = ["".join(random.choice([*"abcdefgh"], 90)) for _ in range(20)]
    texts = [f"{story} {answer}" for answer in "YN" for story in stories]
    with recording() as batches:
        probing.activations(texts, **llama)
    assert pieces_in(batches) < 0.55 * len(texts) * 93


@pytest.mark.parametrize(
    "texts", [[f"{letter} city is up" for letter in "abcdefghijklmnopqrstuvwxyz"], TEXTS[:3]]
)
def test_texts_that_would_gain_little_cost_no_trial(llama, texts):
    with recording(opening.OpenModel) as batches:
        probing.activations(texts, **llama)
    assert len(batches) == 1 and not trees_among(batches)


def test_a_sentence_of_many_windows_is_read_beside_the_trees(tokenizer):
    loaded = built("llama", tokenizer, **GROUPED, max_position_embeddings=40)
    words = [*WORDS, [], WORDS[0] * 6, WORDS[0] * 7]
    assert trees_of_an_equal_reading(lambda: probing.embed(words, layers="all", **loaded))


@pytest.mark.parametrize("batch_size", [1, 7])
def test_a_batch_holds_no_more_texts_than_its_size(llama, batch_size):
    with mock.patch.object(
        TextReading, "vectors", autospec=True, side_effect=TextReading.vectors
    ) as read:
        trees = trees_of_an_equal_reading(
            lambda: probing.activations(TEXTS, **llama, batch_size=batch_size)
        )
    assert max(len(call.args[1]) for call in read.call_args_list) == batch_size
    assert bool(trees) == (batch_size > 1)


LONG = [*TEXTS, *(f"Once upon a time, long ago and far away: {text}" for text in TEXTS)]
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
LIMITED = {
    "mistral": GROUPED | {"sliding_window": 32},
    "gemma3_text": GROUPED | {"sliding_window": 32},
    "gpt_neo": {"hidden_size": 16, "num_layers": 2, "num_heads": 2, "window_size": 32}
    | {"attention_types": [[["global", "local"], 1]]},
    "phi3": PLAIN | {"original_max_position_embeddings": 32, "rope_scaling": LONG_ROPE},
}


@pytest.mark.parametrize("kind", LIMITED)
def test_trees_end_where_a_stated_window_or_scaling_begins(kind, tokenizer):
    loaded = built(kind, tokenizer, **LIMITED[kind])
    trees = trees_of_an_equal_reading(lambda: probing.activations(LONG, **loaded))
    assert 0 < max(each.ids.shape[1] for each in trees) <= 32


@pytest.mark.parametrize("kind", LIMITED)
def test_a_limit_that_no_known_key_states_is_found_by_the_trial(kind, tokenizer, monkeypatch):
    monkeypatch.setattr(prefix_check, "_LENGTH_KEY", re.compile("no such key"))
    loaded = built(kind, tokenizer, **LIMITED[kind])
    assert not trees_of_an_equal_reading(lambda: probing.activations(LONG, **loaded))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("falcon", PLAIN | {"alibi": True}),
        ("mpt", {"d_model": 16, "n_layers": 2, "n_heads": 2}),
        ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention", "conv"]}),
    ],
)
def test_alibi_and_convolutions_are_read_plainly(kind, sizes, dtype, tokenizer):
    loaded = built(kind, tokenizer, **sizes)
    loaded["model"].to(dtype)
    assert not trees_of_an_equal_reading(lambda: probing.activations(TEXTS, **loaded), atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("ignored", ["position_ids", "attention_mask"])
def test_code_that_ignores_an_argument_is_found_out(llama, ignored, dtype):
    model = llama["model"].to(dtype)
    forward = model.forward
    model.forward = wraps(forward)(lambda **given: forward(**given | {ignored: None}))
    assert not trees_of_an_equal_reading(lambda: probing.activations(TEXTS, **llama), atol=0)


def test_half_precision_shares_unless_its_rounding_could_hide_a_leak(llama):
    mlp = llama["model"].bfloat16().layers[0].mlp
    assert trees_of_an_equal_reading(lambda: probing.activations(TEXTS, **llama), atol=0.05)
    forward = mlp.forward
    mlp.forward = lambda x: forward(x) + 0.001 * torch.nn.functional.pad(x, (0, 0, 1, -1))
    assert not trees_of_an_equal_reading(lambda: probing.activations(TEXTS, **llama), atol=0)


@pytest.mark.parametrize(
    ("key", "value"), [("_attn_implementation", "other"), ("expert_capacity", 64)]
)
def test_other_kernels_and_experts_that_fill_up_never_see_a_tree(llama, key, value, monkeypatch):
    kernels = transformers.AttentionInterface._global_mapping
    monkeypatch.setitem(kernels, "other", kernels["sdpa"])
    setattr(llama["model"].config, key, value)
    with recording(opening.OpenModel) as batches:
        probing.activations(TEXTS, **llama)
    assert not trees_among(batches)


def test_a_callers_hook_sees_one_text_a_row(llama):
    widths = []
    llama["model"].layers[0].register_forward_pre_hook(lambda _, x: widths.append(x[0].shape[1]))
    probing.activations(TEXTS, **llama)
    assert max(widths) == max(map(len, llama["tokenizer"](TEXTS).input_ids))


def test_the_model_is_left_as_it_was_and_threads_may_share_it(llama):
    before = state_of(llama["model"].train())
    with recording() as batches, ThreadPoolExecutor(2) as threads:
        found = list(threads.map(lambda _: probing.activations(TEXTS, **llama), range(2)))
    np.testing.assert_equal(*found)
    assert trees_among(batches) and state_of(llama["model"]) == before


def test_nan_is_blamed_on_its_own_text(llama):
    piece = llama["tokenizer"].convert_tokens_to_ids("z")
    llama["model"].embed_tokens.weight.data[piece] = torch.nan
    with recording() as batches, pytest.raises(InputError, match="of a is z"):
        probing.activations([*TEXTS, "The city of a is z"], **llama)
    assert trees_among(batches)


def test_the_cache_key_is_that_of_a_plain_reading(folder, tmp_path):
    expected = plainly(lambda: probing.activations(TEXTS, folder, cache=tmp_path))
    with recording() as batches:
        np.testing.assert_equal(probing.activations(TEXTS, folder, cache=tmp_path), expected)
    assert not batches


def test_an_interrupted_extraction_resumes_among_the_trees(folder, tmp_path):
    options, read = {"batch_size": 7}, opening.Runner.read
    with recording() as whole:
        expected = probing.activations(TEXTS, folder, **options)

    def interrupted(runner, batch):
        if batch.ids.equal(trees_among(whole)[-2].ids):
            raise KeyboardInterrupt
        return read(runner, batch)

    with mock.patch.object(opening.Runner, "read", interrupted), pytest.raises(KeyboardInterrupt):
        probing.activations(TEXTS, folder, cache=tmp_path, **options)
    with recording() as rest:
        found = probing.activations(TEXTS, folder, cache=tmp_path, **options)
    np.testing.assert_equal(found, expected)
    assert len(rest) == len(trees_among(rest)) == 2
