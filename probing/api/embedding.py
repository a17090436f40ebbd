"""`probing.embed`: word vectors from any Hugging Face model."""

import operator
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from probing.features import EncoderSpec, encode
from probing.training.options import TrainerOptions, device_name

Vectors = NDArray[np.float32]
Pooling = Literal["mean", "first", "last"]
Device = Literal["cpu", "gpu"]
MBERT = "google-bert/bert-base-multilingual-cased"


@overload
def embed(
    sentences: Iterable[Sequence[str]], model: str | Path = ..., layers: int = ...,
    *, pooling: Pooling = ..., device: Device = ..., bos: bool = ...,
) -> Vectors: ...  # fmt: skip
@overload
def embed(
    sentences: Iterable[Sequence[str]], model: str | Path = ..., layers: Sequence[int] = ...,
    *, pooling: Pooling = ..., device: Device = ..., bos: bool = ...,
) -> dict[int, Vectors]: ...  # fmt: skip
def embed(
    sentences: Iterable[Sequence[str]],
    model: str | Path = MBERT,
    layers: int | Sequence[int] = -1,
    *,
    pooling: Pooling = "mean",
    device: Device = "cpu",
    bos: bool = False,
) -> Vectors | dict[int, Vectors]:
    """One vector for each word of `sentences`, in order: an array [words, width].

    Each sentence is a list of words, and `model` a hub name or a folder. Layer 0 is the
    embeddings and -1 the last. Several `layers` give a dict of arrays, which `evaluate` compares.
    `bos` puts a start token first, which spares a decoder's first words.
    """
    spec = EncoderSpec(name=str(model), pooling=pooling, bos=bos)
    wanted = [operator.index(layer) for layer in np.atleast_1d(layers)]
    if not wanted:
        raise ValueError(f"layers={layers!r} names no layer")
    on = device_name(TrainerOptions(accelerator=device))
    vectors = encode(spec, wanted, list(sentences), device=on)
    return vectors if np.ndim(layers) else vectors[wanted[0]]
