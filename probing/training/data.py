"""The LightningDataModule: each task's view of the examples, and the order of the minibatches."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from probing.core.spec import Fit
from probing.training.draws import epoch_order
from probing.training.views import Views

CHUNK_STEPS = 128


@dataclass(frozen=True)
class Chunk:
    """The consecutive minibatches that take training from step `start` to step `stop`."""

    start: int
    stop: int
    examples: dict[int, Tensor]  # by seed: the minibatches, end to end


class ProbeData(LightningDataModule):
    """The training minibatches for the fits of one bank."""

    def __init__(self, views: Views, fits: Sequence[Fit]) -> None:
        super().__init__()
        self.views = views
        self.batch_size = fits[0].batch_size
        self._train = views[fits[0]].drawable(views.stage.train)
        self.epoch_steps = math.ceil(len(self._train) / self.batch_size)
        self.first_step = 0  # moved on by a checkpoint
        self._seeds = {fit.seed for fit in fits}
        self._budgets = {fit.max_steps for fit in fits if fit.max_steps is not None}

    def train_dataloader(self) -> Iterator[Chunk]:
        """Yield chunks for ever. None crosses an epoch end or a budget, where fits are judged."""
        train, step = self._train, self.first_step
        for epoch in itertools.count(step // self.epoch_steps):
            orders = {
                seed: self.views.tensor(train[epoch_order(len(train), seed, epoch)])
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
        del self.views  # gigabytes, as in Bank.teardown

    def transfer_batch_to_device(
        self, batch: Chunk, device: torch.device, dataloader_idx: int
    ) -> Chunk:
        return batch  # it was made there
