"""A decoder, built by hand, that encodes two facts about a letter equally well and reads one.

A letter's case and its half of the alphabet are two axes of its embedding. The one block adds
nothing. The head reads the case alone, and predicts a letter of the same case.
"""

import string

import numpy as np
import torch
import transformers

WIDTH = 24


def build(tokenizer_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=WIDTH, intermediate_size=4, num_hidden_layers=1,
        num_attention_heads=1, rms_norm_eps=1e4,  # so large that the norm only divides by 100
    )  # fmt: skip
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.zero_()
    model.model.norm.weight += 100
    embeddings, head = model.model.embed_tokens.weight, model.lm_head.weight
    for letter in string.ascii_letters:
        piece = tokenizer.convert_tokens_to_ids(letter)
        embeddings[piece, :3] = torch.tensor([letter.isupper() - 0.5, is_early(letter) - 0.5, 1])
        head[piece, 0], head[piece, 2] = 8 * letter.isupper() - 4, 8
    embeddings[:, 3:] = 0.3 * torch.randn(len(embeddings), WIDTH - 3)
    return {"model": model, "tokenizer": tokenizer}


def is_early(letter):
    return letter.lower() < "n"


def sentences(count=200, length=6):
    """Each is of one case and one half."""
    random, pools = np.random.default_rng(0), []
    for letters in (string.ascii_lowercase, string.ascii_uppercase):
        pools += [list(letters[:13]), list(letters[13:])]
    return [random.choice(pools[at % 4], length).tolist() for at in range(count)]


def confounded(seed, count=300):
    """Return sentences whose half agrees with their case 80% of the time, with both labels."""
    random = np.random.default_rng(seed)
    upper = random.random(count) < 0.5
    early = upper ^ (random.random(count) < 0.2)
    letters = random.integers(13, size=(count, 6)) + np.where(early, 0, 13)[:, None]
    codes = letters + np.where(upper, ord("A"), ord("a"))[:, None]
    return [[*map(chr, own)] for own in codes], upper, early


def with_other_habits(built):
    """Let the head read the letters' own axes too, so that steering can cost something else."""
    head, tokenizer = built["model"].lm_head.weight, built["tokenizer"]
    habits = torch.randn(26, WIDTH - 3, generator=torch.Generator().manual_seed(0))
    for letters in (string.ascii_lowercase, string.ascii_uppercase):
        head[tokenizer.convert_tokens_to_ids([*letters]), 3:] = 2 * habits
    return built
