"""A tokenizer is never given more characters than the stated limit."""

import numpy as np
import pytest
import transformers

import probing
from probing.errors import InputError

LIMIT = 1_000_000
LONG = "ab cd " * 200_000
REPLY = [{"role": "assistant", "content": LONG}]


@pytest.fixture
def loaded(tiny_folder, monkeypatch):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    tokenizer.chat_template = "{{ messages[-1].content }}"
    tokenize = type(tokenizer).__call__

    def guarded(self, text, **options):
        assert sum(map(len, [text] if isinstance(text, str) else text)) < 1.01 * LIMIT
        return tokenize(self, text, **options)

    monkeypatch.setattr(type(tokenizer), "__call__", guarded)
    return {"model": transformers.AutoModel.from_pretrained(tiny_folder), "tokenizer": tokenizer}


@pytest.mark.parametrize(
    ("function", "inputs", "options"),
    [
        ("activations", [LONG], {}),
        ("activations", [[{"role": "user", "content": LONG}]], {}),
        ("activations", [REPLY], {"pooling": "reply", "truncate": True}),
        ("activations", [LONG], {"spans": [(0, 2)]}),
        ("embed", [["a", LONG]], {}),
        ("embed", [LONG.split()], {}),
        ("embed", [["a", "b"]], {"as_written": ["a" + " " * LIMIT + "b"]}),
    ],
    ids=["text", "chat", "reply", "span", "word", "sentence", "written"],
)
def test_a_longer_input_is_refused(loaded, function, inputs, options):
    with pytest.raises(InputError, match="characters, and the limit is 1,000,000"):
        getattr(probing, function)(inputs, **loaded, **options)


@pytest.mark.parametrize(("side", "kept"), [("right", slice(2000)), ("left", slice(-2000, None))])
def test_truncate_cuts_a_longer_text_as_the_tokenizer_would(loaded, side, kept):
    loaded["tokenizer"].truncation_side = side
    text = "start " * 200 + " " * 2 * LIMIT + "the end " * 200
    found = probing.activations([text, text[kept]], **loaded, layers=2, truncate=True)[2]
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)


def test_truncate_never_drops_text_that_the_window_has_room_for(loaded):
    with pytest.raises(InputError, match="truncate cannot cut it"):
        probing.activations(["a" + " " * LIMIT + "b"], **loaded, truncate=True)


def test_many_long_words_are_tokenized_a_few_at_a_time(loaded):
    sentences = [[letter + " " * 400_000] for letter in "abc"]
    assert probing.embed(sentences, **loaded).shape == (3, 32)
