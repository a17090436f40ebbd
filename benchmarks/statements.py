"""Real activations to time the solvers on: a small decoder reading true and false statements."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import probing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # 31 layers, 576 wide
ROWS = 1496


def sums() -> pd.DataFrame:
    """748 sums, each with its right answer and with a wrong one."""
    random = np.random.default_rng(0)
    rows = []
    for group, pair in enumerate(random.choice(50 * 50, ROWS // 2, replace=False)):
        first, second = divmod(int(pair), 50)
        wrong = (first + second + random.integers(1, 99)) % 99
        for label, total in enumerate((wrong, first + second)):
            rows.append((f"The sum of {first} and {second} is {total}.", label, group))
    return pd.DataFrame(rows, columns=["statement", "label", "group"])


def load(
    table: Path | None, cache: Path | None, layer: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a layer's vectors, the labels and the groups, from a table's first three columns."""
    texts, labels, groups = (
        column for _, column in (pd.read_csv(table) if table else sums()).iloc[:, :3].items()
    )
    cache = cache or Path(tempfile.gettempdir(), "probe-select-benchmarks")
    vectors = np.array(probing.activations(texts, MODEL, layer, cache=cache)[layer])
    return vectors, labels.to_numpy(), pd.factorize(groups)[0]
