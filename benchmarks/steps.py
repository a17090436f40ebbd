"""Microseconds per probe-step over the paper's 11 shapes, at 768 x 17 and batch 32."""

import time
from collections.abc import Callable
from itertools import pairwise
from statistics import fmean

import baselines
import numpy as np
import torch

from probing.corpus import Examples
from probing.jobs.grid import Grid
from probing.spec import SPLITS, Data, Fit, Optimizer, Probe, Representation
from probing.training.options import TrainerOptions
from probing.training.run import BankRun
from probing.training.workload import Workload

FEATURES, CLASSES, WORDS = 768, 17, 40_000
SHAPES = [Probe(0), *(Probe(n, width) for n in (1, 2) for width in (10, 20, 40, 80, 160))]
RATES = (1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6)
SEEDS = (73, 421, 9973, 361091)
VECTORS = Representation("random", "", FEATURES)
STEPS = 512


def random_workload(train: int, other: int) -> Workload:
    random, count = np.random.default_rng(0), train + 2 * other
    vectors = random.random((count, FEATURES), dtype=np.float32)
    vectors -= 0.5
    ends = [0, train, train + other, count]
    examples = Examples(
        classes=tuple(map(str, range(CLASSES))),
        labels=vectors[:, :CLASSES].argmax(1),
        rows=np.arange(count)[:, None],
        sentences=np.arange(count) // 20,
        splits={split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
        forms=None,
        unlabelled=dict.fromkeys(SPLITS, 0),
    )
    return Workload(examples, {VECTORS: vectors})


def paper_bank(shape: Probe, steps: int) -> tuple[Fit, ...]:
    """One shape of the paper's grid without decay: 6 rates x 4 seeds x 3 tasks."""
    grid = Grid([shape], optimizers=[*map(Optimizer, RATES)], seeds=SEEDS, max_steps=[steps])
    return grid.fits(Data("", "", "", ""), [VECTORS])


def product(shape: Probe, workload: Workload, steps: int, options: TrainerOptions) -> float:
    """Between two dev measurements of a real bank, so start-up is left out as for the others."""
    fits, times = [*paper_bank(shape, 1), *paper_bank(shape, steps + 1)], []
    BankRun(fits, workload, options, watcher=lambda *_: times.append(time.perf_counter())).train()
    return (times[-1] - times[0]) / steps / (len(fits) / 2)


def matmul_flops(shape: Probe) -> int:
    """Forward, the weights' gradients, and the gradients of all activations but the input."""
    sizes = [FEATURES, *[shape.width] * shape.layers, CLASSES]
    first, *later = (2 * baselines.BATCH * below * above for below, above in pairwise(sizes))
    return 2 * first + 3 * sum(later)


def matmul_rate(size: int = 2048) -> float:
    square, seconds = torch.rand(size, size), []
    for _ in range(8):
        start = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def measure(options: TrainerOptions) -> dict[str, float]:
    workload = random_workload(WORDS, other=baselines.BATCH)
    data = torch.tensor(workload.vectors[VECTORS]), torch.tensor(workload.examples.labels)
    rate = matmul_rate()
    ways: dict[str, Callable[[Probe, int], float]] = {
        "lightning": lambda shape, steps: baselines.lightning(shape, *data, steps),
        "torch": lambda shape, steps: baselines.plain_torch(shape, *data, steps),
        "sklearn": lambda shape, steps: baselines.scikit_learn(shape, *data, steps),
        "product": lambda shape, steps: product(shape, workload, steps, options),
        "limit": lambda shape, _: matmul_flops(shape) / rate,
    }
    for way in ways.values():
        way(SHAPES[1], 20)  # warm up
    # Shape by shape, so that a slow spell of the machine hits every way alike.
    seconds = [{name: way(shape, STEPS) for name, way in ways.items()} for shape in SHAPES]
    mean = {name: 1e6 * fmean(each[name] for each in seconds) for name in ways}
    return {
        "threads": torch.get_num_threads(),
        "matmul_gflops": rate / 1e9,
        **{f"{name}_us_per_step": value for name, value in mean.items()},
        **{f"speedup_vs_{name}": mean[name] / mean["product"] for name in list(ways)[:3]},
        "fraction_of_limit": mean["limit"] / mean["product"],
    }
