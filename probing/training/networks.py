"""The module that a fit trains: its probe, or one of ours that is no MLP."""

import torch
from torch import Tensor, nn

from probing.solvers import SOLVERS
from probing.spec import Fit, built_in
from probing.training.probes import make_probe


class Structural(nn.Module):
    """A linear map to `rank` dimensions, from the initial weights of Chi et al. (2020)."""

    def __init__(self, fit: Fit, features: int, outputs: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.empty(features, fit.probe.rank or features))
        nn.init.uniform_(self.projection, -0.05, 0.05)

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors @ self.projection


NETWORKS = {"Structural": Structural}


def make_network(fit: Fit, features: int, outputs: int) -> nn.Module:
    if not (name := SOLVERS[fit.probe.solver].network):
        return make_probe(fit.probe, features, outputs, fit.seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(fit.seed)
        return NETWORKS[name](fit, features, outputs)


def is_stackable(fit: Fit) -> bool:
    """Whether it is the bare MLP under Adam, which has faster ways to train."""
    return built_in(fit.probe, fit.optimizer) and not SOLVERS[fit.probe.solver].network
