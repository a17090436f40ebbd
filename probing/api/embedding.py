"""`probing.embed`: word vectors from a Hugging Face model."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, overload

import numpy as np

from probing.corpus.written import in_text
from probing.devices import Device, resolve_device
from probing.encoders import EncoderSpec, encode
from probing.encoders.description import all_layers, spaced_for
from probing.encoders.encoder_spec import RESIDUAL, Bos, DeviceMap, Dtype, Storage
from probing.encoders.passes import check_lengths, check_words
from probing.encoders.reading import Vectors, Words
from probing.errors import InputError
from probing.torch_state import plain_torch

Sentences = Iterable[Sequence[str]]
MBERT = "google-bert/bert-base-multilingual-cased"


@overload
def embed(sentences: Sentences, model: Any = ..., layers: int = ..., **options: Any) -> Vectors: ...
@overload
def embed(
    sentences: Sentences, model: Any = ..., layers: Sequence[int] | Literal["all"] = ...,
    **options: Any,
) -> dict[int, Vectors]: ...  # fmt: skip
@plain_torch()  # type: ignore[misc]
def embed(
    sentences: Sentences,
    model: Any = MBERT,
    layers: int | Sequence[int] | Literal["all"] = -1,
    *,
    pooling: Literal["mean", "first", "last", "max", "ends"] = "mean",
    device: Device = "cpu",
    revision: str | None = None,
    bos: Bos = None,
    tokenizer: Any = None,
    site: str = RESIDUAL,
    final_norm: bool = True,
    as_written: bool | Sequence[str] | None = None,
    untrained: bool = False,
    dtype: Dtype = "float32",
    storage: Storage = "float32",
    device_map: DeviceMap | None = None,
    batch_size: int | None = None,
    trust_remote_code: bool = False,
) -> Vectors | dict[int, Vectors]:
    """One vector for each word of `sentences`, in order: an array [words, width].

    Args:
        sentences: each a list of words.
        model: a hub name, a folder, or a loaded model with its `tokenizer`.
        layers: 0 is the embeddings and -1 the last. Several, or "all", give a dict of arrays,
            which `evaluate` compares.
        revision: a branch, tag or commit of a model on the hub.
        bos: whether to put a start token first. By default a decoder gets one, since its first
            position cannot stand for a word.
        site: "residual", "attention", "mlp", or the name of a module.
        final_norm: False takes the last block's own output as the last layer.
        as_written: the text of each sentence, to read it with its own spacing. True puts a space
            between words, except in Chinese, Japanese, Thai and the like. By default only
            sentences in those scripts are read so, and False reads every word after a space.
        untrained: the same architecture with random weights.
        dtype, storage, device_map, batch_size: for large models; see docs/encoders.md.
    """
    words = list(sentences)
    check_words(words)
    check_lengths(words)
    if as_written is not None and not isinstance(as_written, bool):
        words, as_written = list(_with_texts(words, as_written)), True
    spec = EncoderSpec.of(
        model, tokenizer, pooling=pooling, bos=bos, site=site, final_norm=final_norm,
        as_written=as_written, untrained=untrained, dtype=dtype, storage=storage,
        device_map=device_map, batch_size=batch_size, trust_remote_code=trust_remote_code,
        revision=revision, device=device,
    )  # fmt: skip
    spec = spaced_for(spec, words)
    on = resolve_device(device)
    if isinstance(layers, str):
        if layers != "all":
            raise InputError(f'layers={layers!r} must be a number, several numbers, or "all"')
        layers = all_layers(spec)
    wanted = [operator.index(layer) for layer in np.atleast_1d(layers)]
    if not wanted:
        raise ValueError(f"layers={layers!r} names no layer")
    vectors = encode(spec, wanted, words, device=on)
    return vectors if np.ndim(layers) else vectors[wanted[0]]


def _with_texts(sentences: Words, texts: Sequence[str]) -> Words:
    if isinstance(texts, str) or len(texts) != len(sentences):
        raise InputError(f"as_written needs one text for each of the {len(sentences)} sentences")
    pairs = enumerate(zip(sentences, texts, strict=True), 1)
    return [in_text(words, text, f"sentence {number}") for number, (words, text) in pairs]
