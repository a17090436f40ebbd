"""Probe representations with controls and intervals."""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

from probing.torch_state import one_at_a_time

if TYPE_CHECKING:
    from probing.api.ablation import Ablation, ablate
    from probing.api.embedding import embed
    from probing.api.evaluation import Evaluation, evaluate
    from probing.api.scan_result import Scan
    from probing.api.scanning import activations, scan
    from probing.api.steering import DoseResponse, dose_response
    from probing.training.probes import MLP
    from probing.training.saved import load_probe

__all__ = [
    "MLP",
    "Ablation",
    "DoseResponse",
    "Evaluation",
    "Scan",
    "ablate",
    "activations",
    "dose_response",
    "embed",
    "evaluate",
    "load_probe",
    "scan",
]

# Imported on first use: torch takes seconds, and analysis must do without it.
_HOMES = {
    "MLP": "training.probes",
    "Ablation": "api.ablation",
    "ablate": "api.ablation",
    "DoseResponse": "api.steering",
    "dose_response": "api.steering",
    "Evaluation": "api.evaluation",
    "Scan": "api.scan_result",
    "activations": "api.scanning",
    "scan": "api.scanning",
    "embed": "api.embedding",
    "evaluate": "api.evaluation",
    "load_probe": "training.saved",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'probing' has no attribute {name!r}")
    with one_at_a_time():  # imports that overlap can see each other's modules half made
        state = random.getstate()  # Lightning imports rich, which draws from the global generator
        module = import_module(f"probing.{_HOMES[name]}")
        random.setstate(state)
    globals()[name] = getattr(module, name)  # so that the next use waits for no other thread
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
