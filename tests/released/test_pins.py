"""What a stored key stands for: the draws, weights and names of release e45dbe8.

A failure means that old keys would now give other results. Never regenerate `pins.json`. If an
upgrade of NumPy or torch changed a stream, bound its version or reproduce the old stream.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import probing
from probing.core.spec import SPLITS, Data, Fit, Probe, Representation
from probing.corpus import CorpusSpec, Examples, LangSpec, TargetSpec, identify, load_corpus
from probing.encoders.cache import Entry
from probing.engine.sources.synthetic import SyntheticSource, SyntheticSpec
from probing.findings import analyse
from probing.store import Store
from probing.training import draws
from probing.training.probes import make_probe
from probing.training.workload import Workload
from tests import blobs

HERE = Path(__file__).parent
VECTORS = Representation("model", "commit", 5, 3, "mean")
WORDS = np.arange(3000)
EXAMPLES = Examples(
    classes=("A", "B", "C"),
    labels=WORDS**2 % 7 % 3,
    rows=np.column_stack([WORDS, WORDS ^ 1]),
    sentences=WORDS // 2,
    splits=dict(zip(SPLITS, [slice(0, 2400), slice(2400, 2700), slice(2700, 3000)], strict=True)),
    forms=WORDS * 13 % 101,
    unlabelled=dict.fromkeys(SPLITS, 0),
)
TABLE = (np.arange(15_000, dtype=np.float32) % 97).reshape(-1, 5)


def fingerprint(*arrays):
    values = json.dumps([np.asarray(array).tolist() for array in arrays])
    return hashlib.sha256(values.encode()).hexdigest()[:16]


def served(task, unit=None, baseline=None):
    fit = Fit(Data("", "", "", ""), VECTORS, task=task, unit=unit, task_seed=5, baseline=baseline)
    workload = Workload(EXAMPLES, {VECTORS: TABLE, replace(VECTORS, layer=0): -TABLE})
    view = blobs.views(workload)[fit]
    return fingerprint(view.inputs[torch.arange(3000)], view.labels)


def views(_):
    controls = {
        f"{task} {unit}": served(task, unit)
        for task in ("control_task", "control_function")
        for unit in ("token", "type")
    }
    return controls | {"conditional": served("conditional", baseline=replace(VECTORS, layer=0))}


def epoch_order(_):
    return [fingerprint(draws.epoch_order(1000, 73, epoch)) for epoch in (0, 9)]


def code_blocks(_):
    return fingerprint(*draws.code_blocks(EXAMPLES, 5))


def initial_weights(_):
    # Rounded, since CPUs with and without fused multiply-add differ in the last bit.
    probes = [make_probe(Probe(layers, 4), 3, 2, seed=73) for layers in (0, 2)]
    return [round(x, 4) for probe in probes for p in probe.parameters() for x in p.ravel().tolist()]


def feature_cache_keys(folder):
    entries = [Entry(folder, "words", r) for r in (VECTORS, replace(VECTORS, untrained_seed=1))]
    return [path.name for entry in entries for path in (entry.file(".npy"), entry.lock_file())]


def corpus_keys(folder):
    corpus = load_corpus(LangSpec(code="en"), CorpusSpec(kind="sample", max_sentences=9), folder)
    digests = [identify(corpus, TargetSpec(kind=kind)).digest for kind in ("upos", "deprel")]
    return [*digests, *(path.name for path in folder.glob("corpora/*.jsonl"))]


def synthetic_words(_):
    source = SyntheticSource(SyntheticSpec(train_words=100, test_words=100))
    workload = source.load(source.describe([0]), "cpu")
    (vectors,) = workload.vectors.values()
    words = fingerprint(workload.examples.labels, workload.examples.forms)
    return [source.data.digest, words, *(round(x, 3) for x in vectors[-1, :4].tolist())]


def setting_ids(_):
    stores = Store(HERE / "format_1"), Store(HERE.parents[1] / "study")
    return [fingerprint(sorted(analyse(store.read().values()).criteria.id)) for store in stores]


def evaluate(_):
    labels, steps = EXAMPLES.labels[:300], {"layers": 1, "max_steps": 30, "seeds": 1}
    rows = {"words": EXAMPLES.forms[:300], "groups": WORDS[:300] % 40}
    options = {"codelength": True, "standardize": False}
    fits = probing.evaluate(TABLE[:300] / 97, labels, **rows, **steps, **options).fits
    scores = fits.test_loss.fillna(fits.compression).round(3)
    return dict(zip(fits.key, scores, strict=True))


PINNED = [
    *(views, epoch_order, code_blocks, initial_weights, feature_cache_keys, corpus_keys),
    *(synthetic_words, setting_ids, evaluate),
]


@pytest.mark.parametrize("measure", PINNED)
def test_it_is_as_released(measure, tmp_path):
    assert measure(tmp_path) == json.loads((HERE / "pins.json").read_text())[measure.__name__]
