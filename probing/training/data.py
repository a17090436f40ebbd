"""The LightningDataModule: features and labels with each task's control applied."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from probing.corpus.examples import Ints
from probing.spec import Fit
from probing.training import draws
from probing.training.workload import Floats, Workload

CHUNK_STEPS = 128


@dataclass(frozen=True, eq=False)
class Inputs:
    table: Tensor  # [rows, width]
    rows: Tensor  # [N, 1], or [N, 2] where an input joins two words

    @property
    def width(self) -> int:
        return self.table.shape[1] * self.rows.shape[1]

    def __getitem__(self, examples: Tensor) -> Tensor:
        return self.table.index_select(0, self.rows[examples].flatten()).view(-1, self.width)


@dataclass(frozen=True, eq=False)
class View:
    """The N examples as one task sees them."""

    inputs: Inputs
    labels: Tensor  # [N]
    truth: Floats | None  # [N, K], on synthetic data


@dataclass(frozen=True)
class Chunk:
    """The consecutive minibatches that take training from step `start` to step `stop`."""

    start: int
    stop: int
    examples: dict[int, Tensor]  # by seed: the minibatches, end to end


class ProbeData(LightningDataModule):
    """Serves the fits of one bank. `train` and `test` replace those splits' examples."""

    def __init__(
        self,
        workload: Workload,
        fits: Sequence[Fit],
        device: torch.device,
        *,
        train: Ints | None = None,
        test: Ints | None = None,
    ) -> None:
        super().__init__()
        self.workload = workload
        self.examples = workload.examples
        self.device = device
        everything = np.arange(len(self.examples.labels))
        self.splits = {name: everything[part] for name, part in self.examples.splits.items()}
        if train is not None and test is not None:
            self.splits["train"], self.splits["test"] = train, test
        self.unseen = self.examples.unseen()
        self.batch_size = fits[0].batch_size
        self.epoch_steps = math.ceil(len(self.splits["train"]) / self.batch_size)
        self.first_step = 0  # moved on by a checkpoint
        self._seeds = {fit.seed for fit in fits}
        self._budgets = {fit.max_steps for fit in fits if fit.max_steps is not None}
        self._inputs: dict[object, Inputs] = {}
        self._views: dict[object, View] = {}

    def view(self, fit: Fit) -> View:
        name = (fit.representation, fit.baseline, fit.task, fit.unit, fit.task_seed)
        if name not in self._views:
            labels = self.examples.labels
            if fit.task == "control_task":
                labels = draws.control_labels(self.examples, *fit.control)
            posterior = self.workload.posterior
            truth = posterior.of(fit, self.examples) if posterior else None
            self._views[name] = View(self._inputs_of(fit), self.tensor(labels), truth)
        return self._views[name]

    def _inputs_of(self, fit: Fit) -> Inputs:
        control = fit.control if fit.task == "control_function" else None
        name = (fit.representation, fit.baseline, control)
        if name not in self._inputs:
            if control:
                width = fit.representation.width
                table, rows = draws.control_vectors(self.examples, *control, width)
            else:
                table, rows = self.workload.vectors[fit.representation], self.examples.rows
                if fit.baseline:
                    table = np.hstack([self.workload.vectors[fit.baseline], table])
            self._inputs[name] = Inputs(self.tensor(table), self.tensor(rows))
        return self._inputs[name]

    def tensor(self, array: np.ndarray) -> Tensor:
        """On the device; on the CPU a memory map stays one."""
        return torch.from_numpy(array).to(self.device)

    def train_dataloader(self) -> Iterator[Chunk]:
        """Chunks without end. None crosses an epoch end or a budget, where fits are judged."""
        train, step = self.splits["train"], self.first_step
        for epoch in itertools.count(step // self.epoch_steps):
            orders = {
                seed: self.tensor(train[draws.epoch_order(len(train), seed, epoch)])
                for seed in self._seeds
            }
            first, end = epoch * self.epoch_steps, (epoch + 1) * self.epoch_steps
            while step < end:
                budgets = (budget for budget in self._budgets if budget > step)
                stop = min(end, (step // CHUNK_STEPS + 1) * CHUNK_STEPS, *budgets)
                part = slice((step - first) * self.batch_size, (stop - first) * self.batch_size)
                yield Chunk(step, stop, {seed: order[part] for seed, order in orders.items()})
                step = stop

    def teardown(self, stage: str) -> None:
        del self.workload, self._inputs, self._views  # gigabytes, as in Bank.teardown

    def transfer_batch_to_device(
        self, batch: Chunk, device: torch.device, dataloader_idx: int
    ) -> Chunk:
        return batch  # it was made there
