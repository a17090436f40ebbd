"""What users give a trained probe, as the vectors that it reads: texts, tables or states."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from probing.core.contrasts import contrasted
from probing.core.spec import Fit, Representation
from probing.corpus.cells import cells
from probing.corpus.chats import is_chat
from probing.devices import resolve_device
from probing.encoders.encoder_spec import SPANS, TextEncoderSpec
from probing.encoders.reading import POOLED
from probing.encoders.transformer import hub
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.transformer.model_files import locate
from probing.encoders.vectors import Held, Tokens, dense
from probing.errors import InputError
from probing.option_names import advice
from probing.training.inputs import chosen_columns, layer_key, own_vectors

if TYPE_CHECKING:
    from probing.training.trained import TrainedProbe

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    """The further arguments of `predict`."""

    spans: Any = None
    model: Any = None
    tokenizer: Any = None
    mask: Any = None


class Read(NamedTuple):
    by_probe: list[list[Held]]  # the layers that each probe joins
    shape: tuple[int, ...] = (-1,)  # of the predictions, which is [batch, tokens] if each has one


def read_for(probes: Sequence["TrainedProbe"], inputs: Any, given: Given) -> Read:
    """Return the vectors for these probes. The first one's model reads texts once for all."""
    recipes = [probe.recipe for probe in probes]
    if given.spans is not None or are_texts(inputs):
        return Read(read_texts(probes[0], [fit.representation for fit in recipes], inputs, given))
    if given.model is not None or given.tokenizer is not None:
        raise InputError("model= and tokenizer= read texts, but these inputs are vectors")
    tables, shapes = [], []
    for fit in recipes:
        vectors, own, shape = fit.representation, _own_layer(fit.representation, inputs), [-1]
        if getattr(own, "ndim", None) == 3:
            shape = [-1] if vectors.by_token or reads_whole_texts(fit) else [*own.shape[:2]]
            own = _from_states(fit, own, given.mask)
        elif given.mask is not None:
            raise InputError("mask= goes with states of the shape [batch, tokens, width]")
        tables.append([own_vectors(chosen_columns(vectors, own), by_token=vectors.by_token)])
        shapes.append(shape)
    return Read(tables, tuple(shapes[0]))


def read_rivals(probe: "TrainedProbe", columns: Sequence[Any], prompt: Any, given: Given) -> Held:
    """Return the contrast of each column's input with its row's others, row after row."""
    from probing.corpus.pairs import Items  # imports pandas

    if are_texts(columns[0]):
        first, *others = (cells("each column", as_rows(column)) for column in columns)
        if {*map(len, others)} != {len(first)} or not all(chain(*others)):
            raise InputError("compare needs a text in each row of each column")
        items = Items.of_texts(first, [*map(list, zip(*others, strict=True))], prompt)
        vectors = np.asarray(read_for([probe], items.inputs, given).by_probe[0][0])
    else:
        tables = [np.asarray(read_for([probe], own, given).by_probe[0][0]) for own in columns]
        if len({table.shape for table in tables}) > 1:
            raise InputError("compare needs columns of one shape")
        vectors = np.stack(tables, 1).reshape(-1, tables[0].shape[1])
    return np.asarray(contrasted(vectors, np.arange(len(vectors)) // len(columns)))


def are_texts(inputs: Any) -> bool:
    flat = getattr(inputs, "ndim", 1) == 1 and not isinstance(inputs, Tokens | Mapping)
    return (
        isinstance(inputs, str)
        or is_chat(inputs)
        or (flat and any(isinstance(each, str) or is_chat(each) for each in inputs))
    )


def as_rows(texts: Any) -> Any:
    """Return a single text or chat in a list, and several as they are."""
    return [texts] if isinstance(texts, str) or is_chat(texts) else texts


def reads_whole_texts(fit: Fit) -> bool:
    return fit.data.corpus == "table" and fit.representation.spacing != SPANS


@advice()
def read_texts(
    probe: "TrainedProbe", wanted: Sequence[Representation], texts: Any, given: Given
) -> list[list[Held]]:
    """Read texts as these vectors were read in training, by the probe's model or the caller's."""
    from probing.encoders.texts import read_as
    from probing.encoders.transformer.opening import keep_open

    if given.mask is not None:
        raise InputError("mask= goes with states, not with texts")
    if given.model is None or given.model == probe.reader:
        if given.tokenizer is not None:
            raise InputError("tokenizer= goes with a loaded model as model=")
        spec = reader_of(probe, "give it vectors, or model=")
    else:
        spec = _callers_model(probe, given)
        wanted = [_read_by(spec, each) for each in wanted]
    device = "cpu" if spec.loaded else _device_to_read_on(probe)  # a loaded one stays put
    if not spec.loaded:
        probe.open_reader = keep_open(spec, wanted[0], device)
    return read_as([each.untouched() for each in wanted], spec, as_rows(texts), given.spans, device)


def tokenizer_for(probe: "TrainedProbe", model: Any) -> Any:
    """Return the tokenizer of the probe's own model or, if it knows none, of a loaded one."""
    from probing.encoders.transformer.opening import tokenizer_of

    if probe.reader is not None:
        read = probe.recipe.representation
        return tokenizer_of(locate(reader_of(probe, ""), read.revision, read.base_revision or None))
    if not (name := getattr(getattr(model, "config", None), "name_or_path", "")):
        raise InputError("neither this probe nor the model knows its tokenizer, so give tokenizer=")
    return tokenizer_of(locate(TextEncoderSpec(name=name)))


def tell_of_another_model(probe: "TrainedProbe", name: str, doing: str) -> None:
    trained_on = probe.recipe.representation.encoder
    if name.rstrip("/").rsplit("/", 1)[-1] != trained_on.rstrip("/").rsplit("/", 1)[-1]:
        log.warning("The probe was trained on %s, and %s %s", trained_on, doing, name)


def _callers_model(probe: "TrainedProbe", given: Given) -> TextEncoderSpec:
    if probe.recipe.data.corpus != "table":
        raise InputError("this probe was not trained on whole texts or spans, so give it vectors")
    if isinstance(given.model, str | Path):
        options = {"trust_remote_code": probe.trust_remote_code, **probe.reader_options}
        spec = TextEncoderSpec.of(given.model, given.tokenizer, **options)
    else:
        tokenizer = given.tokenizer or tokenizer_for(probe, given.model)
        spec = TextEncoderSpec.of(given.model, tokenizer)
    tell_of_another_model(probe, spec.name, "reads with")
    return spec


def _read_by(spec: TextEncoderSpec, vectors: Representation) -> Representation:
    """Return the same vectors of another model, or of another copy of the same one."""
    source = locate(spec)
    return replace(
        vectors,
        encoder=source.name,
        revision=source.revision,
        base_revision=source.base.revision if source.base else "",
        mix=tuple(_read_by(spec, layer) for layer in vectors.mix),
        parts=tuple(replace(part, vectors=_read_by(spec, part.vectors)) for part in vectors.parts),
    )


def _device_to_read_on(probe: "TrainedProbe") -> str:
    if (own := next(probe.parameters()).device).type != "cpu":
        return str(own)
    try:
        return resolve_device(probe.reader_device)
    except InputError:
        raise InputError(
            f"this probe reads texts on {probe.reader_device}, as its scan did, but torch sees "
            "no such device here. Call its cpu() first"
        ) from None


def _own_layer(vectors: Representation, inputs: Any) -> Any:
    """Return the probe's table out of a dict of layers. One of heads or neurons picks its own."""
    if not isinstance(inputs, Mapping) or vectors.parts:
        return inputs
    layer = layer_key(vectors)
    for key, table in inputs.items():
        if str(key) == layer:
            return table
    raise InputError(f"this probe reads the layer {layer!r}, which is not among {[*inputs]!r:.80}")


def _from_states(fit: Fit, given: Any, mask: Any) -> Any:
    """Return states [batch, tokens, width] pooled as in training, or else a vector a token."""
    read = fit.representation
    if not (read.by_token or reads_whole_texts(fit)):
        return dense(given).reshape(-1, given.shape[2])
    if read.position is not None:
        raise InputError("this probe reads one position, so give its vectors [batch, width]")
    tokens = token_rows(read, given, mask)
    if read.by_token:
        return tokens
    pool, part = np.max if read.pooling == "max" else np.mean, POOLED[read.pooling][0]
    rows = np.split(tokens.vectors, tokens.starts[1:, 0])
    return np.stack([pool(own[part].astype(np.float32), 0) for own in rows])


def token_rows(read: Representation, given: Any, mask: Any) -> Tokens:
    """Return those of a model's states [batch, tokens, width] that a probe reads."""
    states = dense(given)
    if mask is None and read.of_reply:
        raise InputError("this probe reads a reply, so give mask= with 1 for the reply's tokens")
    if mask is None and len(states) > 1 and not np.isnan(states[..., 0]).any():
        log.warning("Every position is taken for a token. If the batch is padded, give mask=")
    real = ~np.isnan(states[..., 0]) if mask is None else dense(mask) != 0
    if real.shape != states.shape[:2] or not real.any(1).all():
        raise InputError(f"mask needs the shape {states.shape[:2]}, and a token in each row")
    rows = [own[kept] for own, kept in zip(states, real, strict=True)]
    if read.skips_first and not read.of_reply:
        rows = [own[1:] if len(own) > 1 else own for own in rows]
    tokens = own_vectors([chosen_columns(read, own) for own in rows], by_token=True)
    assert isinstance(tokens, Tokens)
    return tokens


def reader_of(probe: "TrainedProbe", otherwise: str) -> TextEncoderSpec:
    """Return the model that turns texts into the probe's vectors, and say if it must be fetched."""
    if probe.reader is None:
        raise InputError(f"this probe knows no model to read whole texts, so {otherwise}")
    options = probe.reader_options
    if isinstance(probe.reader, LoadedModel):
        return TextEncoderSpec(name=probe.reader.name, loaded=probe.reader, **options)
    spec = TextEncoderSpec(name=probe.reader, trust_remote_code=probe.trust_remote_code, **options)
    _announce_downloads(spec, probe.recipe.representation)
    return spec


def _announce_downloads(spec: TextEncoderSpec, read: Representation) -> None:
    """Name a model before it is downloaded, since the probe's file chose it and may be anyone's."""
    notice = (
        "This probe reads texts with %r, which is about to be downloaded from the Hugging Face hub"
    )
    if hub.will_download(spec.name, read.revision):
        log.warning(notice, spec.name)
    if read.base_revision:  # of the model under an adapter, which only the adapter's files name
        base = locate(spec, read.revision, read.base_revision).base
        if base and hub.will_download(base.source, base.revision, with_tokenizer=False):
            log.warning(notice, base.source)
