"""The modules that fits train: the MLP or a user's class, other probes, and a mix of layers."""

import inspect
import json
import pkgutil
from collections.abc import Mapping
from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn

from probing.core.solvers import SOLVERS
from probing.core.spec import Fit, Optimizer, Probe, built_in
from probing.errors import InputError

Base = TypeVar("Base")


class MLP(nn.Sequential):
    """A probe with `layers` hidden ReLU layers of `width` units. With none, it is linear."""

    def __init__(self, features: int, classes: int, layers: int = 1, width: int = 40) -> None:
        sizes = [features, *[width] * layers, classes]
        modules = [m for shape in pairwise(sizes) for m in (nn.Linear(*shape), nn.ReLU())]
        super().__init__(*modules[:-1])


def find_class(target: str, base: type[Base]) -> type[Base]:
    try:
        found = pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"_target_={target} cannot be imported: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"_target_={target} is not a subclass of torch's {base.__name__}")
    return found


def shape_arguments(probe: Probe) -> dict[str, int]:
    """Return `layers` and `width` as arguments, as far as the probe's class takes them."""
    named = inspect.signature(find_class(probe.target, nn.Module)).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in named.values())
    return {
        name: getattr(probe, name) for name in ("layers", "width") if takes_any or name in named
    }


def make_probe(probe: Probe, features: int, classes: int, seed: int) -> nn.Module:
    target, shape = find_class(probe.target, nn.Module), shape_arguments(probe)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return target(features, classes, **shape, **json.loads(probe.options))


def make_optimizer(optimizer: Optimizer, probe: nn.Module) -> torch.optim.Optimizer:
    target = find_class(optimizer.target, torch.optim.Optimizer)
    options = {"lr": optimizer.lr, **json.loads(optimizer.options)}
    # Pass a decay of 0 too, where it is known: AdamW's default is not 0.
    if optimizer.weight_decay or "weight_decay" in inspect.signature(target).parameters:
        options["weight_decay"] = optimizer.weight_decay
    return target(probe.parameters(), **options)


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


class ByToken(nn.Module):
    """A linear probe of two classes that scores each token, and combines as `core.windows` does.

    Tokens are [n, longest, features], padded with NaN. Vectors [n, features] are one token each.
    """

    def __init__(self, features: int, window: int) -> None:
        super().__init__()
        self.add_module("0", nn.Linear(features, 2))  # as a linear MLP names its one layer
        self.window = window

    def forward(self, tokens: Tensor) -> Tensor:
        linear = self.get_submodule("0")
        if tokens.ndim == 2:
            logits: Tensor = linear(tokens)
            return logits
        counts = (~tokens[..., 0].isnan()).sum(1, keepdim=True)
        sums = nn.functional.pad(linear(tokens.nan_to_num()).diff()[..., 0].cumsum(1), (1, 0))
        sizes = counts.clamp(max=self.window) if self.window else counts
        ends = torch.arange(1, sums.shape[1], device=sums.device)
        means = (sums[:, 1:] - sums.gather(1, (ends - sizes).clamp(min=0))) / sizes
        odds = means.masked_fill((ends < sizes) | (ends > counts), -torch.inf).amax(1)
        return torch.stack([-odds / 2, odds / 2], 1)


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
    elif fit.probe.windows:
        with torch.random.fork_rng(devices=[]):
            probe = ByToken(features, fit.probe.windows[0])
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
