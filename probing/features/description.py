"""Naming the vectors that an encoder would give, without running it."""

from collections.abc import Sequence

from probing.errors import InputError
from probing.features.checkpoint import depth_and_width, locate
from probing.features.encoder_spec import EncoderSpec
from probing.features.fasttext_file import describe_fasttext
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
    checkpoint = locate(spec)
    depth, width = depth_and_width(checkpoint)
    for layer in layers:
        if not -1 <= layer <= depth:
            raise InputError(
                f"encoder.layer={layer} is out of range: {checkpoint.name} has layers 0 to {depth} "
                "(0 is the embeddings, and -1 means the last)"
            )
    return tuple(
        Representation(
            encoder=checkpoint.name,
            revision=checkpoint.revision,
            width=width,
            layer=depth if layer == -1 else int(layer),
            pooling=spec.pooling,
            untrained_seed=spec.seed if spec.untrained else None,
        )
        for layer in layers
    )
