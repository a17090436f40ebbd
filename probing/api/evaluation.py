"""`probing.evaluate` and its result."""

import logging
import shutil
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from probing.analysis import Analysis, Choice, Recommendation, analyse, summary_table, write_report
from probing.api.arrays import Column, Splits, as_examples, as_vectors
from probing.jobs.plan import expand
from probing.jobs.values import Budget, Count, Decay, Layers, Rate, Seed, Several, Width
from probing.spec import CONTROLS, Fit, Optimizer, Probe, Task, Unit
from probing.training.options import TrainerOptions
from probing.training.packing import pack
from probing.training.run import BankRun
from probing.training.workload import Workload

log = logging.getLogger(__name__)


class _Settings(BaseModel, title="evaluate"):
    layers: Several[Layers]
    width: Several[Width]
    lr: Several[Rate]
    weight_decay: Several[Decay]
    max_steps: Several[Budget]
    patience: Count
    seeds: Several[Seed]
    data_seed: Seed
    units: Literal["nats", "bits"]
    device: Literal["cpu", "gpu"]


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found. Every choice is made on dev and reported on test."""

    _analysis: Analysis = field(repr=False)

    @property
    def fits(self) -> pd.DataFrame:
        """One row for each fit."""
        return self._analysis.fits.copy()

    @property
    def criteria(self) -> pd.DataFrame:
        """One row for each setting and control unit, with 95% intervals."""
        return self._analysis.criteria.copy()

    @property
    def comparisons(self) -> pd.DataFrame:
        """Paired differences between the representations, if there were several."""
        return self._analysis.comparisons.copy()

    @property
    def recommendations(self) -> tuple[Recommendation, ...]:
        """For each representation and control unit: each criterion's pick, and the verdict."""
        return self._analysis.recommendations

    @property
    def recommended(self) -> Choice:
        """The probe to use, on the best representation. Type controls would favour weak probes."""
        if not self.recommendations:
            raise ValueError("every probe diverged; try a lower lr, or scale the features down")
        dev_loss = self._analysis.criteria.set_index("id")["dev_loss"]
        return min(
            self.recommendations,
            key=lambda each: (each.unit != "token", dev_loss[each.recommended.id]),
        ).recommended

    def report(self, path: str | Path) -> Path:
        """Write the report into a folder, or its page alone to a .html file. Returns the page."""
        path, source = Path(path).expanduser(), "the fits of one call of probing.evaluate."
        if path.suffix != ".html":
            return write_report(self._analysis, path, source=source).page
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as folder:
            page = write_report(self._analysis, Path(folder), source=source).page
            return shutil.copyfile(page, path)

    def __repr__(self) -> str:
        return summary_table(self._analysis.results, self._analysis.units)


def evaluate(
    features: Any,
    labels: Column,
    *,
    words: Column | None = None,
    groups: Column | None = None,
    splits: Splits | None = None,
    layers: int | Sequence[int] = (0, 1, 2),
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
    device: Literal["cpu", "gpu"] = "cpu",
) -> Evaluation:
    """Train a grid of probes and their controls, and say which to trust.

    Args:
        features: an array or tensor [rows, width], or a dict of them to compare.
        labels: one hashable value a row.
        words: each row's word form; adds the type controls.
        groups: each row's sentence or document, which splits and intervals keep whole.
        splits: "train", "dev" or "test" for each row, or a dict of their row numbers or masks.
            By default the groups are split 70/15/15.
        layers, width, lr, weight_decay, max_steps: the grid; each is one value or several.
        seeds: of the fits. `data_seed` draws the split and the controls.
        codelength: also measure the online codelength.
        baseline: an array [rows, width], or a key of `features`; adds conditional probing.
    """
    settings = _Settings(
        layers=layers, width=width, lr=lr, weight_decay=weight_decay, max_steps=max_steps,
        patience=patience, seeds=seeds, data_seed=data_seed, units=units, device=device,
    )  # fmt: skip
    data, examples = as_examples(labels, words, groups, splits, settings.data_seed)
    rows = len(examples.labels)
    named = features if isinstance(features, Mapping) else {"features": features}
    if not named or len(set(map(str, named))) < len(named):
        raise ValueError(f"features needs arrays under distinct names, but has {list(named)}")
    vectors = dict(as_vectors(str(name), values, rows) for name, values in named.items())
    probed = dict(zip(named, vectors, strict=True))
    if "_" in examples.classes:
        log.warning("The label _ is a class here; leave out the rows that have no label")
    for label, count in zip(examples.classes, examples.label_counts("train"), strict=True):
        if not count:
            log.warning("The label %s is in no training row; it is scored all the same", label)

    tasks: list[Task] = ["probing", *CONTROLS]
    if codelength:
        tasks.append("codelength")
    given = None
    if baseline is not None:
        tasks += ["conditional", "baseline"]
        if isinstance(baseline, Hashable) and baseline in probed:
            given = probed[baseline]
        elif isinstance(baseline, str | int):
            raise ValueError(f"baseline={baseline!r} is none of the features: {list(named)}")
        else:
            given, vectors[given] = as_vectors("baseline", baseline, rows)

    probing = (
        Fit(
            data,
            vector,
            Probe(depth, size),
            Optimizer(rate, decay),
            steps,
            settings.patience,
            seed=seed,
        )
        for vector, depth, size, rate, decay, steps, seed in product(
            probed.values(),
            settings.layers,
            settings.width,
            settings.lr,
            settings.weight_decay,
            settings.max_steps,
            settings.seeds,
        )
    )
    control_units: list[Unit] = ["token"] if words is None else ["token", "type"]
    fits = expand(probing, tasks, control_units, settings.data_seed, given)
    workload, options = Workload(examples, vectors), TrainerOptions(accelerator=device)
    trained = [each for bank in pack(fits) for each in BankRun(bank, workload, options).train()]
    return Evaluation(analyse((each.result for each in trained), units=units))
