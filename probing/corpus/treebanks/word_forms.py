"""Words that are not the text's own: blanked out, or marked with a prefix."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from probing.core.spec import SPLITS
from probing.corpus.treebanks.corpus import MISSING, SURFACE, WORD, Corpus, Sentence, Splits
from probing.errors import InputError

_PREFIX = re.compile(r"[A-Za-z][\w-]{1,15}:(?!//)")
# As WikiANN marks a word's language, by Wikipedia's code for it.
_LANGUAGE = re.compile(r"([a-z]{2,3}([-_][A-Za-z]+)*|simple):")

log = logging.getLogger(__name__)


def without_prefixes(splits: Splits, wanted: str | bool | None, name: str) -> Splits:
    """Remove the `wanted` prefix from every word or, if it is True, one that is found there."""
    if isinstance(wanted, str):
        for word in chain.from_iterable(map(_words, splits.values())):
            if not word.startswith(wanted) or word == wanted:
                raise InputError(
                    f"corpus.strip_prefix={wanted!r}, but {word!r} is not that and a word"
                )
        return {split: _stripped(part, (wanted,)) for split, part in splits.items()}
    found = {split: _prefixes(part) for split, part in splits.items() if wanted}
    if marked := [split for split, prefixes in found.items() if prefixes]:
        log.warning(
            "%s: every word%s starts with a prefix (%s), which is removed; "
            "corpus.strip_prefix=false keeps it",
            name,
            "" if len(marked) == len(splits) else f" of {' and '.join(marked)}",
            ", ".join(sorted({*chain.from_iterable(found.values())})[:5]),
        )
    return splits | {split: _stripped(splits[split], found[split]) for split in marked}


def _prefixes(sentences: list[Sentence]) -> tuple[str, ...]:
    """Return the prefixes, if every word has one. Several that are no languages are text."""
    prefixes = set()
    for word in _words(sentences):
        if not (found := _PREFIX.match(word)):
            return ()
        prefixes.add(found[0])
    are_marks = len(prefixes) == 1 or all(map(_LANGUAGE.fullmatch, prefixes))
    return tuple(prefixes) if are_marks else ()


def _stripped(sentences: list[Sentence], prefixes: tuple[str, ...]) -> list[Sentence]:
    def strip(text: str) -> str:
        rest = next((text[len(each) :] for each in prefixes if text.startswith(each)), text)
        return rest if rest.strip(" ") else text  # no word is left empty

    return [
        sentence | {key: [*map(strip, sentence[key])] for key in (WORD, SURFACE) if key in sentence}
        for sentence in sentences
    ]


def _words(sentences: list[Sentence]) -> Iterator[str]:
    return chain.from_iterable(sentence[WORD] for sentence in sentences)


def blank_share(sentences: Sequence[Sequence[str]]) -> float:
    """Return the share of words that are in sentences of nothing but `_`."""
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
