"""How fast `locate` maps heads and neurons, and whether it finds published French neurons."""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from model_worlds import loaded
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probing
from probing.corpus import CorpusSpec, LangSpec, load_corpus

PYTHIA, GPT2 = "EleutherAI/pythia-70m", "openai-community/gpt2"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), round(time.perf_counter() - start, 1)


def three_languages(ud_root: Path) -> tuple[list[str], list[bool]]:
    """Return each treebank's first 100 dev sentences of 15 to 35 words, and which are French."""
    texts = []
    for name in ("UD_English-EWT", "UD_French-GSD", "UD_Spanish-GSD"):
        with TemporaryDirectory() as scratch:
            spec = CorpusSpec(root=ud_root, max_sentences=800)
            corpus = load_corpus(LangSpec(treebank=name), spec, Path(scratch))
        dev = corpus.words[corpus.sizes[0] : sum(corpus.sizes[:2])]
        texts += [" ".join(words) for words in dev if 15 <= len(words) <= 35][:100]
    return texts, [100 <= at < 200 for at in range(len(texts))]


def neurons(texts: Any, labels: Any, groups: Any, **reading: Any) -> probing.Locations:
    """Time the reading of all neurons of pythia-70m, with the model loaded, and then their map."""
    options = loaded(PYTHIA) | {"batch_size": None, "site": "neurons"} | reading
    vectors, reading_seconds = timed(lambda: probing.activations(texts, **options))
    found, seconds = timed(lambda: probing.locate(vectors, labels, groups=groups))
    print(
        f"{len(found.sites):,} neurons x {len(texts):,} rows:",
        f"read in {reading_seconds} s, mapped in {seconds} s",
    )
    return found


def heads(table: pd.DataFrame) -> None:
    vectors = probing.activations(table.statement, GPT2, site="heads")

    def by_scikit_learn() -> None:
        for train, test in GroupKFold(5).split(table, groups=table.city):
            for head in (own for layer in vectors.values() for own in np.split(layer, 12, 1)):
                probe = make_pipeline(StandardScaler(), LogisticRegression())
                probe.fit(head[train], table.label[train]).score(head[test], table.label[test])

    found, ours = timed(lambda: probing.locate(vectors, table.label, heads=12, groups=table.city))
    theirs = timed(by_scikit_learn)[1]
    print(
        f"{len(found.sites)} heads x {len(table):,} rows: locate {ours} s, scikit-learn {theirs} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=Path, help="Marks and Tegmark's cities.csv")
    parser.add_argument("--ud-root", type=Path, help="the folder above the three treebanks")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", ConvergenceWarning)
    probing.locate(np.eye(40), np.arange(40) % 2, groups=False)  # so that no import is timed
    if arguments.ud_root:
        print(
            neurons(*three_languages(arguments.ud_root), False, pooling="mean")
            .sites[:10]
            .to_string()
        )
    if arguments.cities:
        cities = pd.read_csv(arguments.cities)
        neurons(cities.statement, cities.label, cities.city)
        heads(cities)
