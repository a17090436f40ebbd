"""A scan's inputs as layers of vectors: the caller's own, or a model's for texts."""

import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probing.core.examples import Ints
from probing.core.spec import Erasure, Representation
from probing.corpus.chats import is_chat
from probing.encoders.description import all_layers
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.tokens import Tokens
from probing.encoders.vectors import dense, identify_vectors
from probing.errors import InputError
from probing.findings.models import natural

Wanted = str | int | Sequence[Any]  # "all", a layer, or several


@dataclass(frozen=True, eq=False)
class Layer:
    model: str | None  # None for the caller's own vectors
    key: Hashable  # as the caller calls it; None for a lone array
    representation: Representation
    held: Any  # the vectors in their container
    spec: EncoderSpec | None = None
    chosen: Ints | None = None  # its rows there, if they are not all

    @property
    def vectors(self) -> Any:
        """Made anew each time, so that a scan copies one layer at most. Tokens are never copied."""
        whole = self.held if isinstance(self.held, Tokens) else dense(self.held)
        return whole if self.chosen is None else whole[self.chosen]

    def without(self, erasure: Erasure | None) -> "Layer":
        erased = replace(self.representation, erased=erasure)
        return replace(self, representation=erased) if erasure else self


def own_layers(name: str, inputs: Any, rows: int) -> dict[Hashable, Layer]:
    """Of an array, a dict of arrays, or [layers, rows, width]; in the order of their numbers."""
    if isinstance(inputs, Mapping):
        arrays = {key: inputs[key] for key in sorted(inputs, key=_in_order)}
    elif (depth := _dimensions(inputs)) == 3:
        if len(inputs[0]) != rows:
            raise InputError(
                f"{name} has {len(inputs)} layers of {len(inputs[0])} rows, but there are {rows} "
                "labels. Its axes must be [layers, rows, width]"
            )
        arrays = dict(enumerate(inputs))
    elif depth in (1, 2) and any(isinstance(each, str) or is_chat(each) for each in _rows(inputs)):
        raise InputError(f'{name} holds texts, so name a model to read them: model="gpt2"')
    else:
        arrays = {None: inputs}
    if not arrays:
        raise InputError(f"{name} holds no array")
    found = {}
    for key, values in arrays.items():
        subject = name if key is None else f"{name}[{key!r}]"
        described = identify_vectors(subject, values, rows, str(key or name))
        found[key] = Layer(None, key, described, values)
    return found


def chosen_keys(wanted: Wanted, known: Sequence[Any], owner: str) -> list[Any]:
    """Of the `known` layers, in their order. Negative numbers count from the last."""
    if isinstance(wanted, str) and wanted == "all":
        return list(known)
    found = []
    for key in listed(wanted):
        from_end = isinstance(key, int) and -len(known) <= key < 0 and key not in known
        if not from_end and (isinstance(key, bool) or key not in known):
            held = f"layers {known[0]} to {known[-1]}" if len(known) > 1 else "one layer"
            raise InputError(f'layers has {key!r}, but {owner} has {held}; "all" takes them all')
        found.append(known[key] if from_end else key)
    if not found:
        raise InputError(f"layers={wanted!r} names no layer")
    return [key for key in known if key in found]


def listed(wanted: Wanted) -> list[Any]:
    keys = (
        list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    )
    return [operator.index(key) if isinstance(key, np.integer) else key for key in keys]


def model_keys(spec: EncoderSpec, wanted: Wanted) -> list[int]:
    return chosen_keys(wanted, all_layers(spec), spec.name)


def _rows(values: Any) -> Any:
    """None of a table, whose rows are vectors."""
    return () if getattr(values, "ndim", 1) == 2 else values


def _dimensions(values: Any) -> int:
    if isinstance(values, list | tuple):
        return 1 + (_dimensions(values[0]) if values else 0)
    return int(getattr(values, "ndim", 0))


def _in_order(key: Hashable) -> tuple[str | float, ...]:
    return ("", float(key)) if isinstance(key, int | float | np.number) else natural(str(key))
