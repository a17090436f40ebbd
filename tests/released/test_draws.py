"""The draws of release 6cc93d8, and the layer and scores that a scan found by them.

Stored scans and erasures rest on these. Never regenerate `draws.json`.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import probing
from probing.core.controls import CONTROLS
from probing.core.examples import dealt_blocks
from probing.corpus.dataset import draw_folds
from probing.corpus.rows import Rows
from probing.training.erasure import shuffled
from tests.released.test_pins import EXAMPLES, fingerprint

ROWS = np.arange(240)
LABELS, GROUPS = ROWS**2 % 7 % 3, ROWS // 4


def folds():
    cases = (LABELS, GROUPS), (LABELS, ROWS), (LABELS[:, None] / 2, GROUPS)
    return [fingerprint(draw_folds(*case, 5, seed)) for case in cases for seed in (0, 1)]


def splits():
    return fingerprint(Rows.of(LABELS, GROUPS, None).drawn_splits(3))


def blocks():
    running = EXAMPLES.blocks(EXAMPLES.numbers("test"))
    return fingerprint(dealt_blocks(GROUPS), dealt_blocks(np.arange(1000)), running)


def shuffles():
    cases = EXAMPLES, replace(EXAMPLES, folds=EXAMPLES.sentences % 5)
    controls = CONTROLS["shuffled"], CONTROLS["shuffled_groups"]
    return [fingerprint(control.labels(case, None, 7)) for control in controls for case in cases]


def random_erasures():
    return [fingerprint(shuffled(each, GROUPS, ROWS[:200], 5)) for each in (LABELS, GROUPS % 2)]


def scans():
    noise = np.sin(np.outer(ROWS + 1.0, np.arange(1, 19)) ** 2).reshape(240, 3, 6).swapaxes(0, 1)
    vectors = noise + np.multiply.outer([0, 0.5, 0.4], LABELS)[..., None] * (ROWS[:6] < 2)
    given = {"splits": np.repeat(["train", "train", "dev", "test"], 60)}
    found = []
    for labels, options in (LABELS, {}), (LABELS + noise[0, :, 5], {}), (LABELS, given):
        scan = probing.scan(vectors, labels, groups=GROUPS, **options)
        found += [scan.best.layer, scan.best.test["information"].value]
        found += [*scan.layers.information, *scan.baselines.information[1:]]
    return found


@pytest.mark.parametrize("measure", [folds, splits, blocks, shuffles, random_erasures, scans])
def test_it_is_as_released(measure):
    pinned = json.loads((Path(__file__).parent / "draws.json").read_text())[measure.__name__]
    assert measure() == pytest.approx(pinned, abs=1e-3)
