"""Time and peak memory as the work grows. The largest case needs 10 GB of memory. Linux only."""

import argparse
import json
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pytorch_lightning  # noqa: F401  (its import is no part of any case)
import torch
from steps import VECTORS, paper_bank, random_workload
from threadpoolctl import threadpool_limits
from worlds import power_law

from probing import evaluate, scan
from probing.core.spec import Fit, Probe
from probing.training.options import TrainerOptions
from probing.training.packing import pack, weight_count
from probing.training.run import BankRun
from probing.training.workload import Workload

ENGLISH, SPANISH = (204_585, 25_148), (382_436, 24_576)  # words in train; in each of dev and test
Figures = dict[str, float]


@contextmanager
def measured(figures: Figures) -> Iterator[None]:
    """Pages of mapped files are left out, since the system takes those back when it needs to."""

    def held() -> float:
        memory = psutil.Process().memory_info()
        return (memory.rss - memory.shared) / 1e9

    def watch() -> None:
        while not done.wait(0.005):
            seen.append(held())

    seen, done, start = [held()], threading.Event(), time.perf_counter()
    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    figures.update(
        seconds=time.perf_counter() - start, peak_gb=max(seen), added_gb=max(seen) - seen[0]
    )


def trained(fits: list[Fit], workload: Workload) -> Figures:
    figures = {"features_gb": workload.vectors[VECTORS].nbytes / 1e9}
    with measured(figures):
        for bank in pack(fits, len(workload.examples.classes)):
            BankRun(bank, workload, TrainerOptions()).train()
    return figures


def largest_bank() -> Figures:
    """The grid's largest, cut short."""
    return trained([*paper_bank(Probe(2, 160), 32)], random_workload(*SPANISH))


def epoch(times: int) -> Figures:
    train, other = (times * words for words in ENGLISH)
    return trained([*paper_bank(Probe(1, 40), -(-train // 32))[:3]], random_workload(train, other))


def many_classes() -> Figures:
    fits = [fit for fit in paper_bank(Probe(0), 4) if fit.task == "probing"]
    return trained(fits, random_workload(20_000, 2_000, classes=5_000))


def mapped_layers(dtype: str) -> Figures:
    random, shape = np.random.default_rng(0), (50_000, 1024)
    figures = {"float32_layer_gb": 4 * shape[0] * shape[1] / 1e9}
    with TemporaryDirectory() as folder:
        paths = [Path(folder, f"{layer}.npy") for layer in range(12)]
        for path in paths:
            np.save(path, random.random(shape, np.float32).astype(dtype))
        layers = {path.stem: np.load(path, mmap_mode="r") for path in paths}
        with measured(figures):
            evaluate(layers, np.arange(shape[0]) % 2, layers=0, seeds=1, max_steps=100)
    return figures


def checkpoints() -> Figures:
    """Of the largest bank, whose members stop one after another."""
    fits = [
        replace(fit, max_steps=2 + at // 6) for at, fit in enumerate(paper_bank(Probe(2, 160), 1))
    ]
    options, sizes = TrainerOptions(checkpoint_seconds=0), []
    with TemporaryDirectory() as folder:

        def watch(*_: object) -> None:
            sizes.extend(path.stat().st_size for path in Path(folder).glob("*.pt"))

        BankRun(fits, random_workload(32, 32), options, Path(folder), watcher=watch).train()
    state = 16 * sum(weight_count(fit, 17) for fit in fits)  # weights, moments and best weights
    return {"state_mb": state / 1e6, "largest_mb": max(sizes) / 1e6, "last_mb": sizes[-1] / 1e6}


def tenfold(what: str) -> Figures:
    """Time a scan at its usual size, and with ten times the rows, classes, numbers or layers."""

    def given(times: int) -> tuple[np.ndarray, np.ndarray]:
        if what == "rows":
            return power_law(20_000 * times, 8)
        if what == "classes":
            return power_law(2000, 40, classes=20 * times)
        vectors, labels = power_law(2000, 40)
        if what == "layers":
            return np.stack([np.roll(vectors, at, 1) for at in range(5 * times)]), labels
        random = np.random.default_rng(0)
        readout = vectors @ random.normal(size=(40, 20 * times))
        return vectors, readout + random.normal(size=readout.shape)

    torch.set_num_threads(1)
    seconds, figures = [], {}
    with threadpool_limits(1):
        str(scan(*power_law(100, 8)))
        for data in given(1), given(10):
            with measured(figures):
                start = time.thread_time()
                str(scan(*data))
                seconds.append(time.thread_time() - start)
    growth = {
        "seconds": seconds[0],
        "seconds_tenfold": seconds[1],
        "ratio": seconds[1] / seconds[0],
    }
    return growth | {"added_gb": figures["added_gb"]}


CASES = {
    **{f"scan_{what}": partial(tenfold, what) for what in ("rows", "classes", "numbers", "layers")},
    "largest_bank_spanish": largest_bank,
    "epoch_english": partial(epoch, 1),
    "epoch_english_x10": partial(epoch, 10),
    "classes_5000": many_classes,
    "layers_float16": partial(mapped_layers, "float16"),
    "layers_float64": partial(mapped_layers, "float64"),
    "checkpoints": checkpoints,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in parser.parse_args().only:
            print(json.dumps({name: pool.submit(CASES[name]).result()}), flush=True)
