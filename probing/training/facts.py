"""Facts about the inputs that a result keeps, so that a report can warn without reading them."""

from numbers import Integral

import numpy as np

from probing.core.spec import Representation
from probing.encoders.tokens import Tokens
from probing.training.workload import Workload

SAMPLE = 1000  # rows; enough for faults that are orders of magnitude


def input_facts(workload: Workload, representation: Representation) -> dict[str, float]:
    examples, vectors = workload.examples, workload.vectors[representation]
    words = examples.rows[examples.splits["train"], 0]
    some = vectors[words[:: max(1, len(words) // SAMPLE)]]
    sample = (some.last() if isinstance(some, Tokens) else some).astype(np.float64)
    facts = {**examples.facts, "scale": float(np.sqrt(np.mean(sample**2)))}
    return {name: _rounded(value) for name, value in facts.items()}


def _rounded(value: float) -> float:
    """Counts stay exact. A measurement's later digits would differ from machine to machine."""
    return float(value if isinstance(value, Integral) else f"{value:.5g}")
