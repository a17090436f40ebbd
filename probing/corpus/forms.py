"""Words that are not the text's own: blanked out, or marked with a prefix."""

import re
from collections.abc import Sequence

from probing.corpus.corpus import MISSING, Corpus
from probing.errors import InputError
from probing.spec import SPLITS

_PREFIX = re.compile(r"[A-Za-z][\w-]{1,7}:(?=.)")  # as WikiANN marks a word's language


def stripped(sentences: Sequence[Sequence[str]], prefix: str | None) -> tuple[tuple[str, ...], ...]:
    if prefix is None:
        return tuple(map(tuple, sentences))
    for word in (word for sentence in sentences for word in sentence):
        if not word.startswith(prefix) or word == prefix:
            raise InputError(f"corpus.strip_prefix={prefix!r}, but {word!r} is not that and a word")
    return tuple(tuple(word.removeprefix(prefix) for word in sentence) for sentence in sentences)


def shared_prefix(corpus: Corpus) -> str | None:
    """One of the prefixes, if every word has one."""
    forms = {form for sentence in corpus.words for form in sentence}
    found = _PREFIX.match(corpus.words[0][0])
    return found[0] if found and all(map(_PREFIX.match, forms)) else None


def blank_share(sentences: Sequence[Sequence[str]]) -> float:
    """Of the words, those in sentences that are nothing but `_`."""
    blank = sum(len(words) for words in sentences if set(words) == {MISSING})
    return blank / sum(map(len, sentences))


def check_has_text(corpus: Corpus) -> None:
    first = 0
    for split, size in zip(SPLITS, corpus.sizes, strict=True):
        if (share := blank_share(corpus.words[first : first + size])) > 0.5:
            raise InputError(
                f"{share:.0%} of the words of {corpus.name} {split} are _, so a probe could learn "
                "only from their positions. Some treebanks ship without their text, for its "
                "licence; their README says how to add it"
            )
        first += size
