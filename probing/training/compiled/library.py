"""Loading the build that suits this CPU, and calling it. ctypes releases the GIL while it runs."""

import ctypes
import logging
import math
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from probing.core.objectives.classes import Classes
from probing.core.objectives.numbers import Numbers
from probing.grouping import group_by
from probing.training.compiled.build import HERE, VARIANTS, library_name
from probing.training.data import Chunk
from probing.training.inputs import Standardised, located
from probing.training.member import Member
from probing.training.workers import split_evenly

log = logging.getLogger(__name__)
OBJECTIVES = (Classes, Numbers)  # whose gradients step.cpp has; a subclass may have another
# More members share the cost of reading a minibatch, until their weights outgrow the caches.
MOST_BYTES = 3 * 2**20
GATHERED_BYTES = 2**24  # of inputs at once, from a table that does not lie in memory as it is


class Job(ctypes.Structure):
    """The arguments of the compiled step. step.cpp describes the fields."""

    _fields_ = (
        *[(name, ctypes.c_int64) for name in ("members", "layers")],
        *[(name, ctypes.c_void_p) for name in ("sizes", "tensors", "rates", "decays", "targets")],
        ("classes", ctypes.c_int64),
        *[(name, ctypes.c_void_p) for name in ("table", "rows", "means", "factors")],
        *[(name, ctypes.c_int64) for name in ("examples", "batch", "steps_taken")],
    )


Kernel = Callable[[Job], bool]


def open_kernel(path: Path) -> Kernel:
    train = ctypes.CDLL(str(path)).train
    train.argtypes, train.restype = [ctypes.POINTER(Job)], ctypes.c_bool
    return train


@cache
def kernel() -> Kernel | None:
    """Return the compiled step, or None if it was not built here from these sources."""
    able = torch.backends.cpu.get_cpu_capability().lower()
    variant = able if able in VARIANTS else "default"
    try:
        found = open_kernel(HERE / library_name(variant))
    except OSError as error:
        log.debug("%s", error)
        log.info(
            "MLPs train as torch stacks, since the faster compiled step is not built. With a C++ "
            "compiler: python -m probing.training.compiled.build"
        )
        return None
    log.info("MLPs train with the compiled step (%s)", variant)
    return found


def compiled_stacks(
    members: Sequence[Member], workers: int, kernel: Kernel
) -> list["CompiledStack"]:
    groups = group_by(members, lambda member: (member.view.inputs, member.fit.seed)).values()
    stacks = []
    for group in groups:
        size = 12 * group[0].weight_count * len(group)  # float32 values and two moments
        count = max(math.ceil(size / MOST_BYTES), math.ceil(workers / len(groups)))
        stacks += [CompiledStack(part, kernel) for part in split_evenly(group, count)]
    return stacks


class CompiledStack:
    """Members that read the same minibatches, stepped in place by the compiled code."""

    def __init__(self, members: Sequence[Member], kernel: Kernel) -> None:
        self.members, self.kernel = members, kernel
        self.inputs, self.batch_size = members[0].view.inputs, members[0].fit.batch_size
        self.classes = isinstance(members[0].view.objective, Classes)
        biases = members[0].parameters[1::2]
        self.sizes = [self.inputs.width, *map(len, biases)]
        self.tensors = [
            tensor
            for member in members
            for parameter in member.parameters
            for tensor in (parameter, *member.moments(parameter))
        ]
        if not all(each.dtype == torch.float32 and each.is_contiguous() for each in self.tensors):
            raise TypeError("the compiled step needs contiguous float32 weights")

    def train(self, chunk: Chunk) -> None:
        steps = max(1, GATHERED_BYTES // (4 * self.inputs.width * self.batch_size))
        parts = chunk.examples[self.members[0].fit.seed].split(steps * self.batch_size)
        for number, examples in enumerate(parts):
            self._train(examples, chunk.start + number * steps)

    def _train(self, examples: Tensor, steps_taken: int) -> None:
        inputs, scaling = self.inputs, {}
        if isinstance(inputs, Standardised):  # the step scales as it reads, which spares a copy
            scaling = {"means": inputs.mean, "factors": inputs.factor}
            inputs = inputs.source
        table, rows = located(inputs, examples)
        views = [member.view for member in self.members]
        targets = {view: self._checked(view.targets[examples]) for view in set(views)}
        arrays = {
            "sizes": torch.tensor(self.sizes),
            "tensors": _addresses(self.tensors),
            "rates": torch.tensor([member.rate for member in self.members], dtype=torch.float64),
            "decays": torch.tensor([member.decay for member in self.members], dtype=torch.float64),
            "targets": _addresses([targets[view] for view in views]),
            "table": table,
            "rows": _below(len(table), rows),
            **{name: values.float().contiguous() for name, values in scaling.items()},
        }
        job = Job(
            members=len(self.members),
            layers=len(self.sizes) - 1,
            classes=self.classes,
            examples=len(examples),
            batch=min(self.batch_size, len(examples)),
            steps_taken=steps_taken,
            **{name: array.data_ptr() for name, array in arrays.items()},
        )
        if not self.kernel(job):
            raise MemoryError(f"no memory to train layers of {self.sizes} units")

    def _checked(self, targets: Tensor) -> Tensor:
        if self.classes:
            return _below(self.sizes[-1], targets)
        return targets.reshape(len(targets), self.sizes[-1]).float().contiguous()


def _addresses(tensors: Sequence[Tensor]) -> Tensor:
    return torch.tensor([tensor.data_ptr() for tensor in tensors])


def _below(limit: int, indices: Tensor) -> Tensor:
    """Return the indices if all lie below `limit`, since the compiled code checks none itself."""
    least, most = indices.aminmax()
    if least < 0 or most >= limit:
        raise IndexError(f"indices from {least} to {most} do not lie within 0 to {limit - 1}")
    return indices.long().contiguous()
