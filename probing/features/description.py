"""Naming the vectors that an encoder would give. It runs only to measure a named module."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from probing.errors import InputError
from probing.features.architecture import depth_of, is_decoder, library_in_key, width_of
from probing.features.encoder_spec import (
    RESIDUAL,
    SPANS,
    SUBLAYERS,
    EncoderSpec,
    SpanEncoderSpec,
    TextEncoderSpec,
)
from probing.features.fasttext_file import describe_fasttext
from probing.features.loaded import LoadedModel
from probing.features.model_files import Model, locate
from probing.features.reading import parts_of
from probing.spec import Representation


def describe(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    """One representation for each layer. 0 is the embeddings and -1 the last layer."""
    of_kind = _fasttext_layers if spec.kind == "fasttext" else _transformer_layers
    try:
        return of_kind(spec, layers)
    except PermissionError as error:
        raise InputError(f"{error.filename} cannot be read. Check its permissions") from error


def mix_of(layers: Sequence[Representation]) -> Representation:
    if len({each.width for each in layers}) > 1:
        raise InputError(f"the layers of {layers[0].encoder} differ in width, so they do not mix")
    return replace(layers[0], layer=None, library=0, mix=tuple(layers))


def all_layers(spec: EncoderSpec) -> list[int]:
    return list(_widths(spec, locate(spec)))


def _fasttext_layers(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    if isinstance(spec, SpanEncoderSpec):
        raise InputError("FastText has vectors of words; for spans, use a Hugging Face encoder")
    for layer in layers:
        if layer not in (-1, 0):
            raise InputError(
                f"encoder.layer={layer} is out of range: FastText has only its embeddings, "
                "so use 0 or -1"
            )
    return (describe_fasttext(spec),) * len(layers)


def _transformer_layers(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    model = locate(spec)
    pooling, widths = _pooling(spec, model), _widths(spec, model)
    numbers = [max(widths) if layer == -1 else int(layer) for layer in layers]
    for layer in (each for each in numbers if each not in widths):
        held = f"layers {min(widths)} to {max(widths)}"
        if len(widths) != max(widths) - min(widths) + 1 or len(widths) == 1:
            held = f"only layer {', '.join(map(str, widths))}"
        meaning = "0 is the embeddings" if spec.site == RESIDUAL else "1 is the first block"
        at = "" if spec.site == RESIDUAL else f" at site={spec.site}"
        raise InputError(
            f"encoder.layer={layer} is out of range: {model.name} has {held}{at} ({meaning}, and "
            "-1 means the last)"
        )
    depth = depth_of(model.config, model.name)
    return tuple(
        Representation(
            encoder=model.name,
            revision=model.revision,
            width=widths[layer] * parts_of(pooling),
            layer=layer,
            pooling=pooling,
            untrained_seed=spec.seed if spec.untrained else None,
            bos=spec.bos,
            truncate=spec.truncate,
            site=spec.site,
            final_norm=spec.final_norm,
            dtype=_dtype(spec, model),
            storage=spec.storage,
            spacing=SPANS if isinstance(spec, SpanEncoderSpec) else "written" * spec.as_written,
            base_revision=model.base.revision if model.base else "",
            library=library_in_key(
                model.config,
                last=layer == depth,
                untrained=spec.untrained,
                translated=model.config_was_translated,
            ),
        )
        for layer in numbers
    )


def _widths(spec: EncoderSpec, model: Model) -> dict[int, int]:
    """Of each layer that the site is in."""
    if spec.site not in (RESIDUAL, *SUBLAYERS):
        return (_measured if spec.loaded else _measured_once)(spec, model)
    depth, width = depth_of(model.config, model.name), width_of(model.config, model.name)
    if spec.site != RESIDUAL:
        return dict.fromkeys(range(1, depth + 1), width)
    last = width_of(model.config, model.name, of_output=spec.final_norm)
    return dict.fromkeys(range(depth), width) | {depth: last}


def _measured(spec: EncoderSpec, model: Model) -> dict[int, int]:
    from probing.features.opening import site_widths

    return site_widths(model, spec, _dtype(spec, model))


_measured_once = cache(_measured)


def _dtype(spec: EncoderSpec, model: Model) -> str:
    if isinstance(model, LoadedModel):
        return str(model.unwrapped().dtype).removeprefix("torch.")
    if spec.dtype == "auto":
        return str(model.config.dtype or "float32").removeprefix("torch.")
    return spec.dtype


def _pooling(spec: EncoderSpec, model: Model) -> str:
    if isinstance(spec, TextEncoderSpec):  # only a decoder's last token has seen the whole text
        if spec.as_written:
            raise InputError("encoder.as_written is for words; whole texts are always read so")
        if spec.pooling == "ends":
            raise InputError("pooling=ends is for words and spans, not for whole texts")
        return spec.pooling or ("last" if is_decoder(model.config) else "mean")
    if spec.pooling == "reply" or spec.truncate:
        option = "truncate" if spec.truncate else f"pooling={spec.pooling!r}"
        raise InputError(
            f"encoder.{option} is for whole texts (corpus=table), not for words or spans"
        )
    return spec.pooling or "mean"
