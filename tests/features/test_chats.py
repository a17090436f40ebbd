"""Chats go through the model's own template: SmolLM2's tokenizer, on a tiny random network."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import probing
from probing.errors import InputError
from tests.features.families import GROUPED

ASKED = [{"role": "user", "content": "Say yes."}]
ANSWERED = [*ASKED, {"role": "assistant", "content": "yes"}]
LONGER = [*ANSWERED, *ASKED, {"role": "assistant", "content": "Say yes. Oui, café"}, *ASKED]


@pytest.fixture(scope="module")
def chatty():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **GROUPED)
    return {"model": transformers.LlamaModel(config).eval(), "tokenizer": tokenizer}


def states(chatty, chat, **options):
    ids = chatty["tokenizer"].apply_chat_template(chat, return_dict=True, **options)["input_ids"]
    with torch.no_grad():
        return chatty["model"](torch.tensor([ids])).last_hidden_state[0].numpy()


def read(chatty, chats, **options):
    return probing.activations(chats, layers=-1, **chatty, **options)[-1]


def test_the_last_token_is_where_the_model_is_about_to_reply(chatty):
    expected = [states(chatty, ASKED, add_generation_prompt=True), states(chatty, ANSWERED)]
    np.testing.assert_allclose(
        read(chatty, [ASKED, ANSWERED]), [e[-1] for e in expected], atol=1e-5
    )


def test_reply_is_the_mean_over_what_the_model_last_said(chatty):
    expected = []
    for chat, reply in [(ANSWERED, 1), (LONGER, 3)]:
        start = len(states(chatty, chat[:reply], add_generation_prompt=True))
        length = len(chatty["tokenizer"](chat[reply]["content"]).input_ids)
        expected.append(states(chatty, chat)[start : start + length].mean(0))
    np.testing.assert_allclose(
        read(chatty, [ANSWERED, LONGER], pooling="reply"), expected, atol=1e-5
    )


def test_a_chat_and_the_text_that_spells_it_are_cached_apart(chatty, tmp_path):
    for part in chatty.values():
        part.save_pretrained(tmp_path)
    chat, text = (
        probing.activations([each], tmp_path, 1, cache=tmp_path / "cache")[1]
        for each in (ASKED, "user: Say yes.")
    )
    assert not np.allclose(chat, text)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_table_of_chats_is_scanned_from_the_command_line(chatty, tmp_path, suffix):
    from probing.cli.scan import main

    for part in chatty.values():
        part.save_pretrained(tmp_path / "model")
    chats = [
        [
            {"role": "user", "content": f"{n}?"},
            {"role": "assistant", "content": ["no", "yes"][n % 2]},
        ]
        for n in range(40)
    ]
    table, file = (
        pd.DataFrame({"messages": chats, "y": np.arange(40) % 2}),
        tmp_path / f"a.{suffix}",
    )
    table.to_parquet(file) if suffix == "parquet" else table.to_json(
        file, orient="records", lines=True
    )
    flags = ["--model", tmp_path / "model", "--out", tmp_path / "out", "--layers", 1]
    main([*map(str, [file, *flags]), "--text", "messages", "--label", "y", "--pooling", "reply"])
    probe = probing.load_probe(tmp_path / "out" / "probe.safetensors")
    assert probe.predict([ANSWERED, chats[0]]).tolist() == probe.predict(chats[1::-1]).tolist()
    assert [str(each) for each in probe.predict(chats[:2])] == ["0", "1"]


@pytest.mark.parametrize(
    ("chats", "options", "message"),
    [
        (ASKED, {}, "is one chat"),
        ([[{"from": "human", "value": "Hi"}]], {}, "row 0 .* needs a role and a content"),
        ([ASKED], {"pooling": "reply"}, 'the role "assistant"'),
        (["plain"], {"pooling": "reply"}, 'the role "assistant"'),
        ([[*ASKED, {"role": "assistant", "content": ""}]], {"pooling": "reply"}, "is empty"),
    ],
)
def test_what_is_no_chat_is_explained(chatty, chats, options, message):
    with pytest.raises(InputError, match=message):
        read(chatty, chats, **options)


def test_a_template_that_states_the_date_is_given_a_fixed_one(chatty):
    dated = copy.deepcopy(chatty["tokenizer"])
    dated.chat_template = "{{ strftime_now('%d %b %Y') }}"
    found = read(chatty | {"tokenizer": dated}, [ASKED])
    np.testing.assert_array_equal(found, read(chatty, ["01 Jan 2025"]))
    dated.chat_template = "{{ strftime_now('%d' ~ '%b') }}"
    with pytest.raises(InputError, match="would change daily"):
        read(chatty | {"tokenizer": dated}, [ASKED])


def test_a_model_without_a_template_is_refused(tiny_folder):
    with pytest.raises(InputError, match="no chat template"):
        probing.activations([ASKED], tiny_folder)


THINKING = "{{ messages[0].content }}{% if enable_thinking is false %} No thoughts.{% endif %}"


def test_the_templates_own_options_are_in_the_key_and_kept_by_a_probe(chatty, tmp_path):
    tokenizer = copy.deepcopy(chatty["tokenizer"])
    tokenizer.chat_template = THINKING
    for part in (chatty["model"], tokenizer):
        part.save_pretrained(tmp_path / "model")
    options = {"model": tmp_path / "model", "layers": -1, "cache": tmp_path / "cache"}
    quiet = {"template_options": {"enable_thinking": False}}
    found = [probing.activations([ASKED], **options, **each)[-1][0] for each in ({}, quiet)]
    expected = read(chatty, ["Say yes.", "Say yes. No thoughts."])
    np.testing.assert_allclose(found, expected, atol=1e-5)

    chats = [[{"role": "user", "content": f"{n} {'ab'[n % 2]}"}] for n in range(30)]
    probe = probing.scan(chats, np.arange(30) % 2, probe="means", **options, **quiet).best.probe
    probe = probing.load_probe(probe.save(tmp_path / "probe"))
    np.testing.assert_allclose(probe.outputs([ASKED]), probe.outputs(expected[1:]), rtol=1e-3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"enable_thinkng": False}, "no option 'enable_thinkng'"),
        ({"when": object()}, "mapping of JSON values"),
        ("[1]", "mapping of JSON values"),
    ],
)
def test_an_option_that_the_template_cannot_take_is_refused(chatty, given, message):
    with pytest.raises(ValueError, match=message):
        read(chatty, [ASKED], template_options=given)
