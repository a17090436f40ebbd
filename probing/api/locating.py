"""`probing.locate`: which heads, neurons, positions or checkpoints hold a label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import Field

from probing.api.answering import (
    SharedSettings,
    encoders_of,
    ready_for_texts,
)
from probing.api.data_sets import DataSet, checked
from probing.api.map_bands import comparable, map_arrays, region_bands, step_bands
from probing.api.map_result import Locations
from probing.api.predictions import predictions_table
from probing.api.sites import Sites, array_sites, text_sites
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.maps import By
from probing.core.permutation import SHUFFLES
from probing.core.solvers import default_solver
from probing.corpus.cells import Column, Splits, cells
from probing.corpus.dataset import Dataset, Groups
from probing.devices import Device, resolve_device
from probing.encoders.last_model import last_model_kept
from probing.engine import values
from probing.engine.execute import Plan, execute
from probing.engine.grid import Grid, named_probes
from probing.engine.locator import Locator
from probing.engine.map_details import MOST_SITES
from probing.engine.map_question import Band, MapQuestion, model_bands, site_for
from probing.engine.question import Question
from probing.engine.sources.texts import TextSource
from probing.engine.values import USUAL_FOLDS, Several, Wanted, chosen_keys
from probing.errors import InputError
from probing.files import expand_home
from probing.findings import analyse
from probing.option_names import advice
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions


class _Settings(SharedSettings, title="locate"):
    by: By | None
    positions: Several[values.Whole] | None
    heads: values.Count | None
    top: Annotated[values.Count, Field(le=MOST_SITES)] | None
    probe: values.SolverName | None
    objective: values.ObjectiveName | None
    alpha: Several[values.Strength] | None


@advice()
@plain_torch()
def locate(
    inputs: Any,
    labels: Column,
    *,
    by: By | None = None,
    model: Any = None,
    layers: Wanted = "all",
    positions: Sequence[int] | Mapping[str, Column] | None = None,
    heads: int | None = None,
    top: int | None = None,
    spans: Any = None,
    groups: Groups = None,
    splits: Splits | None = None,
    beyond: Mapping[str, Any] | None = None,
    probe: str | None = None,
    objective: str | None = None,
    positive: Any = None,
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    folds: int | None = None,
    shuffles: int = SHUFFLES,
    steering_controls: int = FEWEST_CONTROLS,
    seed: int = 0,
    cache: str | Path | None = None,
    device: Device = "cpu",
    **reading: Any,
) -> Locations:
    """Find which heads, neurons or positions hold a label, with a p-value for each.

    The arguments that are not listed here are those of `scan`.

    Args:
        inputs: texts or chats, with a `model`; or your own vectors, for one layer or as a dict or
            array of layers. A layer is [rows, neurons], dense or sparse, or [rows, heads or
            positions, size].
        by: "head", "neuron", "position", or "step" for a list of revisions or checkpoint folders.
            By default a model's heads, the steps of several, or the columns of your own vectors.
        positions: for by="position", tokens from 0 or from the end; by default the last 8 that
            every text has. Or regions by name, each with its words or (start, end) in every row.
        heads: how many heads lie side by side in your own flat vectors.
        top: how many of the best sites `.probe` reads. By default, as many as suffice.
        beyond: confounds by name. Each site is then scored and tested on what they leave.
        probe: "logistic", "ridge" or "means", for the sites that are chosen.
    """
    regions = positions if isinstance(positions, Mapping) else None
    settings = _Settings(
        by=by, positions=None if regions is not None else positions, heads=heads, top=top,
        probe=probe, objective=objective, C=C, alpha=alpha, folds=folds, shuffles=shuffles,
        steering_controls=steering_controls, seed=seed,
    )  # fmt: skip
    options = TrainerOptions(accelerator=resolve_device(device))
    encoders = encoders_of(model, reading, cache, device)
    by = _kind(settings, len(encoders), positions, spans)
    if by != "neuron" or "site" not in reading:  # which may ask for the residual stream's units
        encoders = [replace(each, site=site_for(by, each.site)) for each in encoders]
    if isinstance(labels, Mapping):
        raise InputError("locate takes one column of labels; call it for each")
    given, index = checked(
        DataSet(inputs, labels, None if groups is False else groups, spans, splits),
        beyond=beyond,
        positions=regions,
    )
    total = len(cells("labels", labels, wide=True))
    name = str(getattr(labels, "name", None) or "labels").encode(errors="replace").decode()
    arrays, count = ({}, 0) if encoders else map_arrays(inputs, total, by, settings.heads)
    keys = chosen_keys(layers, list(arrays), "inputs") if arrays else ()
    dataset = Dataset.of(
        labels, groups=groups, splits=given.splits, objective=settings.objective, positive=positive,
        folds=settings.folds or (None if given.splits else USUAL_FOLDS), seed=settings.seed,
        texts=cells("inputs", given.inputs, total) if encoders else None,
        vectors=(comparable(arrays[key][1]) for key in keys),
    )  # fmt: skip
    loaded = any(not isinstance(each.model, str | Path) for each in encoders)
    root = None if cache is None or loaded else expand_home(cache)
    # The vectors go to the disk in any case, so that memory does not grow with the map.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, last_model_kept():
        if encoders:
            sites = text_sites(
                dataset, given.inputs, layers, name, encoders, {}, spill=Path(scratch)
            )
        else:
            sites = array_sites(dataset, arrays, keys, name, seen_as=comparable)
        if regions is not None:
            texts = cells("inputs", inputs)
            sites, bands = region_bands(sites, dataset, texts, regions, encoders[0])
        else:
            bands = _bands(by, sites, settings.positions, count)
        solver = settings.probe or default_solver(dataset.rows.objective)
        scan = Question(
            sites.data, [band.site for band in bands],
            Grid(named_probes([solver], {"C": settings.C, "alpha": settings.alpha}, [])),
            settings.shuffles, settings.seed, texts=sites.texts, beyond=dataset.confounds(beyond),
            # Of a caller's heads or neurons, those under the key 0 are no embeddings.
            embeddings=sites.embeddings if encoders else (),
        )  # fmt: skip
        question = MapQuestion(by, bands, scan, settings.top, tuple(dataset.rows.classes))
        locator = Locator(question, options, root, settings.steering_controls)
        results = execute(Plan(bands[0].site.source, question.fits, options, root, scanner=locator))
        table = predictions_table(locator.scanner, dataset, index)
        probes = locator.probe, locator.scanner.probe
    found = Locations(analyse(results, predictions={question.answer.key: table}), *probes)
    for each in probes:
        each.classes, each.p_value = dataset.rows.classes, found.p_value
        each.explained_by = tuple(found._map.explained_by)
        ready_for_texts(each, bands[0].site.source)
    return found


def _kind(settings: _Settings, models: int, positions: Any, spans: Any) -> By:
    """Return what is mapped, and refuse the arguments that do not go with it."""
    has_positions, has_spans = positions is not None, spans is not None
    usual: By = "head" if models or settings.heads else "neuron"
    usual = "position" if has_positions else usual
    by = settings.by or ("step" if models > 1 else usual)
    if isinstance(positions, Mapping) and not positions:
        raise InputError("positions names no region")
    if models > 1 and by != "step":
        raise InputError(f'by="{by}" maps one model; several are mapped by="step"')
    if has_positions and (by != "position" or not models):
        raise InputError('positions= goes with by="position" and a model')
    if has_spans and (by == "position" or not models):
        raise InputError("spans= goes with a model; for regions of a text, give positions= a dict")
    if settings.heads and (models or by != "head"):
        raise InputError('heads= goes with by="head" and your own vectors')
    if settings.top and by not in ("head", "neuron"):
        raise InputError("top= joins heads or neurons")
    return by


def _bands(by: By, sites: Sites, positions: Sequence[int] | None, count: int) -> list[Band]:
    """Return a map's tables. Each of a caller's arrays has `count` sites or, at 0, one a column."""
    if by == "step":
        return step_bands(sites)
    if isinstance(source := sites.probed[0].source, TextSource):
        return model_bands(by, sites.probed, source.encoder, source.texts, positions)
    return [Band(at, at.representation.width // count if count else 1) for at in sites.probed]
