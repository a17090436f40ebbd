"""Time the logistic path and `scan` beside scikit-learn, in CPU seconds of one thread."""

import argparse
import threading
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
import statements
import torch
from figures import show
from scipy import special
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GroupKFold, PredefinedSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from worlds import power_law

import probing
from probing.core.solvers import C_PATH
from probing.engine import execute
from probing.engine.estimate import training_seconds
from probing.training.inputs import Gathered
from probing.training.solvers import logistic
from probing.training.solvers.linear import Problem

LAYER, FOLDS, SHUFFLES = 15, 5, 20
STRENGTHS = np.logspace(-4, 2, 7).tolist()
ENGLISH = 204_585, 25_148, 768, 17  # training words, dev words, width, classes
Figures = dict[str, float]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.thread_time()
    result = work()
    return time.thread_time() - start, result


def our_paths(vectors: np.ndarray, label_sets: np.ndarray, folds: list, strengths: list) -> list:
    """For each fold, weights [L, S, K, width + 1]. It scores the held-out rows, as they do."""
    table = Gathered([torch.from_numpy(vectors)], torch.arange(len(vectors))[:, None])
    found, classes = [], int(label_sets.max()) + 1
    for train, test in folds:
        targets = torch.from_numpy(label_sets[:, train])
        with torch.inference_mode():
            weights, biases, _ = logistic.solve(
                Problem(table, torch.from_numpy(train), targets, classes, strengths)
            )
            logits = weights @ table[torch.from_numpy(test)].T + biases[..., None]
            logits.log_softmax(2).take_along_dim(
                torch.from_numpy(label_sets[:, None, None, test]), 2
            ).mean(3)
        paths = torch.cat([weights, biases[..., None]], 3).numpy()
        found.append(paths[:, :, 1:] - paths[:, :, :1] if classes == 2 else paths)
    return found


def their_paths(vectors: np.ndarray, labels: np.ndarray, folds: Any, strengths: list) -> Any:
    options = {
        "scoring": "neg_log_loss",
        "refit": False,
        "l1_ratios": (0,),
        "use_legacy_attributes": False,
    }
    return LogisticRegressionCV(Cs=strengths, cv=folds, **options).fit(vectors, labels)


def objective(
    weights: np.ndarray, vectors: np.ndarray, labels: np.ndarray, strength: float
) -> float:
    """Per row, for weights [K, width + 1]; K is 1 for two classes."""
    weights, total = weights.astype(np.float64), 0.0
    for start in range(0, len(vectors), 8192):
        logits = vectors[start : start + 8192] @ weights[:, :-1].T + weights[:, -1]
        logits = np.hstack([0 * logits, logits]) if len(weights) == 1 else logits
        total -= np.take_along_axis(
            special.log_softmax(logits, 1), labels[start : start + 8192, None], 1
        ).sum()
    return (total + (weights[:, :-1] ** 2).sum() / 2 / strength) / len(labels)


def excess(
    ours: list,
    theirs: list,
    vectors: np.ndarray,
    label_sets: np.ndarray,
    folds: list,
    strengths: list,
) -> float:
    """The most by which our objective is above scikit-learn's, over label sets, folds and C."""
    gaps = []
    for fold, (train, _) in enumerate(folds):
        rows = vectors[train]
        for at, model in enumerate(theirs):
            paths = zip(ours[fold][at], model.coefs_paths_[fold, 0], strengths, strict=True)
            value = partial(objective, vectors=rows, labels=label_sets[at, train])
            gaps += [value(a, strength=c) - value(b, strength=c) for a, b, c in paths]
    return float(max(gaps))


def small(vectors: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    vectors, random = StandardScaler().fit_transform(vectors), np.random.default_rng(0)
    label_sets = np.stack([labels, *(random.permutation(labels) for _ in range(SHUFFLES))])
    folds = list(GroupKFold(FOLDS).split(vectors, groups=groups))
    ways = {
        "one_label_set": partial(our_paths, vectors, label_sets[:1], folds, STRENGTHS),
        "21_label_sets": partial(our_paths, vectors, label_sets, folds, STRENGTHS),
        "sklearn_one_label_set": partial(their_paths, vectors, labels, folds, STRENGTHS),
    }
    # In turns, so that a slow spell of the machine hits every way alike.
    turns = [{name: timed(way) for name, way in ways.items()} for _ in range(5)]
    seconds = {name: float(np.median([turn[name][0] for turn in turns])) for name in ways}
    others = [timed(partial(their_paths, vectors, own, folds, STRENGTHS)) for own in label_sets[1:]]
    seconds["sklearn_21_label_sets"] = seconds["sklearn_one_label_set"] + sum(s for s, _ in others)
    theirs = [turns[0]["sklearn_one_label_set"][1], *(model for _, model in others)]
    return {
        **{f"seconds_{name}": value for name, value in seconds.items()},
        **{
            f"speedup_{name}": seconds[f"sklearn_{name}"] / seconds[name] for name in list(ways)[:2]
        },
        "objective_excess": excess(
            turns[0]["21_label_sets"][1], theirs, vectors, label_sets, folds, STRENGTHS
        ),
    }


def english_like() -> tuple[np.ndarray, np.ndarray]:
    """Correlated columns and classes of falling frequency, about 95% of them separable."""
    train, dev, width, classes = ENGLISH
    random, shares = np.random.default_rng(0), 1 / np.arange(2, classes + 2)
    labels = random.choice(classes, train + dev, p=shares / shares.sum())
    mixing = (
        np.linalg.qr(random.standard_normal((width, width)))[0]
        / np.sqrt(np.arange(1, width + 1))[:, None]
    )
    centres = 3.2 * random.standard_normal((classes, width)) / np.sqrt(width)
    vectors = np.empty((len(labels), width), np.float32)
    for start in range(0, len(labels), 8192):
        own = centres[labels[start : start + 8192]]
        vectors[start : start + 8192] = (own + random.standard_normal(own.shape)) @ mixing
    vectors /= vectors[:8192].std(0)
    return vectors, labels


def with_peak(work: Callable[[], Any]) -> tuple[int, Any]:
    """The most resident memory that the work adds, in bytes."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            seen.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    result = work()
    done.set()
    return max(seen) - seen[0], result


def large() -> dict[str, float]:
    vectors, labels = english_like()
    split = PredefinedSplit(np.repeat([-1, 0], ENGLISH[:2]))
    folds, label_sets = list(split.split()), labels[None]
    ours, (peak, paths) = timed(
        partial(with_peak, partial(our_paths, vectors, label_sets, folds, STRENGTHS))
    )
    theirs, model = timed(partial(their_paths, vectors, labels, split, STRENGTHS))
    return {
        "seconds_english_size": ours,
        "seconds_sklearn_english_size": theirs,
        "speedup_english_size": theirs / ours,
        "extra_tables_english_size": peak / vectors.nbytes,
        "objective_excess_english_size": excess(
            paths, [model], vectors, label_sets, folds, STRENGTHS
        ),
    }


def notebook_loop(vectors: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> None:
    """As `scan` validates: in each fold, C is tuned on the other folds and then refitted."""
    for train, test in PredefinedSplit(folds).split():
        scaler = StandardScaler().fit(vectors[train])
        rows = scaler.transform(vectors[train])
        scores = their_paths(rows, labels[train], PredefinedSplit(folds[train]), [*C_PATH]).scores_
        model = LogisticRegression(C=C_PATH[scores.mean((0, 1)).argmax()]).fit(rows, labels[train])
        model.predict_proba(scaler.transform(vectors[test]))


def scan(name: str, vectors: np.ndarray, labels: np.ndarray, groups: Any = None) -> Figures:
    """Time a scan of one layer, and compare its probe with a converged one of scikit-learn."""

    def answered() -> Any:
        result = probing.scan(vectors, labels, groups=groups)
        return result if str(result) else None

    turns = []  # so that a slow spell of the machine hits both alike
    for _ in range(5 if labels.max() == 1 else 1):  # scikit-learn takes minutes for many classes
        seconds, result = timed(answered)
        folds = result.predictions.fold.to_numpy()
        turns.append((seconds, timed(partial(notebook_loop, vectors, labels, folds))[0]))
    ours, theirs = np.median(turns, axis=0)
    rows, strength = StandardScaler().fit_transform(vectors.astype(float)), result.layers.C[0]
    exact = LogisticRegression(C=strength, solver="newton-cg", tol=1e-9).fit(rows, labels)
    gap = np.abs(exact.predict_proba(rows) - result.best.probe.predict_proba(vectors)).max()
    found = {"seconds": ours, "seconds_sklearn": theirs, "speedup": theirs / ours, "gap": gap}
    return {f"scan_{name}_{figure}": float(value) for figure, value in found.items()}


def wide_layer() -> Figures:
    """Set a scan of one layer of a large model against the decomposition that it must make."""
    vectors, labels = power_law(10_000, 4096)
    estimates = []

    def estimated(*work: Any) -> float:
        estimates.append(training_seconds(*work))
        return estimates[-1]

    with mock.patch.object(execute, "training_seconds", estimated):
        seconds, (peak, _) = timed(partial(with_peak, lambda: str(probing.scan(vectors, labels))))
    table = torch.from_numpy(vectors)
    limit, _ = timed(lambda: torch.linalg.eigh(table.T @ table))
    return {
        "wide_seconds": seconds,
        "wide_seconds_estimated": estimates[0],
        "wide_seconds_gram_and_eigh": limit,
        "wide_ratio": seconds / limit,
        "wide_extra_layers": peak / vectors.nbytes,
    }


def main() -> None:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["wide", "small", "scan", "large"]
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--table", type=Path, help="a CSV of texts, labels 0 and 1, and groups")
    parser.add_argument("--cache", type=Path, help="for the activations")
    arguments, figures = parser.parse_args(), {}
    real = partial(statements.load, arguments.table, arguments.cache, LAYER)
    torch.set_num_threads(1)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        str(probing.scan(*power_law(100, 8)))  # its imports are no part of any case
        if "wide" in arguments.only:
            figures |= wide_layer()
        if "small" in arguments.only:
            figures |= small(*real())
        if "scan" in arguments.only:
            figures |= scan("real", *real())
            figures |= scan("power_law", *power_law(2500, 1024))
            figures |= scan("20_classes", *power_law(2500, 1024, classes=20))
        if "large" in arguments.only:
            figures |= large()
    show(figures, as_json=arguments.json)


if __name__ == "__main__":
    main()
