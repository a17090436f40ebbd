"""Vectors and scans of spans, against pieces pooled by hand."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.transformer import word_reading as transformer
from probing.errors import InputError
from tests.tiny_model import make_tiny_model

POOLS = {
    "mean": lambda x: x.mean(0),
    "max": lambda x: x.amax(0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
    "ends": lambda x: torch.cat([x[0], x[-1]]),
}
# The label is the span's first letter, and each text has a span of either kind.
TEXTS = [f"a{n % 7} b{n % 5} {n}" for n in range(40) for _ in "ab"]
SPANS, LABELS = [(0, 2), (3, 5)] * 40, list("ab") * 40


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize("pooling", POOLS)
def test_pairs_of_spans_are_pooled_from_one_reading_of_each_text(tiny, pooling, monkeypatch):
    texts = ["The cat, sat", "Où est-il", "The cat, sat"]
    spans = [((9, 12), (0, 7)), ((3, 6), (0, 9)), ((4, 8), (4, 7))]
    read, vectors = [], transformer.TransformerReading.vectors
    monkeypatch.setattr(
        transformer.TransformerReading, "vectors", lambda s, b: read.extend(b) or vectors(s, b)
    )
    found = probing.activations(texts, tiny, -1, spans=spans, pooling=pooling)[-1]
    assert sorted(read) == [0, 1]

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    model = transformers.AutoModel.from_pretrained(tiny).requires_grad_(False)
    for text, pair, ours in zip(texts, spans, found, strict=True):
        encoded = tokenizer(text, return_tensors="pt")
        states = model(**encoded).last_hidden_state[0]
        own = [states[encoded.char_to_token(a) : encoded.char_to_token(b - 1) + 1] for a, b in pair]
        np.testing.assert_allclose(ours, torch.cat([*map(POOLS[pooling], own)]), atol=1e-5)


def test_a_scan_keeps_a_text_in_one_fold_and_its_probe_reads_spans(tiny, tmp_path):
    other = {"turned": (["b1 a2", "b1 a2", "a3"], list("baa"), None, [(0, 2), (3, 5), (0, 2)])}
    options = {"layers": 1, "C": 1, "cache": tmp_path, "also_test": other}
    result = probing.scan(TEXTS, LABELS, model=tiny, spans=SPANS, **options)
    assert result.decodable and result.best.test["acc"].value == 1
    assert result.predictions.groupby(TEXTS).fold.nunique().max() == 1
    assert result.predictions.text.tolist()[:2] == ["[a0] b0 0", "a0 [b0] 0"]
    assert result.baselines.set_index("baseline").acc["bag of words"] == 1
    assert result.transfer.rows.tolist() == [3]
    assert not [line for line in result.warnings if "inside a word" in line]

    probe = probing.load_probe(result.best.probe.save(tmp_path / "probe"))
    assert probe.predict(["a1 <x>b2</x> 7", "<x>a1</x> b2 7"], spans="<x>").tolist() == ["b", "a"]
    with pytest.raises(InputError, match="reads spans, so give spans="):
        probe.predict(["a1 b2"])
    with pytest.raises(InputError, match="needs as many spans"):
        probing.scan(TEXTS, LABELS, model=tiny, spans=SPANS, also_test={"x": (TEXTS, LABELS)})


def test_offsets_that_include_their_end_get_a_warning(tiny):
    short = [(start, end - 1) for start, end in SPANS]
    result = probing.scan(TEXTS, LABELS, model=tiny, spans=short, layers=0, probe="means")
    assert any(
        "100% of the rows have a span that starts or ends inside" in w for w in result.warnings
    )
