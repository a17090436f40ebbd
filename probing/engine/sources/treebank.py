"""A real corpus, a target and an encoder, as the source of a job's workload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from probing.core.examples import Examples
from probing.core.spec import Data, Erasure, Representation, digest
from probing.corpus import Corpus, CorpusSpec, LangSpec, TargetSpec, identify, label, load_corpus
from probing.corpus.treebanks.targets import units_of
from probing.corpus.written import is_mostly_unspaced
from probing.encoders.cache import cache_bytes, is_cached
from probing.encoders.description import can_read_written, describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.engine.sources.vectors import ModelSource
from probing.errors import InputError
from probing.interventions.subject import Subject
from probing.training.workload import Workload

# The share of sentences from which a corpus is in a script without spaces, and not just quotes one.
_LEAST_UNSPACED = 0.01

log = logging.getLogger(__name__)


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


@lru_cache(maxsize=4)
def _if_unspaced(corpus: Corpus, encoder: EncoderSpec) -> Corpus | None:
    """Return the corpus with the spacing to read it in, if its script has no spaces."""
    unspaced = sum(map(is_mostly_unspaced, corpus.words))
    if unspaced < _LEAST_UNSPACED * len(corpus.words) or not can_read_written(encoder):
        return None
    log.info("%s is in a script without spaces, so it is read as written", corpus.name)
    surfaces = (each for sentence in corpus.surfaces or () for each in sentence)
    if all(each.endswith(" ") for each in surfaces if each):  # it never says SpaceAfter=No
        return replace(corpus, surfaces=None)
    return corpus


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

    @cached_property
    def _as_written(self) -> Corpus | None:
        """The corpus whose spacing is read, or None if each word is read after a space."""
        if self.encoder.as_written is None and not self.corpus.of_spans:
            return _if_unspaced(self.corpus, self.encoder)
        return self.corpus if self.encoder.as_written else None

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        described = describe(self.encoder.at_residual() if residual else self.encoder, layers)
        if self.corpus.of_spans or self._as_written is None:
            return described
        return tuple(replace(each, spacing=self._as_written.spacing_digest) for each in described)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        words, size = self.corpus.words_digest, cache_bytes(representation, self.corpus.starts[-1])
        return words, size, is_cached(representation, words, self.cache)

    @property
    def subject(self) -> Subject:
        corpus = self.corpus
        words = corpus.words if self._as_written is None else self._as_written.written
        examples = _label(corpus, self.target, self.erase, self.cache)
        return Subject(self.encoder, words, examples, corpus.where)

    @property
    def reading(self) -> ModelSource:
        return ModelSource(self.subject, self.corpus.words_digest, self.cache)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        return self.reading.load(representations, device)
