"""The tables of a map: from a caller's arrays, or from what a model makes of texts."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from probing.api.data_sets import in_key_order, own_arrays
from probing.api.sites import Sites
from probing.core.maps import By
from probing.core.spec import Representation, digest, joint_hash
from probing.corpus.cells import cells
from probing.corpus.dataset import Dataset
from probing.corpus.span_rows import with_spans
from probing.encoders.vectors import as_array, dense, is_sparse
from probing.engine.map_question import Band
from probing.engine.sources.texts import TextSource
from probing.errors import InputError
from probing.findings.models import UNNAMED, natural
from probing.findings.names import CALLERS

if TYPE_CHECKING:  # imports scikit-learn
    from probing.api.encoder import Encoder

_SHADOW = 64  # random directions, in which a sparse table's rows are compared

Arrays = dict[Hashable, tuple[Representation, Any]]


def map_arrays(inputs: Any, rows: int, by: By, heads: int | None) -> tuple[Arrays, int]:
    """Check and name a caller's arrays as flat tables, and count the sites in each; 0 for all."""
    if by == "step":
        raise InputError('by="step" needs texts, and several revisions or folders as the model')
    if by == "neuron":
        given = inputs if isinstance(inputs, Mapping) else {None: inputs}
        if not any(map(is_sparse, given.values())):
            return own_arrays("inputs", inputs, rows), 0
        return {key: _sparse(key, given[key], rows) for key in sorted(given, key=in_key_order)}, 0
    if heads is not None:
        arrays = own_arrays("inputs", inputs, rows)
        if any(vectors.width % heads for vectors, _ in arrays.values()):
            raise InputError(f"heads={heads} does not divide the width of inputs")
        return arrays, heads
    shape = f"[rows, {by}s, size]"
    if not isinstance(inputs, Mapping):
        if any(isinstance(each, str) for each in inputs[:1]):
            raise InputError('inputs holds texts, so name a model to read them: model="gpt2"')
        if isinstance(inputs, list | tuple) and len({np.shape(as_array(e)) for e in inputs}) > 1:
            raise InputError(f"by={by!r} needs as many {by}s in every row, as {shape}")
        inputs = dict(enumerate(inputs)) if np.ndim(as_array(inputs[:1])) == 4 else {None: inputs}
    shapes = {np.shape(as_array(each))[1:] for each in inputs.values()}
    if len(shapes) != 1 or len(first := shapes.pop()) != 2:
        flat = ". For flat arrays, give heads=" if by == "head" else ""
        raise InputError(f"by={by!r} needs each layer of inputs as {shape}, all alike{flat}")
    tables = {key: dense(each).reshape(len(each), -1) for key, each in inputs.items()}
    return own_arrays("inputs", tables.get(None, tables), rows), first[0]


def comparable(table: Any) -> Any:
    """Return a dense table whose rows are alike where those of this one are."""
    if not is_sparse(table):
        return dense(table)
    directions = np.random.default_rng(0).standard_normal((table.shape[1], _SHADOW), np.float32)
    return table @ directions


def _sparse(key: Hashable, given: Any, rows: int) -> tuple[Representation, Any]:
    from scipy import sparse

    subject, table = (
        "inputs" if key is None else f"inputs[{key!r}]",
        sparse.csc_array(given, copy=True),
    )
    if table.shape[0] != rows or not table.shape[1] or np.iscomplexobj(table):
        raise InputError(f"{subject} is {table.shape}, but needs real numbers for {rows} labels")
    with np.errstate(over="ignore"):
        table = table.astype(np.float32)
    if not np.isfinite(table.data).all():
        raise InputError(f"{subject} has a value that is no finite float32")
    table.sum_duplicates()
    table.eliminate_zeros()
    parts = table.data, table.indices.astype(np.int64), table.indptr.astype(np.int64)
    name = UNNAMED if key is None else str(key)
    return Representation(name, joint_hash(parts), table.shape[1]), table


def step_bands(sites: Sites) -> list[Band]:
    """Return each layer of each checkpoint, with the checkpoints in numeric order."""
    names = [str(site.model) for site in sites.probed]
    if len({name.rpartition("@")[0] for name in names}) == 1:  # revisions of one model
        names = [name.rpartition("@")[2] for name in names]
    pairs = sorted(zip(names, sites.probed, strict=True), key=lambda pair: natural(pair[0]))
    return [Band(site, site.representation.width, name) for name, site in pairs]


def region_bands(
    sites: Sites, dataset: Dataset, texts: Sequence[Any], regions: Mapping[str, Any],
    encoder: "Encoder",
) -> tuple[Sites, list[Band]]:  # fmt: skip
    """Return each layer at each named region, and the sites with data that tell these regions."""
    from probing.encoders.encoder_spec import SpanEncoderSpec

    spec, bands, digests = encoder.spec(SpanEncoderSpec), list[Band](), [sites.data.digest]
    whole = sites.probed[0].source
    assert isinstance(whole, TextSource)
    kept = set(dataset.rows.kept.tolist())
    labelled = [text if row in kept else "" for row, text in enumerate(texts)]
    for name, given in regions.items():
        subject = f"positions[{name!r}]"
        spans = [
            _span(subject, row, labelled[row], each) if row in kept else None
            for row, each in enumerate(cells(subject, given, len(texts), wide=True))
        ]
        spanned = with_spans(labelled, spans, partial(_in_row, subject))
        source = TextSource.of(dataset, spanned, spec, whole.cache, lang=CALLERS, target="")
        digests.append(source.data.digest)
        layers = source.describe([site.representation.layer or 0 for site in sites.probed])
        for site, read in zip(sites.probed, layers, strict=True):
            own = replace(site, representation=replace(read, position=str(name)), source=source)
            bands.append(Band(own, read.width, str(name)))
    return sites._replace(data=replace(sites.data, digest=digest(digests))), bands


def _in_row(subject: str, row: int, why: str) -> InputError:
    return InputError(f"{subject}, row {row}: {why}")


def _span(subject: str, row: int, text: str, given: Any) -> Any:
    """Return a region's offsets. Given as words, it is where the text has them just once."""
    if not isinstance(given, str) or not isinstance(text, str):  # a chat is refused later
        return given
    found = [*re.finditer(rf"(?<!\w){re.escape(given)}(?!\w)", text)]
    found = found or [*re.finditer(re.escape(given), text)]
    if len(found) != 1:
        raise InputError(
            f"{subject}, row {row}: {text!r:.60} has {given!r:.40} {len(found)} times. Give its "
            "(start, end) in characters"
        )
    return found[0].span()
