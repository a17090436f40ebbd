"""Reads the labelled words that `lang`, `corpus` and `target` name. Imports nothing heavy."""

from probing.core.examples import Examples
from probing.corpus.treebanks.corpus import Corpus
from probing.corpus.treebanks.load import load_corpus
from probing.corpus.treebanks.settings import CorpusSpec, LangSpec, TargetSpec
from probing.corpus.treebanks.targets import identify, label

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
