"""Memory follows the work: no table is widened or kept that need not be."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

import probing
from probing.core.controls.random_vectors import RandomVectors
from probing.core.objectives import OBJECTIVES, Predictions, classes
from probing.core.spec import Probe, Representation
from probing.core.tasks import counterpart
from probing.errors import InputError
from probing.training import views as viewing
from probing.training.packing import BANK_WEIGHTS, pack
from probing.training.run import input_facts
from probing.training.workload import Workload
from tests.blobs import VECTORS, assert_same, blobs, fit, train, views


@pytest.mark.parametrize("width", [1, 7, 12])
def test_any_random_row_can_be_drawn_again(width):
    vectors, numbers = RandomVectors(3, width), np.random.default_rng(0).integers(500, size=300)
    assert np.array_equal(vectors.rows(numbers), vectors.first(500)[numbers])


@pytest.mark.parametrize("unit", ["token", "type"])
def test_control_function_is_the_same_without_its_table(unit, engine, monkeypatch):
    fits = [fit("control_function", unit, standardize=on) for on in (False, True)]
    kept = train(fits)
    monkeypatch.setattr(viewing, "MOST_RANDOM_BYTES", 0)
    monkeypatch.delattr(RandomVectors, "first")
    assert [each.result for each in train(fits)] == [each.result for each in kept]


@pytest.mark.parametrize("probe", [Probe(1, 8), Probe(0, solver="logistic", strength=1.0)])
def test_half_precision_and_mixed_layers_train_as_their_widened_copies(probe, engine):
    lower = Representation("blobs", "1", width=5, layer=0)
    half = blobs().vectors[VECTORS].astype(np.float16)
    given = {VECTORS: half, lower: np.random.default_rng(0).random((len(half), 5), np.float32)}
    half.flags.writeable = False
    probed = fit(probe=probe)
    mixed = Workload(blobs().examples, given)
    wide = replace(mixed, vectors={name: each.astype(np.float32) for name, each in given.items()})
    for recipe in probed, counterpart(probed, "conditional", baseline=lower):
        assert_same(train([recipe], mixed)[0].result, train([recipe], wide)[0].result)
        assert views(mixed)[recipe].inputs.arrays[-1].data_ptr() == half.ctypes.data


def test_banks_shrink_as_classes_grow():
    wide = replace(VECTORS, width=768)
    fits = [replace(fit(layers=0, seed=seed), representation=wide) for seed in range(24)]
    assert len(pack(fits, 17)) == 1
    assert max(map(len, pack(fits, 5000))) * 768 * 5000 <= BANK_WEIGHTS


def test_limit_on_weights_counts_the_classes():
    labels = np.arange(90_000) % 15_000
    with pytest.raises(InputError, match="15,000 outputs have 122,896,384 weights"):
        probing.evaluate(np.ones((90_000, 2)), labels, layers=1, width=8192)


def test_losses_are_taken_in_parts(monkeypatch):
    monkeypatch.setattr(classes, "MOST_LOGITS", 5000)
    random = np.random.default_rng(0)
    prior, labels = random.standard_normal((2, 1, 500)), random.integers(500, size=2003)
    scored = Predictions(np.broadcast_to(prior, (2, 2003, 500)), labels)
    tracemalloc.start()
    losses = OBJECTIVES["classes"].losses(scored, scored)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert losses == pytest.approx(-special.log_softmax(prior[:, 0], 1)[:, labels])
    assert peak < scored.outputs.nbytes / 10


def test_facts_do_not_depend_on_a_model_s_rounding():
    random, examples = np.random.default_rng(0), blobs().examples
    for _ in range(30):
        vectors = random.standard_normal((550, 64), np.float32)
        again = vectors + 1e-6 * random.standard_normal(vectors.shape, np.float32)
        one, other = (
            input_facts(Workload(examples, {VECTORS: v}), VECTORS) for v in (vectors, again)
        )
        assert one == other and "scale" in one
