"""Sentences read with their own spacing, against pieces pooled by hand."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.corpus import CorpusSpec, LangSpec, TargetSpec, load_corpus
from probing.corpus.treebanks import conllu
from probing.encoders.encoder_spec import EncoderSpec
from probing.engine.sources.treebank import CorpusSource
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


def by_hand(loaded, text, words):
    spans = [(0, 0)]
    for word in words:
        spans.append((start := text.index(word, spans[-1][1]), start + len(word)))
    encoded = loaded["tokenizer"](text)
    with torch.no_grad():
        states = loaded["model"](torch.tensor([encoded.input_ids])).last_hidden_state[0]
    offsets = encoded.encodings[0].offsets
    return [
        states[[at for at, (a, b) in enumerate(offsets) if {*range(a, b)} & {*range(*span)}]].mean(
            0
        )
        for span in spans[1:]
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
    loaded = tiny_with_tokenizer_of(name)
    found = probing.embed([words, ["a"]], **loaded, as_written=[text, "a"] if given else True)
    np.testing.assert_allclose(found[:-1], by_hand(loaded, text, words), atol=1e-5)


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


@pytest.mark.parametrize("name", [XLMR, MBERT, GPT2])
@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["我", "喜欢", "吃", "苹果", "。"], "我喜欢吃苹果。"),
        (["iPhone", "を", "買っ", "た"], "iPhoneを買った"),
        (["แมว", "กิน", "ปลา"], "แมวกินปลา"),
        (["The", "sign", "said", "あり", "がとう", "today"], "The sign said ありがとう today"),
    ],
)
def test_a_script_without_spaces_gets_none_by_default(name, words, text):
    loaded, english = tiny_with_tokenizer_of(name), ["Dogs", "say", "猫"]
    found = probing.embed([english, words, []], **loaded)
    np.testing.assert_allclose(found[3:], by_hand(loaded, text, words), atol=1e-5)
    spaced = probing.embed([english], **loaded, as_written=False)
    np.testing.assert_allclose(found[:3], spaced, atol=1e-5)


def source_of(folder, words, misc, model, **options):
    tags = ["NOUN", "VERB"]
    rows = [f"{n}\t{w}\t_\t{tags[n % 2]}\t_\t_\t_\t_\t_\t{misc}" for n, w in enumerate(words, 1)]
    folder.mkdir()
    for split in ("train", "dev", "test"):
        (folder / f"xx-ud-{split}.conllu").write_text("\n".join(rows) + "\n\n", encoding="utf-8")
    corpus = load_corpus(LangSpec(path=folder), CorpusSpec(kind="ud"), folder / "cache")
    encoder = EncoderSpec.of(**model, **options)
    return CorpusSource(corpus, None, TargetSpec(), encoder, folder / "cache")


@pytest.mark.parametrize("misc", ["SpaceAfter=No", "_"])
def test_a_japanese_treebank_is_read_as_written_by_default(tmp_path, misc):
    loaded, words = tiny_with_tokenizer_of(XLMR), ["猫", "が", "寝", "て", "いる"]
    source = source_of(tmp_path / "unset", words, misc, loaded)
    (layer,) = source.describe([-1])
    expected = by_hand(loaded, "".join(words), words)
    np.testing.assert_allclose(source.load([layer], "cpu").vectors[layer][:5], expected, atol=1e-5)
    spaced = source_of(tmp_path / "false", words, misc, loaded, as_written=False)
    assert layer.spacing and not spaced.describe([-1])[0].spacing


def test_a_treebank_that_only_quotes_such_a_script_keeps_its_key(tmp_path):
    words = ["La", "ville", "de", "東", "京", "est", "grande"]
    source = source_of(tmp_path / "fr", words, "_", tiny_with_tokenizer_of(XLMR))
    assert source.describe([-1])[0].spacing == ""


def test_a_tokenizer_that_finds_its_own_words_is_still_given_them_one_by_one(tiny_folder):
    model = transformers.AutoModel.from_pretrained(tiny_folder)
    slow = transformers.BertJapaneseTokenizer(tiny_folder / "vocab.txt")
    assert probing.embed([["猫", "が", "いる"]], model, tokenizer=slow).shape == (3, 32)
