"""The kinds of run that a report must answer, each made up so that its answer is known."""

from dataclasses import replace
from functools import cache

import numpy as np

import probing
from probing.findings import analyse
from tests.analysis.simulate import (
    BERT,
    ENGLISH,
    RATES,
    SHAPES,
    SMALL,
    grid,
    recipe,
    simulate,
)

SEEDS = (1, 2, 3, 4)


def by_layer(model, layers=range(13)):
    """`simulate` gives layer 7 the lowest loss."""
    return [recipe(vectors=replace(model, layer=layer)) for layer in layers]


@cache
def languages():
    data = [replace(ENGLISH, lang=lang) for lang in ("en", "fr", "es")]
    recipes = [fit for own in data for fit in grid(own, BERT, SHAPES[:2], [1e-3], [(0, 1000)])]
    return analyse(simulate(recipes, units=("token", "type"), seeds=SEEDS))


@cache
def two_models():
    models = [replace(m, untrained_seed=seed) for m in (SMALL, BERT) for seed in (0, None)]
    recipes = [fit for model in models for fit in by_layer(model, (0, 3, 7, 12))]
    return analyse(simulate(recipes, units=("type",), seeds=SEEDS))


@cache
def known_truth():
    data = [replace(ENGLISH, lang=f"signal {at}", corpus="synthetic", target="") for at in (1, 2)]
    recipes = [fit for own in data for fit in grid(own, BERT, SHAPES[:3], RATES[:1], [(0, 24000)])]
    found = simulate(recipes, ("token", "type"), SEEDS, extras=True, truth=True)
    return analyse(each for each in found if not each.fit.baseline and each.fit.task != "baseline")


@cache
def coded_and_conditioned():
    return analyse(simulate(by_layer(BERT, (3, 7, 12)), seeds=SEEDS, extras=True))


@cache
def incomplete():
    asked = simulate(by_layer(BERT, (3, 7, 12)), seeds=SEEDS)
    stored = [each for each in asked if each.fit.representation.layer != 12]
    return analyse(stored, requests={"sweeps/monday": [each.fit.key for each in asked]})


def layered_arrays(rows=300, seed=0):
    """Of three layers, the middle one holds the label, and a number."""
    random = np.random.default_rng(seed)
    labels, layers = np.arange(rows) % 2, random.standard_normal((3, rows, 5))
    layers[1, :, 0] += 3 * labels
    return layers, labels


@cache
def transfer():
    other, labels = layered_arrays(seed=1)
    also = {"alike": (other, labels), "negated": (other, 1 - labels)}
    return probing.scan(*layered_arrays(), C=1, also_test=also)


@cache
def regression():
    layers, _ = layered_arrays()
    noise = np.random.default_rng(2).normal(0, 0.5, layers.shape[1])
    return probing.scan(layers, layers[1, :, 0] + noise, alpha=1)
