"""A caller's labelled texts, or sentences with labelled words, as examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from probing.api.arrays import as_examples
from probing.core.examples import Examples
from probing.core.spec import Data, digest
from probing.corpus.cells import Column, cells, named_columns, shared_index
from probing.corpus.chats import is_chat
from probing.corpus.repeats import identities, with_repeats
from probing.corpus.rows import Rows
from probing.corpus.split_names import Splits, split_of_each
from probing.encoders.passes import check_words
from probing.encoders.reading import Words
from probing.encoders.texts import as_texts, lay_out
from probing.errors import InputError


@dataclass(frozen=True, eq=False)
class Labelled:
    data: Data
    examples: Examples
    words: Words  # a whole text is a sentence of one word
    digest: str  # of those
    whole_texts: bool
    positions: Sequence[int]  # of each sentence among the caller's inputs

    def where(self, sentence: int) -> str:
        return f"row {self.positions[sentence]} of inputs"


def labelled(
    inputs: Any, labels: Any, groups: Column | None, splits: Splits | None, objective: str | None,
    seed: int,
) -> Labelled:  # fmt: skip
    columns = named_columns(inputs=inputs, labels=labels, groups=groups, splits=splits)
    index = shared_index(dict(columns))
    if isinstance(inputs, str | Mapping) or not hasattr(inputs, "__len__"):
        raise InputError(f"inputs must be a list of texts or of sentences, not {inputs!r:.60}")
    parts = None if splits is None else split_of_each(splits, len(inputs), index)
    listed = (list, tuple, np.ndarray)
    of_words = any(isinstance(each, listed) and not is_chat(each) for each in inputs)
    found = (_sentences if of_words else _texts)(inputs, labels, groups, parts, objective, seed)
    content = digest([found.data.digest, found.digest, found.examples.classes])
    name = str(getattr(labels, "name", None) or "labels")
    corpus = "table" if found.whole_texts else "sentences"
    data = replace(found.data, lang="Your", corpus=corpus, target=name, digest=content)
    return replace(found, data=data)


def _texts(
    inputs: Any, labels: Any, groups: Any, splits: Any, objective: str | None, seed: int
) -> Labelled:
    """Those without a label are never given to the model."""
    rows = Rows.of(labels, groups, objective, gaps=True)
    texts = as_texts("inputs", inputs, rows.total, rows.kept)
    data, examples = as_examples(rows, None, splits, seed)
    examples = with_repeats(examples, [identities(texts)])
    examples = replace(examples, rows=rows.kept.searchsorted(examples.rows))
    laid = lay_out([texts[row] for row in rows.kept])
    return Labelled(data, examples, laid.words, laid.digest, True, rows.kept.tolist())


def _sentences(
    inputs: Any, labels: Any, groups: Any, splits: Any, objective: str | None, seed: int
) -> Labelled:
    check_words(list(inputs))
    words, tags = [list(map(str, each)) for each in inputs], list(labels)
    if len(tags) != len(words):
        raise InputError(f"there are {len(words):,} sentences, so labels needs as many lists")
    for at, (sentence, own) in enumerate(zip(words, tags, strict=True)):
        if isinstance(own, str) or not hasattr(own, "__len__") or len(own) != len(sentence):
            raise InputError(
                f"row {at} of inputs has {len(sentence)} words, so it needs a list of as many "
                f"labels, not {own!r:.60}. For one label a sentence, give it as a text"
            )
    owner = np.repeat(np.arange(len(words)), list(map(len, words)))

    def by_word(values: Sequence[Any]) -> list[Any]:
        return [values[at] for at in owner.tolist()]

    group = range(len(words)) if groups is None else cells("groups", groups, len(words))
    rows = Rows.of(list(chain.from_iterable(tags)), by_word(group), objective, gaps=True)
    splits = None if splits is None else by_word(splits)
    data, examples = as_examples(rows, list(chain.from_iterable(words)), splits, seed)
    examples = with_repeats(examples, [identities(map(tuple, words))[owner]])
    return Labelled(data, examples, words, digest(words), False, range(len(words)))
