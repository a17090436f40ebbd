"""The values that a setting may take, and how many, from the command line and Python alike."""

import math
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from probing.core.controls import CONTROLS
from probing.core.objectives import OBJECTIVES
from probing.core.solvers import SOLVERS
from probing.core.tasks import GRID_TASKS
from probing.errors import InputError

USUAL_FOLDS = 5
MAX_FITS = 100_000  # of one job
MAX_JOBS = 10_000  # of one sweep; Hydra composes a few of them a second
MAX_SWEEP_FITS = 1_000_000  # which are all held in memory
T = TypeVar("T")


def check_job_size(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(f"one job asks for more than {MAX_FITS:,} fits; split the grid")


def check_sweep_size(jobs: int, fits_a_job: float) -> None:
    if (fits := round(jobs * fits_a_job)) > MAX_SWEEP_FITS:
        raise InputError(
            f"{jobs:,} jobs ask for about {fits:,} fits, and the limit is {MAX_SWEEP_FITS:,}; "
            "split the grid"
        )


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
Folds = Annotated[Whole, Field(ge=3, le=20)]
Strength = Annotated[Real, Field(ge=1e-20, le=1e20)]  # float32 holds its inverse
LabelNames = Annotated[
    Several[Annotated[str, BeforeValidator(str)]], AfterValidator(lambda own: tuple(sorted(own)))
]
TaskName = Annotated[str, _among(GRID_TASKS)]
ControlName = Annotated[str, _among(CONTROLS)]
SolverName = Annotated[str, _among(SOLVERS)]
ObjectiveName = Annotated[str, _among(OBJECTIVES)]

Wanted = str | int | Sequence[Any]  # "all", a layer, or several


def chosen_keys(wanted: Wanted, known: Sequence[Any], owner: str) -> list[Any]:
    """Return the wanted ones of the `known` layers, in order. -1 is the last."""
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
