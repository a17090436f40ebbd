"""`probing.load_results`: stored results as the object that their call returned."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from probing.api.intervention_results import Ablation, DoseResponse, Interchange
from probing.api.map_result import Locations
from probing.api.results import Evaluation
from probing.api.scan_result import RECORD, open_report
from probing.core.spec import Fit
from probing.errors import InputError
from probing.files import expand_home
from probing.findings import analyse
from probing.findings.mistakes import read_mistakes
from probing.store import Store
from probing.training.probe_file import probe_path
from probing.training.workload import OnDemand


def load_results(folder: str | Path) -> Any:
    """Open stored results, without the model or the data.

    The report folder of a scan, map or intervention gives what its call returned. A sweep's
    `paths.root`, or a call's `cache`, gives an `Evaluation` of all that is stored there, or an
    `Ablation` if it holds one.
    """
    root = expand_home(folder)
    if (root / RECORD).exists():
        return open_report(root)
    store = Store(root)
    if not (results := list(store.read().values())):
        raise InputError(f"{root} holds neither a scan's report nor a folder of results")
    saved: dict[Fit, Path] = {}
    # Of each setting's seeds, the one with the lowest dev loss comes last, and so stays.
    for result in sorted(results, key=lambda each: each.dev.loss if each.dev else 0, reverse=True):
        fit, path = result.fit, probe_path(root, result.fit)
        if path.exists() and not fit.probe.source:  # a user's own class needs their consent
            chosen = store.read().get(result.procedure.chosen) if result.procedure else None
            saved[replace((chosen or result).fit, seed=0)] = path
    findings = analyse(
        results,
        models=OnDemand(saved, _load_probe),
        requests=store.requests(),
        mistakes=read_mistakes(root),
    )
    if findings.profiles:
        return Ablation(findings)
    if len(findings.maps) == 1 and not (findings.results or findings.interventions):
        return Locations.opened(findings, root)
    if findings.interchanges and not findings.results:
        return Interchange(findings)
    return (
        DoseResponse(findings) if findings.responses and not results[1:] else Evaluation(findings)
    )


def _load_probe(path: Path) -> Any:
    from probing.training.saved import load_probe  # imports torch

    return load_probe(path)
