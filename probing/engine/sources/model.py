"""A model and labelled inputs, as the source of a workload. Their vectors go through the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from probing.core.spec import Representation
from probing.encoders import cache_bytes, is_cached, load_features
from probing.interventions.subject import Subject
from probing.training.workload import Workload


@dataclass(frozen=True, eq=False)
class SubjectSource:
    subject: Subject
    digest: str  # of its words
    cache: Path

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        size = cache_bytes(representation, sum(map(len, self.subject.words)))
        return self.digest, size, is_cached(representation, self.digest, self.cache)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        given = self.subject
        features = load_features(
            given.encoder, representations, given.words, self.digest, self.cache, device=device,
            where=given.where,
        )  # fmt: skip
        return Workload.of(given.examples, dict(zip(representations, features, strict=True)))
