"""Ablation and steering run the blocks below their layer once a batch, with the same results."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
import transformers

import probing
from probing.core.spec import Fit
from probing.encoders.description import describe
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.interventions import ablation, doses
from tests.features.families import DEPTH, FAMILIES, save_family
from tests.features.test_loaded import state_of
from tests.interventions import by_hand

WORDS = by_hand.sentences(40)
TEXTS = [" ".join(words) for words in WORDS]
STEPS = np.random.default_rng(0).standard_normal((3, 16))


@pytest.fixture
def load(tiny_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    return lambda name: {"model": save_family(name, tiny_folder, tmp_path), "tokenizer": tokenizer}


def counted(blocks):
    """Count the runs of each block on more than a trial, without a hook."""
    runs = Counter()

    def run(number, forward, states, *arguments, **named):
        runs[number] += len(states) > 2
        return forward(states, *arguments, **named)

    for number, block in enumerate(blocks):
        block.forward = partial(run, number, block.forward)
    return runs


def steered(loaded, layer, **options):
    """Return the changes under 3 directions at 2 strengths: with no cost to match, in 7 passes."""
    spec = TextEncoderSpec.of(**loaded, **options)
    (read,) = describe(spec, [layer])
    dosing = doses.Dosing(
        spec, TEXTS, np.arange(len(TEXTS)), lambda out, _: out.max(), [], "", STEPS[0], STEPS[1:],
        None, [-1, 0, 2], 0,
    )  # fmt: skip
    fits = [Fit(None, read)]
    found = doses.Doser(dosing, fits, "cpu").run(fits)[0].steered
    return np.array([each.change_sums for each in (found.own, *found.controls)])


def without_skipping(monkeypatch):
    for module in (ablation, doses):
        monkeypatch.setattr(module, "blocks_to_skip", lambda *_: ())


@pytest.mark.parametrize(
    ("name", "layer", "site", "expected"),
    [
        ("llama", 0, "residual", [7, 7, 7]),
        ("llama", DEPTH, "residual", [1, 1, 1]),
        ("llama", 2, "mlp", [1, 7, 7]),
        *(
            (name, 2, "residual", [1, 1, 7])
            for name in ("llama", "bert", "gpt2", "bloom", "mixtral", "mamba")
        ),
    ],
)
def test_steering_reruns_only_the_blocks_above(load, monkeypatch, name, layer, site, expected):
    loaded = load(name)
    runs = counted(loaded["model"].get_submodule(FAMILIES[name].blocks))
    before = state_of(loaded["model"])
    found = steered(loaded, layer, site=site)
    assert [*runs.values()] == expected
    assert state_of(loaded["model"]) == before
    without_skipping(monkeypatch)
    np.testing.assert_array_equal(found, steered(loaded, layer, site=site))


def test_ablation_reruns_only_the_blocks_above(load, monkeypatch):
    loaded, draws = load("llama"), 3
    runs = counted(loaded["model"].model.layers)
    tags = [[word.isupper() for word in each] for each in WORDS]
    found = probing.ablate(WORDS, tags, **loaded, layers=2, C=1, draws=draws).layers
    skipping = runs.copy()
    runs.clear()
    without_skipping(monkeypatch)
    assert found.equals(probing.ablate(WORDS, tags, **loaded, layers=2, C=1, draws=draws).layers)
    assert [runs[n] - skipping[n] for n in range(DEPTH)] == [draws, draws, 0]


def test_a_block_that_hands_on_more_than_its_output_is_rerun(load, monkeypatch):
    loaded = load("llama")
    first, _, last = loaded["model"].model.layers
    handed_on, run_first, run_last = [], first.forward, last.forward
    first.forward = lambda x, **named: handed_on.append(x) or run_first(x, **named)
    last.forward = lambda x, **named: run_last(x + (handed_on.pop() if handed_on else 0), **named)
    found = steered(loaded, 2)
    without_skipping(monkeypatch)
    np.testing.assert_array_equal(found, steered(loaded, 2))


def test_a_callers_hook_sees_every_pass(load):
    loaded, sizes = load("llama"), []
    mlp = loaded["model"].model.layers[0].mlp
    mlp.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    steered(loaded, 2)
    assert sizes.count(len(TEXTS)) == 7
