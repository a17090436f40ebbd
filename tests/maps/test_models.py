"""Maps of a model's heads, neurons, positions and checkpoints, and the use of what they find."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import probing
from probing.cli import scan as command
from probing.engine import reading
from probing.errors import InputError
from tests.features.families import DEPTH, save_family
from tests.interventions import by_hand

WORDS = by_hand.sentences(80, 4)
TEXTS = [" ".join(words) for words in WORDS]
CASE = np.array([text.isupper() for text in TEXTS])
IDS = torch.arange(5, 17).view(2, 6)


@pytest.fixture(scope="module")
def folder(tiny_folder, tmp_path_factory):
    save_family("llama", tiny_folder, made := tmp_path_factory.mktemp("llama"))
    return made


@pytest.fixture(scope="module")
def loaded(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    return {"model": model, "tokenizer": transformers.AutoTokenizer.from_pretrained(folder)}


@pytest.mark.parametrize(("by", "count"), [("head", 2), ("neuron", 24)])
def test_a_models_map_is_that_of_its_activations(folder, by, count, tmp_path):
    options = {"by": by, "groups": False, "top": 4}
    found = probing.locate(TEXTS, CASE, model=folder, pooling="mean", **options)
    vectors = probing.activations(TEXTS, folder, site=f"{by}s", pooling="mean")
    plain = probing.locate(vectors, CASE, heads=2 if by == "head" else None, **options)
    assert len(found.sites) == DEPTH * count and found.decodable
    pd.testing.assert_frame_equal(found.sites[plain.sites.columns], plain.sites)
    assert found.baselines.baseline.tolist()[2:] == ["layer 0", "length", "bag of words"]

    probe = probing.load_probe(found.probe.save(tmp_path / "probe"))
    np.testing.assert_allclose(probe.outputs(TEXTS), plain.probe.outputs(vectors), atol=1e-4)
    np.testing.assert_allclose(probe.outputs(vectors), probe.outputs(TEXTS), atol=1e-4)
    if by == "neuron":
        top = found.top_texts.iloc[0]
        assert top.text == TEXTS[vectors[top.layer][:, top.neuron].argmax()]
        assert top.text in found.report(tmp_path / "report").read_text()


def test_the_probe_steers_its_heads_as_plain_hooks_do(loaded):
    model = loaded["model"]
    found = probing.locate(TEXTS, CASE, **loaded, pooling="mean", top=3)
    probe, kept = found.probe, found.kept.sort_values(["layer", "head"])
    step = 2 * probe.direction / np.linalg.norm(probe.direction) * float(probe.spread[1])
    with probe.steering(model, 2):
        steered = model(IDS).logits
    hooks = []
    for layer, head, own in zip(kept.layer, kept["head"], step.reshape(3, 8), strict=True):
        added = torch.zeros(2, 8).index_copy(0, torch.tensor(head), torch.tensor(own[None]).float())
        projection = model.model.layers[layer - 1].self_attn.o_proj
        hooks.append(projection.register_forward_pre_hook(lambda _, x, a=added: x[0] + a.flatten()))
    expected = model(IDS).logits
    for hook in hooks:
        hook.remove()
    assert steered.allclose(expected, atol=1e-5) and not steered.allclose(model(IDS).logits)

    for given in ({}, loaded):
        doses = probing.dose_response(
            probe, TEXTS[:1], ("A", "a"), strengths=2, generations=0, **given
        )
        ids, (upper, lower) = (
            loaded["tokenizer"](TEXTS[0]).input_ids,
            loaded["tokenizer"].convert_tokens_to_ids(["A", "a"]),
        )
        with probe.steering(model, 2):
            change = model(torch.tensor([ids])).logits[0, -2]
        change = change - model(torch.tensor([ids])).logits[0, -2]
        assert doses.curve.change[1] == pytest.approx(
            float(change[upper] - change[lower]), abs=1e-5
        )
        assert "3 heads in layers" in repr(doses)


def test_ablate_erases_only_in_the_sites_that_it_is_given(folder, tmp_path):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    model.model.layers[1].self_attn.o_proj.weight[:, :8] = 0  # so nothing reads head 0 of layer 2
    options = {"model": model, "tokenizer": transformers.AutoTokenizer.from_pretrained(folder)}
    options |= {"pooling": "mean", "draws": 3, "C": 1}
    unread, read, both = (
        probing.ablate(TEXTS, CASE, sites=pd.DataFrame({"layer": 2, "head": heads}), **options)
        for heads in ([0], [1], [0, 1])
    )
    whole = probing.ablate(TEXTS, CASE, site="heads", layers=2, **options)
    assert unread.layers.rise[0] == 0 < unread.layers.moved[0] and abs(read.layers.rise[0]) > 1e-5
    assert both.layers.rise[0] == pytest.approx(whole.layers.rise[0], abs=1e-6)
    assert "in the chosen heads" in repr(read) and read.report(tmp_path).exists()
    for sites, message in [
        ({"layer": [2], "head": [2]}, "from 0 to 1"),
        ([(2, 0)], "rows of whole"),
    ]:
        with pytest.raises(InputError, match=message):
            probing.ablate(TEXTS, CASE, sites=sites, **options)


@pytest.mark.parametrize("site", ["mlp", "residual"])
def test_another_modules_units_are_mapped_and_ablated_in_that_module(folder, site, tmp_path):
    options = {"model": folder, "pooling": "mean", "C": 1, "cache": tmp_path}
    sites = probing.locate(TEXTS, CASE, by="neuron", site=site, layers=1, **options).sites
    assert len(sites) == 16
    for some in (sites[:4], sites[4:8]):
        found = probing.ablate(TEXTS, CASE, sites=some, draws=3, **options)
        assert found._findings.profiles[0].model.site == site
    assert "Representation(" not in repr(probing.load_results(tmp_path))


def test_positions_are_counted_from_either_end_or_named(folder, loaded):
    texts = [
        f"{' '.join(own[: 1 + at % 3]).lower()} {'qQ'[own[3].isupper()]} ! ?"
        for at, own in enumerate(WORDS)
    ]
    found = probing.locate(texts, CASE, model=folder, by="position", layers=[0, 2], groups=False)
    sites = found.sites.set_index(["layer", "position"]).sort_index()
    assert sites.significant[0].to_dict() == {-4: False, -3: True, -2: False, -1: False}
    assert sites.significant[2, -1] and not sites.significant[2, -4]

    for position, place in ((0, 1), (-3, -4)):
        probe = probing.locate(texts, CASE, model=folder, positions=[position], layers=2).probe
        each = (torch.tensor([loaded["tokenizer"](text).input_ids]) for text in texts[:5])
        states = [
            loaded["model"](ids, output_hidden_states=True).hidden_states[2][0, place]
            for ids in each
        ]
        np.testing.assert_allclose(
            probe.outputs(texts[:5]), probe.outputs(torch.stack(states)), atol=1e-3
        )

    regions = {"letter": [(len(text) - 5, len(text) - 4) for text in texts], "mark": ["!"] * 80}
    named = probing.locate(
        texts, CASE, model=folder, positions=regions, layers=[0, 2], groups=False
    )
    by_name = named.sites.set_index(["layer", "position"]).explained
    assert by_name[2, "letter"] == pytest.approx(sites.explained[2, -3], abs=1e-3)
    assert by_name[2, "mark"] == pytest.approx(sites.explained[2, -2], abs=1e-3)
    for positions, message in [([5], "outside the 4 tokens"), ({"x": ["@"] * 80}, "'@' 0 times")]:
        with pytest.raises(InputError, match=message):
            probing.locate(texts, CASE, model=folder, positions=positions)


def test_more_tables_than_one_pass_takes_give_the_same_map(folder, monkeypatch):
    options = {"model": folder, "by": "position", "groups": False, "C": 1}
    expected = probing.locate(TEXTS, CASE, **options).sites
    monkeypatch.setattr(reading, "_MOST_AT_ONCE", 3)
    pd.testing.assert_frame_equal(probing.locate(TEXTS, CASE, **options).sites, expected)


def test_checkpoints_come_in_numeric_order_and_twins_are_named(folder, tiny_folder, tmp_path):
    for name in ("step1000", "step20"):
        shutil.copytree(folder, tmp_path / name)
    save_family("qwen3", tiny_folder, tmp_path / "step3")
    steps = [tmp_path / name for name in ("step1000", "step3", "step20")]
    found = probing.locate(TEXTS, CASE, model=steps, pooling="mean", layers=[1, 3])
    assert found.transfer["step"].columns.tolist() == ["step3", "step20", "step1000"]
    assert len(found.sites) == 6 and found.best.probe.predict(TEXTS).shape == (80,)
    assert "step20 and step1000 give identical vectors" in repr(found)
    ticks = found.plot().axes[0].get_xticklabels()
    assert [each.get_text() for each in ticks] == ["step3", "step20", "step1000"]


def test_the_command_maps_a_table(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": TEXTS, "label": CASE}).to_csv("t.csv", index=False)
    given = ["t.csv", "--model", str(folder), "--pooling", "mean", "--out", "out"]
    command.main([*given, "--by", "head"])
    assert "of the 6 heads" in capsys.readouterr().out and len(pd.read_csv("out/sites.csv")) == 6
    assert probing.load_results("out").probe.predict(TEXTS).shape == (80,)
    for flags in (["--by", "head", "--untrained"], ["--top", "2"]):
        with pytest.raises(SystemExit) as stop:
            command.main([*given, *flags])
        assert "--by" in f"{stop.value} {capsys.readouterr().err}"


@pytest.mark.slow
@pytest.mark.skipif("UD_ROOT" not in os.environ, reason="needs real treebanks under UD_ROOT")
def test_the_published_french_neurons_are_among_the_first_ten():
    sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
    import maps

    texts, french = maps.three_languages(Path(os.environ["UD_ROOT"]))
    options = {"model": maps.PYTHIA, "by": "neuron", "pooling": "mean", "groups": False}
    sites = probing.locate(texts, french, **options).sites
    first = sites[:10].set_index(["layer", "neuron"])
    assert len(sites) == 12_288 and first.significant.all()
    # Gurnee et al.'s, with the AUROCs of an independent script.
    found = first.auroc[[(5, 1080), (6, 1293), (6, 112)]]
    assert found.tolist() == pytest.approx([1.0, 0.998, 0.999], abs=0.002)
