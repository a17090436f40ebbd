"""Labels derived from a corpus's annotation: depths and trees from heads, entities from tags."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from probing.core.examples import Ints
from probing.corpus.treebanks.conllu import find_heads
from probing.corpus.treebanks.corpus import MISSING, Corpus
from probing.errors import InputError


def depths(corpus: Corpus) -> list[str]:
    """Return each word's distance from its root, or MISSING where a head on the way is missing."""
    found = []
    for sentence, (start, stop) in enumerate(pairwise(corpus.starts)):
        heads = corpus.columns["head"][start:stop]
        for head in heads:
            depth = 0
            while head not in ("0", MISSING):
                head, depth = heads[int(head) - 1], depth + 1
                if depth > len(heads):
                    rootless = "" if "0" in heads else ", and there is no root"
                    raise _broken(corpus, sentence, heads, f"form a cycle{rootless}")
            found.append(str(depth) if head == "0" else MISSING)
    return found


def tree_labels(corpus: Corpus) -> tuple[Ints, Ints]:
    """Return the words of sentences that have all their heads, and their labels for `Tree`."""
    depths(corpus)  # which finds the cycles
    marks, words, labels = _punctuation(corpus), list[int](), []
    for sentence, (start, stop) in enumerate(pairwise(corpus.starts)):
        if MISSING in (heads := corpus.columns["head"][start:stop]):
            continue
        if (roots := heads.count("0")) > 1:
            raise _broken(corpus, sentence, heads, f"give {roots} roots, and a tree has one")
        words += range(start, stop)
        labels += [
            (at, int(head) - 1 if head != "0" else at, start + at in marks)
            for at, head in enumerate(heads)
        ]
    return np.array(words, np.int64), np.array(labels, np.int64).reshape(-1, 3)


def _punctuation(corpus: Corpus) -> set[int]:
    """Return the words that are punctuation: by UPOS or, where that finds none, by relation."""
    by_tag, by_relation = (
        {at for at, value in enumerate(corpus.columns.get(column, ())) if value == mark}
        for column, mark in (("upos", "PUNCT"), ("deprel", "punct"))
    )
    return by_tag or by_relation


def _broken(corpus: Corpus, sentence: int, heads: Sequence[str], fault: str) -> InputError:
    if found := find_heads(corpus.files, heads):
        return found[0].error(found[1], f"the heads of this sentence {fault}")
    return InputError(f"the heads of {corpus.where(sentence)} {fault}")
