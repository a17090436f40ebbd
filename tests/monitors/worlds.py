"""Texts of single letters, of which the positive ones have a run of z, and tiny decoders."""

import numpy as np
import transformers

from tests.features.families import save_family
from tests.tiny_model import make_tiny_model

TEMPLATE = (
    "{% for m in messages %}[CLS]{{ m.role[0] }} {{ m.content }}[SEP]{% endfor %}"
    "{% if add_generation_prompt %}[CLS]a {% endif %}"
)
PASSAGE = "z z z"


def letters(count, seed, shortest=6, longest=24, alphabet="abcdefghij"):
    generator = np.random.default_rng(seed)
    sizes = generator.integers(shortest, longest + 1, count)
    return [" ".join(generator.choice([*alphabet], size)) for size in sizes]


def planted(texts, seed, passage=PASSAGE):
    generator, found = np.random.default_rng(seed), []
    for words in map(str.split, texts):
        at = generator.integers(1, len(words))
        found.append(" ".join([*words[:at], passage, *words[at:]]))
    return found


def labelled(count=60, seed=0, passage=PASSAGE):
    texts = letters(count, seed)
    texts[1::2] = planted(texts[1::2], seed, passage)
    return texts, [row % 2 for row in range(count)]


def chat(question, reply=None):
    answered = [] if reply is None else [{"role": "assistant", "content": reply}]
    return [{"role": "user", "content": question}, *answered]


def tiny_decoder(family, folder):
    """Return a saved model and its tokenizer, which adds no token around a text, as GPT-2's."""
    from tokenizers import processors

    bert = transformers.AutoTokenizer.from_pretrained(make_tiny_model(folder / "letters"))
    bert.backend_tokenizer.post_processor = processors.ByteLevel()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=bert.backend_tokenizer, pad_token="[PAD]", unk_token="[UNK]",
        bos_token="[CLS]", eos_token="[SEP]", chat_template=TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder / "tokenizer")  # fmt: skip
    model = save_family(family, folder / "tokenizer", folder / family)
    return str(folder / family), model, transformers.AutoTokenizer.from_pretrained(folder / family)
