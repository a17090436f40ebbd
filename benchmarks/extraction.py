"""Time our extraction of mBERT's last layer against Flair's, on the sample corpus."""

import gc
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import probing
from probing.core.spec import digest
from probing.corpus.treebanks.flair_corpus import import_flair
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import load_features

Words = Sequence[Sequence[str]]
Vectors = NDArray[np.float32]

SAMPLE = Path(probing.__file__).parent / "corpus" / "sample"
FLAIR_BATCH_SENTENCES = 32


def measure(max_sentences: int | None = None, repeats: int = 2) -> dict[str, float]:
    """Each side's best time from words to vectors on the CPU, loading the model included."""
    words = _sample_sentences()[:max_sentences]
    sides: dict[str, Callable[[Words], Vectors]] = {"ours": _ours, "flair": _flair}
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    vectors = {}
    for extract in sides.values():
        extract(words[:2])  # imports and downloads are not timed
    for _ in range(repeats):
        for name, extract in sides.items():
            gc.collect()
            start = time.perf_counter()
            vectors[name] = extract(words)
            seconds[name].append(time.perf_counter() - start)
    n_words = len(vectors["ours"])
    return {
        "extraction_words": n_words,
        "extraction_words_per_second": n_words / min(seconds["ours"]),
        "flair_words_per_second": n_words / min(seconds["flair"]),
        "extraction_speedup_vs_flair": min(seconds["flair"]) / min(seconds["ours"]),
        "extraction_largest_difference": float(np.abs(vectors["ours"] - vectors["flair"]).max()),
    }


def _sample_sentences() -> list[list[str]]:
    sentences = []
    for file in sorted(SAMPLE.glob("*/*.conllu")):
        for block in file.read_text(encoding="utf-8").strip().split("\n\n"):
            rows = [line.split("\t") for line in block.splitlines()]
            sentences.append([row[1] for row in rows if row[0].isdigit()])
    return sentences


def _ours(words: Words) -> Vectors:
    """Into an empty cache, so that writing and checking the file are timed too."""
    spec = EncoderSpec()
    with TemporaryDirectory() as cache:
        (features,) = load_features(spec, describe(spec, [-1]), words, digest(words), Path(cache))
        return np.array(features.vectors)


def _flair(words: Words) -> Vectors:
    """With batches sorted by their number of pieces, which Flair leaves to its caller."""
    flair: Any = import_flair()
    flair.device = torch.device("cpu")
    from flair.data import Sentence
    from flair.embeddings import TransformerWordEmbeddings

    embeddings = TransformerWordEmbeddings(
        EncoderSpec().name, layers="-1", subtoken_pooling="mean", fine_tune=False
    )
    sentences = [Sentence(list(each)) for each in words]
    pieces = embeddings.tokenizer([" ".join(each) for each in words])["input_ids"]
    order = sorted(range(len(words)), key=lambda each: -len(pieces[each]))
    with torch.inference_mode():
        for first in range(0, len(order), FLAIR_BATCH_SENTENCES):
            batch = order[first : first + FLAIR_BATCH_SENTENCES]
            embeddings.embed([sentences[each] for each in batch])
        return torch.stack([token.embedding for each in sentences for token in each]).numpy()


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
