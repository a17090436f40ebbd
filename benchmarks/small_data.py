"""`scan`'s test loss beside StandardScaler with LogisticRegressionCV, on the same few rows."""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statements
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import probing

SPLITS = 10


def losses(
    vectors: np.ndarray, labels: np.ndarray, rows: int, share: float, seed: int
) -> list[float]:
    """Ours and theirs. `share` is the second class's, in train and in test."""
    order = np.random.default_rng(seed).permutation(len(labels))
    first, second = (order[labels[order] == label] for label in (0, 1))
    second = second[: round(len(first) * share / (1 - share))]
    ends = round(rows * (1 - share)), round(rows * share)
    train = np.concatenate([first[: ends[0]], second[: ends[1]]])
    test = np.concatenate([first[ends[0] :], second[ends[1] :]])
    both, splits = np.concatenate([train, test]), ["train"] * len(train) + ["test"] * len(test)
    ours = probing.scan(vectors[both], labels[both], splits=splits, seed=seed)
    theirs = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
    chances = theirs.fit(vectors[train], labels[train]).predict_proba(vectors[test])
    return [ours.best.test["loss"].value, log_loss(labels[test], chances)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, help="a CSV of texts, labels 0 and 1, and groups")
    parser.add_argument("--cache", type=Path, help="for the activations")
    arguments, figures = parser.parse_args(), {}
    smol, labels, _ = statements.load(arguments.table, arguments.cache, 15)
    texts = (pd.read_csv(arguments.table) if arguments.table else statements.sums()).iloc[:, 0]
    gpt2 = probing.activations(texts, "openai-community/gpt2", -1, cache=arguments.cache)[-1]
    cases = {
        "140 rows": (smol, 140, 0.5),
        "1,000 rows": (smol, 1000, 0.5),
        "GPT-2, 140 rows": (gpt2, 140, 0.5),
        "GPT-2, 1,000 rows": (gpt2, 1000, 0.5),
        "95:5, 140 rows": (smol, 140, 0.05),
        "95:5, 500 rows": (smol, 500, 0.05),
    }
    for name, (vectors, rows, share) in cases.items():
        with warnings.catch_warnings(action="ignore"):
            found = [losses(vectors, labels, rows, share, seed) for seed in range(SPLITS)]
        figures[name] = dict(zip(("ours", "sklearn"), np.mean(found, axis=0).round(4), strict=True))
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
