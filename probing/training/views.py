"""The examples as each fit sees them, with its control and its scaling applied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from probing.core.algebra import NUMPY, Algebra, Decomposed
from probing.core.controls import CONTROLS
from probing.core.controls.random_vectors import RandomVectors
from probing.core.examples import Floats, Ints, Labels
from probing.core.objectives import OBJECTIVES, Objective, Outputs
from probing.core.objectives.trees import PLACE
from probing.core.permutation import Shuffling, VectorTest
from probing.core.records import Limit
from probing.core.spec import Fit, Representation
from probing.core.tasks import TASKS, reads
from probing.encoders.vectors import Tokens
from probing.training.inputs import (
    BATCH_ROWS,
    Erased,
    Gathered,
    Padded,
    Redrawn,
    Standardised,
    Table,
    rows_at_once,
    shared,
    standardised,
)
from probing.training.workload import Stage, Workload

# Of random vectors kept for one stage; more are slower to read. The paper's treebanks fit.
MOST_RANDOM_BYTES = 1_400_000_000


@dataclass(frozen=True, eq=False)
class View:
    objective: Objective
    inputs: Table
    labels: Labels  # of all N examples
    targets: Tensor  # the labels as a probe is trained on them
    label_scaling: tuple[Floats, Floats] | None
    prior: Floats  # [K]
    truth: Floats | None  # [N, K], on synthetic data
    lengths: Tensor | None  # [N]: of each example's sentence, if minibatches keep those whole

    @property
    def values(self) -> Floats | None:
        """The labels, if they are numbers."""
        return self.labels if self.objective.scales_labels else None

    def drawable(self, examples: Ints) -> Ints:
        """Return what minibatches are drawn from: examples, or whole sentences' first words."""
        return examples if self.lengths is None else examples[self.labels[examples, PLACE] == 0]

    def examples_of(self, drawn: Tensor) -> Tensor:
        if self.lengths is None:
            return drawn
        lengths = self.lengths[drawn]
        shifts = (drawn - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
        return shifts + torch.arange(len(shifts), device=shifts.device)

    def decode(self, outputs: Tensor) -> Outputs:
        """Return a probe's outputs in the labels' own units."""
        values: Outputs = outputs.cpu().numpy()
        if self.label_scaling is None:
            return values
        shift, scale = self.label_scaling
        return values * scale + shift

    @property
    def scaling(self) -> dict[str, Tensor]:
        """What a trained probe needs beside its weights, named as `TrainedProbe` has it."""
        found: dict[str, Tensor] = {}
        table = self.inputs
        if isinstance(table, Erased):
            found |= {f"eraser_{name}": each for name, each in vars(table.eraser).items()}
            table = table.source
        if isinstance(table, Standardised):
            found |= {"input_mean": table.mean, "input_factor": table.factor}
        if self.label_scaling:
            shift, scale = map(torch.from_numpy, self.label_scaling)
            found |= {"output_shift": shift, "output_scale": scale}
        return found


@dataclass(frozen=True)
class _CardAlgebra(Algebra):
    """The permutation test's large products, on a GPU."""

    device: torch.device

    def hold(self, table: Any) -> Tensor:
        return torch.as_tensor(table, device=self.device)

    def product(self, left: Any, right: Any) -> Floats:
        return (self.hold(left) @ self.hold(right)).cpu().numpy()

    def gram_axes(self, table: Any) -> tuple[Floats, Floats]:
        held = self.hold(table)
        variances, axes = torch.linalg.eigh(held.T @ held)
        return variances.cpu().numpy(), axes.cpu().numpy()


class Views:
    """Each fit's view of one stage. Fits that see the same thing share one object, and its work."""

    def __init__(self, workload: Workload, stage: Stage, device: torch.device) -> None:
        self.workload, self.stage, self.device = workload, stage, device
        self.examples = workload.examples
        self._tables: dict[object, Table] = {}
        self._views: dict[object, View] = {}
        self._arrays: dict[Representation, Tensor] = {}
        self._random_bytes = 0

    @cached_property
    def unseen(self) -> np.ndarray:
        return self.examples.unseen()

    def tensor(self, array: np.ndarray) -> Tensor:
        return shared(array).to(self.device)

    def __getitem__(self, fit: Fit) -> View:
        scaling = fit.standardize, fit.centred
        name = fit.representation, fit.baseline, scaling, fit.task, fit.unit, fit.task_seed
        if name not in self._views:
            self._views[name] = self._view(fit)
        return self._views[name]

    def vector_test(self, fit: Fit, shuffles: int, known: Decomposed | None = None) -> VectorTest:
        """Return the test of a fit's vectors on all examples. Scaling and erasure saw no label."""
        examples, view = self.examples, self[fit]
        plan = Shuffling.of(examples, np.arange(len(view.labels)), shuffles, fit.data.split_seed)
        columns = view.objective.tested_columns(view.labels, len(examples.classes))

        def vectors(rows: Ints) -> Floats:
            return view.inputs[self.tensor(rows)].cpu().numpy()

        algebra = NUMPY if self.device.type != "cuda" else _CardAlgebra(self.device)
        return VectorTest(vectors, columns, plan, known, algebra)

    def limit(self, fit: Fit) -> Limit:
        """Return the most that a linear probe could find in a probing fit's vectors."""
        if fit.representation not in (known := self.workload.limits):
            known[fit.representation] = self.vector_test(fit, 0).limit(self[fit].values)
        return known[fit.representation]

    def _view(self, fit: Fit) -> View:
        examples, known = self.examples, self.workload.posterior
        task, objective = TASKS[fit.task], OBJECTIVES[fit.data.objective]
        labels, truth = examples.labels, known.tags if known else None
        if task.random_labels:
            control, seed = CONTROLS[str(fit.unit)], fit.task_seed or 0
            if (draw := (str(fit.unit), seed)) not in self.workload.drawn:
                drawn = control.labels(examples, objective, seed)
                self.workload.drawn[draw] = objective.from_draw(drawn, examples)
            labels = self.workload.drawn[draw]
            truth = control.task_truth(known, examples, objective, seed) if known else None
        elif task.random_vectors and known:
            truth = CONTROLS[str(fit.unit)].function_truth(known, examples)
        train = labels[self.stage.train]
        scaling, prior = objective.scaling(train), objective.prior(train, len(examples.classes))
        targets = ((labels - scaling[0]) / scaling[1]).astype(np.float32) if scaling else labels
        lengths = None
        if objective.of_sentences:
            lengths = self.tensor(np.bincount(examples.sentences)[examples.sentences])
        table = self._table(fit)
        return View(objective, table, labels, self.tensor(targets), scaling, prior, truth, lengths)

    def _table(self, fit: Fit) -> Table:
        drawn = (fit.unit, fit.task_seed) if TASKS[fit.task].random_vectors else None
        name = fit.representation, fit.baseline, fit.standardize, fit.centred, drawn
        if name not in self._tables:
            table = self._random_table(fit) if drawn else self._real_table(fit)
            if fit.standardize:
                table = standardised(table, self.tensor(self.stage.train), centred=fit.centred)
            # Last, since standardising would blow up the rounding that erasure leaves.
            erasure = fit.representation.erased
            self._tables[name] = self._erased(table, erasure.seed) if erasure else table
        return self._tables[name]

    def _real_table(self, fit: Fit) -> Table:
        held = {name: self.workload.vectors[name] for name in reads(fit)}
        for name in held.keys() - self._arrays.keys():  # a GPU gets each once, for all tables
            own = held[name]
            self._arrays[name] = self.tensor(own.vectors if isinstance(own, Tokens) else own)
        arrays, rows = [self._arrays[name] for name in reads(fit)], self.examples.rows
        if isinstance(tokens := held[reads(fit)[0]], Tokens):
            return Padded(arrays, *map(self.tensor, (tokens[rows].starts, tokens[rows].counts)))
        return Gathered(arrays, self.tensor(rows))

    def _random_table(self, fit: Fit) -> Table:
        vectors = RandomVectors(fit.task_seed or 0, fit.representation.width)
        rows = CONTROLS[str(fit.unit)].vector_rows(self.examples)
        count = int(rows.max()) + 1
        size = 4 * count * vectors.width
        if self.device.type == "cpu" and self._random_bytes + size > MOST_RANDOM_BYTES:
            return Redrawn(vectors, self.tensor(rows))
        self._random_bytes += size
        return Gathered([self.tensor(vectors.first(count))], self.tensor(rows))

    def _erased(self, table: Table, seed: int | None) -> Erased:
        from probing.training.erasure import EraserFit, on_device, shuffled  # slow to import

        assert self.examples.concept is not None
        concept = shuffled(self.examples.concept, self.examples.sentences, self.stage.train, seed)
        sums = EraserFit(table.width, concept)
        for some in self.tensor(self.stage.train).split(BATCH_ROWS):
            sums.add(table[some], sums.columns(some))
        return Erased(table, on_device(sums.eraser(), self.device))


def raw_batches(workload: Workload, fit: Fit, examples: Ints) -> Iterator[Tensor]:
    """Yield some examples as a fit's trained probe takes them, neither scaled nor erased."""
    views = Views(workload, Stage(examples, examples, examples), torch.device("cpu"))
    table = views[
        replace(fit, representation=fit.representation.untouched(), standardize=False)
    ].inputs
    return (table[some] for some in views.tensor(examples).split(rows_at_once(table)))
