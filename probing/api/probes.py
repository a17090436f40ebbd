"""The probes that a call names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from probing.core.solvers import SOLVERS
from probing.core.spec import Probe
from probing.engine.grid import solved_probes
from probing.errors import InputError


def named_probes(
    names: Sequence[str], strengths: Mapping[str, Sequence[float] | None], shapes: Sequence[Probe]
) -> list[Probe]:
    """`strengths` has the call's C and alpha, and `shapes` its MLPs."""
    for key, values in strengths.items():
        if values and all(SOLVERS[name].strength != key for name in names):
            owner = next(name for name, solver in SOLVERS.items() if solver.strength == key)
            raise InputError(f'{key}= belongs to probe="{owner}", but the probe is {names[0]}')
    probes: list[Probe] = []
    for name in names:
        solver = SOLVERS[name]
        if solver.stepped:
            probes += [replace(shape, solver=name) for shape in shapes]
        else:
            probes += solved_probes(name, strengths.get(solver.strength or ""))
    return probes
