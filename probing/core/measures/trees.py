"""Scores of predicted trees, as Hewitt and Manning (2019) define them."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from probing.core.examples import Floats, Ints
from probing.core.measures.measure import Computed, Measure, by_block, jackknife
from probing.core.objectives import Predictions
from probing.core.objectives.trees import PUNCTUATION, Tree, TreeDepth, TreeDistance, sentences_of
from probing.core.records import Parse

SHORTEST, LONGEST = 5, 50  # words, of the sentences whose correlations count
DRAWN, DRAWN_WORDS = 3, range(8, 15)

Edges = tuple[tuple[int, int], ...]


def spanning_tree(distances: Floats, words: Ints) -> Edges:
    """Return the words' minimum spanning tree, by Kruskal's method. Earlier pairs win ties."""
    firsts, seconds = (words[side] for side in np.triu_indices(len(words), 1))
    order = distances[firsts, seconds].argsort(kind="stable")
    parts, edges = {word: {word} for word in words.tolist()}, []
    for first, second in zip(firsts[order].tolist(), seconds[order].tolist(), strict=True):
        if parts[first] is not parts[second]:
            parts[first] |= parts[second]
            parts |= dict.fromkeys(parts[second], parts[first])
            edges.append((first, second))
            if len(edges) == len(words) - 1:
                break
    return tuple(sorted(edges))


def _trees(scored: Predictions) -> Iterator[tuple[Ints, Edges, Edges]]:
    """Yield each sentence's words, and its gold and predicted tree without punctuation."""
    for some in TreeDistance().readings(scored):
        for words, gold, predicted in zip(*some, strict=True):
            kept = np.flatnonzero(scored.labels[words, PUNCTUATION] == 0)
            edges = spanning_tree(predicted, kept)
            if scored.neighbours_only:
                edges = tuple((left, right) for left, right in edges if right == left + 1)
            yield words, spanning_tree(gold, kept), edges


def uuas(scored: Predictions, blocks: Ints) -> Computed | None:
    counts = np.zeros((2, len(blocks), 1))  # at each sentence's first word
    for words, gold, predicted in _trees(scored):
        counts[:, words[0], 0] = len({*gold} & {*predicted}), len(gold)
    sums = (by_block(each, blocks) for each in counts)
    return jackknife(np.divide, *sums, support=int(np.count_nonzero(counts[1])))


def root_accuracy(scored: Predictions, blocks: Ints) -> Computed | None:
    """Return the share of sentences whose shallowest word, punctuation aside, is the root."""
    counts = np.zeros((2, len(blocks), 1))
    for words, gold, predicted in TreeDepth().readings(scored):
        marks = scored.labels[words, PUNCTUATION] == 1
        guesses = np.where(marks, np.inf, predicted[..., 0]).argmin(1)
        counts[0, words[:, 0], 0], counts[1, words[:, 0]] = guesses == gold[..., 0].argmin(1), 1
    sums = (by_block(each, blocks) for each in counts)
    return jackknife(np.divide, *sums, support=int(counts[1].sum()))


def mean_spearman(tree: Tree, scored: Predictions, blocks: Ints) -> Computed | None:
    """Return Spearman's rho of distances or depths, averaged by length and then over lengths."""
    from scipy import stats

    totals, counts = np.zeros((2, blocks.max() + 1, LONGEST + 1))
    for words, *values in tree.readings(scored):
        if SHORTEST <= (length := words.shape[1]) <= LONGEST:
            a, b = (stats.rankdata(each, axis=1) - (length + 1) / 2 for each in values)
            # Ranks that are all tied correlate with nothing. Others' squares sum to 1 or more.
            rhos = (a * b).sum(1) / np.sqrt(np.maximum((a * a).sum(1) * (b * b).sum(1), 1))
            np.add.at(totals[:, length], blocks[words[:, 0]], rhos.mean(1))
            np.add.at(counts[:, length], blocks[words[:, 0]], 1)
    return jackknife(np.divide, totals, counts, support=int(counts.sum()))


def parses(scored: Predictions, spellings: Sequence[str]) -> tuple[Parse, ...]:
    """Return the parses to draw: the first that fit on a line, however well they went."""
    sentences = [range(own.start, own.stop) for own in sentences_of(scored.labels)]
    sentences.sort(key=lambda own: (len(own) not in DRAWN_WORDS, len(own) < 3))
    return tuple(
        Parse(tuple(spellings[at] for at in own), gold, predicted)
        for own in sentences[:DRAWN]
        if len(own) <= DRAWN_WORDS[-1]
        for _, gold, predicted in _trees(Predictions(scored.outputs[own], scored.labels[own]))
    )


MEASURES = (
    Measure("uuas", "UUAS", "", 0, 1, objective="tree_distance", compute=uuas),
    Measure(
        "dspr", "DSpr", "", -1, 1,
        objective="tree_distance", compute=partial(mean_spearman, TreeDistance()),
    ),
    Measure("root_acc", "root accuracy", "", 0, 1, objective="tree_depth", compute=root_accuracy),
    Measure(
        "nspr", "NSpr", "", -1, 1,
        objective="tree_depth", compute=partial(mean_spearman, TreeDepth()),
    ),
)  # fmt: skip
