"""Made-up results with known scores, for testing and timing the analysis without training."""

from dataclasses import replace
from itertools import product
from math import inf, log, log2

import numpy as np

from probing.core.records import OnlineCode, Result, Scores, SplitSummary, Summary, Truth
from probing.core.spec import Data, Fit, Optimizer, Probe, Representation
from probing.core.tasks import counterpart
from probing.report.document import pruned, unfolded
from probing.report.paper.table_1 import correlations_table
from probing.report.sections.contents import document

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SEEDS = (73, 421, 9973, 361091)
SHAPES = [Probe(0)] + [Probe(layers, width) for layers in (1, 2) for width in (10, 20, 40, 80, 160)]
RATES = (1e-4, 5e-5, 3e-5, 1e-5, 5e-6, 3e-6)
REGIMES = [(0, steps) for steps in (1500, 3000, 6000, 12000, 24000, 96000, None)] + [
    (decay, 24000) for decay in (0.01, 0.1, 1.0)
]
ENGLISH = Data("en", "ud", "upos", "d" * 32)
BERT = Representation("google-bert/bert-base-multilingual-cased", "r" * 40, 768, 12, "mean")
SMALL = Representation("lab/small-model", "s" * 40, 256, 6, "mean")
FASTTEXT = Representation("fasttext/cc.en.300.bin", "f" * 32, 300)
SUMMARY = Summary(
    ("ADJ", "DET", "NOUN", "VERB"),
    SplitSummary(5000, (8000, 8000, 32000, 16000), 5, 0.5, 0.95),
    SplitSummary(500, (800, 800, 3200, 1600), 2, 0.5, 0.86),
    SplitSummary(500, (800, 800, 3200, 1600), 1, 0.5, 0.85),
)


def recipe(layers=1, width=40, lr=1e-3, decay=0, data=ENGLISH, vectors=BERT, **rest):
    return Fit(data, vectors, Probe(layers, width), Optimizer(lr, decay), **rest)


def grid(data=ENGLISH, vectors=BERT, shapes=SHAPES, rates=RATES, regimes=REGIMES):
    """By default, the paper's 660 settings."""
    return [
        Fit(data, vectors, probe, Optimizer(lr, decay), max_steps=steps)
        for probe, lr, (decay, steps) in product(shapes, rates, regimes)
    ]


def scores(accuracy, loss, truth=None, blocks=8, words=1000):
    """Exactly these scores, the same on every block."""
    hits = round(accuracy * words)
    return Scores((loss * words,) * blocks, (hits,) * blocks, (words,) * blocks, 60, 100, truth)


def result(fit, test, dev=None, stop="patience", summary=SUMMARY, code=None):
    steps = fit.max_steps or 50_000
    best_step = steps if stop == "budget" else steps // 2
    curve = ((steps, test.loss),) if test else ()
    provenance = {"torch": "2.13.0", "device": "cpu"}
    return Result(
        fit, stop, steps, best_step, curve, dev or test, test, summary, provenance, 3, code
    )


def triple(fit, probing, task=(0.25, 1.4), function=(0.5, 1.2), unit="token", seeds=(1, 2), draw=0):
    """A complete setting from exact (accuracy, loss) pairs."""
    pairs = {"probing": probing, "control_task": task, "control_function": function}
    return [
        result(counterpart(replace(fit, seed=seed), name, unit=unit, task_seed=draw), scores(*pair))
        for seed in seeds
        for name, pair in pairs.items()
    ]


def simulate(recipes, units=("token",), seeds=SEEDS, extras=False, truth=False, summary=SUMMARY):
    """Plausible noisy results: probes learn faster when large, and type controls are learnable."""
    fits = {}
    for base, seed in product(recipes, seeds):
        fit = replace(base, seed=seed)
        wanted = [fit]
        for task, unit in product(("control_task", "control_function"), units):
            wanted.append(counterpart(fit, task, unit=unit, task_seed=0))
        if extras:
            zero = replace(fit.representation, layer=0)
            for task in ("codelength", "conditional", "baseline"):
                wanted.append(counterpart(fit, task, task_seed=0, baseline=zero))
        fits |= dict.fromkeys(wanted)
    generator = np.random.default_rng(0)
    difficulty = generator.normal(1, 0.15, (2, 64))  # of each block, for every fit alike
    return [_simulate(fit, generator, difficulty, truth, summary) for fit in fits]


def _simulate(fit, generator, difficulty, with_truth, summary):
    size = 1 + fit.probe.width / 40 * fit.probe.layers
    effort = fit.optimizer.lr * min(fit.max_steps or inf, 150_000) * size**0.5
    layer = fit.representation.layer
    uniform, entropy = log(len(summary.classes)), 1.75 * log(2)
    start, floor, pace = entropy, 0.45 if layer is None else 0.15 + 0.003 * (layer - 7) ** 2, 0.1
    floor += 0.5 * (fit.representation.untrained_seed is not None)
    floor += 0.1 * (fit.representation.encoder == SMALL.encoder)
    if fit.task == "control_task":
        start, floor, pace = (uniform, uniform, 1) if fit.unit == "token" else (entropy, 0.5, 4)
    elif fit.task == "control_function":
        floor, pace = (entropy, 1) if fit.unit == "token" else (0.45, 2)
    kl = (start - floor) * min(1, pace / (pace + effort) + 0.3 * fit.optimizer.weight_decay**0.5)
    kl += abs(generator.normal(0, 0.003))
    if fit.task == "codelength":
        code = OnlineCode((64, 63936), (64 * log2(4), 63936 * (floor + kl + 0.1) / log(2)))
        return result(fit, None, summary=summary, code=code)
    splits = []
    for hard in difficulty:
        losses = (floor + kl) * hard * generator.normal(1, 0.02, 64)
        hits = (100 * np.exp(-0.6 * losses)).round().astype(int)
        truth = Truth(start, floor, kl) if with_truth else None
        sums = tuple((100 * losses).round(4).tolist())
        splits.append(
            Scores(sums, tuple(hits.tolist()), (100,) * 64, int(hits[:5].sum() * 0.9), 500, truth)
        )
    stop = "budget" if effort < 1 and fit.max_steps else "patience"
    return result(fit, splits[1], splits[0], stop, summary)


def shown(analysis, kind):
    """The page's blocks of one kind, such as its charts, in their order."""
    page = document(analysis)
    blocks = [page.answer.table, page.answer.chart, *(b for s in page.sections for b in s.blocks)]
    return [block for block in unfolded(pruned(blocks)) if isinstance(block, kind)]


def correlations(found):
    return correlations_table(found.groups, found.names)
