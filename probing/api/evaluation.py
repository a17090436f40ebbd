"""`probing.evaluate` and its result."""

import logging
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any, Literal

from pydantic import BaseModel

from probing.api.data_sets import DataSet, checked
from probing.api.results import Evaluation
from probing.core.controls import CONTROLS
from probing.core.examples import Examples, Ints
from probing.core.records import Result
from probing.core.solvers import SOLVERS
from probing.core.spec import Fit, Optimizer, Probe
from probing.core.tasks import CONDITIONAL, TRIPLE
from probing.corpus.cells import Column, Splits, cells
from probing.corpus.dataset import Dataset, Groups
from probing.corpus.repeats import identities, vector_identities, with_repeats
from probing.devices import Device, DeviceWord, resolve_device
from probing.encoders.vectors import dense, identify_vectors
from probing.engine import values
from probing.engine.execute import Plan, execute
from probing.engine.grid import Grid, named_probes, optimizers
from probing.engine.sources.vectors import ArraySource
from probing.engine.values import Several
from probing.findings import analyse
from probing.grouping import group_by
from probing.option_names import advice
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions
from probing.training.run import Trained

_DEPTHS = (0, 1, 2)

log = logging.getLogger(__name__)


class _Settings(BaseModel, title="evaluate"):
    layers: Several[values.Layers]
    width: Several[values.Width]
    lr: Several[values.Rate]
    weight_decay: Several[values.Decay]
    max_steps: Several[values.Budget]
    patience: values.Count
    seeds: Several[values.Seed]
    data_seed: values.Seed
    units: Literal["nats", "bits"]
    device: DeviceWord
    probe: Several[values.SolverName]
    C: Several[values.Strength] | None
    alpha: Several[values.Strength] | None
    standardize: values.Standardize
    objective: values.ObjectiveName | None
    controls: Several[values.ControlName]
    control_seeds: Several[values.Seed]


@advice()
@plain_torch()
def evaluate(
    features: Any,
    labels: Column,
    *,
    words: Column | None = None,
    groups: Groups = None,
    splits: Splits | None = None,
    layers: int | Sequence[int] = _DEPTHS,
    width: int | Sequence[int] = 40,
    lr: float | Sequence[float] = 1e-3,
    weight_decay: float | Sequence[float] = 0.0,
    max_steps: int | Sequence[int | None] | None = 24_000,
    patience: int = 4,
    seeds: int | Sequence[int] = (73, 421, 9973, 361091),
    data_seed: int = 0,
    codelength: bool = False,
    baseline: Any = None,
    units: Literal["nats", "bits"] = "nats",
    device: Device = "cpu",
    probe: str | Sequence[str] = "mlp",
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    standardize: bool = True,
    objective: str | None = None,
    controls: str | Sequence[str] | None = None,
    control_seeds: int | Sequence[int] | None = None,
    erase: Column | None = None,
    positive: Any = None,
) -> Evaluation:
    """Train a grid of probes and their controls, and say which to trust.

    Args:
        features: an array or tensor [rows, width], or a dict of them to compare.
        labels: a class, a set of labels, or some numbers for each row. Missing ones are left out.
        words: each row's word form; adds the type controls.
        groups: each row's sentence or document, which splits and intervals keep whole. By
            default, copies and runs of alike rows are sought. False takes all rows as independent.
        splits: "train", "dev" or "test" for each row, or a dict of their row numbers or masks.
            By default the groups are split 70/15/15. Without dev, a sixth of train serves.
        layers, width, lr, weight_decay, max_steps: the grid; each is one value or several.
        seeds: the seeds of the fits. `data_seed` draws the split and the controls.
        codelength: also measure the online codelength.
        baseline: an array [rows, width], or a key of `features`; adds conditional probing.
        device: "cpu", "gpu", or as torch has it: "cuda", "cuda:1", "mps" or a `torch.device`.
        probe: "mlp", or a solved one: "logistic", "ridge" or "means". Several compete.
        C, alpha: the penalties of logistic and ridge, as in scikit-learn. By default, a wide path.
        standardize: give each column mean 0 and variance 1 on train. False reads them as they are.
        objective: "classes", "numbers" or "multilabel". By default the labels tell it, as for
            `scan`. For "multilabel", they may be a column of 0 and 1 for each label.
        controls: "token", "type", "shuffled" or "shuffled_groups". By default the first, and the
            second too if there are `words`.
        control_seeds: draw the controls from these, and let the intervals cover that draw.
        erase: other labels, as classes or numbers. The probes are also trained with those erased,
            and with as many random directions erased.
        positive: the class to detect, of two.
    """
    usual = ["token"] if words is None else ["token", "type"]
    settings = _Settings(
        layers=layers, width=width, lr=lr, weight_decay=weight_decay, max_steps=max_steps,
        patience=patience, seeds=seeds, data_seed=data_seed, units=units, device=device,
        probe=probe, C=C, alpha=alpha, standardize=standardize, objective=objective,
        controls=usual if controls is None else controls,
        control_seeds=data_seed if control_seeds is None else control_seeds,
    )  # fmt: skip
    options = TrainerOptions(accelerator=resolve_device(settings.device))
    if layers is not _DEPTHS and not any(SOLVERS[name].stepped for name in settings.probe):
        log.warning("layers= counts an MLP's hidden layers, so it has no effect on probe=%r", probe)
    if words is None and any(CONTROLS[name].needs_forms for name in settings.controls):
        raise ValueError(f"controls={controls!r} needs each row's word form: pass words=")
    given, _ = checked(
        DataSet(None, labels, None if groups is False else groups, None, splits),
        features=features, baseline=baseline, words=words, erase=erase,
    )  # fmt: skip
    named = features if isinstance(features, Mapping) else {"features": features}
    if not named or len(set(map(str, named))) < len(named):
        raise ValueError(f"features needs arrays under distinct names, but has {list(named)}")
    rows = len(cells("labels", labels, wide=objective != "classes"))
    vectors = {identify_vectors(str(n), each, rows, str(n)): each for n, each in named.items()}
    dataset = Dataset.of(
        labels, groups=groups, splits=given.splits, objective=objective, positive=positive,
        seed=settings.data_seed, vectors=map(dense, vectors.values()), words=words,
    ).erasing(erase)  # fmt: skip
    examples = dataset.examples
    if "_" in examples.classes:
        log.warning("The label _ is a class here; leave out the rows that have no label")
    probed = dict(zip(named, vectors, strict=True))
    # Single words recur by nature, so where sentences are known, only whole ones count as repeats.
    whole = words is not None and given.groups is not None
    tables = map(dense, vectors.values())
    same = [_sentence_identities(examples)] if whole else map(vector_identities, tables)
    examples = with_repeats(examples, same)
    known = None
    if isinstance(baseline, Hashable) and baseline is not None and baseline in probed:
        known = probed[baseline]
    elif isinstance(baseline, str | int):
        raise ValueError(f"baseline={baseline!r} is none of the features: {list(named)}")
    elif baseline is not None:
        known = identify_vectors("baseline", baseline, rows, "baseline")
        vectors[known] = baseline

    tasks = [*TRIPLE, *(["codelength"] if codelength else []), *(CONDITIONAL if known else [])]
    grid = replace(_grid(settings, tasks), erasure=dataset.erasure)
    fits = grid.fits(dataset.data, list(probed.values()), known)
    source = ArraySource(examples, vectors)
    results, models = _run(Plan(source, fits, options, keep_probes=True))
    for model in models.values():
        model.classes = dataset.rows.classes
    return Evaluation(analyse(results, units=units, models=models))


def _grid(settings: _Settings, tasks: Sequence[str]) -> Grid:
    shapes = [Probe(layers, width) for layers in settings.layers for width in settings.width]
    return Grid(
        probes=named_probes(settings.probe, {"C": settings.C, "alpha": settings.alpha}, shapes),
        tasks=tasks,
        controls=settings.controls,
        task_seeds=settings.control_seeds,
        standardize=settings.standardize,
        optimizers=optimizers(Optimizer(), settings.lr, settings.weight_decay),
        seeds=settings.seeds,
        max_steps=settings.max_steps,
        patience=settings.patience,
    )


def _run(plan: Plan) -> tuple[list[Result], dict[Fit, Any]]:
    """Return the results, and each setting's probe of the seed with the lowest dev loss."""
    models, lowest = {}, dict[Fit, float]()

    def keep(trained: Trained) -> None:
        result, setting = trained.result, replace(trained.result.fit, seed=0)
        if setting.task == "probing" and result.dev and result.dev.loss < lowest.get(setting, inf):
            models[setting], lowest[setting] = trained.probe(), result.dev.loss

    return execute(plan, receive=keep), models


def _sentence_identities(examples: Examples) -> Ints:
    """Return a number for each row, which is equal where the words of two groups are."""
    forms, same = examples.example_forms().tolist(), examples.word_forms().copy()
    groups = group_by(range(len(forms)), examples.sentences.tolist().__getitem__)
    texts = {group: tuple(forms[at] for at in own) for group, own in groups.items()}
    numbers = dict(zip(texts, identities(texts.values()), strict=True))
    same[examples.rows[:, 0]] = [numbers[group] for group in examples.sentences.tolist()]
    return same
