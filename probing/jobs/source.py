"""A real corpus, a target and an encoder, as the source of a job's workload."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from probing.corpus import Corpus, CorpusSpec, LangSpec, TargetSpec, identify, label, load_corpus
from probing.features import EncoderSpec, cache_bytes, describe, is_cached, load_features
from probing.spec import Data, Representation
from probing.training.workload import Workload


@lru_cache(maxsize=4)  # a sweep's jobs share a few corpora
def read(
    lang: LangSpec, spec: CorpusSpec, target: TargetSpec, cache: Path, preview: bool
) -> tuple[Corpus, Data]:
    corpus = load_corpus(lang, spec, cache, preview=preview)
    return corpus, identify(corpus, target)


_label = lru_cache(maxsize=1)(label)


@dataclass(frozen=True)
class CorpusSource:
    corpus: Corpus
    data: Data
    target: TargetSpec
    encoder: EncoderSpec
    cache: Path

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        described = describe(self.encoder.at_residual() if residual else self.encoder, layers)
        spacing = self.corpus.spacing_digest if self.encoder.as_written else ""
        return tuple(replace(each, spacing=spacing) for each in described)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        words, size = self.corpus.words_digest, cache_bytes(representation, self.corpus.starts[-1])
        return words, size, is_cached(representation, words, self.cache)

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        corpus = self.corpus
        examples = _label(corpus, self.target, self.cache)
        features = load_features(
            self.encoder,
            representations,
            corpus.written if self.encoder.as_written else corpus.words,
            corpus.words_digest,
            self.cache,
            device=device,
            where=corpus.where,
        )
        return Workload.of(examples, dict(zip(representations, features, strict=True)))
