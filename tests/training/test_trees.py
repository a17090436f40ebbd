"""Structural probes, against SciPy's graph routines and plain loops."""

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.sparse import csgraph

from probing.core.examples import Examples
from probing.core.measures import MEASURES
from probing.core.objectives import OBJECTIVES, Predictions
from probing.core.permutation import Shuffling, p_value, prediction_evidence
from probing.core.spec import SPLITS, Data, Optimizer, Probe, Representation
from probing.engine.grid import Grid
from probing.findings import analyse
from probing.training.options import TrainerOptions
from probing.training.run import BankRun
from probing.training.workload import Workload

LONGEST = 12
DISTANCE, DEPTH = OBJECTIVES["tree_distance"], OBJECTIVES["tree_depth"]


def random_trees(count, seed=0):
    """Each sentence's labels. Only leaves are punctuation, so that no gold edge is in doubt."""
    random, found = np.random.default_rng(seed), []
    for length in random.integers(1, LONGEST + 1, count):
        order, heads = random.permutation(length), np.arange(length)
        for at in range(1, length):
            heads[order[at]] = order[random.integers(at)]
        marks = ~np.isin(np.arange(length), heads) & (random.random(length) < 0.3)
        found.append(np.column_stack([np.arange(length), heads, marks]))
    return found


def gold_distances(tree):
    edges = np.zeros((len(tree), len(tree)))
    edges[tree[:, 0], tree[:, 1]] = 1
    return csgraph.shortest_path(edges, directed=False)


def gold_depths(tree):
    return gold_distances(tree)[(tree[:, 0] == tree[:, 1]).argmax()]


def squared_distances(points):
    return ((points[:, None] - points) ** 2).sum(2)


@pytest.fixture(scope="module")
def case():
    trees, random = random_trees(80), np.random.default_rng(1)
    points = [random.standard_normal((len(tree), 3)) for tree in trees]
    blocks = np.repeat(np.arange(80) // 10, [*map(len, trees)])
    return trees, points, Predictions(np.concatenate(points), np.concatenate(trees)), blocks


def plain_uuas(trees, points):
    right = edges = 0
    for tree, own in zip(trees, points, strict=True):
        kept = np.flatnonzero(tree[:, 2] == 0)
        found = csgraph.minimum_spanning_tree(squared_distances(own[kept])).nonzero()
        right += sum(gold_distances(tree)[kept[a], kept[b]] == 1 for a, b in np.transpose(found))
        edges += len(kept) - 1
    return right / edges


def test_uuas_and_its_jackknife_are_those_of_scipys_spanning_trees(case):
    trees, points, scored, blocks = case
    found = MEASURES["uuas"].compute(scored, blocks)
    assert found.value == pytest.approx(plain_uuas(trees, points))
    assert found.left_out[0] == pytest.approx(plain_uuas(trees[10:], points[10:]))


def test_correlations_are_averaged_within_each_length_from_five(case):
    trees, points, scored, blocks = case
    by_length = {"dspr": {}, "nspr": {}}
    for tree, own in ((t, p) for t, p in zip(trees, points, strict=True) if len(t) >= 5):
        rows = zip(gold_distances(tree), squared_distances(own), strict=True)
        by_length["dspr"].setdefault(len(tree), []).extend(stats.spearmanr(*r)[0] for r in rows)
        depths = stats.spearmanr(gold_depths(tree), (own**2).sum(1))[0]
        by_length["nspr"].setdefault(len(tree), []).append(depths)
    for name, rhos in by_length.items():
        expected = np.mean([np.mean(own) for own in rhos.values()])
        assert MEASURES[name].compute(scored, blocks).value == pytest.approx(expected)


def test_the_root_is_the_shallowest_word_that_is_no_punctuation(case):
    trees, points, scored, blocks = case
    right = [
        gold_depths(tree)[((own**2).sum(1) + 1e9 * tree[:, 2]).argmin()] == 0
        for tree, own in zip(trees, points, strict=True)
    ]
    assert MEASURES["root_acc"].compute(scored, blocks).value == pytest.approx(np.mean(right))


def test_the_losses_are_hewitt_and_mannings(case):
    trees, points, scored, _ = case
    pairs = list(zip(trees, points, strict=True))
    errors = [abs(squared_distances(own) - gold_distances(tree)) for tree, own in pairs]
    depths = [abs((own**2).sum(1) - gold_depths(tree)) for tree, own in pairs]
    tensors = torch.tensor(scored.outputs), torch.tensor(scored.labels)
    for objective, own in (DISTANCE, errors), (DEPTH, depths):
        expected = np.mean([each.mean() for each in own])
        assert objective.training_loss(*tensors).item() == pytest.approx(expected)

    by_word = np.concatenate([own.sum(1) / (len(own) - 1) for own in errors if len(own) > 1])
    losses = DISTANCE.losses(scored, scored)
    assert losses[losses != 0] == pytest.approx(-stats.laplace.logpdf(by_word, 0, by_word.mean()))


@pytest.mark.parametrize("objective", [DISTANCE, DEPTH])
def test_the_permutation_test_finds_a_faint_tree_and_none_in_noise(objective):
    trees = random_trees(40)
    groups = np.repeat(np.arange(len(trees)), [*map(len, trees)])
    # With an axis for each word's edge, squared distances and lengths are those of the tree.
    paths = [gold_distances(t) == gold_depths(t)[:, None] - gold_depths(t) for t in trees]
    exact = np.concatenate([own @ np.eye(len(own), LONGEST) for own in paths])

    def found(signal, seed):
        points = signal * exact + np.random.default_rng(seed).standard_normal(exact.shape)
        plan = Shuffling(np.arange(len(groups)), groups, 199, seed)
        evidence = prediction_evidence(objective, Predictions(points, np.concatenate(trees)), plan)
        return p_value([evidence]) <= 0.05

    assert sum(found(0, seed) for seed in range(100)) <= stats.binom.ppf(0.99, 100, 0.05)
    assert sum(found(1.5, seed) for seed in range(20)) >= 18


@pytest.mark.parametrize("objective", [DISTANCE, DEPTH])
def test_no_constant_beats_the_prior(case, objective):
    labels = case[2].labels
    prior = objective.prior(labels, 1)
    best = objective.prior_losses(prior, labels, labels).sum()
    for other in np.arange(0, 6, 0.25):
        assert objective.prior_losses(np.array([other]), labels, labels).sum() >= best - 1e-6


def workload_of(trees):
    """Vectors that hold each tree exactly, on random axes, beside noise."""
    random, vectors = np.random.default_rng(2), []
    for tree in trees:
        depths, distances = gold_depths(tree), gold_distances(tree)
        above = (distances == depths[:, None] - depths) & (depths > 0)
        vectors.append(above @ np.eye(LONGEST)[random.permutation(LONGEST)[: len(tree)]])
    signal = np.concatenate(vectors)
    table = np.hstack([signal, random.standard_normal(signal.shape)]).astype(np.float32)
    sentences = np.repeat(np.arange(len(trees)), [*map(len, trees)])
    ends = sentences.searchsorted([0, 200, 250, 300]).tolist()
    examples = Examples(
        ("tree",), np.concatenate(trees), np.arange(len(table))[:, None], sentences,
        {split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
        random.integers(30, size=len(table)), dict.fromkeys(SPLITS, 0),
    )  # fmt: skip
    return Workload(examples, {Representation("exact", "", 2 * LONGEST): table})


def test_a_control_task_is_a_tree_that_follows_from_the_draws():
    examples = workload_of(trees := random_trees(300)).examples
    heights = np.random.default_rng(0).integers(8, size=len(examples.labels))
    labels = DISTANCE.from_draw(heights, examples)
    ends = np.cumsum([*map(len, trees)])[:-1]
    for tree, own in zip(np.split(labels, ends), np.split(heights, ends), strict=True):
        assert np.isfinite(gold_distances(tree)).all()
        assert gold_depths(tree).argmin() == own.argmax()
        assert (own[tree[:, 1]] >= own).all()


@pytest.mark.parametrize(
    ("target", "score"), [("tree_distance", "uuas"), ("tree_depth", "root_acc")]
)
def test_the_probe_finds_a_tree_that_is_there_and_none_in_random_vectors(target, score):
    trees = random_trees(300)
    workload = workload_of(trees)
    for table in workload.vectors.values():
        table[:, :LONGEST] *= 1e-3  # the columns that hold the tree are far smaller than the noise
    probes, rate = [Probe(0, solver="structural", rank=16)], [Optimizer(0.02)]
    grid = Grid(probes, controls=["type"], optimizers=rate, max_steps=[200], batch_size=20)
    fits = grid.fits(Data("x", "ud", target, "", objective=target), list(workload.vectors))
    trained = BankRun(fits, workload, TrainerOptions(), keep_weights=True).train()
    analysis = analyse(each.result for each in trained)
    found = analysis.fits.set_index("task")
    assert found[f"test_{score}"].probing > 0.99
    assert found[f"test_{score}"].control_function < 0.6
    assert found.test_information.control_function < 0.05 < 1 < found.test_information.probing
    assert analysis.standings[0].baselines["chain of neighbours"] < 0.6
    assert trained[0].result.curve[0][0] == 10  # an epoch is 200 sentences in batches of 20

    last = next(iter(workload.vectors.values()))[-len(trees[-1]) :]
    gold = gold_distances if target == "tree_distance" else gold_depths
    assert trained[0].probe().predict(last) == pytest.approx(gold(trees[-1]), abs=0.3)
