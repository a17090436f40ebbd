"""How often each verdict is given where it is false, and where it is true.

For "decodable", a true world's power stands beside that of a simple test that knows the groups.
With --models, real models are erased, steered and interchanged instead.
"""

import argparse
import json
import logging
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import model_worlds
import numpy as np
import pandas as pd
import worlds
from scipy import stats
from sklearn.metrics import log_loss, r2_score, roc_auc_score

import probing
from probing.engine import rivals

NEW_ROWS = 10_000  # on which a probe's true scores are taken


class Case(NamedTuple):
    """A world, what is said of it, and whether that is true there."""

    name: str
    world: Callable[..., worlds.World]
    said: Callable[[Any], bool]
    true: bool
    compared: bool = False  # with the simple test
    covered: bool = False  # whether the world can give new rows, to check the intervals
    by_means: bool = False  # the simple test reads the groups' means, though labels vary within


def decodable(scan: Any) -> bool:
    return bool(scan.decodable)


def absent(scan: Any) -> bool:
    return bool(scan.verdict == "absent")


def tiny(scan: Any) -> bool:
    return "tiny" in str(scan)


def adds(scan: Any) -> bool:
    return bool(scan.beyond.adds.any())


def explained(scan: Any) -> bool:
    return "alone may explain" in str(scan)


def clearly_worse(scan: Any) -> bool:
    return bool(scan.layers.clearly_worse.any())


def transfers(*verdicts: str) -> Callable[[Any], bool]:
    return lambda scan: bool(scan.transfer.verdict.isin(verdicts).any())


def both_ways(name: str, world: Any, size: float, **checks: bool) -> list[Case]:
    return [
        Case(f"decodable: {name}", partial(world, size=0), decodable, False),
        Case(f"decodable: {name}", partial(world, size=size), decodable, True, **checks),
    ]


_SIMPLE = {"compared": True}
_FULL = {"compared": True, "covered": True}
CASES = [
    *both_ways("two classes", worlds.two_classes, 0.8, **_FULL),
    *both_ways("100 rows, 40 columns", worlds.few_rows, 1.5, **_FULL),
    *both_ways("400 rows, 120 columns", worlds.wide, 1.2, **_FULL),
    *both_ways("a class of 5%", worlds.rare_class, 1.5, **_FULL),
    *both_ways("eight classes", worlds.many_classes, 0.6, **_FULL),
    *both_ways("numbers", worlds.numbers, 0.4, **_FULL),
    *both_ways("heavy tails", worlds.heavy_tails, 0.9, **_FULL),
    *both_ways("unequal groups", worlds.unequal_groups, 1.3, **_FULL),
    *both_ways("sorted by label", worlds.sorted_by_label, 0.8, **_SIMPLE),
    *both_ways("one outlier", worlds.one_outlier, 0.4, **_SIMPLE),
    *both_ways("one of six layers", worlds.many_layers, 1.0, **_SIMPLE),
    *both_ways("ten groups", worlds.ten_groups, 2),
    *both_ways("groups of mixed labels", worlds.mixed_groups, 0.8, **_SIMPLE),
    *both_ways("only between groups", worlds.only_between_groups, 2.5, by_means=True, **_SIMPLE),
    *both_ways("copies", worlds.copies, 2, **_SIMPLE),
    *both_ways("near copies", partial(worlds.copies, jitter=0.3), 2, **_SIMPLE),
    *both_ways("copies across given splits", worlds.copies_across_splits, 4),
    *both_ways("drifting rows", worlds.ordered_rows, 4),
    *both_ways("documents in order", worlds.documents, 1.5, **_SIMPLE),
    *both_ways("given splits", worlds.given_splits, 1.1),
    *both_ways("real vectors", worlds.real_vectors, 1),
    *both_ways("several labels", worlds.several_labels, 1.2),
    *both_ways("an MLP, given splits", partial(worlds.by_an_mlp, splits=True), 1.5),
    *both_ways("an MLP, three folds", partial(worlds.by_an_mlp, splits=False), 1.5),
    Case(
        "decodable: random walks",
        partial(worlds.ordered_rows, size=0, memory=0.99),
        decodable,
        False,
    ),
    Case(
        "decodable: 12 groups, each its own way",
        partial(worlds.own_directions, count=12),
        decodable,
        False,
    ),
    Case(
        "decodable: 5 groups, each its own way",
        partial(worlds.own_directions, count=5),
        decodable,
        False,
    ),
    # Means that lie 0.42 apart hold 0.022 nats, and 0.15 apart 0.003.
    Case("absent", partial(worlds.two_classes, size=0.42, rows=600), absent, False),
    Case("absent", partial(worlds.two_classes, size=0, rows=1500), absent, True),
    Case("tiny", partial(worlds.two_classes, size=0.42, rows=4000, width=4), tiny, False),
    Case("tiny", partial(worlds.two_classes, size=0.15, rows=4000, width=4), tiny, True),
    Case("clearly worse: any of six layers", worlds.equal_layers, clearly_worse, False),
    Case(
        "clearly worse: any of six layers",
        partial(worlds.many_layers, size=2.5),
        clearly_worse,
        True,
    ),
    *(
        Case(
            f"adds: beyond a {kind}",
            partial(worlds.confounded, size=size, kind=kind),
            adds,
            size > 0,
        )
        for kind in ("number", "class")
        for size in (0, 1.5)
    ),
    Case("may explain", partial(worlds.confounded, size=2, kind="number"), explained, False),
    Case("may explain", partial(worlds.confounded, size=0, kind="number"), explained, True),
    Case(
        "holds, shifted or inverts",
        partial(worlds.elsewhere, sign=0),
        transfers("holds", "shifted", "inverts"),
        False,
    ),
    Case("holds", partial(worlds.elsewhere, sign=1), transfers("holds"), True),
    Case("inverts", partial(worlds.elsewhere, sign=-1), transfers("inverts"), True),
    Case(
        "shifted or fails", partial(worlds.elsewhere, sign=1), transfers("shifted", "fails"), False
    ),
    Case("shifted", partial(worlds.elsewhere, sign=1, offset=2), transfers("shifted"), True),
    *(
        Case(
            "shifted, with a rare class",
            partial(worlds.elsewhere, sign=1, offset=offset, rare=True),
            transfers("shifted"),
            bool(offset),
        )
        for offset in (0, -2)
    ),
    Case("fails", partial(worlds.elsewhere, sign=0), transfers("fails"), True),
]

MAP_CASES = {
    f"map: {kind}, {name}": partial(worlds.many_sites, size=size, **options)
    for kind, size in (("heads", 4), ("neurons", 1))
    for name, options in {
        "correlated": {},
        "a label for each group": {"grouping": "between"},
        "pairs": {"grouping": "within"},
        "beyond a confound": {"confounded": True},
        "sparse, with a rare class": {"sparse": True},
    }.items()
}

# Each gives an intervention's result, for a model's name and a random generator.
MODEL_CASES: dict[str, tuple[Callable[..., Any], bool]] = {
    "used: a label for each word form": (model_worlds.labels_by_form, False),
    "used: a hyperplane in the middle": (partial(model_worlds.hyperplane, pooling="mean"), False),
    "used: a hyperplane at the last layer": (
        partial(model_worlds.hyperplane, pooling="mean", layer=6),
        False,
    ),
    "steers: coin flips": (model_worlds.coin_flips, False),
    "interchanged: a hyperplane": (model_worlds.swapped_hyperplane, False),
    "used: part of speech": (model_worlds.part_of_speech, True),
    "interchanged: number": (model_worlds.swapped_number, True),
}


def simple_test(world: worlds.World, groups: Any, by_means: bool = False) -> bool:
    """Wilks's test, which for two classes is Hotelling's. Numbers go by rank.

    It reads the groups' means or, if labels vary within groups, the deviations from those. Several
    layers are corrected for by Bonferroni.
    """
    labels, layers = world["labels"], np.array(world["inputs"], ndmin=3)
    columns = (
        np.eye(labels.max() + 1)[labels, 1:] if labels.dtype == int else stats.rankdata(labels)
    )
    found = []
    for layer in layers:
        table = pd.DataFrame(np.column_stack([layer, columns]))
        by_group = table.groupby(np.arange(len(table)) if groups is None else groups)
        within = table - by_group.transform("mean")
        varies = not by_means and within.iloc[:, -1].abs().max() > 1e-9
        table = (within if varies else by_group.mean() - by_group.mean().mean()).to_numpy()
        freedom = len(table) - (by_group.ngroups if varies else 1)
        x, y = (np.linalg.qr(part)[0] for part in np.split(table, [layer.shape[1]], axis=1))
        wilks = np.log1p(-(np.linalg.svd(x.T @ y)[1] ** 2)).sum()
        statistic = -(freedom - (x.shape[1] + y.shape[1] + 1) / 2) * wilks  # Bartlett's
        found.append(stats.chi2.sf(statistic, x.shape[1] * y.shape[1]))
    return bool(min(found) * len(found) <= 0.05)


def true_scores(scan: Any, old: worlds.World, new: worlds.World) -> dict[str, float]:
    """Return the scores of the scan's own probe on very many new rows."""
    probe, labels = scan.best.probe, new["labels"]
    if labels.dtype != int:
        return {"r2": r2_score(labels, probe.predict(new["inputs"]))}
    chances, prior = probe.predict_proba(new["inputs"]), np.bincount(old["labels"])
    information = -np.log(prior / prior.sum())[labels].mean() - log_loss(labels, chances)
    ranked = chances[:, 1] if len(prior) == 2 else chances
    auroc = roc_auc_score(labels, ranked, multi_class="ovr")
    return {"information": information, "auroc": auroc, "acc": np.mean(chances.argmax(1) == labels)}


def measure(case: Case, draws: int) -> dict[str, float]:
    """Return the share of draws in which it is said, and in which each interval holds the truth."""
    found = defaultdict(list)
    for seed in range(draws):
        world = case.world(np.random.default_rng([25, seed]))
        groups = world.pop("hidden", world.get("groups"))
        scan = probing.scan(**world, seed=seed, steering_controls=0)
        found["said"].append(case.said(scan))
        if case.compared:
            found["simple test"].append(simple_test(world, groups, case.by_means))
        if case.covered:
            new = case.world(np.random.default_rng([26, seed]), rows=NEW_ROWS)
            for name, value in true_scores(scan, world, new).items():
                found[name].append(scan.best.test[name].low <= value <= scan.best.test[name].high)
    return {name: float(np.mean(each)) for name, each in found.items()}


def measure_map(world: Callable[..., worlds.World], draws: int) -> dict[str, float]:
    """Return the share of null maps with any finding, and of planted sites that come first."""
    found = defaultdict(list)
    for seed, signal in product(range(draws), (0, 1.5)):
        if not signal or seed < draws // 4:
            given = world(np.random.default_rng([28, seed]), signal=signal)
            sites = probing.locate(**given, C=1, seed=seed, steering_controls=0).sites
            is_planted = sites.iloc[0, :2].tolist() == [1, 2]
            said = sites.significant.any() and (is_planted or not signal)
            found["planted" if signal else "null"].append(said)
    return {name: float(np.mean(each)) for name, each in found.items()}


def measure_model(world: Callable[..., Any], model: str, draws: int) -> dict[str, float]:
    """Return the share of draws with the verdict, and with p <= 0.05, which is one part of it."""
    found = defaultdict(list)
    for seed in range(draws):
        result = world(model, np.random.default_rng([27, seed]))
        steered = isinstance(result, probing.DoseResponse)
        p_value = result.p_value if steered else result.layers.p_value.min()
        found["said"].append(bool(result.steers if steered else result.used))
        found["p <= 0.05"].append(p_value <= 0.05)
        found["mean p"].append(p_value)
        print(f"{model}, draw {seed}: p = {p_value:.2f}, said {found['said'][-1]}", file=sys.stderr)
    return {name: float(np.mean(each)) for name, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the cases' names")
    parser.add_argument("--models", nargs="+", choices=model_worlds.LAYERS)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rivals.SHUFFLED_RUNS = 1  # that baseline takes a third of the time, and no verdict reads it
    for model, (name, (world, true)) in product(arguments.models or (), MODEL_CASES.items()):
        if any(part in name for part in arguments.only):
            shares = measure_model(world, model, arguments.draws)
            print(json.dumps({"case": name, "model": model, "true": true} | shares), flush=True)
    wanted = (case for case in CASES if any(part in case.name for part in arguments.only))
    for case in () if arguments.models else wanted:
        shares = measure(case, arguments.draws)
        print(json.dumps({"case": case.name, "true": case.true} | shares), flush=True)
    for name, world in () if arguments.models else MAP_CASES.items():
        if any(part in name for part in arguments.only):
            print(json.dumps({"case": name} | measure_map(world, arguments.draws)), flush=True)


if __name__ == "__main__":
    main()
