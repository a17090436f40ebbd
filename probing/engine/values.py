"""The values that a setting may take, from the command line and from Python alike."""

import math
from collections.abc import Collection
from typing import Annotated, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from probing.core.controls import CONTROLS
from probing.core.objectives import OBJECTIVES
from probing.core.solvers import SOLVERS
from probing.core.tasks import TASKS
from probing.engine.limits import MAX_FITS

T = TypeVar("T")


def _no_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _listed(value: object) -> object:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return [value]
    if not value:
        raise ValueError("needs at least one value")
    if value[MAX_FITS:]:  # len() of a range may overflow
        raise ValueError(f"has more than {MAX_FITS:,} values, the limit")
    return list(value)


def _among(names: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"should be one of {', '.join(names)}")
        return name

    return AfterValidator(check)


Several = Annotated[
    tuple[T, ...],
    BeforeValidator(_listed),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]
Whole = Annotated[int, BeforeValidator(_no_bool)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_bool)]
Count = Annotated[Whole, Field(gt=0)]
BatchSize = Annotated[Count, Field(le=10**18)]  # torch counts in 64 bits
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Layers = Annotated[Whole, Field(ge=0, le=32)]
Width = Annotated[Whole, Field(gt=0, le=8192)]
Rate = Annotated[Real, Field(gt=0)]
Decay = Annotated[Real, Field(ge=0)]
Gain = Annotated[Real, Field(ge=0)]
Standardize = Annotated[StrictBool, BeforeValidator(lambda on: True if on is None else on)]
Budget = Annotated[
    Count | None, BeforeValidator(lambda steps: None if steps == math.inf else steps)
]
Strength = Annotated[Real, Field(ge=1e-20, le=1e20)]  # float32 holds its inverse
LabelNames = Annotated[
    Several[Annotated[str, BeforeValidator(str)]], AfterValidator(lambda own: tuple(sorted(own)))
]
TaskName = Annotated[str, _among(TASKS)]
ControlName = Annotated[str, _among(CONTROLS)]
SolverName = Annotated[str, _among(SOLVERS)]
ObjectiveName = Annotated[str, _among(OBJECTIVES)]
