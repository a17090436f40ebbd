"""Adding a probe's direction to a running model."""

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.errors import InputError
from tests.features.families import DEPTH, save_family
from tests.features.test_loaded import state_of
from tests.interventions import by_hand

TEXTS = [" ".join(words) for words in by_hand.sentences(80)]
CASE, HALF = [text.isupper() for text in TEXTS], [by_hand.is_early(text[0]) for text in TEXTS]
IDS = torch.arange(5, 17).view(2, 6)


@pytest.fixture
def llama(tiny_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    return {"model": save_family("llama", tiny_folder, tmp_path), "tokenizer": tokenizer}


def probe_of(loaded, labels=CASE, layers=1, **options):
    options = {"probe": "means", "pooling": "mean"} | options
    return probing.scan(TEXTS, labels, **loaded, layers=layers, **options).best.probe


@pytest.mark.parametrize(
    ("layer", "site"), [(0, "residual"), (2, "residual"), (DEPTH, "residual"), (2, "attention")]
)
def test_it_moves_the_probes_own_place_by_the_spread_of_the_data(llama, tmp_path, layer, site):
    probe = probe_of(llama, layers=layer, site=site, probe="logistic", C=1)
    probe = probing.load_probe(probe.save(tmp_path / "probe"))

    def read():
        return probing.activations(TEXTS, layers=layer, **llama, site=site, pooling="mean")[layer]

    before, unit = read(), probe.direction / np.linalg.norm(probe.direction)
    with probe.steering(llama["model"], -1.5):
        moved = read() - before
        with probe.steering(llama["model"], 1.5):
            np.testing.assert_allclose(read(), before, atol=1e-5)
    np.testing.assert_allclose(moved, [-1.5 * (before @ unit).std() * unit] * 80, atol=1e-5)


def test_strength_0_changes_nothing_and_hooks_are_gone_also_after_an_error(llama):
    model, probe = llama["model"], probe_of(llama)
    before, state = model(IDS).logits, state_of(model)
    with probe.steering(model, 0):
        assert model(IDS).logits.equal(before)
    with pytest.raises(ZeroDivisionError), probe.steering(model, 3):
        assert not model(IDS).logits.allclose(before)
        raise ZeroDivisionError
    assert state_of(model) == state
    assert model(IDS).logits.equal(before)


def test_generation_with_a_cache_is_steered_at_every_step(llama):
    model, options = llama["model"], {"max_new_tokens": 5, "do_sample": False}
    with probe_of(llama).steering(model, 30):
        cached, plain = (model.generate(IDS, use_cache=on, **options) for on in (True, False))
    assert cached.equal(plain) and not cached.equal(model.generate(IDS, **options))


@pytest.mark.slow
def test_a_compiled_model_is_steered_too(llama, caplog):
    model, probe = llama["model"], probe_of(llama)
    compiled = torch.compile(model, backend="eager")
    before = compiled(IDS).logits
    with probe.steering(compiled, 3):
        found = compiled(IDS).logits
    with probe.steering(model, 3):
        assert model(IDS).logits.allclose(found) and not found.allclose(before)
    assert "was trained on" not in caplog.text


def test_it_steers_towards_the_label_that_is_named(llama):
    labels = np.array(["x", "y", "z", "z"] * 20)
    probe = probe_of(llama, labels, probe="logistic", C=1)
    for label in "xyz":
        with probe.steering(llama["model"], 50, label=label):
            assert set(probe.predict(TEXTS)) == {label}
    with pytest.raises(InputError, match=r"one of .*'x'"), probe.steering(llama["model"], 1):
        pass


def test_a_probe_of_ones_own_vectors_needs_its_layer(llama):
    vectors = probing.activations(TEXTS, layers=1, **llama, pooling="mean")[1]
    own, model = probing.scan(vectors, CASE, probe="means").best.probe, llama["model"]
    with pytest.raises(InputError, match="give their layer="), own.steering(model, 1):
        pass
    with own.steering(model, 2, layer=1):
        found = model(IDS).logits
    with probe_of(llama).steering(model, 2):
        assert model(IDS).logits.allclose(found, atol=1e-5)


def test_what_cannot_steer_is_explained(llama, tiny_folder):
    probe, wider = probe_of(llama), transformers.AutoModel.from_pretrained(tiny_folder)
    mlp = probing.evaluate(np.eye(80), CASE, layers=1, max_steps=1, seeds=0).recommended.model
    for given, model, strength, message in [
        (probe, "gpt2", 1, "a loaded Hugging Face model"),
        (probe, llama["model"], np.nan, "finite number"),
        (probe, wider, 1, "reads 16 features, but this place in the model has 32"),
        (mlp, llama["model"], 1, "only a solved probe"),
    ]:
        with pytest.raises(InputError, match=message), given.steering(model, strength):
            model(IDS)


def test_the_dose_response_follows_the_label_that_the_model_reads(tiny_folder, tmp_path):
    built = by_hand.build(tiny_folder)
    upper, lower = built["tokenizer"].convert_tokens_to_ids(["A", "a"])
    probes = [probe_of(built, labels, 0, standardize=False) for labels in (CASE, HALF)]
    read, unread = (
        probing.dose_response(
            p, TEXTS[:12], lambda logits, _: logits[-2, upper] - logits[-2, lower]
        )
        for p in probes
    )
    assert (read.steers, read.p_value, unread.steers) == (True, 0.05, False)
    # The odds are 8 times the first axis.
    expected = (
        8 * probes[0].direction[0] / np.linalg.norm(probes[0].direction) * probes[0].spread[1]
    )
    assert read.slope.value == pytest.approx(float(expected), abs=1e-3)
    np.testing.assert_allclose(read.curve.change, read.curve.strength * read.slope.value, atol=1e-3)
    assert "none of 19 random directions" in repr(read)
    assert len(read.plot().axes[0].lines) >= 20
    assert "steers the behaviour" in read.report(tmp_path).read_text()
