"""Facts about the inputs that a result keeps, so that a report can warn without reading them."""

from numbers import Integral

import numpy as np

from probing.examples import Floats, Ints
from probing.features.tokens import Tokens
from probing.spec import Representation
from probing.training.workload import Workload

SAMPLE = 1000  # rows; enough for faults that are orders of magnitude


def input_facts(workload: Workload, representation: Representation) -> dict[str, float]:
    examples, vectors = workload.examples, workload.vectors[representation]

    def sample(words: Ints) -> Floats:
        some = vectors[words[:: max(1, len(words) // SAMPLE)]]
        return (some.last() if isinstance(some, Tokens) else some).astype(np.float64)

    words = examples.rows[examples.splits["train"], 0]
    facts = {"scale": float(np.sqrt(np.mean(sample(words) ** 2)))}
    if examples.openings is not None:
        opens = np.isin(words, examples.openings)
        if opens.sum() > 1 and not opens.all():
            facts |= _first_words(sample(words[opens]), sample(words[~opens]))
    facts = {**examples.facts, **facts}
    return {name: _rounded(value) for name, value in facts.items()}


def _rounded(value: float) -> float:
    """Counts stay exact. A measurement's later digits would differ from machine to machine."""
    return float(value if isinstance(value, Integral) else f"{value:.5g}")


def _first_words(first: Floats, later: Floats) -> dict[str, float]:
    """Decoders park their attention on the first position, whose vector then drowns its word."""
    norms, usual = np.linalg.norm(first, axis=1), np.median(np.linalg.norm(later, axis=1))
    if not (usual and norms.all()):
        return {}
    total = (first / norms[:, None]).sum(0)
    cosine = (total @ total - len(first)) / (len(first) * (len(first) - 1))
    # A model's rounding reaches a median's fifth digit, and any digit of a cosine near 0.
    return {
        "first_word_norm": float(f"{np.median(norms) / usual:.3g}"),
        "first_word_cosine": round(float(cosine), 3) + 0.0,  # never -0.0
    }
