"""Small worlds whose truth is known. Each takes a generator, and gives arguments for `scan`.

A world with `size=0` has no signal. With `rows` raised, it gives new rows of the same kind.
"""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import signal

import probing

World = dict[str, Any]


def shifted(random: Generator, labels: np.ndarray, size: float, width: int = 20) -> np.ndarray:
    """Return unit noise, in which the means of the labels 0 and 1 lie `size` apart."""
    return random.normal(size=(len(labels), width)) + size * labels[:, None] / width**0.5


def drifting(random: Generator, rows: int, width: int, memory: float) -> np.ndarray:
    """Return unit noise, in which each row has the correlation `memory` with the one before."""
    shocks = random.normal(size=(rows, width))
    shocks[1:] *= np.sqrt(1 - memory**2)
    return np.asarray(signal.lfilter([1], [1, -memory], shocks, axis=0))


def power_law(rows: int, width: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Return vectors whose kth principal axis has the variance 1 / k, and their classes."""
    random, falling = np.random.default_rng(0), np.arange(1, width + 1, dtype=np.float32) ** -0.5
    labels = random.permutation(rows) % classes
    means = 0.7 * random.standard_normal((classes, width), np.float32) * falling
    turn = np.linalg.qr(random.standard_normal((width, width), np.float32))[0]
    own = random.standard_normal((rows, width), np.float32) + means[labels]
    return own * falling @ turn, labels


def two_classes(random: Generator, size: float, rows: int = 200, width: int = 20) -> World:
    labels = random.permutation(rows) % 2
    return {"inputs": shifted(random, labels, size, width), "labels": labels}


def few_rows(random: Generator, size: float, rows: int = 100) -> World:
    return two_classes(random, size, rows, width=40)


def wide(random: Generator, size: float, rows: int = 400) -> World:
    return two_classes(random, size, rows, width=120)


def several_labels(random: Generator, size: float) -> World:
    """Each row has any of three labels, of which the vectors hold one."""
    has = random.random((200, 3)) < 0.4
    labels = [{name for name, own in zip("abc", row, strict=True) if own} for row in has]
    return {"inputs": shifted(random, has[:, 0], size), "labels": labels}


def by_an_mlp(random: Generator, size: float, splits: bool) -> World:
    world = given_splits(random, size) if splits else two_classes(random, size) | {"folds": 3}
    return world | {"probe": "mlp"}


def sorted_by_label(random: Generator, size: float, rows: int = 200) -> World:
    labels = np.arange(rows) * 2 // rows
    return {"inputs": shifted(random, labels, size), "labels": labels}


def rare_class(random: Generator, size: float, rows: int = 300) -> World:
    labels = (random.permutation(rows) < rows / 20) * 1
    return {"inputs": shifted(random, labels, size), "labels": labels}


def many_classes(random: Generator, size: float, rows: int = 240) -> World:
    labels = random.permutation(rows) % 8
    inputs = random.normal(size=(rows, 12)) + size * np.eye(8, 12)[labels]
    return {"inputs": inputs, "labels": labels}


def numbers(random: Generator, size: float, rows: int = 200) -> World:
    inputs = random.normal(size=(rows, 20))
    return {"inputs": inputs, "labels": size * inputs.sum(1) / 20**0.5 + random.normal(size=rows)}


def heavy_tails(random: Generator, size: float, rows: int = 200) -> World:
    world = two_classes(random, size, rows)
    return world | {"inputs": world["inputs"] / np.sqrt(random.chisquare(3, (rows, 1)) / 3)}


def one_outlier(random: Generator, size: float) -> World:
    world = numbers(random, size)
    world["labels"][7] = 50
    return world


def many_layers(random: Generator, size: float) -> World:
    labels = random.permutation(120) % 2
    sizes = [0, 0, 0, size, 0, 0]
    return {"inputs": np.stack([shifted(random, labels, s, 8) for s in sizes]), "labels": labels}


def equal_layers(random: Generator) -> World:
    labels = random.permutation(150) % 2
    return {
        "inputs": np.stack([shifted(random, labels, 1.5, 8) for _ in range(6)]),
        "labels": labels,
    }


def unequal_groups(random: Generator, size: float, rows: int = 40) -> World:
    """Each of `rows` groups has one label, its own look, and 1 to 15 rows."""
    groups = np.repeat(np.arange(rows), random.integers(1, 16, rows))
    labels = (random.permutation(rows) % 2)[groups]
    inputs = shifted(random, labels, size, 8) + 0.7 * random.normal(size=(rows, 8))[groups]
    return {"inputs": inputs, "labels": labels, "groups": groups}


def ten_groups(random: Generator, size: float) -> World:
    groups = np.arange(200) // 20
    inputs = shifted(random, groups % 2, size) + 0.2 * random.normal(size=(10, 20))[groups]
    return {"inputs": inputs, "labels": groups % 2, "groups": groups}


def mixed_groups(random: Generator, size: float) -> World:
    """Each group has its own look, and its own share of each label."""
    groups = np.arange(240) // 12
    labels = (random.random(240) < random.beta(0.5, 0.5, 20)[groups]) * 1
    inputs = shifted(random, labels, size, 8) + random.normal(size=(20, 8))[groups]
    return {"inputs": inputs, "labels": labels, "groups": groups}


def only_between_groups(random: Generator, size: float) -> World:
    """Labels vary within groups, but the vectors show only each group's share of them."""
    groups, shares = np.arange(480) // 12, random.beta(0.5, 0.5, 40)
    labels = (random.random(480) < shares[groups]) * 1
    inputs = shifted(random, shares, size, 8)[groups] + random.normal(size=(480, 8))
    return {"inputs": inputs, "labels": labels, "groups": groups}


def own_directions(random: Generator, count: int) -> World:
    """Each group holds the label in a direction of its own, so none holds for a new group."""
    groups, labels = np.arange(240) * count // 240, np.arange(240) % 2
    inputs = (
        random.normal(size=(240, 20)) + random.normal(size=(count, 20))[groups] * labels[:, None]
    )
    return {"inputs": inputs - inputs.mean(0), "labels": labels, "groups": groups}


def copies(random: Generator, size: float, jitter: float = 0.0) -> World:
    """70 items, three times each. The user does not know of it, but `hidden` tells."""
    items, rows = two_classes(random, size, 70, 30), random.permutation(210) % 70
    inputs = items["inputs"][rows] + jitter * random.normal(size=(210, 30))
    return {"inputs": inputs, "labels": items["labels"][rows], "hidden": rows}


def copies_across_splits(random: Generator, size: float) -> World:
    return copies(random, size, 0.1) | {"splits": ["train"] * 100 + ["test"] * 110}


def ordered_rows(random: Generator, size: float, memory: float = 0.9) -> World:
    labels = (drifting(random, 300, 1, memory)[:, 0] > 0) * 1
    labels[:2] = 0, 1
    inputs = drifting(random, 300, 30, memory) + size * labels[:, None] / 30**0.5
    return {"inputs": inputs, "labels": labels}


def documents(random: Generator, size: float) -> World:
    """40 documents follow each other, sorted by label, and the user gives no groups."""
    groups = np.arange(320) // 8
    inputs = shifted(random, groups // 20, size, 8) + 0.7 * random.normal(size=(40, 8))[groups]
    return {"inputs": inputs, "labels": groups // 20, "hidden": groups}


def given_splits(random: Generator, size: float) -> World:
    return two_classes(random, size, 400) | {"splits": ["train", "train", "dev", "test"] * 100}


@cache
def _activations() -> tuple[np.ndarray, pd.Series]:
    things = pd.read_csv(files("probing.corpus") / "sample/things.csv")
    return probing.activations(things.statement, "distilbert/distilgpt2", 4)[4], things.thing


def real_vectors(random: Generator, size: float) -> World:
    """distilgpt2's vectors, with labels that a random readout of them gives, plus noise."""
    vectors, things = _activations()
    rows = np.sort(random.choice(len(vectors), 120, replace=False))
    inputs = vectors[rows][:, random.choice(vectors.shape[1], 192, replace=False)]
    readout = (inputs - inputs.mean(0)) / inputs.std(0) @ random.normal(size=192)
    values = size * readout / readout.std() + random.normal(size=120)
    return {
        "inputs": inputs,
        "labels": (values > np.median(values)) * 1,
        "groups": things[rows].to_numpy(),
    }


def confounded(random: Generator, size: float, kind: str) -> World:
    """The vectors hold a confound of the labels in several shapes, and `size` of the labels too."""
    if kind == "number":
        known = random.lognormal(3, 0.7, 300)
        shapes, tendency = np.c_[known, np.log(known), 1 / known], np.log(known) - 3
    else:
        known = random.integers(30, size=300)
        shapes, tendency = random.normal(size=(30, 3))[known], random.normal(size=30)[known]
        known = np.char.add("topic ", known.astype(str))
    labels = (tendency + 0.5 * random.normal(size=300) > 0) * 1
    held = (shapes - shapes.mean(0)) / shapes.std(0) @ random.normal(size=(3, 20))
    return {
        "inputs": held + shifted(random, labels, size),
        "labels": labels,
        "beyond": {"z": known},
    }


def elsewhere(
    random: Generator, sign: int, offset: float = 0, size: float = 2, rare: bool = False
) -> World:
    """Other sets hold the label in the same direction, in the opposite, or (0) each in its own."""

    def on_axis(axis: int, size: float) -> tuple[np.ndarray, np.ndarray]:
        labels = (np.arange(600) % 10 == 0).astype(int) if rare else np.arange(200) % 2
        return random.normal(size=(len(labels), 20)) + np.outer(
            labels - 0.5, size * np.eye(20)[axis]
        ), labels

    inputs, labels = on_axis(0, size)
    sets = [on_axis(0, sign * size)] if sign else [on_axis(axis, 6) for axis in range(1, 5)]
    others = {f"set {at}": (x + offset * np.eye(20)[0], y) for at, (x, y) in enumerate(sets)}
    return {"inputs": inputs, "labels": labels, "also_test": others}


def many_sites(
    random: np.random.Generator, size: int, signal: float = 0, grouping: str = "",
    *, confounded: bool = False, sparse: bool = False, rows: int = 200,
) -> World:  # fmt: skip
    """Return 2 layers of 24 sites that share factors. The signal is in site 2 of layer 1."""
    groups = {"between": np.sort(random.integers(50, size=rows)), "within": np.arange(rows) // 2}
    group = groups.get(grouping, np.arange(rows))
    labels = (random.random(rows) < (0.1 if sparse else 0.5))[group].astype(int)
    labels = (labels + np.arange(rows)) % 2 if grouping == "within" else labels
    shape, known = (2, rows, 24 * size), random.normal(size=rows)
    factors = random.normal(size=(rows, 3)) + random.normal(size=(rows, 3))[group]
    vectors = factors @ random.normal(0, 0.3, (2, 3, shape[2])) + random.normal(0, 0.7, shape)
    vectors += random.normal(0, 0.5, shape)[:, group]
    if confounded:
        labels = (known + random.normal(size=rows) > 0).astype(int)
        vectors += known[:, None] * random.normal(size=(2, 1, shape[2]))
    vectors[1, :, 2 * size] += signal * labels
    world = {"inputs": (vectors - 1.5).clip(min=0) if sparse else vectors, "labels": labels}
    world |= {"groups": group} | ({"heads": 24} if size > 1 else {})
    return world | ({"beyond": {"known": known}} if confounded else {})
