"""Sentences read with their own spacing, against pieces pooled by hand."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.corpus import CorpusSpec, LangSpec, conllu, load_corpus
from probing.errors import InputError
from tests.features.families import PLAIN

XLMR, MBERT = "FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased"
GPT2 = "distilbert/distilgpt2"


@cache
def tiny_with_tokenizer_of(name, positions=64):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    torch.manual_seed(0)
    sizes = PLAIN | {"vocab_size": len(tokenizer), "max_position_embeddings": positions}
    return {
        "model": transformers.BertModel(transformers.BertConfig(**sizes)).eval(),
        "tokenizer": tokenizer,
    }


def by_hand(loaded, text, spans):
    encoded = loaded["tokenizer"](text)
    with torch.no_grad():
        states = loaded["model"](torch.tensor([encoded.input_ids])).last_hidden_state[0]
    offsets = encoded.encodings[0].offsets
    return [
        states[[at for at, (a, b) in enumerate(offsets) if {*range(a, b)} & {*range(*span)}]].mean(
            0
        )
        for span in spans
    ]


@pytest.mark.parametrize("name", [XLMR, MBERT, GPT2])
@pytest.mark.parametrize(
    ("words", "text", "given"),
    [
        (["我", "喜欢", "吃", "苹果", "。"], "我喜欢吃苹果。", False),
        (["猫", "が", "寝", "て", "いる"], "猫が寝ている", False),
        (["I", "ca", "n't", ",", "café", "!"], "I can't,  café!", True),
    ],
)
def test_words_take_the_pieces_that_hold_their_characters(name, words, text, given):
    loaded, spans = tiny_with_tokenizer_of(name), [(0, 0)]
    for word in words:
        spans.append((start := text.index(word, spans[-1][1]), start + len(word)))
    found = probing.embed([words, ["a"]], **loaded, as_written=[text, "a"] if given else True)
    np.testing.assert_allclose(found[:-1], by_hand(loaded, text, spans[1:]), atol=1e-5)


def test_a_long_sentence_is_read_in_windows_and_loses_no_word():
    loaded, words = tiny_with_tokenizer_of(MBERT, positions=16), ["unflappable", "dogs", "x"] * 20
    spaced = probing.embed([words], **loaded)
    np.testing.assert_allclose(probing.embed([words], **loaded, as_written=True), spaced, atol=1e-5)


def test_an_erased_word_keeps_its_row_and_a_special_form_is_text():
    loaded, words = tiny_with_tokenizer_of(MBERT), ["\u200b", "a", "\u00ad", "[SEP]", "\u200b"]
    spaced = probing.embed([words], **loaded)
    np.testing.assert_allclose(probing.embed([words], **loaded, as_written=True), spaced, atol=1e-5)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["a cat sat"], "sentence 1 has no word for the end"),
        (["a big cat"], "has the word 'cat' where its text goes on with ' big cat'"),
        (["a cat", "b"], "one text for each of the 1 sentences"),
    ],
)
def test_a_text_that_is_not_its_words_is_refused(tiny_folder, texts, message):
    with pytest.raises(InputError, match=message):
        probing.embed([["a", "cat"]], tiny_folder, as_written=texts)


@pytest.mark.parametrize("treebank", ["UD_French-GSD", "UD_English-EWT", "UD_Spanish-GSD"])
def test_a_treebanks_sentences_are_rebuilt_as_its_comments_give_them(ud_root, tmp_path, treebank):
    (file,) = (ud_root / treebank).glob("*-test.conllu")
    (tmp_path / treebank).mkdir()
    for split in ("train", "dev", "test"):
        (tmp_path / treebank / file.name.replace("test", split)).symlink_to(file)
    lang = LangSpec(treebank=treebank)
    corpus = load_corpus(lang, CorpusSpec(kind="ud", root=tmp_path), tmp_path / "cache")
    lines = file.read_text(encoding="utf-8").splitlines()
    texts = [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    rebuilt = [each.text for each in corpus.written[: len(texts)]]
    assert [each.split() for each in rebuilt] == [each.split() for each in texts]


def test_a_parse_that_was_cached_without_its_spacing_is_read_again(tmp_path, monkeypatch):
    arguments = LangSpec(code="fr"), CorpusSpec(kind="sample")
    expected = load_corpus(*arguments, tmp_path / "new")
    with monkeypatch.context() as patch:
        patch.setattr(conllu, "SURFACE", "lost")
        load_corpus(*arguments, tmp_path)
    next(tmp_path.rglob("*-spaced.jsonl")).unlink()
    assert load_corpus(*arguments, tmp_path).surfaces == expected.surfaces is not None
