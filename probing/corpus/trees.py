"""What follows from a corpus's dependency trees."""

from itertools import pairwise

from probing.corpus.corpus import MISSING, Corpus
from probing.errors import InputError


def depths(corpus: Corpus) -> list[str]:
    """Each word's distance from its root, or MISSING where a head on the way is."""
    found = []
    for sentence, (start, stop) in enumerate(pairwise(corpus.starts)):
        heads = corpus.columns["head"][start:stop]
        for head in heads:
            depth = 0
            while head not in ("0", MISSING):
                head, depth = heads[int(head) - 1], depth + 1
                if depth > len(heads):
                    raise InputError(f"the heads of {corpus.where(sentence)} form a cycle")
            found.append(str(depth) if head == "0" else MISSING)
    return found
