"""Adding a probe's direction to a running model."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import probing
from probing.core.controls import CONTROLS
from probing.corpus.dataset import Dataset
from probing.errors import InputError
from probing.interventions.doses import Doser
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


@pytest.fixture(scope="module")
def built(tiny_folder):
    return by_hand.with_other_habits(by_hand.build(tiny_folder))


def test_the_dose_response_follows_the_label_that_the_model_reads(built, tmp_path):
    upper, lower = built["tokenizer"].convert_tokens_to_ids(["A", "a"])
    probes = [probe_of(built, labels, 0, probe="logistic") for labels in (CASE, HALF)]
    read, unread = (probing.dose_response(p, TEXTS[:12], ("A", "a")) for p in probes)
    assert (read.verdict, read.p_value, unread.verdict) == ("steers", 0.05, "not shown")
    # The odds are 8 times the first axis.
    unit = probes[0].direction / np.linalg.norm(probes[0].direction)
    assert read.slope.value == pytest.approx(8 * unit[0] * float(probes[0].spread[1]), abs=1e-3)
    np.testing.assert_allclose(read.curve.change, read.curve.strength * read.slope.value, atol=1e-3)
    own = probing.dose_response(
        probes[0], TEXTS[:12], lambda logits, _: logits[-2, upper] - logits[-2, lower]
    )
    np.testing.assert_allclose(own.curve.random_most, read.curve.random_most, atol=1e-4)
    assert "none of 19 controls did as much at equal cost" in repr(read)
    assert len(read.plot().axes[0].lines) >= 20
    assert "steers the log odds of “A” over “a”" in read.report(tmp_path).read_text()
    opened = probing.load_results(tmp_path)
    assert opened.curve.equals(read.curve) and repr(opened) == repr(read)


def test_the_cost_and_the_generations_are_those_of_plain_steering(built):
    model, tokenizer, probe = built["model"], built["tokenizer"], probe_of(built, CASE, 0)
    neutral = ["a b c", "d E f g h"]
    found = probing.dose_response(probe, TEXTS[:2], ("A", "a"), neutral=neutral, strengths=[-4, 1])

    def chances():
        each = [
            model(torch.tensor([tokenizer(text).input_ids])).logits[0, 1:-1] for text in neutral
        ]
        return torch.distributions.Categorical(logits=torch.cat(each))

    alone, ids = chances(), torch.tensor([tokenizer(TEXTS[0]).input_ids[:-1]])
    for row in found.curve.itertuples():
        with probe.steering(model, row.strength):
            cost = torch.distributions.kl_divergence(alone, chances()).mean()
            written = model.generate(ids, max_new_tokens=20, do_sample=False)[0, ids.shape[1] :]
        assert row.cost == pytest.approx(float(cost), abs=1e-4)
        assert row.random_cost == pytest.approx(row.cost, rel=0.1)
        own = found.generations[found.generations.strength == row.strength]
        assert own.generation.iloc[0] == tokenizer.decode(written)
    assert "At strength -4, that is over 0.5 nats" in repr(found)


def test_a_dose_that_makes_the_model_repeat_itself_is_named(llama, monkeypatch):
    def continued(self, ids):
        return next(written)

    written = iter([list(range(5, 25)), [5, 6] * 10])
    monkeypatch.setattr(Doser, "_continued", continued)
    found = probing.dose_response(probe_of(llama), TEXTS[:1], ("a", "b"), strengths=4)
    assert found.curve.repeated.tolist() == [0, 17 / 20]
    assert "At strength 4, the model repeats itself, as in “a b a b" in repr(found)


@pytest.mark.parametrize("options", [{}, {"splits": ["train"] * 56 + ["test"] * 24}])
def test_the_control_directions_are_of_probes_trained_on_shuffled_labels(options, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(80, 6)) * np.geomspace(10, 0.1, 6)
    labels, given = np.array(CASE), options | {"C": 0.5, "groups": False}
    probe = probing.scan(vectors, labels, **given).best.probe
    probe = probing.load_probe(probe.save(tmp_path / "probe"))
    assert probe.control_directions.shape == (19, 6) and probe.p_value > 0.05
    examples = Dataset.of(labels, groups=False, **options or {"folds": 5}).examples
    train = examples.numbers("train")
    rows = vectors[examples.rows[train, 0]]
    for seed in (0, 18):
        shuffled = CONTROLS["swapped_groups"].labels(examples, None, seed)[train]
        weights = LogisticRegression(C=0.5).fit(scale(rows), shuffled).coef_[0] / rows.std(0)
        cosine = probe.control_directions[seed].numpy() @ weights / np.linalg.norm(weights)
        assert abs(cosine) > 0.999


@pytest.mark.parametrize(
    "labels", [np.arange(90) % 9, np.arange(90) / 7, [{"a"}, {"a", "b"}, {"c"}] * 30]
)
def test_every_kind_of_label_gives_as_many_control_directions_as_are_asked_for(labels):
    vectors = np.random.default_rng(0).normal(size=(90, 12))
    found = probing.scan(vectors, labels, steering_controls=25).best.probe.control_directions
    assert found.shape == (25, 12) and found.norm(dim=1).allclose(torch.ones(25))
    assert (found @ found.T - torch.eye(25)).abs().max() < 0.99


def test_no_verdict_is_given_without_decodable_labels_or_without_controls(built, caplog):
    coins = np.random.default_rng(0).integers(2, size=80)
    for probe, why in [
        (probe_of(built, coins, 0), "its labels are not decodable"),
        (probe_of(built, CASE, 0, steering_controls=0), "takes 19 control directions"),
    ]:
        found = probing.dose_response(probe, TEXTS[:4], ("A", "a"), generations=0)
        assert (found.verdict, found.steers) == ("no verdict", False) and why in repr(found)
    probing.dose_response(probe_of(built, CASE, 0), TEXTS[:4], ("A", "a"), draws=99, generations=0)
    assert "scan with steering_controls=99" in caplog.text


def test_a_model_with_no_tokens_to_predict_has_controls_of_equal_length(tiny_folder):
    probe = probe_of({"model": tiny_folder})
    found = probing.dose_response(probe, TEXTS[:4], lambda states, _: states[0, 0])
    assert found.curve.cost.isna().all() and found.generations.empty
    assert "cost of steering it is not known" in repr(found)
    with pytest.raises(InputError, match="predicts no tokens"):
        probing.dose_response(probe, TEXTS[:4], ("a", "b"))


def test_it_is_kept_in_a_cache_and_takes_the_options_of_large_models(llama, tmp_path, monkeypatch):
    probe, options = probe_of({"model": tmp_path}), {"cache": tmp_path / "kept", "generations": 0}
    ask = partial(probing.dose_response, probe, TEXTS[:4], **options)
    found, half = ask(("a", "b")), ask(("a", "b"), dtype="bfloat16", batch_size=2, device_map="cpu")
    assert half.slope.value != found.slope.value == pytest.approx(half.slope.value, abs=0.02)
    assert ask(("a", "c")).slope != found.slope
    monkeypatch.setattr(Doser, "run", None)
    assert ask(("a", "b")).curve.equals(found.curve)
    with pytest.raises(TypeError):  # a function can change unseen, so it is run again
        ask(lambda logits, _: logits[-1, 0])
