"""Naming the vectors that an encoder would give, without running it."""

from collections.abc import Sequence

from probing.errors import InputError
from probing.features.encoder_spec import EncoderSpec, TextEncoderSpec
from probing.features.fasttext_file import describe_fasttext
from probing.features.model_files import ModelFiles, depth_and_width, is_decoder, locate
from probing.spec import Representation


def describe(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    """One representation for each layer. 0 is the embeddings and -1 the last layer."""
    of_kind = _fasttext_layers if spec.kind == "fasttext" else _transformer_layers
    try:
        return of_kind(spec, layers)
    except PermissionError as error:
        raise InputError(f"{error.filename} cannot be read. Check its permissions") from error


def _fasttext_layers(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    for layer in layers:
        if layer not in (-1, 0):
            raise InputError(
                f"encoder.layer={layer} is out of range: FastText has only its embeddings, "
                "so use 0 or -1"
            )
    return (describe_fasttext(spec),) * len(layers)


def _transformer_layers(spec: EncoderSpec, layers: Sequence[int]) -> tuple[Representation, ...]:
    model_files = locate(spec)
    depth, width = depth_and_width(model_files)
    for layer in layers:
        if not -1 <= layer <= depth:
            raise InputError(
                f"encoder.layer={layer} is out of range: {model_files.name} has layers 0 to "
                f"{depth} (0 is the embeddings, and -1 means the last)"
            )
    return tuple(
        Representation(
            encoder=model_files.name,
            revision=model_files.revision,
            width=width,
            layer=depth if layer == -1 else int(layer),
            pooling=_pooling(spec, model_files),
            untrained_seed=spec.seed if spec.untrained else None,
            bos=spec.bos,
            truncate=spec.truncate,
        )
        for layer in layers
    )


def all_layers(spec: EncoderSpec) -> range:
    return range(depth_and_width(locate(spec))[0] + 1)


def _pooling(spec: EncoderSpec, model_files: ModelFiles) -> str:
    if isinstance(spec, TextEncoderSpec):  # only a decoder's last token has seen the whole text
        return spec.pooling or ("last" if is_decoder(model_files) else "mean")
    if spec.pooling == "max" or spec.truncate:
        option = "truncate" if spec.truncate else "pooling='max'"
        raise InputError(f"encoder.{option} is for whole texts (corpus=table), not for words")
    return spec.pooling or "mean"
