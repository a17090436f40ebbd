"""A model's own answer, and the readings of pairs, against plain loops."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.encoders.transformer.opening import OpenModel
from tests.features.families import save_family
from tests.monitors.worlds import chat, labelled, letters, tiny_decoder

QUICK = {"layers": 2, "C": 0.1, "shuffles": 19, "folds": 3, "steering_controls": 0, "groups": False}
GOOD = letters(18, 0, 3, 6)
BAD = [f"{text[:4]}x{text[5:]}{' y' * (at % 3)}" for at, text in enumerate(GOOD)]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return cache(lambda family="llama": tiny_decoder(family, tmp_path_factory.mktemp(family)))


def log_p(model, tokenizer, context, scored):
    """The summed log probability of `scored` after `context`, from one plain pass."""
    ids, start = tokenizer(f"{context} {scored}").input_ids, len(tokenizer(context).input_ids)
    by_token = model(torch.tensor([ids])).logits[0].log_softmax(1)
    return sum(float(by_token[at - 1, ids[at]]) for at in range(start, len(ids)))


def pseudo_log_p(model, tokenizer, text, places=None):
    ids, total = tokenizer(text).input_ids, 0.0
    for at in places or range(1, len(ids) - 1):
        masked = [*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]]
        total += float(model(torch.tensor([masked])).logits[0, at].log_softmax(0)[ids[at]])
    return total


@pytest.mark.parametrize(
    "family", ["gpt2", "gpt_neox", "llama", "opt-350m", "gemma3_text", "mamba"]
)
def test_a_decoders_preference_is_its_summed_log_probability(decoder, family):
    folder, model, tokenizer = decoder(family)
    result = probing.scan_pairs(GOOD, BAD, model=folder, pooling="last", **QUICK)
    good, bad = (
        np.array([log_p(model, tokenizer, "[CLS]", t) for t in own]) for own in (GOOD, BAD)
    )
    np.testing.assert_allclose(result.predictions.model_log_p, good, atol=1e-4)
    np.testing.assert_allclose(result.predictions.model_margin, good - bad, atol=1e-4)
    found = result.baselines.set_index("baseline").pair_acc["the model's answer"]
    assert found == pytest.approx(np.mean(good > bad))


def test_a_head_that_caps_its_logits_is_obeyed(decoder, tmp_path):
    folder, _, tokenizer = decoder()
    model = save_family("gemma3_text", folder, tmp_path, final_logit_softcapping=0.5)
    result = probing.scan_pairs(
        GOOD, BAD, model=model, tokenizer=tokenizer, pooling="mean", **QUICK
    )
    expected = [log_p(model, tokenizer, "[CLS]", text) for text in GOOD]
    np.testing.assert_allclose(result.predictions.model_log_p, expected, atol=1e-4)


def test_a_masked_models_preference_is_its_pseudo_log_likelihood(tiny_folder, tmp_path):
    model = save_family("bert", tiny_folder, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    result = probing.scan_pairs(GOOD, BAD, model=tmp_path, **QUICK)
    good, bad = (np.array([pseudo_log_p(model, tokenizer, t) for t in own]) for own in (GOOD, BAD))
    np.testing.assert_allclose(result.predictions.model_log_p, good, atol=1e-4)
    np.testing.assert_allclose(result.predictions.model_margin, good - bad, atol=1e-4)

    texts, labels = labelled(30)
    asked = {"answers": {0: "n", 1: "y s"}, "prompt": "q {text} : {answer} ."}
    found = probing.scan(texts, labels, model=tmp_path, **asked, **QUICK).predictions
    for text, own in zip(texts[:4], found.itertuples(), strict=False):
        start = len(text.split()) + 3
        no = pseudo_log_p(model, tokenizer, f"q {text} : n .", [start])
        yes = pseudo_log_p(model, tokenizer, f"q {text} : y s .", [start, start + 1])
        assert own.model_answer_probability == pytest.approx(
            1 / (1 + np.exp(-abs(yes - no))), abs=1e-4
        )


def test_a_model_without_a_head_has_no_answer(tiny_folder, caplog):
    result = probing.scan_pairs(GOOD, BAD, model=tiny_folder, pooling="mean", **QUICK)
    assert "model_right" not in result.predictions and "no answer of its own" in caplog.text
    with pytest.raises(ValueError, match="leave out answers="):
        probing.scan(*labelled(30), model=tiny_folder, answers={0: "n", 1: "y"})


@pytest.mark.parametrize("as_chat", [False, True])
def test_after_a_prompt_only_the_answers_are_scored(decoder, as_chat):
    folder, model, tokenizer = decoder()
    prompts, good, bad = GOOD, ["y s"] * 18, [["n", "m b y"][: 1 + at % 2] for at in range(18)]
    contexts = [f"[CLS]u {text}[SEP][CLS]a" if as_chat else f"[CLS] {text}" for text in prompts]
    prompt = [*map(chat, prompts)] if as_chat else prompts
    found = probing.scan_pairs(good, bad, prompt=prompt, model=folder, **QUICK).predictions
    right = np.array([log_p(model, tokenizer, each, "y s") for each in contexts])
    wrong = [
        max(log_p(model, tokenizer, c, b) for b in own)
        for c, own in zip(contexts, bad, strict=True)
    ]
    np.testing.assert_allclose(found.model_log_p, right, atol=1e-4)
    np.testing.assert_allclose(found.model_margin, right - wrong, atol=1e-4)


@pytest.mark.parametrize(
    ("as_chat", "prompt", "context"),
    [
        (False, None, "{}"),
        (False, "{text} ? ", "{} ?"),
        (False, "t :", "{} t :"),
        (False, "q {text} :", "q {} :"),
        (False, chat("q {text}"), "[CLS]u q {}[SEP][CLS]a"),
        (True, None, "[CLS]u {}[SEP][CLS]a"),
        (True, "t ?", "[CLS]u {} t ?[SEP][CLS]a"),
    ],
)
def test_the_answers_of_a_scan(decoder, as_chat, prompt, context):
    folder, model, tokenizer = decoder()
    texts, labels = labelled(30)
    inputs, answers = [*map(chat, texts)] if as_chat else texts, {1: " y s", 0: "n o"}
    result = probing.scan(inputs, labels, model=folder, answers=answers, prompt=prompt, **QUICK)
    no, yes = (
        np.array([log_p(model, tokenizer, context.format(text), words) for text in texts])
        for words in ("n o", "y s")
    )
    assert result.predictions.model_answer.tolist() == (yes > no).tolist()
    chances = 1 / (1 + np.exp(-abs(yes - no)))
    np.testing.assert_allclose(result.predictions.model_answer_probability, chances, atol=1e-4)
    unasked = probing.scan(inputs, labels, model=folder, **QUICK)
    np.testing.assert_allclose(result.predictions.loss, unasked.predictions.loss, atol=1e-3)


def test_one_pass_gives_the_vectors_and_the_answer(decoder, monkeypatch):
    folder, read, plain = decoder()[0], [], OpenModel.read

    def counting(self, taps, batch):
        deepest = max(tap.layer for tap in taps)
        read.append(batch.ids.numel() if batch.positions is not None else int(batch.mask.sum()))
        read[-1] *= deepest > 0  # the embeddings alone run no block
        return plain(self, taps, batch)

    monkeypatch.setattr(OpenModel, "read", counting)
    probing.scan_pairs(GOOD, BAD, model=folder, **QUICK)
    assert 0 < sum(read) <= sum(1 + len(text.split()) for text in GOOD + BAD)
    read.clear()
    texts, labels = labelled(30)
    probing.scan(texts, labels, model=folder, answers={0: "n", 1: "y"}, prompt="{text} ?", **QUICK)
    assert 0 < sum(read) <= sum(1 + len(text.split()) for text in texts)


@pytest.mark.parametrize("pooling", ["last", "mean", "difference"])
def test_each_reading_of_a_pair_equals_a_plain_pass(decoder, pooling):
    folder, model, tokenizer = decoder()

    def vector(text):
        ids = tokenizer(f"[CLS] {text}", return_tensors="pt")
        states = model(**ids, output_hidden_states=True).hidden_states[2][0]
        return {"last": states[-1], "mean": states[1:].mean(0), "difference": states[3]}[pooling]

    good, bad = (torch.stack([*map(vector, own)]).numpy() for own in (GOOD, BAD))
    together = probing.scan_pairs(GOOD, BAD, model=folder, **QUICK).layers.set_index("pooling")
    alone = probing.scan_pairs(GOOD, BAD, model=folder, pooling=pooling, **QUICK)
    by_hand = probing.scan_pairs(good, bad, **QUICK | {"layers": "all"})
    for loss in together.loss[pooling], alone.layers.loss[0]:
        assert loss == pytest.approx(by_hand.layers.loss[0], abs=1e-4)
    probe = alone.best.probe
    np.testing.assert_allclose(probe.compare(BAD, GOOD), probe.compare(bad, good), atol=1e-4)
