"""A linear probe's direction as a step to add to a running model."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from probing.core.examples import Floats
from probing.core.spec import Representation
from probing.errors import InputError
from probing.torch_state import has_turn, one_at_a_time
from probing.training.inputs import Table, batches, mean_of
from probing.training.probe_inputs import tell_of_another_model

if TYPE_CHECKING:
    from probing.training.trained import TrainedProbe

log = logging.getLogger(__name__)

_steerers: list[tuple[int, Any]] = []  # the thread and the model of each open steering block


def unit_directions(probe: "TrainedProbe") -> Floats:
    """Return unit vectors [K, width]: towards each class from the others, or up each column."""
    rows = np.atleast_2d(probe.direction)
    if probe.exclusive:
        rows = np.vstack([-rows, rows]) if len(rows) == 1 else rows - rows.mean(0)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    units: Floats = rows / np.where(lengths > 0, lengths, 1)
    return units


def spread_along(probe: "TrainedProbe", raw: Table, train: Tensor) -> Tensor:
    """Return the standard deviation [K] of the training vectors along each direction."""
    mean = mean_of(raw, train)
    units = torch.from_numpy(unit_directions(probe)).to(mean)
    squares = units.new_zeros(len(units))
    for part in batches(raw, train):
        squares += (part.sub_(mean) @ units.T).square().sum(0)
    return (squares / len(train)).sqrt().cpu()


def label_for(probe: "TrainedProbe", label: Any) -> Any:
    """Return the class or column to steer towards: by default the second of two, or the one."""
    classes = probe.classes
    if label is None and len(classes) == (2 if probe.exclusive else 1):
        label = classes[-1]
    if label not in classes:
        raise InputError(f"label={label!r} must say what to steer towards: one of {classes!r:.200}")
    return label


def step_of(probe: "TrainedProbe", label: Any) -> Floats:
    """Return the vector that steering towards `label` adds at a strength of 1."""
    if probe.spread is None:
        raise InputError('only a solved probe can steer: use probe="means", "logistic" or "ridge"')
    at = probe.classes.index(label_for(probe, label))
    if probe.recipe.probe.solver == "means" and probe.recipe.standardize:
        log.warning(
            "This probe's direction is the difference of the means over each column's variance. "
            "To steer along the difference itself, train it with standardize=False"
        )
    if not probe.spread[at]:
        raise InputError("this probe has no direction along which its training vectors vary")
    step: Floats = unit_directions(probe)[at] * float(probe.spread[at])
    return step


def in_whole_layers(read: Representation, step: Floats) -> list[Tensor]:
    """Return a step as one for each of `read.wholes`, with 0 outside its heads or neurons."""
    if not read.parts:
        return [torch.from_numpy(step)]
    ends, found = np.cumsum([len(part.columns) for part in read.parts]), []
    for part, own in zip(read.parts, np.split(step, ends[:-1]), strict=True):
        found.append(whole := torch.zeros(part.vectors.width, dtype=torch.float64))
        whole[part.columns] = torch.from_numpy(own)
    return found


def layers_for(
    probe: "TrainedProbe", model_name: str, layer: int | None, doing: str = "steers"
) -> list[int]:
    """Return the model's layer for each of the probe's whole layers."""
    wholes = probe.recipe.representation.wholes
    if wholes[1:] and (layer is not None or wholes[0].layer is None):
        raise InputError(
            f"a probe on several layers {doing} only at those, in a model that it knows"
        )
    if wholes[0].layer is None:
        if layer is None:
            raise InputError("this probe was trained on your own vectors, so give their layer=")
    else:
        tell_of_another_model(probe, model_name, doing)
    return [each.layer or 0 for each in wholes] if layer is None else [layer]


@contextmanager
def steering(
    probe: "TrainedProbe", model: Any, strength: float, label: Any, layer: int | None
) -> Iterator[None]:
    """Steer the model until the block ends. The caller's block holds no lock of ours."""
    if not isinstance(strength, Real) or not math.isfinite(strength):
        raise InputError(f"strength must be a finite number, not {strength!r:.60}")
    if not hasattr(model, "config") or not hasattr(model, "named_modules"):
        raise InputError(f"steering needs a loaded Hugging Face model, not {model!r:.60}")
    with ExitStack() as steered:
        with one_at_a_time():
            from probing.encoders.transformer.loaded import name_of, uncompiled, unwrapped
            from probing.encoders.transformer.opening import loaded_place
            from probing.encoders.transformer.sites import adding, editable, edited

            read, step = probe.recipe.representation, step_of(probe, label)
            layers = layers_for(probe, name_of(model), layer)
            also_here = steered.enter_context(_shared_with_threads(unwrapped(model)))
            edits = []
            for whole, at, own in zip(
                read.wholes, layers, in_whole_layers(read, step), strict=True
            ):
                with loaded_place(model, whole, at) as (stack, tap):
                    edits.append((editable(stack, tap), adding(float(strength) * own)))
            steered.enter_context(uncompiled())
            for tap, change in edits:
                steered.enter_context(edited(stack, tap, change, also_here=also_here))
        yield


@contextmanager
def _shared_with_threads(model: Any) -> Iterator[Callable[[], bool]]:
    """Give the test of whether this steering block acts on another thread that runs the model.

    As a rule it does, since `generate` streams from a thread. But a thread that steers the model
    itself, or is inside a call of ours, gets the result that it would get alone.
    """

    @cache
    def warn_once() -> None:
        log.warning(
            "One thread steers this model while another reads it, and that reading is not steered. "
            "To steer it, open the steering block in the thread that reads"
        )

    def also_here() -> bool:
        if (threading.get_ident(), model) in _steerers:
            return False
        if has_turn():
            warn_once()
        return not has_turn()

    _steerers.append(steerer := (threading.get_ident(), model))
    try:
        yield also_here
    finally:
        _steerers.remove(steerer)
