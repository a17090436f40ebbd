"""`probing.load_results` and `probing.load_probe`: stored things as their calls returned them."""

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
from probing.torch_state import plain_torch
from probing.training.probe_file import MONITOR_FILE, probe_path, read_header
from probing.training.workload import OnDemand


def load_results(folder: str | Path) -> Any:
    """Open stored results, without the model or the data.

    The report folder of a scan, map, monitor or intervention gives what its call returned. A
    sweep's `paths.root`, or a call's `cache`, gives an `Evaluation` of all that is stored there,
    or an `Ablation` if it holds one.
    """
    root = expand_home(folder)
    if (root / RECORD).exists():
        return open_report(root)
    if (root / MONITOR_FILE).exists():
        return load_probe(root / MONITOR_FILE)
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
        models=OnDemand(saved, load_probe),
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


def load_probe(path: str | Path, *, trust_code: bool = False, built_in_only: bool = False) -> Any:
    """Open a saved probe: a module in eval mode, with `classes`, `predict` and `predict_proba`.

    A monitor's file gives its `Monitor`.

    Args:
        path: a file from `save_probes=true`, or from the `save` of a probe or a monitor.
        trust_code: allow a probe of a user's own class. The file names a module, and importing
            that runs it. By default only built-in probes open, and nothing is imported.
        built_in_only: refuse a user's class whatever `trust_code` says.
    """
    with plain_torch():
        from probing.api.monitor_result import Monitor  # these import torch
        from probing.training.saved import open_probe

        probe = open_probe(path, trust_code=trust_code, built_in_only=built_in_only)
    line = read_header(expand_home(path)).monitor
    return Monitor.opened(probe, line, path) if line else probe
