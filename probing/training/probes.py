"""The built-in probe, and making the probe and the optimizer that a fit names."""

import inspect
import json
import pkgutil
from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn

from probing.core.spec import Optimizer, Probe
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
