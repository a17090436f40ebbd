"""The probe that learns which tokens to read."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.corpus.spans import Spanned
from probing.encoders.description import describe
from probing.encoders.encoder_spec import SpanEncoderSpec, TextEncoderSpec
from probing.encoders.texts import text_features
from probing.errors import InputError
from probing.training.inputs import Padded, shared, standardised
from tests.tiny_model import make_tiny_model


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


def needles(rows, seed=0):
    """One letter among many tells the label. Too many others share its dimensions for a mean."""
    random, texts, labels = np.random.default_rng(seed), [], []
    for _ in range(rows):
        letters = list(random.choice(list("cdefghijklmnopqrstuvwxyz"), random.integers(15, 40)))
        letters.insert(random.integers(len(letters)), label := str(random.choice(["a", "b"])))
        texts.append(" ".join(letters))
        labels.append(label)
    return texts, labels


@pytest.mark.slow
def test_it_finds_the_one_token_that_carries_the_label_and_beats_the_mean(tiny, tmp_path):
    texts, labels = needles(700)
    options = {
        "model": tiny,
        "layers": 0,
        "splits": ["train"] * 450 + ["dev"] * 100 + ["test"] * 150,
    }
    mean = probing.scan(texts, labels, pooling="mean", **options).best.test["acc"]
    result = probing.scan(
        texts, labels, probe="attention", also_test={"new": needles(40, 1)}, **options
    )
    assert result.decodable and result.best.test["acc"].low > max(0.9, mean.high)
    assert result.transfer.acc[0] > 0.9
    found = result.predictions
    # Chance is 0.04. It need not always find both letters, since one's absence tells the other.
    hits = (found.top_token == found.label).groupby(found.label).mean()
    assert hits.max() > 0.95 and hits.min() > 0.5
    assert all(sum(w for _, w in row) == pytest.approx(1, abs=0.01) for row in found.attention)
    assert "weighs most: 'a'" in str(result) or "weighs most: 'b'" in str(result)

    probe = probing.load_probe(result.best.probe.save(tmp_path / "probe.safetensors"))
    assert probe.predict(texts[-150:]).tolist() == found.prediction.tolist()
    tokens, weights = zip(*probe.attention(texts[-1])[0], strict=True)
    assert list(tokens[1:-1]) == texts[-1].split()
    assert weights == pytest.approx([w for _, w in found.attention.iloc[-1]], abs=1e-3)


@pytest.mark.parametrize("spans", [None, [((0, 7), (9, 12)), ((3, 9), (0, 2))]])
def test_tokens_come_from_the_cache_as_the_model_gives_them(tiny, tmp_path, spans):
    texts = ["The cat, sat", "Où est-il"]
    given = [*map(Spanned.of, texts, spans)] if spans else texts
    spec = (SpanEncoderSpec if spans else TextEncoderSpec)(name=tiny).unpooled()
    for _ in range(2):
        (tokens,) = text_features(spec, describe(spec, [-1]), given, tmp_path, "cpu")
    assert isinstance(tokens.vectors, np.memmap)
    table = Padded([shared(tokens.vectors)], shared(tokens.starts), shared(tokens.counts))
    padded = table[torch.arange(2)]

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    model = transformers.AutoModel.from_pretrained(tiny).requires_grad_(False)
    for at, text in enumerate(texts):
        encoded = tokenizer(text, return_tensors="pt")
        runs = [states := model(**encoded).last_hidden_state[0]]
        if spans:
            place = encoded.char_to_token
            runs = [states[place(a) : place(b - 1) + 1] for a, b in spans[at]]
        for ours, theirs in zip(padded[at].chunk(len(runs), 1), runs, strict=True):
            np.testing.assert_allclose(ours[: len(theirs)], theirs, atol=1e-5)
            assert ours[len(theirs) :].isnan().all()

    scaled = standardised(table, torch.arange(2))[torch.arange(2)].flatten(0, 1).numpy()
    np.testing.assert_allclose(np.nanmean(scaled, 0), 0, atol=1e-4)
    np.testing.assert_allclose(np.nanstd(scaled, 0), 1, atol=1e-3)


def test_it_needs_tokens_and_nothing_else_gets_them(tiny):
    vectors, labels = np.eye(40), [0, 1] * 20
    for call in probing.scan, probing.evaluate:
        with pytest.raises(InputError, match="needs texts and a model"):
            call(vectors, labels, probe="attention")
    with pytest.raises(InputError, match="choose another"):
        probing.activations(["a"], tiny, pooling="tokens")
    with pytest.raises(InputError, match="choose another"):
        probing.embed([["a"]], tiny, pooling="tokens")


def test_added_spans_are_as_many_a_row_and_stay_with_their_text(tiny):
    texts, labels = needles(60)
    options = {"model": tiny, "layers": 0, "spans": [(0, 1)] * 60, "C": 1}
    for spans in None, [((0, 1), (2, 3))] * 60:
        with pytest.raises(InputError, match="also_train needs as many spans a row"):
            probing.scan(texts, labels, also_train={"b": (texts, labels, None, spans)}, **options)
    more, splits = {"b": (texts, labels, None, [(2, 3)] * 60)}, ["train"] * 40 + ["test"] * 20
    result = probing.scan(texts, labels, splits=splits, also_train=more, **options)
    assert result.predictions.loc["b"].index.tolist() == list(range(40, 60))
