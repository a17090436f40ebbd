"""Erasure, interchange and steering on real models: the figures of docs/interventions.md."""

import argparse
from pathlib import Path

import pandas as pd
from model_worlds import PROMPTS, agreement_pairs

import probing
from probing.corpus import CorpusSpec, LangSpec, load_corpus

SENTENCES = {"train": 1500, "dev": 200, "test": 120}  # evenly spaced over each split


def part_of_speech(ud_root: Path, out: Path) -> None:
    lang = LangSpec(treebank="UD_English-EWT")
    corpus = load_corpus(lang, CorpusSpec(root=ud_root), out / "cache")
    chosen, splits, first = [], [], 0
    for (split, wanted), size in zip(SENTENCES.items(), corpus.sizes, strict=True):
        chosen += [first + at * size // wanted for at in range(wanted)]
        splits, first = splits + [split] * wanted, first + size
    tags = [corpus.columns["upos"][corpus.starts[at] : corpus.starts[at + 1]] for at in chosen]
    result = probing.ablate(
        [corpus.words[at] for at in chosen], tags, model="google-bert/bert-base-uncased",
        splits=splits, C=[1e-3, 0.01, 0.1], cache=out / "cache",
    )  # fmt: skip
    print(result, result.report(out / "part_of_speech"), sep="\n")


def sentiment(reviews: Path, out: Path) -> None:
    table = pd.read_csv(reviews, sep="\t")[:300]
    for options in ({"probe": "means", "standardize": False}, {"probe": "logistic"}):
        found = probing.scan(
            table.Text, table.Sentiment, model="distilbert/distilgpt2", layers=4, pooling="mean",
            truncate=True, groups=table.batch_id, cache=out / "cache", **options,
        )  # fmt: skip
        result = probing.dose_response(
            found.best.probe, PROMPTS, ("great", "terrible"), cache=out / "cache"
        )
        print(options, found, result, result.report(out / options["probe"]), sep="\n")


def agreement(out: Path) -> None:
    pairs = agreement_pairs()
    result = probing.interchange(
        pairs.base, pairs.source, answers=pairs[["base_verb", "source_verb"]], groups=pairs.noun,
        model="EleutherAI/pythia-70m", direction=["probe", "means", "trained"], cache=out / "cache",
    )  # fmt: skip
    print(result, result.report(out / "agreement"), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ud-root", type=Path, help="the folder above UD_English-EWT")
    parser.add_argument("--reviews", type=Path, help="Kaushik et al.'s paired reviews, as TSV")
    parser.add_argument("--agreement", action="store_true", help="interchange subjects' number")
    parser.add_argument("--out", type=Path, default=Path("outputs/interventions"))
    arguments = parser.parse_args()
    if arguments.ud_root:
        part_of_speech(arguments.ud_root, arguments.out)
    if arguments.reviews:
        sentiment(arguments.reviews, arguments.out)
    if arguments.agreement:
        agreement(arguments.out)
