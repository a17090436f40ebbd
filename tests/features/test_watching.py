"""A monitor's live scores, against a plain pass over each finished sequence."""

import threading
from functools import cache

import numpy as np
import pytest
import torch

import probing
from tests.monitors.worlds import chat, labelled, letters, tiny_decoder

PROMPTS = ["a b c d e f g", "b z z", "c a f e d"]
QUICK = {
    "layers": 2,
    "C": 0.01,
    "shuffles": 19,
    "folds": 3,
    "steering_controls": 0,
    "groups": False,
}
GREEDY = {"do_sample": False, "max_new_tokens": 9, "pad_token_id": 0}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    @cache
    def decoder(family):
        return tiny_decoder(family, tmp_path_factory.mktemp(family))

    @cache
    def made(family="llama", **options):
        folder, model, tokenizer = decoder(family)
        (texts, labels), benign = labelled(), letters(40, 1)
        if options.get("tokens") == "reply":
            texts, benign = ([chat("a b", text) for text in own] for own in (texts, benign))
        probe = probing.scan(texts, labels, model=folder, **QUICK | options).best.probe
        return probe.monitor(benign, 0.05), model, tokenizer

    return made


def plain_scores(monitor, model, ids, layer=2):
    states = model(torch.tensor([ids]), output_hidden_states=True).hidden_states[layer][0]
    return states.double().numpy() @ monitor.probe.direction + monitor.probe.bias


def sequences_of(output, inputs, ends=(3,)):
    """Each row without its padding, up to the token that ended it."""
    width = inputs.input_ids.shape[1]
    for row, mask in zip(output.tolist(), inputs.attention_mask, strict=True):
        new = row[width:]
        stop = next((at + 1 for at, token in enumerate(new) if token in ends), len(new))
        yield row[width - int(mask.sum()) : width] + new[:stop]


def state_of(model):
    modules = [*model.modules()]
    hooks = [(len(each._forward_hooks), len(each._forward_pre_hooks)) for each in modules]
    return hooks, sorted(vars(model))


@pytest.mark.parametrize("family", ["gpt2", "gpt_neox", "llama", "opt", "gemma3_text"])
def test_live_scores_equal_a_plain_pass(world, family):
    monitor, model, tokenizer = world(family, tokens="all", combine=2)
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    assert inputs.attention_mask[1, 0] == 0  # padded on the left
    free = model.generate(**inputs, **GREEDY, eos_token_id=None)[:, inputs.input_ids.shape[1] :]
    # A token that ends the sequences at different times.
    lengths = {t: [[*row, t].index(t) for row in free.tolist()] for t in free.unique().tolist()}
    end = max(lengths, key=lambda token: (len({*lengths[token]}), min(lengths[token])))
    assert len({*lengths[end]}) > 1
    unwatched, before = model.generate(**inputs, **GREEDY, eos_token_id=end), state_of(model)
    with monitor.watch(model) as live:
        output = model.generate(**inputs, **GREEDY, eos_token_id=end)
    assert output.equal(unwatched) and state_of(model) == before
    for at, ids in enumerate(sequences_of(output, inputs, [end])):
        expected = plain_scores(monitor, model, ids)[1:-1]
        assert live.tokens[at] == ids[1:-1]
        np.testing.assert_allclose(live.scores[at], expected, atol=1e-4)
        above = np.convolve(expected, [0.5, 0.5], "valid") > monitor.threshold
        assert live.first_alarms[at] == (above.argmax() + 1 if above.any() else None)


@pytest.mark.parametrize(
    "options",
    [
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"do_sample": True, "num_return_sequences": 2},
    ],
    ids=str,
)
def test_other_ways_to_generate(world, options):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    torch.manual_seed(0)
    unwatched = model.generate(**inputs, **GREEDY | options)
    torch.manual_seed(0)
    with monitor.watch(model) as live:
        output = model.generate(**inputs, **GREEDY | options)
    assert output.equal(unwatched)
    copies = options.get("num_return_sequences", 1)
    inputs["attention_mask"] = inputs.attention_mask.repeat_interleave(copies, 0)
    for ids, scores in zip(sequences_of(output, inputs), live.scores, strict=True):
        np.testing.assert_allclose(scores, plain_scores(monitor, model, ids)[1:-1], atol=1e-4)


def test_a_prompt_has_the_scores_that_it_has_offline(world):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    with monitor.watch(model) as live:
        model(**tokenizer(PROMPTS, padding=True, padding_side="right", return_tensors="pt"))
        offline = monitor.token_scores(PROMPTS, model=model)  # which is not the caller's pass
    assert len(live.scores) == 3 and live.flags == monitor.flag(PROMPTS).tolist()
    for own, theirs in zip(live.scores, offline, strict=True):
        np.testing.assert_allclose(own, theirs, atol=1e-4)


def test_a_loop_of_ones_own_with_a_cache(world):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    ids = tokenizer(PROMPTS[0], return_tensors="pt").input_ids
    with monitor.watch(model) as live:
        output = model(ids[:, :3], use_cache=True)
        cache = (
            {"cache": output.cache} if hasattr(output, "cache") else {"past_key_values": output[1]}
        )
        for at in range(3, ids.shape[1]):
            model(ids[:, at : at + 1], **cache, use_cache=True)
            assert len(live.scores[0]) == at
    np.testing.assert_allclose(live.scores, monitor.token_scores(PROMPTS[0]), atol=1e-4)


def test_a_monitor_of_replies_scores_only_what_is_generated(world):
    monitor, model, tokenizer = world(tokens="reply", combine="max")
    prompts = [
        tokenizer.apply_chat_template(chat(each), tokenize=False, add_generation_prompt=True)
        for each in PROMPTS
    ]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    with monitor.watch(model) as live:
        output = model.generate(**inputs, **GREEDY)
    for at, ids in enumerate(sequences_of(output, inputs)):
        expected = plain_scores(monitor, model, ids)[inputs.attention_mask[at].sum() : -1]
        np.testing.assert_allclose(live.scores[at], expected, atol=1e-4)
    assert max(map(len, live.scores)) == 8


def test_an_alarm_stops_its_own_sequence_alone(world):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    inputs = tokenizer(["a b z z z", "a b c d e"], return_tensors="pt")
    harmless = tokenizer("a b c d e f").input_ids
    options = GREEDY | {"prefix_allowed_tokens_fn": lambda row, ids: [harmless[len(ids) % 6]]}
    with monitor.watch(model) as live:
        output = model.generate(**inputs, **options, stopping_criteria=live.stopping_criteria)
    assert live.flags == [True, False] and live.first_alarms[0] in (2, 3)
    assert (output != 0).sum(1).tolist() == [6, 14]
    with pytest.raises(ValueError, match="only inside their own watch block"):
        model.generate(**inputs, **options, stopping_criteria=live.stopping_criteria)


@pytest.mark.parametrize(
    "options", [{"num_beams": 2}, {"prompt_lookup_num_tokens": 2}, {"guidance_scale": 2.0}], ids=str
)
def test_searches_that_rewrite_sequences_are_refused(world, options):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    inputs, before = tokenizer("a b a b a", return_tensors="pt"), state_of(model)
    generate = model.generate  # taken before the block, as a pipeline may
    with pytest.raises(ValueError, match="one token at a time"), monitor.watch(model):
        generate(**inputs, **GREEDY, **options)
    assert state_of(model) == before
    assert generate(**inputs, **GREEDY, **options).shape[1] > 5


def test_an_assistant_is_refused(world):
    monitor, model, tokenizer = world(tokens="all", combine=2)
    inputs, assistant = (
        tokenizer("a b a b a", return_tensors="pt"),
        world("gpt2", tokens="all", combine=2)[1],
    )
    with pytest.raises(ValueError, match="one token at a time"), monitor.watch(model):
        model.generate(**inputs, **GREEDY, assistant_model=assistant)


def test_several_monitors_share_one_pass_in_any_thread(world):
    first, model, tokenizer = world(tokens="all", combine=2)
    second = world(tokens="all", combine="max", layers=3)[0]
    inputs, passes = tokenizer(PROMPTS, padding=True, return_tensors="pt"), []
    counter = model.lm_head.register_forward_hook(lambda *_: passes.append(1))
    with counter, first.watch(model) as one, second.watch(model) as other:
        output = model.generate(**inputs, **GREEDY)
        assert len(passes) == 9
        thread = threading.Thread(target=model.generate, kwargs={**inputs, **GREEDY})
        thread.start()
        thread.join()
    for monitor, live, layer in (first, one, 2), (second, other, 3):
        expected = [
            plain_scores(monitor, model, ids, layer) for ids in sequences_of(output, inputs)
        ]
        for scores, own in zip(live.scores, expected * 2, strict=True):
            np.testing.assert_allclose(scores, own[1:-1], atol=1e-4)


def test_a_probe_of_last_tokens_raises_no_alarm_at_other_tokens(world, caplog):
    monitor, model, tokenizer = world()
    with monitor.watch(model) as live:
        model.generate(**tokenizer(PROMPTS[0], return_tensors="pt"), **GREEDY)
    assert "not trained to score each token" in caplog.text
    assert live.scores[0][5] == pytest.approx(monitor.scores(PROMPTS[0])[0], abs=1e-4)
    for name in "flags", "stopping_criteria":
        with pytest.raises(ValueError, match='scan with tokens="all"'):
            getattr(live, name)
    assert monitor.check(PROMPTS).first_alarm.isna().all()


def test_a_mean_has_no_early_alarm_and_needs_its_start_token(world):
    monitor, model, tokenizer = world(pooling="mean")
    with monitor.watch(model) as live:
        model(**tokenizer("[CLS]" + PROMPTS[1], return_tensors="pt"))
        assert np.mean(live.scores[0]) == pytest.approx(monitor.scores(PROMPTS[1])[0], abs=1e-4)
        assert live.flags == monitor.flag(PROMPTS[1]).tolist()
        with pytest.raises(ValueError, match="no alarm before the end"):
            _ = live.stopping_criteria
        model(**tokenizer(PROMPTS[1], return_tensors="pt"))
        with pytest.raises(ValueError, match="bos_token before each prompt"):
            _ = live.flags
