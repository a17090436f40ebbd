"""Parts of speech from a spaCy model, run on the corpus's own words."""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from probing.core.spec import digest
from probing.corpus.treebanks.corpus import MISSING, Corpus
from probing.corpus.treebanks.json_cache import cached
from probing.errors import InputError

_SPACY_CODES = {"no": "nb"}


def default_model(code: str) -> str:
    genre = "web" if code in ("en", "zh") else "news"
    return f"{_SPACY_CODES.get(code, code)}_core_{genre}_md"


def describe_model(corpus: Corpus, model: str | None) -> str:
    """Return the installed model's name and version, without loading it."""
    name = _choose_model(corpus, model)
    if find_spec("spacy") is None:
        raise InputError(
            f"target=spacy_pos needs spaCy: pip install spacy && python -m spacy download {name}"
        )
    try:
        return f"spaCy {name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        raise InputError(
            f"the spaCy model {name} is not installed: python -m spacy download {name}. "
            "If spaCy has no such model, name an installed one in target.model"
        ) from None


def spacy_labels(corpus: Corpus, model: str | None, cache: Path) -> list[str]:
    """Return spaCy's part of speech for each word, through the cache."""
    key = digest([corpus.words_digest, describe_model(corpus, model)])
    name = _choose_model(corpus, model)
    return cached(cache / "labels" / f"{key}.jsonl", lambda: _tag(corpus, name))


def _choose_model(corpus: Corpus, model: str | None) -> str:
    if corpus.code is None:
        if model is None:
            raise InputError(f"target=spacy_pos needs lang.code or target.model for {corpus.name}")
        return model
    default = default_model(corpus.code)
    language = (model or default).partition("_")[0]
    if model and "_core_" in model and language != default.partition("_")[0]:
        raise InputError(
            f"target.model={model} is not for lang.code={corpus.code}; "
            f"leave it unset to use {default}"
        )
    return model or default


def _tag(corpus: Corpus, name: str) -> list[str]:
    import spacy
    from spacy.tokens import Doc
    from tqdm import tqdm

    # The parser stays: the English model's rules tell AUX from VERB by the dependency label.
    pipeline = spacy.load(name, exclude=["ner", "lemmatizer"])
    docs = pipeline.pipe((Doc(pipeline.vocab, words=list(w)) for w in corpus.words), batch_size=128)
    progress = tqdm(docs, desc=name, total=len(corpus.words), unit="sentence", disable=None)
    labels: list[str] = []
    for words, doc in zip(corpus.words, progress, strict=True):
        if tuple(token.text for token in doc) != words:
            raise InputError(
                f"the spaCy model {name} merged or split words in {' '.join(words)!r}; "
                "choose a target.model that keeps them"
            )
        labels.extend(token.pos_ or MISSING for token in doc)
    return labels
