"""Some heads or neurons of one or several layers, side by side as one vector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from probing.core.spec import Representation
from probing.encoders.vectors import columns_of, joined_parts
from probing.engine.sources import Source
from probing.interventions.subject import Subject
from probing.training.workload import Workload


@dataclass(frozen=True, eq=False)
class PartSource:
    """A source that reads the `parts` of a representation from the tables of their whole layers."""

    source: Source

    @property
    def subject(self) -> Subject | None:
        return self.source.subject

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        wholes = dict.fromkeys(whole for each in representations for whole in each.wholes)
        workload = self.source.load(list(wholes), device)
        vectors = {each: joined(each, workload.vectors) for each in representations}
        unknown = {each: workload.unknown_words.get(each.wholes[0], 0) for each in representations}
        return replace(workload, vectors=vectors, unknown_words=unknown)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return self.source.disk(representation.wholes[0])


def joined(vectors: Representation, tables: Mapping[Representation, object]) -> np.ndarray:
    if not vectors.parts:
        return columns_of(tables[vectors], slice(None))
    return joined_parts(vectors.parts, (tables[whole] for whole in vectors.wholes))
