import re
from importlib import metadata
from importlib.util import find_spec

import numpy as np
import pytest

from probing.corpus import TargetSpec, identify, label
from probing.errors import InputError

SPACY = TargetSpec(kind="spacy_pos")


def need(model):
    if find_spec("spacy") is None or find_spec(model) is None:
        pytest.skip(f"needs spaCy and its model: python -m spacy download {model}")


def test_spacy_labels_the_corpus_own_words_once(load, conllu, cache, monkeypatch):
    need("en_core_web_md")
    # spaCy's tokenizer would split "well-known" and "don't".
    words = ["The", "well-known", "dogs", "don't", "bark", "\u200b", "10 000", "."]
    corpus = load(conllu(words), code="en")
    examples = label(corpus, SPACY, cache)
    labels = [examples.classes[number] for number in examples.labels]
    assert len(labels) == 3 * len(words)
    assert (labels[0], labels[2], labels[7]) == ("DET", "NOUN", "PUNCT")

    monkeypatch.delattr("spacy.load")
    assert label(corpus, SPACY, cache).labels.tolist() == examples.labels.tolist()
    data = identify(corpus, SPACY)
    assert data.labeller == f"spaCy en_core_web_md {metadata.version('en_core_web_md')}"
    monkeypatch.setattr(metadata, "version", lambda name: "99.0")
    assert identify(corpus, SPACY).digest != data.digest


@pytest.mark.parametrize(
    ("code", "model", "message"),
    [
        ("te", None, "python -m spacy download te_core_news_md"),
        (None, None, "needs lang.code or target.model"),
        ("fr", "en_core_web_md", "is not for lang.code=fr"),
    ],
)
def test_an_unusable_model_is_refused_before_any_work(load, conllu, code, model, message):
    with pytest.raises(InputError, match=message):
        identify(load(conllu(), code=code), TargetSpec(kind="spacy_pos", model=model))


@pytest.mark.parametrize(
    ("model", "treebank", "words", "agreement"),
    [
        ("en_core_web_md", "UD_English-EWT", 25_096, 0.930),
        ("fr_core_news_md", "UD_French-GSD", 10_019, 0.944),
        ("es_core_news_md", "UD_Spanish-GSD", 12_000, 0.897),
    ],
)
def test_agreement_with_gold_on_the_test_split(
    ud_root, load, conllu, cache, model, treebank, words, agreement
):
    need(model)
    content = next((ud_root / treebank).glob("*-test.conllu")).read_bytes()
    if model.startswith("es") and not re.search(rb"\tVERB\t.*\tcop\t", content):
        pytest.skip("the Spanish figure is for release 2.3, which tags copulas VERB")
    corpus = load(conllu(), conllu(), content, code=model[:2])
    gold, predicted = (
        np.array(examples.classes)[examples.labels[examples.splits["test"]]]
        for examples in (label(corpus, target, cache) for target in (TargetSpec(), SPACY))
    )
    assert len(gold) == len(predicted) == words
    assert np.mean(gold == predicted) == pytest.approx(agreement, abs=0.001)
