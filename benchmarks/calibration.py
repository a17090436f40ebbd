"""How often noise is called decodable, and how often an interval holds the truth."""

import argparse
import json

import numpy as np
from sklearn.metrics import log_loss

import probing

SIZES = (100, 200, 500, 1000, 2000)
MLP = {"layers": [0, 1], "seeds": [1, 2], "max_steps": 600}


def labelled(random: np.random.Generator, rows: int, share: float) -> np.ndarray:
    return (random.permutation(rows) < share * rows).astype(int)


def noise(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Balanced or 95:5; with columns of size 1, or of sizes from 1 to 100 around large means."""
    random, rows = np.random.default_rng(seed), SIZES[seed // 4 % len(SIZES)]
    vectors = random.standard_normal((rows, 32))
    if seed // 2 % 2:
        vectors = (vectors + random.standard_normal(32)) * 10 ** random.uniform(0, 2, 32)
    return vectors, labelled(random, rows, (0.5, 0.05)[seed % 2])


def called_decodable(seed: int, **options: object) -> bool:
    result = probing.evaluate(*noise(seed), data_seed=seed, **options)
    return any(answer.decodable for answer in result.recommendations)


def covers(seed: int, **options: object) -> bool:
    """Whether the interval of `information` holds that very probe's value on 40,000 new rows."""
    random, rows = np.random.default_rng(seed), (500, 1000, 2000)[seed // 2 % 3]
    share, count = (0.5, 0.15)[seed % 2], rows + 40_000
    labels = (random.random(count) < share).astype(int)
    vectors = random.standard_normal((count, 16)) + np.outer(labels, np.full(16, 0.4))
    splits = np.repeat(["train", "dev", "test"], np.array([5, 2, 3]) * rows // 10)
    choice = probing.evaluate(vectors[:rows], labels[:rows], splits=splits, **options).recommended
    prior = np.full(count - rows, labels[: rows // 2].mean())
    truth = log_loss(labels[rows:], prior) - log_loss(
        labels[rows:], choice.model.predict_proba(vectors[rows:])
    )
    return choice.test["information"].low <= truth <= choice.test["information"].high


def scan_noise(seed: int, layers: int = 12) -> tuple[bool, bool, float, float]:
    """Every second set has groups of 4 rows that share their label and part of their vectors."""
    random, rows = np.random.default_rng(seed), 120
    groups = np.arange(rows) // (1, 4)[seed % 2]
    shared = random.standard_normal((layers, rows, 16))[:, groups]
    vectors = shared + 0.5 * random.standard_normal(shared.shape)
    labels = labelled(random, groups[-1] + 1, 0.5)[groups]
    result = probing.scan(vectors, labels, groups=groups if seed % 2 else None, seed=seed)
    test = result.best.test
    return result.decodable, result.p_value <= 0.05, test["acc"].value, test["information"].value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--only", choices=["evaluate", "scan"])
    arguments, figures = parser.parse_args(), {}
    seeds = range(arguments.sets)
    if arguments.only != "scan":
        for name, options in {"mlp": MLP, "logistic": {"probe": "logistic"}}.items():
            figures[f"{name}_noise_decodable"] = np.mean(
                [called_decodable(s, **options) for s in seeds]
            )
            alone = options | {"seeds": 1}
            figures[f"{name}_coverage"] = np.mean([covers(seed, **alone) for seed in seeds])
    if arguments.only != "evaluate":
        found = np.array([scan_noise(seed) for seed in seeds])
        for at, name in enumerate(("decodable", "significant", "accuracy", "information")):
            figures[f"scan_noise_{name}"] = found[::2, at].mean()
            figures[f"scan_grouped_noise_{name}"] = found[1::2, at].mean()
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
