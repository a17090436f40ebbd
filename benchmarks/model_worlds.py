"""Labels of real texts that mean nothing, and some that do, for the verdicts that run a model."""

from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import probing
from probing.corpus import CorpusSpec, LangSpec, load_corpus

LAYERS = {"EleutherAI/pythia-70m": 3, "distilbert/distilgpt2": 4}
TEST_SENTENCES = 30  # every control reads them all, so they set the time of a draw
THINGS = pd.read_csv(str(files("probing.corpus") / "sample/things.csv"))
PROMPTS = [
    f"{start} {thing} was"
    for start in ("The", "I thought the", "Honestly, the", "In the end, the")
    for thing in ("film", "acting", "ending", "food", "hotel", "book")
]
NOUNS = [
    *("author", "pilot", "farmer", "doctor", "teacher", "singer", "driver", "student", "officer"),
    *("manager", "lawyer", "dancer", "soldier", "artist", "guard", "actor", "nurse", "judge"),
    *("baker", "writer", "painter", "sailor", "hunter", "worker", "player", "banker", "priest"),
    *("king", "queen", "poet", "clerk", "tourist", "neighbor", "friend", "girl", "boy", "editor"),
    *("senator", "customer", "visitor", "engineer", "scientist", "musician", "reporter", "owner"),
    *("captain", "architect", "surgeon", "professor", "athlete", "merchant", "servant", "uncle"),
    *("sister", "brother", "cousin", "leader", "member", "guest", "stranger", "parent", "agent"),
    *("miner", "monk", "chef", "waiter", "runner", "speaker", "reader", "trader", "citizen"),
    *("prisoner", "passenger", "patient", "pupil", "scholar", "designer", "director", "minister"),
    "expert",
]
PLACES = "near the park", "behind the cars", "by the window", "with the dogs", "from the city"


@cache
def loaded(name: str) -> dict[str, Any]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name).float()
    # Small batches hold little padding.
    return {"model": model, "tokenizer": AutoTokenizer.from_pretrained(name), "batch_size": 8}


@cache
def sample() -> tuple[list[list[str]], list[list[str]]]:
    """Return the bundled English sentences, and their parts of speech."""
    with TemporaryDirectory() as scratch:
        corpus = load_corpus(LangSpec.named("en"), CorpusSpec(kind="sample"), Path(scratch))
    starts, tags = corpus.starts, corpus.columns["upos"]
    words = [list(each) for each in corpus.words]
    return words, [list(tags[starts[at] : starts[at + 1]]) for at in range(len(words))]


def agreement_pairs() -> pd.DataFrame:
    """Return three pairs of prompts for each noun, which differ only in their subject's number."""
    rows = []
    for at, (noun, opening) in enumerate(product(NOUNS, ("The", "Today the", "I know that the"))):
        one, many = (f"{opening} {noun}{ending} {PLACES[at % len(PLACES)]}" for ending in ("", "s"))
        rows.append((one, many, "is", "are", noun) if at % 2 else (many, one, "are", "is", noun))
    return pd.DataFrame(rows, columns=["base", "source", "base_verb", "source_verb", "noun"])


def _ablated(name: str, inputs: Any, labels: Any, random: np.random.Generator, **more: Any) -> Any:
    train = len(inputs) - 50 - TEST_SENTENCES
    splits = random.permutation(["train"] * train + ["dev"] * 50 + ["test"] * TEST_SENTENCES)
    options = {"layers": LAYERS[name], "splits": splits, "C": [0.01, 1], "seed": _seed(random)}
    return probing.ablate(inputs, labels, **loaded(name), **options | more)


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(10**6))


def _hyperplane(vectors: Any, random: np.random.Generator) -> Any:
    scores = vectors @ random.standard_normal(vectors.shape[1])
    return scores > np.median(scores)


@cache
def _sentences(name: str, pooling: str, layer: int) -> tuple[list[str], Any]:
    texts = [" ".join(words) for words in sample()[0]]
    return texts, probing.activations(texts, layers=layer, pooling=pooling, **loaded(name))[layer]


def labels_by_form(name: str, random: np.random.Generator) -> Any:
    """Ablate one of 17 labels that each word form gets at random."""
    words = sample()[0]
    label = {form: int(random.integers(17)) for own in words for form in own}
    labels = [[label[form] for form in own] for own in words]
    return _ablated(name, words, labels, random, objective="classes")


def part_of_speech(name: str, random: np.random.Generator) -> Any:
    return _ablated(name, *sample(), random)


def hyperplane(
    name: str, random: np.random.Generator, pooling: str, layer: int | None = None
) -> Any:
    """Ablate the side of a random hyperplane on which each sentence's vector lies."""
    texts, vectors = _sentences(name, pooling, layer := layer or LAYERS[name])
    labels = _hyperplane(vectors, random)
    return _ablated(name, texts, labels, random, pooling=pooling, layers=layer, groups=False)


def coin_flips(name: str, random: np.random.Generator) -> Any:
    """Steer along a probe that was trained on coin flips."""
    labels, seed = random.integers(2, size=len(THINGS)), _seed(random)
    found = probing.scan(
        THINGS.statement,
        labels,
        **loaded(name),
        layers=LAYERS[name],
        groups=THINGS.thing,
        seed=seed,
    )
    return probing.dose_response(
        found.best.probe, PROMPTS[::2], ("great", "terrible"), strengths=(-2, 2), generations=0
    )


def swapped_hyperplane(name: str, random: np.random.Generator) -> Any:
    """Interchange between unrelated sentences on the two sides of a random hyperplane."""
    texts, vectors = _sentences(name, "last", LAYERS[name])
    above = _hyperplane(vectors, random)
    base, source = ([texts[at] for at in np.flatnonzero(side)] for side in (above, ~above))
    return probing.interchange(
        base, random.permutation(source), **loaded(name), layers=LAYERS[name], position=-1,
        direction=["probe", "means"], seed=_seed(random),
    )  # fmt: skip


def swapped_number(name: str, random: np.random.Generator) -> Any:
    pairs = agreement_pairs()
    return probing.interchange(
        pairs.base, pairs.source, answers=pairs[["base_verb", "source_verb"]], **loaded(name),
        layers=1, position="difference", groups=pairs.noun, seed=_seed(random),
    )  # fmt: skip
