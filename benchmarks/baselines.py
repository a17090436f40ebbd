"""Seconds per training step of one probe, done the usual ways."""

import logging
import time
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from sklearn.neural_network import MLPClassifier
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from probing import MLP
from probing.core.spec import Fit, Probe
from probing.grouping import group_by

BATCH = 32
RATE = 1e-4


class Stock(LightningModule):
    def __init__(self, probe: nn.Module) -> None:
        super().__init__()
        self.probe = probe
        self.times: list[float] = []

    def training_step(self, batch: list[Tensor], index: int) -> Tensor:
        return cross_entropy(self.probe(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=RATE)

    def on_train_batch_end(self, *_: Any) -> None:
        self.times.append(time.perf_counter())


def lightning(shape: Probe, vectors: Tensor, labels: Tensor, steps: int) -> float:
    """Without its logger, bar and checkpoints, and not counting its start-up."""
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    module = Stock(_probe(shape, vectors, labels))
    with warnings.catch_warnings(action="ignore"):
        Trainer(
            accelerator="cpu",
            max_steps=steps + 1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(module, DataLoader(TensorDataset(vectors, labels), BATCH, shuffle=True))
    return (module.times[-1] - module.times[0]) / steps


def plain_torch(shape: Probe, vectors: Tensor, labels: Tensor, steps: int) -> float:
    probe = _probe(shape, vectors, labels)
    optimizer = torch.optim.Adam(probe.parameters(), lr=RATE, fused=True)
    batches = torch.randperm(len(labels)).split(BATCH)[:steps]
    start = time.perf_counter()
    for batch in batches:
        optimizer.zero_grad()
        cross_entropy(probe(vectors[batch]), labels[batch]).backward()
        optimizer.step()
    return (time.perf_counter() - start) / len(batches)


def vmapped(bank: Sequence[Fit], vectors: Tensor, labels: Tensor) -> float:
    """torch's recipe for ensembles: stacked weights under `vmap`, and a fused Adam for each rate.

    Members with one rate are one ensemble, since a stacked tensor can have only one rate.
    """
    ensembles, steps = [], bank[0].max_steps
    for rate, fits in group_by(bank, lambda fit: fit.optimizer.lr).items():
        probes = [_probe(fit.probe, vectors, labels) for fit in fits]
        weights, _ = stack_module_state(probes)
        optimizer = torch.optim.Adam(weights.values(), lr=rate, fused=True)
        ensembles.append((weights, optimizer, vmap(partial(functional_call, probes[0]))))
    orders, times = torch.randint(len(labels), (steps + 1, len(probes), BATCH)), []
    for batches in orders:
        words, targets = vectors[batches], labels[batches]
        for weights, optimizer, forward in ensembles:
            optimizer.zero_grad()
            (cross_entropy(forward(weights, words).mT, targets) * len(probes)).backward()
            optimizer.step()
        times.append(time.perf_counter())
    return (times[-1] - times[0]) / steps / len(bank)


def scikit_learn(shape: Probe, vectors: Tensor, labels: Tensor, steps: int) -> float:
    hidden = (shape.width,) * shape.layers
    model = MLPClassifier(hidden, alpha=0, batch_size=BATCH, learning_rate_init=RATE, max_iter=1)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # one epoch does not converge
        model.fit(vectors[: steps * BATCH].numpy(), labels[: steps * BATCH].numpy())
    return (time.perf_counter() - start) / steps


def _probe(shape: Probe, vectors: Tensor, labels: Tensor) -> nn.Module:
    return MLP(vectors.shape[1], int(labels.max()) + 1, shape.layers, shape.width)
