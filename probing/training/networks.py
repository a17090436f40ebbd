"""The module that a fit trains: a probe of any kind, and any mix of layers before it."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from probing.core.solvers import SOLVERS
from probing.core.spec import Fit, built_in
from probing.training.probes import make_probe


class Structural(nn.Module):
    """A linear map to `rank` dimensions, from the initial weights of Chi et al. (2020)."""

    def __init__(self, fit: Fit, features: int, outputs: int) -> None:
        super().__init__()
        self.projection = nn.Parameter(torch.empty(features, fit.probe.rank or features))
        nn.init.uniform_(self.projection, -0.05, 0.05)

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors @ self.projection


class Attention(nn.Module):
    """The MLP on a weighted mean of each span's tokens. It starts as the plain mean.

    Tokens are [n, longest, features], padded with NaN. Vectors [n, features] are one token each.
    """

    def __init__(self, fit: Fit, features: int, outputs: int) -> None:
        super().__init__()
        width = fit.representation.width + (fit.baseline.width if fit.baseline else 0)
        self.queries = nn.Parameter(torch.zeros(features // width, width))  # one for each span
        self.head = make_probe(fit.probe, features, outputs, fit.seed)

    def attend(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the attention weights [n, longest, spans], and the pooled vectors."""
        tokens = tokens.reshape(len(tokens), -1, *self.queries.shape)
        padding, tokens = tokens[..., 0].isnan(), tokens.nan_to_num()
        weights = (tokens * self.queries).sum(3).masked_fill(padding, -torch.inf).softmax(1)
        return weights, (weights[..., None] * tokens).sum(1).flatten(1)

    def forward(self, tokens: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.attend(tokens)[1])
        return outputs


class Mix(nn.Module):
    """A probe on a scaled, weighted mean of layers (Peters et al. 2018), which come joined."""

    def __init__(self, probe: nn.Module, layers: int, width: int) -> None:
        super().__init__()
        self.probe, self.width = probe, width
        self.layer_logits = nn.Parameter(torch.zeros(layers))
        self.scale = nn.Parameter(torch.ones(()))

    def mixed(self, joined: Tensor) -> Tensor:
        layers = joined.unflatten(-1, (-1, len(self.layer_logits), self.width))
        weights = self.scale * self.layer_logits.softmax(0)
        padding = layers[..., 0, :1].isnan()  # it stays NaN, but must not reach the gradient
        mixed = torch.matmul(weights, layers.nan_to_num())
        return mixed.masked_fill(padding, torch.nan).flatten(-2)

    def forward(self, joined: Tensor) -> Tensor:
        outputs: Tensor = self.probe(self.mixed(joined))
        return outputs


NETWORKS = {"Structural": Structural, "Attention": Attention}


def make_network(fit: Fit, features: int, outputs: int) -> nn.Module:
    layers = len(fit.representation.mix)
    features //= layers or 1
    if name := SOLVERS[fit.probe.solver].network:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(fit.seed)
            probe = NETWORKS[name](fit, features, outputs)
    else:
        probe = make_probe(fit.probe, features, outputs, fit.seed)
    return Mix(probe, layers, fit.representation.width) if layers else probe


def layer_weights(fit: Fit, weights: Mapping[str, Tensor]) -> tuple[float, ...]:
    if not fit.representation.mix:
        return ()
    return tuple(round(share, 6) for share in weights["layer_logits"].softmax(0).tolist())


def token_weights(network: nn.Module, tokens: Tensor) -> Tensor:
    """Return an attention probe's weight on each token, as [n, longest, spans]."""
    if isinstance(network, Mix):
        return token_weights(network.probe, network.mixed(tokens))
    assert isinstance(network, Attention)
    return network.attend(tokens)[0]


def is_stackable(fit: Fit) -> bool:
    """Return whether the fit is the bare MLP under Adam, which has faster ways to train."""
    bare = not (SOLVERS[fit.probe.solver].network or fit.representation.mix)
    return bare and built_in(fit.probe, fit.optimizer)
