"""Rows whose texts have spans: from a caller's values, and kept together by their text."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from probing.corpus.cells import Column, cells, complete, is_missing
from probing.corpus.repeats import identities
from probing.corpus.spans import by_marks, by_offsets, marks_in
from probing.errors import InputError


def with_spans(
    texts: Sequence[Any], spans: Any, error: Callable[[int, str], InputError] | None = None
) -> list[Any]:
    """Attach spans to texts, from each row's offsets or from named marks. Empty rows stay."""
    error = error or (lambda row, cause: InputError(f"spans, row {row}: {cause}"))
    marks = marks_in(spans)
    if not marks:
        spans = spans.reshape(len(spans), -1) if getattr(spans, "ndim", 1) > 2 else spans
        spans = cells("spans", spans, len(texts), wide=True)
    found, counts = list(texts), set()
    for row, text in enumerate(texts):
        if is_missing(text) or text == "":
            continue
        try:
            if type(text) is not str and not isinstance(text, np.str_):
                raise InputError(f"spans lie in plain texts, not in {text!r:.60}")
            found[row] = by_marks(text, marks) if marks else by_offsets(text, spans[row])
            counts.add(len(found[row].spans))
            if len(counts) > 1:
                raise InputError("some rows have one span and some have two")
        except InputError as fault:
            raise error(row, str(fault)) from None
    return found


def text_groups(texts: Sequence[Any], groups: Column | None, splits: Sequence[Any] | None) -> Any:
    """Return groups that keep together the rows of one text, unless given `splits` divide it."""
    parts = [None] * len(texts) if splits is None else splits
    own = [getattr(text, "text", row) for row, text in enumerate(texts)]
    same = identities(zip(own, map(str, parts), strict=True))
    if groups is None:
        return same
    names = complete("groups", cells("groups", groups, len(texts)))
    size, other = len(texts), identities(names)
    links = sparse.coo_array((np.ones(size), (same, other + size)), (2 * size, 2 * size))
    joined = sparse.csgraph.connected_components(links, directed=False)[1][same].tolist()
    first: dict[int, Any] = {}  # so that errors name a group of the user's
    return [first.setdefault(at, name) for at, name in zip(joined, names, strict=True)]
