"""A corpus whose three splits are pooled, and divided into folds instead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probing.core.examples import Examples
from probing.core.spec import Representation
from probing.corpus.dataset import draw_folds
from probing.engine.sources import Source
from probing.training.workload import Workload


@dataclass(frozen=True, eq=False)
class FoldedSource:
    """Folds made of long runs of sentences, which keeps most documents whole."""

    source: Source
    folds: int
    seed: int
    subject = None

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        workload = self.source.load(representations, device)
        return replace(workload, examples=self._examples, posterior=None, drawn={}, limits={})

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return self.source.disk(representation)

    @cached_property
    def _examples(self) -> Examples:
        examples = self.source.load([], "cpu").examples
        runs = examples.blocks(np.arange(total := len(examples.labels)))
        folds, none = draw_folds(examples.labels, runs, self.folds, self.seed), slice(total, total)
        return replace(
            examples, splits={"train": slice(0, total), "dev": none, "test": none}, folds=folds
        )
