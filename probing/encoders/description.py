"""Naming the vectors that an encoder would give. It runs only to measure a named module."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from probing.core.spec import DIFFERENCE, EVERY_TOKEN, REPLY_TOKENS, Representation
from probing.corpus.written import if_unspaced
from probing.devices import resolve_device
from probing.encoders.encoder_spec import (
    BY_SCRIPT,
    HEADS,
    RESIDUAL,
    SPANS,
    SUBLAYERS,
    EncoderSpec,
    SpanEncoderSpec,
    TextEncoderSpec,
)
from probing.encoders.fasttext import describe_fasttext
from probing.encoders.reading import Words, parts_of
from probing.encoders.transformer.configs import (
    depth_of,
    heads_of,
    is_decoder,
    library_in_key,
    width_of,
)
from probing.encoders.transformer.declared_pooling import declared_pooling
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.transformer.model_files import Model, locate
from probing.encoders.transformer.pieces import frame_of
from probing.errors import InputError

log = logging.getLogger(__name__)


def describe(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    """Return one representation for each layer. 0 is the embeddings and -1 the last layer."""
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


def site_size(spec: EncoderSpec, vectors: Representation) -> int:
    """Return how many columns of these vectors make one head, or else one neuron."""
    if vectors.site != HEADS:
        return 1
    return vectors.width // heads_of(locate(spec).config, spec.name, vectors.width)


def spaced_for(spec: EncoderSpec, sentences: Words) -> EncoderSpec:
    """Settle `as_written`, if it is unset, for sentences whose spacing nobody recorded."""
    if spec.as_written is None and any(map(if_unspaced, sentences)) and can_read_written(spec):
        log.info("Words in a script without spaces are read without them")
        return spec.model_copy(update={"as_written": BY_SCRIPT})
    return spec


def can_read_written(spec: EncoderSpec) -> bool:
    """Return whether the tokenizer tells each piece's characters. One that wraps MeCab cannot."""
    return spec.kind == "transformer" and _tokenizer_traits(locate(spec)).gives_offsets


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
    bos, skips_first = _first_position(spec, model, pooling)
    return tuple(
        Representation(
            encoder=model.name,
            revision=model.revision,
            revision_name=_revision_name(spec, model),
            width=widths[layer] * parts_of(pooling),
            layer=layer,
            pooling=pooling,
            untrained_seed=spec.seed if spec.untrained else None,
            bos=bos,
            skips_first=skips_first,
            template_options=spec.template_options or "",
            truncate=spec.truncate,
            site=spec.site,
            final_norm=spec.final_norm,
            dtype=dtype_of(spec, model),
            storage=spec.storage,
            spacing=_spacing(spec),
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


def _revision_name(spec: EncoderSpec, model: Model) -> str:
    """Return the branch or tag that was asked for. A commit is no name."""
    return "" if not spec.revision or model.revision.startswith(spec.revision) else spec.revision


def _spacing(spec: EncoderSpec) -> str:
    if isinstance(spec, SpanEncoderSpec):
        return SPANS
    if spec.as_written == BY_SCRIPT:
        return BY_SCRIPT
    return "written" if spec.as_written else ""


def _first_position(spec: EncoderSpec, model: Model, pooling: str) -> tuple[bool, bool]:
    """Return a representation's `bos` and `skips_first`.

    A decoder parks its attention on the first position, whose vector is huge and nearly the same
    for every text. So a start token takes that place, and no vector is made of it.
    """
    if spec.bos in (False, "pooled") or not is_decoder(model.config):
        return bool(spec.bos), False
    if not isinstance(spec, TextEncoderSpec):  # a word is made of its own pieces alone
        return bool(spec.bos) or not _tokenizer_traits(model).adds_start_token, False
    # These do without the first position, so only a text that has no other gets a start token.
    return bool(spec.bos) or pooling not in ("last", "reply", EVERY_TOKEN, REPLY_TOKENS), True


class _TokenizerTraits(NamedTuple):
    adds_start_token: bool
    gives_offsets: bool


def _tokenizer_traits(model: Model) -> _TokenizerTraits:
    return (_read_traits if isinstance(model, LoadedModel) else _read_traits_once)(model)


def _read_traits(model: Model) -> _TokenizerTraits:
    from probing.encoders.transformer.opening import tokenizer_of

    tokenizer = tokenizer_of(model)
    return _TokenizerTraits(bool(frame_of(tokenizer)[0]), tokenizer.is_fast)


_read_traits_once = cache(_read_traits)


def _widths(spec: EncoderSpec, model: Model) -> dict[int, int]:
    """Return the width of the site in each layer that has it."""
    if spec.site not in (RESIDUAL, *SUBLAYERS):
        widths = (_measured if spec.loaded else _measured_once)(spec, model)
        for width in widths.values() if spec.site == HEADS else ():
            heads_of(model.config, model.name, width)  # which refuses what is not all heads
        return widths
    depth, width = depth_of(model.config, model.name), width_of(model.config, model.name)
    if spec.site != RESIDUAL:
        return dict.fromkeys(range(1, depth + 1), width)
    last = width_of(model.config, model.name, of_output=spec.final_norm)
    return dict.fromkeys(range(depth), width) | {depth: last}


def _measured(spec: EncoderSpec, model: Model) -> dict[int, int]:
    from probing.encoders.transformer.opening import site_widths

    try:
        device = resolve_device(spec.device)
    except InputError:  # a login node plans for cards that only its jobs will have
        device = "cpu"
    return site_widths(model, spec, dtype_of(spec, model), device)


_measured_once = cache(_measured)


def dtype_of(spec: EncoderSpec, model: Model) -> str:
    if isinstance(model, LoadedModel):
        return str(model.unwrapped().dtype).removeprefix("torch.")
    if spec.dtype == "auto":
        return str(model.config.dtype or "float32").removeprefix("torch.")
    return spec.dtype


def _pooling(spec: EncoderSpec, model: Model) -> str:
    if spec.pooling == DIFFERENCE:
        raise InputError("pooling=difference is for minimal pairs")
    if isinstance(spec, TextEncoderSpec):  # only a decoder's last token has seen the whole text
        if spec.as_written:
            raise InputError("encoder.as_written is for words; whole texts are always read so")
        if spec.pooling == "ends":
            raise InputError("pooling=ends is for words and spans, not for whole texts")
        usual = "last" if is_decoder(model.config) else "mean"
        return spec.pooling or declared_pooling(model) or usual
    if spec.template_options:
        raise InputError("encoder.template_options is for chats, not for words or spans")
    if spec.pooling == "reply" or spec.truncate:
        option = "truncate" if spec.truncate else f"pooling={spec.pooling!r}"
        raise InputError(
            f"encoder.{option} is for whole texts (corpus=table), not for words or spans"
        )
    return spec.pooling or "mean"
