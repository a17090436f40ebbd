"""Opening a saved probe: a safetensors file with its recipe in the header. It may be anyone's."""

import json
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from probing.core.objectives import OBJECTIVES
from probing.core.spec import MLP, Fit
from probing.errors import InputError
from probing.files import expand_home
from probing.torch_state import plain_torch
from probing.training.probe_file import Header, read_header
from probing.training.probes import make_network
from probing.training.track_record import RECORD, TrackRecord
from probing.training.trained import (
    CONTROL_DIRECTIONS,
    ERASER,
    INPUT_SCALING,
    OUTPUT_SCALING,
    SCALING,
    SPREAD,
    TrainedProbe,
)

MOST_LAYERS = 32  # as in training


@plain_torch()
def open_probe(
    path: str | Path, *, trust_code: bool = False, built_in_only: bool = False
) -> TrainedProbe:
    """Return the probe in a file, for the arguments of `probing.load_probe`."""
    path = expand_home(path)
    header = read_header(path)
    if (target := header.fit.probe.target) != MLP and (built_in_only or not trust_code):
        remedy = "If you trust the file and that code, pass trust_code=True"
        raise InputError(
            f"{path} needs the class {target!r:.200}, and importing it would run its module. "
            + ("built_in_only=True forbids that" if built_in_only else remedy)
        )
    tensors = load_file(path)
    own = {n: t for n, t in tensors.items() if not (header.record and n.startswith(RECORD))}
    probe = _probe(path, header, own)
    probe.reader, probe.p_value = header.reader, header.p_value
    probe.explained_by = header.explained_by

    def of_round(fit: Fit, features: int, weights: dict[str, Tensor]) -> TrainedProbe:
        if fit.probe.target != target:
            raise InputError(f"{path} is damaged: its folds' probes are of another class")
        return _probe(path, replace(header, fit=fit, features=features), weights)

    try:
        if header.record:
            probe.record = TrackRecord.opened(header.record, tensors, of_round)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged: its held-out scores are incomplete ({error})"
        ) from None
    return probe


def _probe(path: Path, header: Header, tensors: dict[str, Tensor]) -> TrainedProbe:
    scaling = {n.removeprefix(SCALING): t for n, t in tensors.items() if n.startswith(SCALING)}
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(SCALING)}
    _check_shapes(path, header, weights, scaling)
    return TrainedProbe.of(header.fit, header.features, header.classes, weights, scaling)


def _check_shapes(
    path: Path, header: Header, weights: dict[str, Tensor], scaling: dict[str, Tensor]
) -> None:
    """Refuse a file whose tensors are not those of the probe that its header describes."""
    fit, outputs = header.fit, len(header.classes)
    if (network := _on_meta(path, header)) is None:
        return
    wanted = {
        name: None if is_lazy(t) else tuple(t.shape) for name, t in network.state_dict().items()
    }
    if fit.standardize:
        wanted |= dict.fromkeys(INPUT_SCALING, (header.features,))
    if OBJECTIVES[fit.data.objective].scales_labels:
        wanted |= dict.fromkeys(OUTPUT_SCALING, (outputs,))
    if SPREAD in scaling:
        wanted[SPREAD] = (outputs,)
    if CONTROL_DIRECTIONS in scaling:
        wanted[CONTROL_DIRECTIONS] = (*scaling[CONTROL_DIRECTIONS].shape[:1], header.features)
    if fit.representation.erased:
        width, rank = header.features, scaling[ERASER[1]].shape[:1] if ERASER[1] in scaling else ()
        wanted |= dict(zip(ERASER, [(width, *rank), (*rank, width), (width,)], strict=True))
    found = {name: tuple(tensor.shape) for name, tensor in (weights | scaling).items()}
    for name in (*wanted, *found):
        if (name in wanted) != (name in found) or wanted[name] not in (None, found[name]):
            raise InputError(
                f"{path} is damaged: its header gives {name} the shape {wanted.get(name)}, but the "
                f"file has {found.get(name)}"
            )


def _on_meta(path: Path, header: Header) -> nn.Module | None:
    fit = header.fit
    try:
        if fit.data.objective not in OBJECTIVES or not 0 <= fit.probe.layers <= MOST_LAYERS:
            raise ValueError(f"{fit.probe.layers} layers for {fit.data.objective!r} are unknown")
        if not isinstance(options := json.loads(fit.probe.options), dict) or "device" in options:
            raise ValueError("its options must be a mapping that names no device")
        with torch.device("meta"):
            return make_network(fit, header.features, len(header.classes))
    except Exception as error:  # a user's class can raise anything
        if fit.probe.target != MLP and _needs_values(error):
            return None
        raise InputError(f"{path} describes a probe that cannot be built: {error}") from None


def _needs_values(error: Exception) -> bool:
    """Return whether a user's class failed by reading values, which the meta device lacks."""
    return isinstance(error, RuntimeError | TypeError) and "meta" in str(error).lower()
