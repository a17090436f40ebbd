"""Small labelled vectors for the training tests."""

import numpy as np
import torch

from probing.core.spec import SPLITS, Data, Fit, Optimizer, Probe, Representation
from probing.core.tasks import counterpart
from probing.corpus import Examples
from probing.training.options import TrainerOptions
from probing.training.run import BankRun
from probing.training.views import Views
from probing.training.workload import Stage, Workload

VECTORS = Representation("blobs", "1", width=12)


def blobs(train=150, other=200, classes=4, noise=1.5):
    """150 training words make epochs of 5 steps, the last of them short."""
    random = np.random.default_rng(0)
    count = train + 2 * other
    labels = random.choice(classes, count, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    means = random.standard_normal((classes, VECTORS.width))
    vectors = means[labels] + noise * random.standard_normal((count, VECTORS.width))
    ends = [0, train, train + other, count]
    examples = Examples(
        classes=tuple("ABCDEFGH"[:classes]),
        labels=labels,
        rows=np.arange(count)[:, None],
        sentences=np.arange(count) // 2,
        splits={split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
        forms=np.unique(random.integers(count // 4, size=count), return_inverse=True)[1],
        unlabelled=dict.fromkeys(SPLITS, 0),
    )
    return Workload(examples, {VECTORS: vectors.astype(np.float32)})


def fit(task="probing", unit="token", layers=1, lr=1e-2, decay=0.0, **rest):
    rest = {"probe": Probe(layers, 8), "optimizer": Optimizer(lr, decay), "max_steps": 60, **rest}
    probing = Fit(Data("xx", "arrays", "label", "0"), VECTORS, **rest)
    return counterpart(probing, task, unit=unit, task_seed=0)


def views(workload, device="cpu"):
    return Views(workload, Stage.of(workload.examples), torch.device(device))


def train(fits, workload=None, options=None, **rest):
    options = options or TrainerOptions()
    return BankRun(fits, workload or blobs(), options, keep_weights=True, **rest).train()


def assert_same(one, other, tolerance=1e-5):
    """Two results are equal but for rounding."""
    assert (one.fit, one.stop, one.steps) == (other.fit, other.stop, other.steps)
    assert one.best_step == other.best_step
    np.testing.assert_allclose(one.curve, other.curve, rtol=tolerance)
    for ours, theirs in (one.dev, other.dev), (one.test, other.test):
        assert ours.hits == theirs.hits
        np.testing.assert_allclose(ours.loss_sums, theirs.loss_sums, rtol=tolerance, atol=tolerance)
