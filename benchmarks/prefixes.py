"""Time the reading of statements, bare and as chats, with shared prefixes and without."""

import argparse
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import statements
import torch
from figures import show

import probing
from probing.encoders.transformer import schedule


def read(texts: Sequence[Any], layers: Any, *, shared: bool) -> tuple[float, np.ndarray]:
    """Return the CPU seconds from texts to vectors, loading the model included, and the vectors."""
    with nullcontext() if shared else mock.patch.object(schedule, "largest_tree", return_value=0):
        start = time.process_time()
        found = probing.activations(texts, statements.MODEL, layers)
        seconds = time.process_time() - start
    return seconds, np.stack(list(found.values()))


def measure(texts: Sequence[str], layers: Any) -> dict[str, float]:
    torch.set_num_threads(1)
    read(texts[:2], layers, shared=False)  # imports and downloads are not timed
    chats = [[{"role": "user", "content": text}] for text in texts]
    figures = {}
    for name, inputs in {"texts": texts, "chats": chats}.items():
        (plain, expected), (shared, found) = (
            read(inputs, layers, shared=each) for each in (False, True)
        )
        errors = np.linalg.norm(found - expected, axis=2) / np.linalg.norm(expected, axis=2)
        figures |= {
            f"{name}_plain_seconds": plain,
            f"{name}_shared_seconds": shared,
            f"{name}_speedup": plain / shared,
            f"{name}_largest_difference": float(np.abs(found - expected).max()),
            f"{name}_largest_value": float(np.abs(expected).max()),
            f"{name}_largest_relative_difference": float(errors.max()),
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, help="a CSV whose first column has the texts")
    parser.add_argument("--depth", type=int, help="read the layers up to this one, not all")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.table) if arguments.table else statements.sums()
    layers = "all" if arguments.depth is None else list(range(arguments.depth + 1))
    show(measure(table.iloc[:, 0].tolist(), layers), as_json=arguments.json)


if __name__ == "__main__":
    main()
