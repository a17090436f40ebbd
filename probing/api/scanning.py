"""`probing.scan` and `probing.activations`: from texts or vectors to an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, StrictBool

from probing.api.data_sets import DataSet, check_common_labels, joined, other_sets, with_whole_texts
from probing.api.probes import named_probes
from probing.api.scan_result import Scan
from probing.core.solvers import SOLVERS, default_solver
from probing.core.spec import TOKENS, Probe, Representation
from probing.corpus.cells import Column, cells, named_columns, shared_index
from probing.corpus.concepts import erasing
from probing.corpus.rows import Rows
from probing.corpus.span_rows import with_spans
from probing.corpus.split_names import Splits, split_of_each
from probing.devices import Device
from probing.encoders.description import all_layers
from probing.encoders.encoder_spec import RESIDUAL, Bos, DeviceMap, Dtype, Storage, TemplateOptions
from probing.encoders.reading import Vectors
from probing.encoders.texts import as_texts
from probing.engine.grid import Grid
from probing.engine.values import (
    LabelNames,
    ObjectiveName,
    Seed,
    Several,
    SolverName,
    Strength,
    Whole,
)
from probing.errors import InputError
from probing.scanning.design import design
from probing.scanning.layers import Wanted, chosen_keys, listed
from probing.scanning.run import run_scan
from probing.scanning.search import Search
from probing.scanning.sources import Arrays, Reader, Texts
from probing.scanning.transfer import TransferSet
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions

Pooling = Literal["last", "mean", "first", "max", "ends", "reply"]
MOST_SHUFFLES = 1000
ATTENTION_STEPS = 500  # at least; with more rows, about ten epochs


class _Settings(BaseModel, title="scan"):
    probe: SolverName | None
    objective: ObjectiveName | None
    C: Several[Strength] | None
    alpha: Several[Strength] | None
    standardize: StrictBool
    untrained: StrictBool
    folds: Annotated[Whole, Field(ge=3, le=20)]
    shuffles: Annotated[Whole, Field(ge=19, le=MOST_SHUFFLES)]  # fewer could not give p <= 0.05
    seed: Seed
    f1_without: LabelNames | None


@plain_torch()
def scan(
    inputs: Any,
    labels: Column,
    *,
    model: Any = None,
    revision: str | Sequence[str | None] | None = None,
    layers: Wanted = "all",
    pooling: Pooling | None = None,
    spans: Any = None,
    groups: Column | None = None,
    splits: Splits | None = None,
    probe: str | None = None,
    objective: str | None = None,
    also_test: Mapping[str, tuple[Any, ...]] | None = None,
    also_train: Mapping[str, tuple[Any, ...]] | None = None,
    f1_without: Any = None,
    erase: Column | None = None,
    untrained: bool = False,
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    standardize: bool = True,
    folds: int = 5,
    shuffles: int = 20,
    seed: int = 0,
    cache: str | Path | None = None,
    bos: Bos = None,
    template_options: TemplateOptions = None,
    truncate: bool = False,
    trust_remote_code: bool = False,
    device: Device = "cpu",
    tokenizer: Any = None,
    site: str = RESIDUAL,
    final_norm: bool = True,
    dtype: Dtype = "float32",
    storage: Storage = "float32",
    device_map: DeviceMap | None = None,
    batch_size: int | None = None,
) -> Scan:
    """Is a label decodable, at which layer, beyond what, and does it transfer?

    Args:
        inputs: texts or chats, with a `model`; or vectors: an array [rows, width], a dict of them,
            or [layers, rows, width].
        labels: a class, a set of labels, or some numbers for each row. Missing ones are left out.
        model: a Hugging Face name or folder, or a loaded model with its `tokenizer`. A list of
            them is compared.
        revision: a branch, tag or commit on the hub. Several of one model are compared; for
            several models, give one for each.
        layers: "all", or some of them. 0 is the embeddings and -1 the last.
        pooling: of a text's tokens. By default what a sentence-transformers model declares, or
            else "last" for decoders and "mean" for encoders. "reply" is the mean over a chat's last
            reply.
        spans: label these parts of each text: one or two (start, end) character ranges a row, or
            marks such as ["<e1>", "<e2>"]. Their pooling is "mean" by default, and may be "ends".
        groups: rows that share a value, such as a statement and its negation, stay together.
        splits: "train", "test" and perhaps "dev" for each row, or a dict of their rows. By default
            every row is tested once, by cross-validation in `folds`.
        probe: "logistic" or "ridge" by default; also "means", "mlp", and "attention", which learns
            how to pool a model's tokens.
        objective: "classes", "numbers" or "multilabel". By default numbers if some are not whole
            or they are plainly a measurement, and multilabel for sets or lists of names.
        also_test: other data for the best probe, by name: (inputs, labels), perhaps with groups.
        also_train: other data to train on and score beside `inputs`, given in the same way.
            A fourth item has spans, and a fifth its own splits.
        f1_without: a label such as "Other", or several, which micro and macro F1 leave out.
        erase: other labels, as classes or numbers. The scan is then of vectors with those erased,
            set against the untouched ones and against erasing as many random directions.
        untrained: also scan each model with random weights.
        C, alpha: the strengths to choose from, as in scikit-learn. By default, a wide path.
        shuffles: of the labels, for the p-value. `seed` draws them and the folds.
        cache: a folder that keeps a model's vectors between calls.
        bos: by default a decoder's first position is never pooled: where it would be, a start
            token takes it. True puts one before every text. False pools `tokenizer(text)` whole.
        template_options: for a chat's template, such as {"enable_thinking": False}.
        truncate: let the tokenizer cut texts that are too long.
        site: "residual", "attention", "mlp", or the name of a module.
        final_norm: False takes the last block's own output as the last layer.
        dtype, storage, device_map, batch_size: for large models; see docs/encoders.md.
    """
    settings = _Settings(
        probe=probe, objective=objective, C=C, alpha=alpha, standardize=standardize,
        untrained=untrained, folds=folds, shuffles=shuffles, seed=seed, f1_without=f1_without,
    )  # fmt: skip
    options = TrainerOptions(accelerator=device)
    index = shared_index(
        dict(
            named_columns(
                inputs=inputs, labels=labels, groups=groups, splits=splits, erase=erase, spans=spans
            )
        )
    )
    if spans is not None:
        if model is None:
            raise InputError("spans: only for texts and a model, not for vectors")
        inputs = with_spans(cells("inputs", inputs, len(cells("labels", labels, wide=True))), spans)
    parts = None
    if splits is not None:
        parts = split_of_each(splits, len(cells("labels", labels, wide=True)), index)
    given = DataSet(inputs, labels, groups, parts)
    if added := other_sets("also_train", also_train, spans):
        if erase is not None:
            raise InputError("erase has no labels for also_train's rows; join the data sets first")
        given, index = joined(given, added, texts=model is not None)
    inputs, labels, groups, parts = with_whole_texts(given)
    rows = Rows.of(labels, groups, objective, gaps=True)
    rows.check_classes_recur()
    if added:
        check_common_labels(rows, index)
    split = None if parts is None else rows.given_splits(parts, None, needed=("train", "test"))
    plan = design(rows, split, settings.folds, settings.seed)
    erasure = None
    if erase is not None:
        examples, erasure = erasing(plan.examples, erase, rows.total)
        plan = replace(plan, examples=examples)

    solver = probe or default_solver(rows.objective)
    probes = named_probes([solver], {"C": settings.C, "alpha": settings.alpha}, [Probe()])
    grid = Grid(probes, tasks=["probing"], standardize=standardize)
    data = rows.data(plan.examples.parts(), None, settings.seed if splits is None else None)
    data = replace(data, f1_without=settings.f1_without or ())
    pools = SOLVERS[solver].pools and model is not None
    if pools:  # it trains a fit at a time, and on labels that it gets right it would never stop
        grid = replace(grid, max_steps=[max(ATTENTION_STEPS, len(rows.kept) // 4)])
    like = Representation("", "", 1, pooling=TOKENS if pools else "", erased=erasure)
    grid.fits(data, [like])  # refuses a probe that does not suit the labels

    transfer = {
        name: TransferSet.of(name, *with_whole_texts(each)[:3], rows, each.share_in(given))
        for name, each in other_sets("also_test", also_test, spans).items()
    }
    source: Arrays | Texts
    reader = Reader.of(
        cache, device, pooling=pooling, bos=bos, truncate=truncate, tokenizer=tokenizer, site=site,
        final_norm=final_norm, dtype=dtype, storage=storage, device_map=device_map,
        batch_size=batch_size, trust_remote_code=trust_remote_code, revision=revision,
        template_options=template_options,
    )  # fmt: skip
    if model is None:
        if reader.options:
            raise InputError(
                f"{', '.join(reader.options)}: only for texts and a model, not for vectors"
            )
        source = Arrays(inputs, layers, rows, transfer)
    else:
        models = model if isinstance(model, list | tuple) else [model]
        source = Texts(inputs, models, layers, rows, transfer, replace(reader, unpooled=pools))

    first = settings.seed * MOST_SHUFFLES
    search = Search(data, plan, grid, range(first, first + settings.shuffles), options)
    return Scan(
        run_scan(search, rows, source, transfer, index, untrained=untrained, erasure=erasure)
    )


@plain_torch()
def activations(
    texts: Column,
    model: Any,
    layers: Wanted = "all",
    *,
    revision: str | None = None,
    pooling: Pooling | None = None,
    spans: Any = None,
    untrained: bool = False,
    cache: str | Path | None = None,
    bos: Bos = None,
    template_options: TemplateOptions = None,
    truncate: bool = False,
    trust_remote_code: bool = False,
    device: Device = "cpu",
    tokenizer: Any = None,
    site: str = RESIDUAL,
    final_norm: bool = True,
    dtype: Dtype = "float32",
    storage: Storage = "float32",
    device_map: DeviceMap | None = None,
    batch_size: int | None = None,
) -> dict[int, Vectors]:
    """The vectors that `scan` probes: [texts, width] for each layer, from one pass of the model.

    The arguments are those of `scan`.
    """
    reader = Reader.of(
        cache, device, pooling=pooling, bos=bos, truncate=truncate, tokenizer=tokenizer, site=site,
        final_norm=final_norm, dtype=dtype, storage=storage, device_map=device_map,
        batch_size=batch_size, trust_remote_code=trust_remote_code, untrained=untrained,
        revision=revision, template_options=template_options,
    )  # fmt: skip
    if isinstance(revision, list | tuple):
        raise InputError("activations reads one revision at a time")
    texts = as_texts("texts", texts if spans is None else with_spans(cells("texts", texts), spans))
    (spec,) = reader.specs([model], texts)
    known = all_layers(spec)
    keys = chosen_keys(layers, known, spec.name)
    found = reader.read("", spec, keys, list(texts))
    asked = keys if isinstance(layers, str) else listed(layers)
    return {key: np.asarray(found[chosen_keys(key, known, "")[0]].vectors) for key in asked}
