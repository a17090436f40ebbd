"""`probing.Encoder`, which holds the options by which a model reads; `activations` and `embed`."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, overload

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from probing.corpus.cells import Column, cells
from probing.corpus.span_rows import with_spans
from probing.corpus.written import in_text
from probing.devices import Device, resolve_device
from probing.encoders.description import all_layers, describe, spaced_for
from probing.encoders.encoder_spec import (
    RESIDUAL,
    Bos,
    DeviceMap,
    Dtype,
    EncoderSpec,
    Storage,
    TemplateOptions,
)
from probing.encoders.extraction import check_lengths, check_words, encode
from probing.encoders.reading import Vectors, Words
from probing.encoders.texts import as_texts, spec_kind, text_features
from probing.engine.values import Wanted, chosen_keys, listed
from probing.errors import InputError
from probing.files import expand_home
from probing.findings.models import natural
from probing.option_names import advice
from probing.torch_state import plain_torch

Sentences = Iterable[Sequence[str]]
Spec = TypeVar("Spec", bound=EncoderSpec)
MBERT = "google-bert/bert-base-multilingual-cased"


@dataclass(eq=False, repr=False)
class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A model and the way that it reads: a scikit-learn transformer from texts to vectors.

    It also goes in as `model=` to `scan`, `ablate`, `activations` and `embed`, which take each of
    its options as an argument too.

    Args:
        model: a Hugging Face name or folder, or a loaded model with its `tokenizer`.
        layer: 0 is the embeddings and -1 the last. By default `transform` reads the last, and
            the functions read their `layers`.
        pooling: how a text's tokens become one vector.
            By default what a sentence-transformers model declares, or
            else "last" for decoders and "mean" for encoders. "reply" is the mean over a chat's last
            reply. Words and spans take the mean of their pieces by default, and may take "ends".
        revision: a branch, tag or commit on the hub.
        site: "residual", "attention", "mlp", "heads" (side by side, before their projection),
            "neurons" (the MLP's hidden units), or the name of a module.
        final_norm: False takes the last block's own output as the last layer.
        bos: by default a decoder's first position is never read: where it would be, a start token
            takes it. True puts one before every text. False reads `tokenizer(text)` whole.
        template_options: options for a chat's template, such as {"enable_thinking": False}.
        as_written: for lists of words. True puts a space between words, except in Chinese,
            Japanese, Thai and the like. By default only sentences in those scripts are read so.
        truncate: let the tokenizer cut texts that are too long.
        untrained: the same architecture with random weights.
        trust_remote_code: let the model run its own Python code.
        device: "cpu", "gpu", or as torch has it: "cuda:1", "mps" or a `torch.device`.
        cache: a folder that keeps the vectors of texts between calls.
        dtype, storage, device_map, batch_size: for large models; see docs/encoders.md.
    """

    model: Any
    layer: int | None = None
    _: KW_ONLY
    pooling: Literal["last", "mean", "first", "max", "ends", "reply"] | None = None
    revision: str | None = None
    tokenizer: Any = None
    site: str = RESIDUAL
    final_norm: bool = True
    bos: Bos = None
    template_options: TemplateOptions = None
    as_written: bool | None = None
    truncate: bool = False
    untrained: bool = False
    trust_remote_code: bool = False
    device: Device = "cpu"
    cache: str | Path | None = None
    dtype: Dtype = "float32"
    storage: Storage = "float32"
    device_map: DeviceMap | None = None
    batch_size: int | None = None

    def fit(self, texts: Any = None, labels: Any = None) -> Self:
        """Do nothing, since the model is not trained."""
        return self

    def transform(self, texts: Column) -> Vectors:
        """Return one vector for each text or chat."""
        layer = -1 if self.layer is None else self.layer
        return activations(texts, self, layer)[layer]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return replace(self)  # scikit-learn's own would copy a loaded model's weights

    @classmethod
    def of(cls, model: Any, options: Mapping[str, Any]) -> "Encoder":
        """Return the encoder that a function's `model=` and further arguments describe."""
        changed = changed_options(options)
        if isinstance(changed.get("revision"), list | tuple):
            raise InputError("only scan compares revisions; here, give one")
        return replace(model, **changed) if isinstance(model, cls) else cls(model, **changed)

    def spec(self, kind: type[Spec]) -> Spec:
        """Check the options, as those for one kind of input: words, spans or whole texts."""
        options = {each.name: getattr(self, each.name) for each in fields(self)[2:]}
        del options["cache"]
        spec = kind.of(self.model, **options | {"device": resolve_device(self.device)})
        spec.check_pooled()
        return spec

    def layers(self, wanted: Wanted) -> Wanted:
        """Return the layers that a function was asked for or, if that is all, the encoder's own."""
        asked_for_all = isinstance(wanted, str) and wanted == "all"
        return self.layer if asked_for_all and self.layer is not None else wanted

    @property
    def folder(self) -> Path | None:
        return None if self.cache is None else expand_home(self.cache)


def changed_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that differ from an `Encoder`'s defaults, and refuse unknown ones."""
    defaults = {each.name: each.default for each in fields(Encoder)[2:]}
    for name in options.keys() - defaults.keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return {name: value for name, value in options.items() if value != defaults[name]}


def compared_encoders(models: Any, options: Mapping[str, Any]) -> list[Encoder]:
    """Return an encoder for each model or revision of a scan.

    A `tokenizer` serves all the loaded models and a `revision` all the models, unless it is a list
    with one for each. One model is repeated for several revisions, in their natural order.
    """
    models = list(models) if isinstance(models, list | tuple) else [models]
    if not models:
        raise InputError("model names no model")
    revisions, tokenizers = options.get("revision"), options.get("tokenizer")
    if not isinstance(revisions, list | tuple):
        revisions = [revisions] * len(models)
    elif len(models) == 1 and revisions:
        models, revisions = (
            models * len(revisions),
            sorted(revisions, key=lambda r: natural(str(r))),
        )
    if not isinstance(tokenizers, list | tuple):
        named = [isinstance(each, str | Path | Encoder) for each in models]
        tokenizers = [None if is_named and not all(named) else tokenizers for is_named in named]
    given: Sequence[Any]
    for name, given in ("revisions", revisions), ("tokenizers", tokenizers):
        if len(given) != len(models):
            raise InputError(f"there are {len(given)} {name} for {len(models)} models")
    return [
        Encoder.of(model, {**options, "revision": revision, "tokenizer": tokenizer})
        for model, revision, tokenizer in zip(models, revisions, tokenizers, strict=True)
    ]


@advice()
@plain_torch()
def activations(
    texts: Column, model: Any, layers: Wanted = "all", *, spans: Any = None, **reading: Any
) -> dict[int, Vectors]:
    """Return the vectors that `scan` probes: [texts, width] for each layer, from one pass.

    The arguments are those of `scan`, and `reading` holds any options of `Encoder`.
    """
    encoder = Encoder.of(model, reading)
    texts = as_texts("texts", texts if spans is None else with_spans(cells("texts", texts), spans))
    spec, layers = encoder.spec(spec_kind(texts)), encoder.layers(layers)
    known = all_layers(spec)
    keys = chosen_keys(layers, known, spec.name)
    read = text_features(spec, describe(spec, keys), texts, encoder.folder, spec.device)
    found = dict(zip(keys, read, strict=True))
    asked = keys if isinstance(layers, str) else listed(layers)
    return {key: np.asarray(found[chosen_keys(key, known, "")[0]]) for key in asked}


@overload
def embed(sentences: Sentences, model: Any = ..., layers: int = ..., **options: Any) -> Vectors: ...
@overload
def embed(
    sentences: Sentences, model: Any = ..., layers: Sequence[int] | Literal["all"] = ...,
    **options: Any,
) -> dict[int, Vectors]: ...  # fmt: skip
@advice()
@plain_torch()
def embed(
    sentences: Sentences,
    model: Any = MBERT,
    layers: int | Sequence[int] | Literal["all"] | None = None,
    *,
    as_written: bool | Sequence[str] | None = None,
    **reading: Any,
) -> Vectors | dict[int, Vectors]:
    """Return one vector for each word of these sentences, as [words, width] in reading order.

    Args:
        model: a hub name, a folder, an `Encoder`, or a loaded model with its `tokenizer`.
        layers: 0 is the embeddings and -1, the default, the last. Several, or "all", give a dict
            of arrays, which `evaluate` compares.
        as_written: the text of each sentence, to read it with its own spacing; or as for `Encoder`.
        reading: any other options of `Encoder`, but `cache`.
    """
    words = list(sentences)
    check_words(words)
    check_lengths(words)
    if as_written is not None and not isinstance(as_written, bool):
        words, as_written = list(_with_texts(words, as_written)), True
    if reading.get("cache"):
        raise InputError("embed keeps no cache; save its arrays")
    encoder = Encoder.of(model, reading | {"as_written": as_written})
    spec = spaced_for(encoder.spec(EncoderSpec), words)
    if layers is None:
        layers = -1 if encoder.layer is None else encoder.layer
    if isinstance(layers, str):
        if layers != "all":
            raise InputError(f'layers={layers!r} must be a number, several numbers, or "all"')
        layers = all_layers(spec)
    wanted = [operator.index(layer) for layer in np.atleast_1d(layers)]
    if not wanted:
        raise ValueError(f"layers={layers!r} names no layer")
    vectors = encode(spec, wanted, words, device=spec.device)
    return vectors if np.ndim(layers) else vectors[wanted[0]]


def _with_texts(sentences: Words, texts: Sequence[str]) -> Words:
    if isinstance(texts, str) or len(texts) != len(sentences):
        raise InputError(f"as_written needs one text for each of the {len(sentences)} sentences")
    pairs = enumerate(zip(sentences, texts, strict=True), 1)
    return [in_text(words, text, f"sentence {number}") for number, (words, text) in pairs]
