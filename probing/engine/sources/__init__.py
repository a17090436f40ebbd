"""Where a run's examples and vectors come from: one file for each kind of data."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from probing.core.spec import Representation
from probing.interventions.subject import Subject
from probing.training.workload import Workload


class Source(Hashable, Protocol):
    """Labelled examples, with a way to get any of their vectors."""

    @property
    def subject(self) -> Subject | None:
        """The model and its inputs, unless there are only vectors."""
        ...

    def load(self, representations: Sequence[Representation], device: str) -> Workload: ...

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        """Return the digest of these vectors' inputs, their bytes, and whether they are cached."""
        ...
