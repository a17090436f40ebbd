"""The solvers. Each that `probing.core.solvers` names has `train(fits, views, session)`."""

from collections.abc import Sequence
from importlib import import_module

from probing.core.solvers import SOLVERS
from probing.core.spec import Fit
from probing.torch_state import plain_torch
from probing.training.outcome import Outcome, Session
from probing.training.views import Views


@plain_torch()
def train_stage(fits: Sequence[Fit], views: Views, session: Session) -> list[Outcome] | None:
    """Train a bank. Return each fit's outcome, or None if a limit in the options cut it short."""
    solver = import_module(f"{__name__}.{SOLVERS[fits[0].probe.solver].module}")
    outcomes: list[Outcome] | None = solver.train(fits, views, session)
    return None if session.options.trial else outcomes
