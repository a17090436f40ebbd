"""Probe representations with controls and intervals."""

import random
from importlib import import_module
from typing import TYPE_CHECKING, Any

from probing.torch_state import one_at_a_time

if TYPE_CHECKING:
    from probing.api.ablation import ablate as ablate
    from probing.api.data_sets import DataSet as DataSet
    from probing.api.encoder import Encoder as Encoder
    from probing.api.encoder import activations as activations
    from probing.api.encoder import embed as embed
    from probing.api.estimators import ProbeClassifier as ProbeClassifier
    from probing.api.estimators import ProbeRegressor as ProbeRegressor
    from probing.api.evaluation import evaluate as evaluate
    from probing.api.interchange import interchange as interchange
    from probing.api.intervention_results import Ablation as Ablation
    from probing.api.intervention_results import DoseResponse as DoseResponse
    from probing.api.intervention_results import Interchange as Interchange
    from probing.api.loading import load_probe as load_probe
    from probing.api.loading import load_results as load_results
    from probing.api.locating import locate as locate
    from probing.api.map_result import Locations as Locations
    from probing.api.monitor_result import Monitor as Monitor
    from probing.api.monitoring import monitor as monitor
    from probing.api.pairs import scan_pairs as scan_pairs
    from probing.api.results import Evaluation as Evaluation
    from probing.api.scan_result import Scan as Scan
    from probing.api.scan_result import Scans as Scans
    from probing.api.scanning import scan as scan
    from probing.api.steering import dose_response as dose_response
    from probing.training.probes import MLP as MLP

# Imported on first use: torch takes seconds, and reading results must do without it.
_HOMES = {
    "Ablation": "api.intervention_results",
    "DataSet": "api.data_sets",
    "DoseResponse": "api.intervention_results",
    "Encoder": "api.encoder",
    "Evaluation": "api.results",
    "Interchange": "api.intervention_results",
    "Locations": "api.map_result",
    "MLP": "training.probes",
    "Monitor": "api.monitor_result",
    "ProbeClassifier": "api.estimators",
    "ProbeRegressor": "api.estimators",
    "Scan": "api.scan_result",
    "Scans": "api.scan_result",
    "ablate": "api.ablation",
    "activations": "api.encoder",
    "dose_response": "api.steering",
    "embed": "api.encoder",
    "evaluate": "api.evaluation",
    "interchange": "api.interchange",
    "load_probe": "api.loading",
    "load_results": "api.loading",
    "locate": "api.locating",
    "monitor": "api.monitoring",
    "scan": "api.scanning",
    "scan_pairs": "api.pairs",
}
__all__ = list(_HOMES)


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
