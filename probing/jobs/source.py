"""A real corpus, a target and an encoder, as the source of a job's workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from probing.corpus import Corpus, CorpusSpec, LangSpec, TargetSpec, identify, label, load_corpus
from probing.corpus.targets import units_of
from probing.errors import InputError
from probing.examples import Examples
from probing.features import EncoderSpec, cache_bytes, describe, is_cached
from probing.interventions.subject import Subject
from probing.jobs.subject_source import SubjectSource
from probing.spec import Data, Erasure, Representation, digest
from probing.training.workload import Workload


@lru_cache(maxsize=4)  # a sweep's jobs share a few corpora
def read(
    lang: LangSpec,
    spec: CorpusSpec,
    target: TargetSpec,
    cache: Path,
    preview: bool,
    only_test: bool,
) -> tuple[Corpus, Data]:
    corpus = units_of(load_corpus(lang, spec, cache, preview=preview, only_test=only_test), target)
    return corpus, identify(corpus, target)


@lru_cache(maxsize=1)
def _label(corpus: Corpus, target: TargetSpec, erase: TargetSpec | None, cache: Path) -> Examples:
    examples = label(corpus, target, cache)
    if erase is None:
        return examples
    other = label(corpus, erase, cache)
    return examples.with_concept(other.rows[:, 0], other.labels)


@dataclass(frozen=True)
class CorpusSource:
    corpus: Corpus
    data: Data
    target: TargetSpec
    encoder: EncoderSpec
    cache: Path
    erase: TargetSpec | None = None

    @property
    def erasure(self) -> Erasure | None:
        if self.erase is None:
            return None
        if self.corpus.of_spans or self.erase.kind == "entities":
            raise InputError("entities are spans, so they go with no erasure of words' labels")
        if self.erase.of_trees:
            raise InputError("a tree cannot be erased, but its depths can: erase=depth")
        try:
            labels = identify(self.corpus, self.erase)
            return Erasure(self.erase.name, digest([labels.digest, labels.objective]))
        except InputError as error:
            raise InputError(f"erase takes the keys of target, and: {error}") from None

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        described = describe(self.encoder.at_residual() if residual else self.encoder, layers)
        if self.corpus.of_spans or not self.encoder.as_written:
            return described
        return tuple(replace(each, spacing=self.corpus.spacing_digest) for each in described)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        words, size = self.corpus.words_digest, cache_bytes(representation, self.corpus.starts[-1])
        return words, size, is_cached(representation, words, self.cache)

    @property
    def subject(self) -> Subject:
        corpus = self.corpus
        words = corpus.written if self.encoder.as_written else corpus.words
        examples = _label(corpus, self.target, self.erase, self.cache)
        return Subject(self.encoder, words, examples, corpus.where)

    @property
    def reading(self) -> SubjectSource:
        return SubjectSource(self.subject, self.corpus.words_digest, self.cache)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        return self.reading.load(representations, device)
