"""Microseconds per probe-step over the paper's 11 shapes, at 768 x 17 and batch 32."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median
from typing import Any
from unittest import mock

import baselines
import numpy as np
import torch

from probing.core.spec import SPLITS, Data, Fit, Optimizer, Probe, Representation
from probing.corpus import Examples
from probing.engine.grid import Grid
from probing.training.compiled import library
from probing.training.options import TrainerOptions
from probing.training.run import BankRun
from probing.training.workload import Workload

FEATURES, CLASSES, WORDS = 768, 17, 40_000
SHAPES = [Probe(0), *(Probe(n, width) for n in (1, 2) for width in (10, 20, 40, 80, 160))]
RATES = (1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6)
SEEDS = (73, 421, 9973, 361091)
VECTORS = Representation("random", "", FEATURES)
STEPS = 512

Way = Callable[[Probe, int], float]  # seconds a probe-step, from a run of about so many steps


def random_workload(train: int, other: int, classes: int = CLASSES) -> Workload:
    random, count = np.random.default_rng(0), train + 2 * other
    vectors = random.random((count, FEATURES), dtype=np.float32)
    vectors -= 0.5
    ends = [0, train, train + other, count]
    examples = Examples(
        classes=tuple(map(str, range(classes))),
        labels=vectors[:, :CLASSES].argmax(1) if classes == CLASSES else np.arange(count) % classes,
        rows=np.arange(count)[:, None],
        sentences=np.arange(count) // 20,
        splits={split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
        forms=None,
        unlabelled=dict.fromkeys(SPLITS, 0),
    )
    return Workload(examples, {VECTORS: vectors})


def paper_bank(shape: Probe, steps: int, rates: Sequence[float] = RATES) -> tuple[Fit, ...]:
    """One shape of the paper's grid without decay: 6 rates x 4 seeds x 3 tasks."""
    grid = Grid([shape], optimizers=[*map(Optimizer, rates)], seeds=SEEDS, max_steps=[steps])
    return grid.fits(Data("", "", "", ""), [VECTORS])


def product(bank: Sequence[Fit], workload: Workload, options: TrainerOptions) -> float:
    """Between two dev measurements of a real bank, so start-up is left out as for the others."""
    steps, times = bank[0].max_steps, []
    fits = [replace(fit, max_steps=budget) for fit in bank for budget in (1, steps + 1)]
    BankRun(fits, workload, options, watcher=lambda *_: times.append(time.perf_counter())).train()
    return (times[-1] - times[0]) / steps / len(bank)


def matmul_flops(shape: Probe) -> int:
    """Forward, the weights' gradients, and the gradients of all activations but the input."""
    sizes = [FEATURES, *[shape.width] * shape.layers, CLASSES]
    first, *later = (2 * baselines.BATCH * below * above for below, above in pairwise(sizes))
    return 2 * first + 3 * sum(later)


def matmul_rate(square: torch.Tensor | np.ndarray) -> float:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        square @ square
        seconds.append(time.perf_counter() - start)
    time.sleep(0.2)  # until the library's idle threads have stopped spinning
    return 2 * len(square) ** 3 / min(seconds)


def measure(options: TrainerOptions) -> dict[str, Any]:
    workload = random_workload(WORDS, other=baselines.BATCH)
    data = torch.tensor(workload.vectors[VECTORS]), torch.tensor(workload.examples.labels)

    def without_compiler(shape: Probe, steps: int) -> float:
        with mock.patch.object(library, "kernel", lambda: None):
            return product(paper_bank(shape, steps // 8), workload, options)

    peers: dict[str, Way] = {
        "lightning": lambda shape, steps: baselines.lightning(shape, *data, steps // 2),
        "torch": lambda shape, steps: baselines.plain_torch(shape, *data, steps),
        "sklearn": lambda shape, steps: baselines.scikit_learn(shape, *data, steps),
        "vmap": lambda shape, steps: baselines.vmapped(paper_bank(shape, steps // 16), *data),
        "stacks": without_compiler,
    }
    ways: dict[str, Way] = peers | {
        "bank_of_12": lambda shape, n: product(paper_bank(shape, n, RATES[:1]), workload, options),
        "product": lambda shape, steps: product(paper_bank(shape, steps), workload, options),
    }
    for way in ways.values():
        way(SHAPES[1], 32)  # warm up
    # Shape by shape, so that a slow spell of the machine hits every way, and the limit, alike.
    seconds, rates, square = [], [], torch.rand(2048, 2048)
    for shape in SHAPES:
        seconds.append({name: way(shape, STEPS) for name, way in ways.items()})
        rates.append(matmul_rate(square))
        seconds[-1]["limit"] = matmul_flops(shape) / rates[-1]
        # torch's product is far from the hardware's best on AMD processors.
        seconds[-1]["numpy_limit"] = matmul_flops(shape) / matmul_rate(square.numpy())
    mean = {name: 1e6 * fmean(each[name] for each in seconds) for name in seconds[0]}
    return {
        "threads": torch.get_num_threads(),
        "compiled": library.kernel() is not None and options.accelerator == "cpu",
        **{f"matmul_gflops_{f.__name__}": f(rates) / 1e9 for f in (min, median, max)},
        **{f"{name}_us_per_step": value for name, value in mean.items()},
        **{f"speedup_vs_{name}": mean[name] / mean["product"] for name in peers},
        "bank_of_12_speedup_vs_lightning": mean["lightning"] / mean["bank_of_12"],
        "bank_of_12_fraction_of_limit": mean["limit"] / mean["bank_of_12"],
        "fraction_of_limit": mean["limit"] / mean["product"],
        "fraction_of_numpy_limit": mean["numpy_limit"] / mean["product"],
    }
