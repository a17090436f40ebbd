"""The sites of a scan, and the same sites in its transfer sets: for arrays, and for texts."""

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from probing.api.data_sets import DataSet, own_arrays
from probing.core.examples import Ints, Labels
from probing.core.objectives.numbering import check_overlap, printed, renumbered
from probing.core.spec import Data, Representation, content_hash, digest
from probing.corpus.cells import cells
from probing.corpus.dataset import Dataset
from probing.corpus.repeats import vector_identities, with_repeats
from probing.corpus.rows import Rows
from probing.corpus.span_rows import text_groups
from probing.corpus.spans import Spanned
from probing.encoders.description import all_layers
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.texts import as_texts, lay_out, spec_kind, text_features
from probing.encoders.vectors import Held, dense
from probing.engine.pair_sites import answer_site, in_each_reading
from probing.engine.question import Site, TransferSet
from probing.engine.sources.texts import TextSource
from probing.engine.sources.vectors import ArraySource, InMemory
from probing.engine.values import Wanted, chosen_keys
from probing.errors import InputError
from probing.findings.names import CALLERS, at_revision, short_name

if TYPE_CHECKING:  # imports scikit-learn
    from probing.api.encoder import Encoder

_SAME_SPANS = (
    "needs as many spans a row as inputs has. Its texts take marks, or it is a probing.DataSet "
    "with spans"
)

log = logging.getLogger(__name__)

Read = Callable[[Site, Ints], tuple[Held, float]]  # as `TransferSet.read`


class Sites(NamedTuple):
    """The vectors of one data set, checked before any work."""

    data: Data
    probed: Sequence[Site]
    embeddings: Sequence[Site]
    untrained: Sequence[Site]
    texts: Sequence[str] | None  # of each example
    # From another set's name, inputs and rows, to a digest of those inputs and a way to read them.
    elsewhere: Callable[[str, Any, Rows], tuple[str, Read]]
    answers: Sequence[Site] = ()  # of each model that gives its own


def array_sites(
    dataset: Dataset, arrays: Mapping[Hashable, tuple[Representation, Any]], keys: Sequence[Any],
    target: str, *, seen_as: Callable[[Any], Any] = dense,
) -> Sites:  # fmt: skip
    """Return the sites of a caller's arrays with these keys.

    Repeats are sought in what `seen_as` makes of an array. Unless that is dense, none is made so.
    """
    same = (vector_identities(seen_as(arrays[key][1])) for key in reversed(keys))
    examples = with_repeats(dataset.examples, same)
    source = ArraySource(examples, dict(arrays.values()), keeps_sparse=seen_as is not dense)
    sites = {key: Site(None, key, named, source) for key, (named, _) in arrays.items()}

    def elsewhere(subject: str, other: Any, rows: Rows) -> tuple[str, Read]:
        theirs = own_arrays(subject, other, rows.total)
        if list(theirs) == [None] and len(keys) == 1:
            theirs = {keys[0]: theirs[None]}
        for key in keys:
            if key not in theirs or theirs[key][0].width != arrays[key][0].width:
                at, width = "" if key is None else f" for the layer {key!r}", arrays[key][0].width
                raise InputError(f"{subject} needs vectors of width {width}{at}, as inputs has")

        def read(site: Site, trained_on: Ints) -> tuple[Held, float]:
            new = dense(theirs[site.key][1])[rows.kept]
            known = dense(arrays[site.key][1])[dataset.examples.rows[trained_on, 0]]
            same = vector_identities(np.concatenate([new, known]))
            return new, float(np.isin(same[: len(new)], same[len(new) :]).mean())

        return digest([[theirs[key][0].revision for key in keys], content_hash(rows.kept)]), read

    content = digest([dataset.data.digest, dataset.examples.classes])
    zeros = [sites[key] for key in (0, "0") if key in sites and len(sites) > 1]
    data = replace(dataset.data, target=target, digest=content)
    return Sites(data, [sites[key] for key in keys], zeros[:1], [], None, elsewhere)


def text_sites(
    dataset: Dataset, inputs: Any, wanted: Wanted, target: str, encoders: Sequence["Encoder"],
    in_memory: InMemory, *, untrained: bool = False, unpooled: str | None = None,
    spill: Path | None = None, readings: Sequence[str] = (), answers: Sequence[str] = (),
    prompt: Any = None,
) -> Sites:  # fmt: skip
    """Return the sites of these models. With `unpooled`, they give those tokens to the probe.

    Vectors that no cache keeps go into the folder `spill`, or else stay in memory. Pairs are
    pooled by each of `readings`. They, and the `answers` to a `prompt`, add the model's own answer.
    """
    texts = as_texts("inputs", inputs, dataset.rows.total, dataset.rows.kept)
    if len(spans := _span_counts([texts[row] for row in dataset.rows.kept])) > 1:
        raise InputError(f"also_train {_SAME_SPANS}")
    if readings:  # as for a mean, so that one start token serves every reading
        encoders = [replace(encoder, pooling="mean") for encoder in encoders]
    by_spec = {encoder.spec(spec_kind(texts)): encoder for encoder in encoders}
    first = TextSource.of(dataset, texts, next(iter(by_spec)), None, lang=CALLERS, target=target)
    probed, zeros, twins, said = list[Site](), list[Site](), list[Site](), list[Site]()
    for name, (spec, encoder) in zip(_names(list(by_spec)), by_spec.items(), strict=True):
        if encoder.folder and spec.loaded:
            log.warning("A loaded model can change unseen, so its vectors are not cached")
        # Loaded models may share a name, so each spills into a folder of its own.
        own = spill / str(list(by_spec).index(spec)) if spill else None
        source = replace(
            first, encoder=spec.unpooled(unpooled) if unpooled else spec, in_memory=in_memory,
            cache=(None if spec.loaded else encoder.folder) or own,
        )  # fmt: skip
        keys = chosen_keys(encoder.layers(wanted), all_layers(spec), spec.name)
        probed += _sites(name, source, keys)
        zeros += _sites(name, source.embeddings(), [0], residual=True)
        if untrained:
            twin = source.encoder.model_copy(update={"untrained": True})
            twins += _sites(name, replace(source, encoder=twin), keys)
        if (readings or answers) and (site := answer_site(name, source, answers, prompt)):
            said.append(site)
        elif answers:
            raise InputError(
                f"{spec.name} predicts no tokens of a plain text, so leave out answers="
            )
        elif readings:
            log.warning(
                "%s predicts no tokens of a plain text, so it has no answer of its own", name
            )
    if readings:
        probed, zeros, twins = (in_each_reading(each, readings) for each in (probed, zeros, twins))

    def elsewhere(subject: str, other: Any, rows: Rows) -> tuple[str, Read]:
        given = as_texts(subject, other, rows.total, rows.kept)
        theirs = [given[row] for row in rows.kept]
        if _span_counts(theirs) != spans:
            raise InputError(f"{subject} {_SAME_SPANS}")

        def read(site: Site, trained_on: Ints) -> tuple[Held, float]:
            assert isinstance(site.source, TextSource)
            spec, cache = site.source.encoder, site.source.cache
            (vectors,) = text_features(spec, [site.representation], theirs, cache, spec.device)
            known = {first.texts[at] for at in trained_on}
            return vectors, sum(text in known for text in theirs) / len(theirs)

        layout = lay_out(theirs)
        return digest([layout.digest, content_hash(layout.rows)]), read

    return Sites(first.data, probed, zeros, twins, first.texts, elsewhere, said)


def transfer_set(
    name: str, other: DataSet, own: DataSet, trained: Rows, sites: Sites
) -> TransferSet:
    """Check a set of `also_test` against the `own` data set, whose rows are `trained`."""
    subject, groups = f"also_test[{name!r}]", other.groups
    try:
        if isinstance(other.inputs, list) and any(isinstance(t, Spanned) for t in other.inputs):
            groups = text_groups(other.inputs, groups, None)
        rows = Rows.of(other.labels, groups, trained.objective, least=2)
        wide = getattr(other.labels, "ndim", 1) == 2 and other.labels.shape[1] > 1
        classes, labels = _as_in_training(rows, trained, wide)
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    inputs, read = sites.elsewhere(subject, other.inputs, rows)
    facts = {"missing": rows.total - len(rows.kept), "shared_groups": other.share_in(own)}
    content = digest([inputs, classes, content_hash(labels), content_hash(rows.group), facts])
    given = cells(subject, other.inputs) if sites.texts else None
    texts = given and [str(given[row]) for row in rows.kept]
    return TransferSet(name, classes, labels, rows.group, rows.kept, texts, facts, content, read)


def _as_in_training(rows: Rows, trained: Rows, wide: bool) -> tuple[tuple[str, ...], Labels]:
    """Return the probe's classes with any new ones after them, and the labels in that numbering.

    Columns are matched by name if both sides name them, and otherwise by position.
    """
    if (wide or rows.objective == "numbers") and len(rows.classes) != len(trained.classes):
        raise InputError(f"labels has {len(rows.classes)} columns, not {len(trained.classes)}")
    if rows.named and trained.named and {*rows.classes} != {*trained.classes}:
        raise InputError(f"labels has the columns {rows.classes}, not {trained.classes}")
    if rows.objective == "numbers":
        by_name = rows.named and trained.named
        order = [rows.classes.index(name) for name in trained.classes] if by_name else slice(None)
        return printed(trained.classes), np.ascontiguousarray(rows.labels[:, order])
    check_overlap([("the training data", trained.classes), ("it", rows.classes)])
    classes = [*dict.fromkeys((*trained.classes, *rows.classes))]
    return printed(classes), renumbered(rows.labels, rows.classes, classes)


def _sites(
    name: str, source: TextSource, keys: Sequence[int], residual: bool = False
) -> list[Site]:
    described = source.describe(keys, residual=residual)
    if source.encoder.loaded:  # which has no revision to tell it from a namesake
        described = tuple(replace(each, encoder=name) for each in described)
    return [Site(name, key, each, source) for key, each in zip(keys, described, strict=True)]


def _names(specs: Sequence[EncoderSpec]) -> list[str]:
    """Return the shortest names that tell these models apart."""
    full = [at_revision(spec.name, spec.revision) for spec in specs]
    short = [at_revision(short_name(s.name), s.revision) for s in specs]
    numbered = [f"{name} ({number})" for number, name in enumerate(short, 1)]
    return next(names for names in (short, full, numbered) if len(set(names)) == len(names))


def _span_counts(texts: Sequence[str]) -> set[int]:
    return {len(getattr(text, "spans", ())) for text in texts}
