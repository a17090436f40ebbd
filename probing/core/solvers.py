"""The ways to train a probe, by their name in `probe=`. Their code is in `training/solvers/`."""

from dataclasses import dataclass

from probing.core.objectives import OBJECTIVES
from probing.core.spec import Fit

C_PATH = (1e-5, 1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0, 100.0)
# A text gives many tokens, and C multiplies the loss of them all.
TOKEN_C_PATH = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0)
ALPHA_PATH = (1e7, 1e6, 1e5, 1e4, 3e3, 1e3, 300.0, 100.0, 30.0, 10.0, 1.0, 0.1, 0.01)
TREES = ("tree_distance", "tree_depth")


@dataclass(frozen=True)
class Solver:
    module: str  # holds `train`; imported on use, since it needs torch
    objective: str | tuple[str, ...] | None = None  # what it serves; None is any label of one row
    strength: str | None = None  # what users call its penalty
    path: tuple[float, ...] = ()  # the strengths tried by default
    stepped: bool = False  # whether it has a seed, a rate and a step budget
    network: str | None = None  # its class in `training/probes.py`, if not the probe's target
    pools: bool = False  # whether it reads every token

    def serves(self, objective: str) -> bool:
        if self.objective is None:
            return not OBJECTIVES[objective].of_sentences
        return objective in (
            [self.objective] if isinstance(self.objective, str) else self.objective
        )


SOLVERS = {
    "mlp": Solver("minibatch", stepped=True),
    "logistic": Solver("logistic", ("classes", "multilabel"), "C", C_PATH),
    "ridge": Solver("ridge", "numbers", "alpha", ALPHA_PATH),
    "means": Solver("means", "classes"),
    "structural": Solver("minibatch", TREES, stepped=True, network="Structural"),
    "attention": Solver("minibatch", stepped=True, network="Attention", pools=True),
}
STRENGTHS = tuple(dict.fromkeys(each.strength for each in SOLVERS.values() if each.strength))


def is_stepped(fit: Fit) -> bool:
    return SOLVERS[fit.probe.solver].stepped


def default_solver(objective: str) -> str:
    """Return the first solver that was made for an objective, or else the MLP."""
    made_for = (name for name, each in SOLVERS.items() if each.objective and each.serves(objective))
    return next(made_for, "mlp")
