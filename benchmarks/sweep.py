"""A whole train.py sweep over the five budgets up to 24,000 steps, start-up included."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from steps import CLASSES, FEATURES

from probing.store import Store

TRAIN = Path(__file__).parents[1] / "train.py"
WORDS = {"train": 204_585, "dev": 25_148, "test": 25_096}  # as in English EWT
FORMS = 2000
GRID = [
    "probe.layers=0,1,2",
    "probe.width=10,20,40,80,160",
    "optimizer.lr=1e-4,3e-5",
    "seed=73,421",
    "stopping.max_steps=1500,3000,6000,12000,24000",
]


def write_corpus(folder: Path) -> list[str]:
    """Random words with a vector each. Returns the overrides that read them."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((FORMS, FEATURES)).round(2)
    labels = vectors[:, :CLASSES].argmax(1)
    lines = (f"w{form} {' '.join(map(str, vector))}\n" for form, vector in enumerate(vectors))
    (folder / "words.vec").write_text("".join(lines))
    (folder / "corpus").mkdir()
    for split, count in WORDS.items():
        forms = enumerate(random.integers(FORMS, size=count))
        lines = ("\n" * (at % 20 == 0) + f"w{form} T{labels[form]}\n" for at, form in forms)
        (folder / "corpus" / f"{split}.txt").write_text("".join(lines))
    corpus = ["lang=custom", f"lang.path='{folder}/corpus'", "corpus=columns", "target=column"]
    encoder = ["encoder=fasttext", f"encoder.path='{folder}/words.vec'"]
    return [*corpus, *encoder, f"paths.cache='{folder}/cache'"]


def measure(lightning_us_per_step: float, trainer: str) -> dict[str, float]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, str(TRAIN), "-m", f"trainer={trainer}", *write_corpus(folder)]

        def run(root: str, *overrides: str) -> None:
            arguments = [*command, f"paths.root='{folder / root}'", *overrides]
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)

        run("warm", "stopping.max_steps=1")  # fills the feature cache
        start = time.perf_counter()
        run("timed", *GRID)
        seconds = time.perf_counter() - start
        results = Store(folder / "timed").read().values()
    # Extrapolated: each fit on its own, counting neither start-up nor dev and test.
    lightning = sum(result.steps for result in results) * lightning_us_per_step / 1e6
    return {
        "sweep_fits": len(results),
        "sweep_seconds": seconds,
        "sweep_lightning_seconds_extrapolated": lightning,
        "sweep_speedup_vs_lightning": lightning / seconds,
    }
