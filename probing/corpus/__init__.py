"""From the `lang`, `corpus` and `target` settings to labelled words. Imports nothing heavy."""

from probing.corpus.corpus import Corpus
from probing.corpus.load import load_corpus
from probing.corpus.settings import CorpusSpec, LangSpec, TargetSpec
from probing.corpus.targets import identify, label
from probing.examples import Examples

__all__ = [
    "Corpus",
    "CorpusSpec",
    "Examples",
    "LangSpec",
    "TargetSpec",
    "identify",
    "label",
    "load_corpus",
]
