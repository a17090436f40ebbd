"""Sources of vectors: a caller's arrays, or a model that reads the inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from probing.core.examples import Examples
from probing.core.spec import Representation
from probing.encoders.cache import Features, cache_bytes, is_cached
from probing.encoders.extraction import extract, load_features
from probing.encoders.vectors import dense, is_sparse
from probing.interventions.subject import Subject
from probing.training.workload import OnDemand, Workload

InMemory = dict[tuple[str, Representation], Features]  # by the digest of the inputs


class ArraySource:
    """A caller's arrays, each of which is converted only while it is read.

    A map reads a few columns at a time, so with `keeps_sparse` a sparse one stays so.
    """

    subject = None

    def __init__(
        self, examples: Examples, given: Mapping[Representation, Any], *, keeps_sparse: bool = False
    ) -> None:
        self._given, self._keeps_sparse = given, keeps_sparse
        self._workload = Workload(examples, {})  # its copies share the controls that it draws

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        wanted = {name: self._given[name] for name in representations}
        return replace(self._workload, vectors=OnDemand(wanted, self._table))

    def _table(self, values: Any) -> Any:
        return values if self._keeps_sparse and is_sparse(values) else dense(values)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return "", 0, True


@dataclass(frozen=True, eq=False)
class ModelSource:
    """A model and labelled inputs. Their vectors are kept in the cache, or else in memory."""

    subject: Subject
    digest: str  # of its words
    cache: Path | None
    in_memory: InMemory = field(default_factory=dict)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        size = cache_bytes(representation, sum(map(len, self.subject.words)))
        cached = self.cache is not None and is_cached(representation, self.digest, self.cache)
        return self.digest, size, cached

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        encoder, words, where = self.subject.encoder, self.subject.words, self.subject.where
        if self.cache is not None:
            features = load_features(
                encoder, representations, words, self.digest, self.cache, device=device, where=where
            )
        else:
            if new := [r for r in representations if (self.digest, r) not in self.in_memory]:
                found = extract(encoder, new, words, device=device, where=where)
                self.in_memory.update(zip(((self.digest, r) for r in new), found, strict=True))
            features = tuple(self.in_memory[self.digest, each] for each in representations)
        return Workload.of(self.subject.examples, dict(zip(representations, features, strict=True)))
