"""Saved probes: a fit's best weights in a safetensors file, with its recipe in the header."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from probing.errors import InputError
from probing.files import publish
from probing.spec import Fit, Result
from probing.training.probes import make_probe


@dataclass(frozen=True)
class _Header:
    format: Literal[1]
    fit: Fit
    features: int
    classes: tuple[str, ...]


_HEADER = TypeAdapter(_Header)


def save_probe(path: Path, result: Result, features: int, weights: dict[str, Tensor]) -> None:
    header = _HEADER.dump_json(_Header(1, result.fit, features, result.summary.classes))
    tensors = {name: tensor.cpu().contiguous() for name, tensor in weights.items()}
    with publish(path) as file:
        file.write(save(tensors, {"probe": header.decode()}))


def load_probe(path: str | Path) -> nn.Module:
    """A probe saved by `save_probes=true`, in eval mode.

    It maps vectors [words, features] to logits; its `classes` names their columns.
    """
    try:
        with safe_open(path, "pt") as file:
            header = _HEADER.validate_json((file.metadata() or {}).get("probe", ""))
    except (SafetensorError, ValidationError) as error:
        raise InputError(f"{path} is not a saved probe of format 1: {error}") from None
    probe = make_probe(header.fit.probe, header.features, len(header.classes), header.fit.seed)
    probe.load_state_dict(load_file(path))
    vars(probe)["classes"] = header.classes
    return probe.eval()
