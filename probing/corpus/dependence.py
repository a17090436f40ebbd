"""Finding the rows that depend on each other, where the user gave no groups.

Copies and near copies let a probe score by memory. So do neighbouring rows, if both their labels
and their inputs drift along the file. Both are found in a sketch of the inputs: a random projection
that keeps their distances.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from probing.core.examples import Floats, Ints, Labels, are_classes
from probing.core.streams import Stream
from probing.corpus.confounds import label_features
from probing.corpus.repeats import FEWEST_INPUTS, vector_identities

MOST_ROWS = 20_000  # of more distinct rows than this, only exact copies are found
FEWEST_RUNS = 10
_SKETCH = 256  # columns
_NEIGHBOURS = 32  # so a set of near copies has at most this many rows
_LEAST_JUMP = 1.25  # in distance, from a row's last near copy to its next neighbour
_CHANCE = 0.01  # that any of some rows that are spread smoothly shows such a jump
_LEAST_SHARE = 0.02  # of the rows; fewer near copies than this could not move a score
_SLOW = 3  # directions, which may drift while all others do not
_CLEARLY = 3.5  # standard errors
_FADED = 0.2  # of the resemblance of next neighbours, where that of further ones counts as gone
# A word, or a single character of a script without spaces, or any other sign.
_TOKEN = r"[\u0e00-\u0eff\u3040-\u9fff]|\w+|\S"


@dataclass(frozen=True, eq=False)
class Dependence:
    """Which rows belong together."""

    copies: Ints  # a number for each row, which copies and near copies share
    run: int  # how many neighbouring rows belong together; 0 if their order means nothing
    drifts: bool  # whether even the longest runs that we can afford still resemble the next
    by_label: bool = False  # whether there is such a likeness, but the order is a measurement's own

    @classmethod
    def of(cls, sketch: Any, labels: Labels, *, find_copies: bool = True) -> Self:
        copies = _copies(sketch, labels) if find_copies else np.arange(len(sketch))
        first = np.sort(np.unique(copies, return_index=True)[1])  # the order is that of originals
        reach = _reach(sketch[first[:MOST_ROWS]], labels[first[:MOST_ROWS]])
        if not are_classes(labels) and any(map(_is_sorted, labels.T)):
            return cls(copies, 0, False, reach > 0)  # any drift is then a function of the label
        longest = len(first) // FEWEST_RUNS
        return cls(copies, min(2 * reach, longest), 2 * reach > longest)

    @classmethod
    def of_items(cls, sketch: Any, contrasts: Any, item: Ints, same: Ints) -> Self:
        """Find which pairs, or questions with several answers, belong together.

        Args:
            sketch: of each item, and the same whichever of its texts is the good one.
            contrasts: of each item's good text with its others. Only their likeness can mislead.
            item: of each text.
            same: a number for each text, which equal texts share.
        """
        count, copies = len(sketch), _copies(sketch, np.zeros(len(sketch), np.int64))
        # A text of many items, such as one stock refusal, is how its side looks.
        rare = np.bincount(same)[same] <= count / FEWEST_RUNS
        # A graph of the items, their sets of copies, and the distinct texts.
        ends = (
            np.append(np.arange(count), item[rare]),
            np.append(copies, count + same[rare]) + count,
        )
        links = sparse.csr_array((np.ones(len(ends[0])), ends), (2 * count + len(same),) * 2)
        linked = sparse.csgraph.connected_components(links, directed=False)[1][:count]
        _, first, copies = np.unique(linked, return_index=True, return_inverse=True)
        originals = contrasts[np.sort(first)[:MOST_ROWS]]
        reach = _drift(originals - originals.mean(0), originals) if first[FEWEST_RUNS:].size else 0
        longest = len(first) // FEWEST_RUNS
        return cls(copies, min(2 * reach, longest), 2 * reach > longest)

    @property
    def groups(self) -> Ints:
        """A group for each row, rising along the file. Copies join the run of their first row."""
        _, first, copy = np.unique(self.copies, return_index=True, return_inverse=True)
        runs = len(first) // max(self.run, 1)
        return np.asarray(first.argsort().argsort()[copy] * runs // len(first))

    @property
    def facts(self) -> dict[str, float]:
        sizes = np.bincount(self.copies)
        found = {
            "copies": int(sizes[sizes > 1].sum()),
            "runs": self.run,
            "drifts": int(self.drifts),
            "by_label": int(self.by_label),
        }
        return {name: value for name, value in found.items() if value}


def sketch_vectors(tables: Iterable[Any]) -> Any:
    """Return a sketch of these tables [rows, width], standardised and set side by side."""
    generator, sketch = Stream.SKETCH.generator(), None
    for table in tables:
        sample = table[:: 1 + len(table) // 2000].astype(np.float32)
        mean, spread = sample.mean(0), sample.std(0)
        # A column that varies only by rounding would otherwise hide the copies.
        scale = 1 / np.where(spread > 1e-5 * np.abs(mean), spread, np.inf)
        directions = generator.standard_normal((len(mean), _SKETCH), np.float32) * scale[:, None]
        parts = np.array_split(table, 1 + table.size // 2**22)
        own = np.concatenate([(part - mean) @ directions for part in parts])
        sketch = own if sketch is None else sketch + own
    return sketch


def sketch_texts(texts: Sequence[str]) -> Any:
    """Return a sketch of the texts' words, weighted by TF-IDF so that a template counts little."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    words = HashingVectorizer(
        token_pattern=_TOKEN, n_features=2**15, alternate_sign=False, norm=None
    )
    weights = TfidfTransformer(sublinear_tf=True).fit_transform(words.transform(texts))
    directions = Stream.SKETCH.generator().standard_normal((2**15, _SKETCH), np.float32)
    return np.asarray(weights.astype(np.float32) @ directions)


def _copies(sketch: Any, labels: Labels) -> Ints:
    """Number the rows, such that copies and near copies share a number."""
    alone, same = np.arange(len(sketch)), vector_identities(sketch)
    _, first, same = np.unique(same, return_index=True, return_inverse=True)
    if len(first) < FEWEST_INPUTS:
        return alone
    near = _near_copies(sketch[first])[same] if len(first) <= MOST_ROWS else same
    if near.max() > (1 - _LEAST_SHARE) * len(first) - 2:
        near = same
    # A set that holds most of a class is how that class looks, and one that holds a tenth of all
    # rows is no set of copies either.
    too_large = np.bincount(near)[near] > len(near) / FEWEST_RUNS
    if are_classes(labels):
        pair = np.unique(near * len(near) + labels, return_inverse=True)[1]
        most_of_class = np.bincount(pair)[pair] > np.maximum(np.bincount(labels)[labels] / 2, 1)
        too_large |= np.isin(near, near[most_of_class])
    return np.asarray(np.unique(np.where(too_large, -1 - alone, near), return_inverse=True)[1])


def _near_copies(points: Any) -> Ints:
    """Number distinct points, joining those that lie far nearer to each other than to the rest.

    Among points spread smoothly in m dimensions, the (j + 1)th neighbour is over R times as far as
    the jth with probability R^(-jm). The next few neighbours tell m (Levina and Bickel 2004).
    """
    count, squares = min(_NEIGHBOURS, len(points) // 4), np.square(points).sum(1)
    neighbours, logs = [], []
    for part in np.array_split(np.arange(len(points)), 1 + len(points) ** 2 // 2**21):
        distances = squares[part, None] + squares - 2 * points[part] @ points.T
        distances[np.arange(len(part)), part] = np.inf
        nearest = distances.argpartition(count)[:, : count + 1]
        own = np.take_along_axis(distances, nearest, 1)
        neighbours.append(np.take_along_axis(nearest, own.argsort(1), 1)[:, :-1])
        logs.append(np.log(np.sort(own, 1).clip(min=1e-6 * squares.mean())) / 2)
    jumps, places = np.diff(np.concatenate(logs)), np.arange(1, count + 1)
    usual = np.median(jumps * places, 0) / np.log(2)  # 1 / m, as each place tells it
    further = np.array([np.median(usual[at : at + 5]) for at in np.minimum(places, count - 3)])
    by_chance = further.clip(min=1e-3) * np.log(len(points) / _CHANCE) / places
    clear = jumps > np.maximum(by_chance, np.log(_LEAST_JUMP))
    close = places <= np.where(clear.any(1), clear.argmax(1) + 1, 0)[:, None]
    pairs = close.nonzero()[0], np.concatenate(neighbours)[close]
    links = sparse.csr_array((np.ones(close.sum()), pairs), (len(points), len(points)))
    return np.asarray(sparse.csgraph.connected_components(links * links.T, directed=False)[1])


def _reach(sketch: Any, labels: Labels) -> int:
    """Return how many rows apart two rows must be to be unrelated, or 0 if neighbours are.

    Neighbours mislead only if their labels go together, and their inputs do too beyond what those
    labels explain. So a file that is merely sorted by label has no reach.
    """
    known = label_features(labels)
    known = known - known.mean(0)
    if _resemblance(known, 1)[1] < 2:
        return 0
    rest = sketch - sketch.mean(0)
    return _drift(rest - known @ np.linalg.lstsq(known, rest, rcond=1e-8)[0], sketch)


def _drift(rest: Floats, sketch: Any) -> int:
    """Return the reach of the part of a sketch that the labels leave unexplained."""
    if np.square(rest).sum() < 1e-8 * np.square(sketch).sum():
        return 0
    # At one length, so that a few rows at which those features fit badly cannot decide.
    rest /= np.linalg.norm(rest, axis=1, keepdims=True).clip(min=1e-30)
    return max(_fading(rest), _fading(_slowest(rest)))


def _is_sorted(values: Floats) -> bool:
    """Return whether a measurement, with more values than classes have, only rises or falls."""
    steps = np.sign(np.diff(values))
    return bool(np.ptp(steps) < 2 and np.count_nonzero(steps) >= FEWEST_INPUTS)


def _slowest(rows: Floats) -> Floats:
    """Project each half of the rows on the few directions that change slowest in the other half."""
    halves, found = np.array_split(rows, 2), []
    for own, other in halves, halves[::-1]:
        lagged = sum(other[lag:].T @ other[:-lag] for lag in range(1, 5))
        found.append(own @ np.linalg.eigh(lagged + np.transpose(lagged))[1][:, -_SLOW:])
    return np.concatenate(found)


def _fading(rest: Floats) -> int:
    """Return the lag at which the rows' resemblance has faded, or 0 if none is clear."""
    nearest, clearness = _resemblance(rest, 1)
    if clearness < _CLEARLY:
        return 0
    lag = 2
    while lag < len(rest) / 2 and _resemblance(rest, lag)[0] > _FADED * nearest:
        lag += 1 + lag // 8
    return max(lag, 4)


def _resemblance(rows: Floats, lag: int) -> tuple[float, float]:
    """Return the mean inner product of rows that lie `lag` apart, and that in standard errors."""
    products = np.einsum("ij,ij->i", rows[lag:], rows[:-lag])
    return float(products.mean()), float(products.sum() / (np.linalg.norm(products) or 1))
