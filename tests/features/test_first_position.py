"""A decoder's first position is in no vector, against plain passes that are pooled by hand."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing

import probing
from probing.core.spec import Representation
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec, TextEncoderSpec
from probing.errors import InputError
from tests.features.families import GROUPED

START = "<|im_start|>"
TEXTS = ["Dogs bark at night.", "Paris", "The café did not close"]
CHAT = [{"role": "user", "content": "Say yes."}]
POOLS = {"mean": lambda x: x.mean(0), "max": lambda x: x.max(0), "first": lambda x: x[0]}


@pytest.fixture(scope="module")
def bare():
    """A decoder whose tokenizer adds no start token, as GPT-2's and Qwen's do not."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), max_position_embeddings=64, initializer_range=0.3, **GROUPED
    )
    return {"model": transformers.LlamaForCausalLM(config).eval(), "tokenizer": tokenizer}


@pytest.fixture(scope="module")
def opened(bare):
    """The same decoder with a tokenizer that adds one, as Llama's and Gemma's do."""
    tokenizer = copy.deepcopy(bare["tokenizer"])
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=f"{START} $A", special_tokens=[(START, tokenizer.bos_token_id)]
    )
    return bare | {"tokenizer": tokenizer}


@pytest.fixture(params=["bare", "opened"])
def decoder(request):
    return request.getfixturevalue(request.param)


def states(decoder, text):
    """Return the last layer for just the tokens that the text spells."""
    ids = decoder["tokenizer"](text, add_special_tokens=False, return_tensors="pt").input_ids
    with torch.no_grad():
        return decoder["model"].model(ids).last_hidden_state[0].numpy()


def read(decoder, texts, **options):
    return probing.activations(texts, layers=-1, **decoder, **options)[-1]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("pooling", POOLS)
def test_a_text_is_pooled_after_one_start_token_and_without_it(decoder, pooling):
    expected = [POOLS[pooling](states(decoder, START + text)[1:]) for text in TEXTS]
    assert_close(read(decoder, TEXTS, pooling=pooling), expected)
    assert_close(read(decoder, TEXTS, pooling=pooling, bos=True), expected)


def test_last_pooling_adds_a_start_token_only_to_a_text_of_one_token(bare):
    assert len(bare["tokenizer"]("Paris").input_ids) == 1
    expected = [states(bare, text)[-1] for text in (TEXTS[0], START + "Paris", TEXTS[2])]
    assert_close(read(bare, TEXTS), expected)


def test_the_first_position_can_still_be_asked_for(bare):
    for bos, start in (False, ""), ("pooled", START):
        expected = [states(bare, start + text).mean(0) for text in TEXTS]
        assert_close(read(bare, TEXTS, pooling="mean", bos=bos), expected)


def test_words_and_spans_are_read_after_a_start_token(decoder):
    found = probing.embed([["Dogs", "bark"]], **decoder)
    assert_close(found, states(decoder, f"{START} Dogs bark")[1:])
    ends = read(decoder, ["Paris is big"], spans=[(0, 8)], pooling="ends")
    assert_close(ends[0], states(decoder, START + "Paris is big")[1:3].ravel())


def test_every_window_of_a_long_sentence_has_its_start_token(bare):
    seen = []
    embeddings = bare["model"].get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, given: seen.extend(given[0].tolist())):
        assert len(probing.embed([["dog"] * 150], **bare)) == 150
    (dog,) = bare["tokenizer"](" dog").input_ids
    windows = [ids for ids in seen if dog in ids]
    assert len(windows) > 2 and {ids[0] for ids in windows} == {bare["tokenizer"].bos_token_id}


def test_a_cut_text_keeps_its_start_token_and_fits_the_window(decoder):
    found = read(decoder, ["a" + " dog" * 100], pooling="mean", truncate=True)
    assert_close(found[0], states(decoder, START + "a" + " dog" * 62)[1:].mean(0))


@pytest.mark.parametrize("options", [{}, {"bos": True}, {"pooling": "mean"}])
def test_a_rendered_chat_gets_no_second_start_token(decoder, options):
    template = decoder["tokenizer"].apply_chat_template
    rendered = template(CHAT, tokenize=False, add_generation_prompt=True)
    own = states(decoder, rendered)
    expected = own[1:].mean(0) if "pooling" in options else own[-1]
    assert_close(read(decoder, [rendered, CHAT], **options), [expected, expected])


def test_a_template_without_a_start_token_gets_one_where_it_would_be_pooled(bare):
    tokenizer = copy.deepcopy(bare["tokenizer"])
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}{% endfor %}"
    plain, reply = bare | {"tokenizer": tokenizer}, [{"role": "assistant", "content": "Say yes."}]
    expected = states(bare, START + "Say yes.")[1:].mean(0)
    assert_close(read(plain, [CHAT], pooling="mean")[0], expected)
    assert_close(read(plain, [reply], pooling="reply")[0], expected)
    assert_close(read(plain, [CHAT])[0], states(bare, "Say yes.")[-1])


def test_an_empty_text_is_not_read_as_its_start_token(decoder):
    with pytest.raises(InputError, match="has no tokens"):
        read(decoder, ["a", ""], pooling="mean")


def labelled_texts():
    texts = [f"{word} number {at}" for at in range(20) for word in ("Dogs", "Paris")]
    return texts, np.arange(40) % 2


def test_the_attention_probe_never_weighs_the_first_position(decoder):
    from probing.encoders.texts import text_features

    spec = TextEncoderSpec.of(**decoder).unpooled()
    (tokens,) = text_features(spec, describe(spec, [-1]), ["Dogs bark"], None, "cpu")
    assert "".join(tokens.pieces) == "Dogs bark"
    assert_close(tokens.vectors, states(decoder, START + "Dogs bark")[1:])


@pytest.mark.parametrize(("bos", "start", "first"), [(None, START, 1), (False, "", 0)])
def test_a_saved_probe_reads_texts_as_it_was_trained(bare, tmp_path, bos, start, first):
    for part in bare.values():
        part.save_pretrained(tmp_path)
    options = {"model": tmp_path, "layers": -1, "pooling": "mean", "probe": "means", "bos": bos}
    probe = probing.scan(*labelled_texts(), **options).best.probe
    probe = probing.load_probe(probe.save(tmp_path / ".probe"))
    vectors = np.stack([states(bare, start + text)[first:].mean(0) for text in TEXTS])
    np.testing.assert_allclose(probe.outputs(TEXTS), probe.outputs(vectors), rtol=1e-3, atol=1e-3)


def test_ablation_reaches_all_that_is_labelled(decoder):
    found = probing.ablate(*labelled_texts(), **decoder, layers=1, draws=3, C=1)
    assert "first position" not in repr(found)


def test_keys_change_only_where_the_reading_does(bare, opened, tiny_folder):
    def added_fields(kind, *model, **options):
        (found,) = describe(kind.of(*model, **options), [1])
        return replace(found, encoder="", revision="", width=0, layer=None, pooling="", library=0)

    plain = Representation("", "", 0)
    for kind in (EncoderSpec, TextEncoderSpec):
        assert added_fields(kind, tiny_folder) == plain
        assert added_fields(kind, **bare, bos=False) == plain
        assert added_fields(kind, **bare, bos="pooled") == replace(plain, bos=True)
    assert added_fields(EncoderSpec, **opened) == plain
    assert added_fields(EncoderSpec, **bare) == replace(plain, bos=True)
    assert added_fields(TextEncoderSpec, **opened).skips_first


def test_distilgpt2s_huge_first_vector_is_in_no_word_and_no_mean():
    texts = [" ".join(["The dog saw a cat and then"] * (1 + at % 7))[at:] for at in range(20)]
    vectors = probing.activations(texts, "distilbert/distilgpt2", 3, pooling="mean")[3]
    words = probing.embed([text.split() for text in texts], "distilbert/distilgpt2", 3)
    for found in (vectors, words):
        norms = np.linalg.norm(found, axis=1)
        assert norms.max() < 2 * np.median(norms)
