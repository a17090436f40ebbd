"""What earlier releases stored must keep opening whole. Never regenerate these files."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import probing
from probing.core.spec import plain
from probing.core.tasks import counterpart
from probing.store import Store

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format_{number}" for number in (1, 2))
ABLATION_2 = Path(__file__).parent / "ablation_2"


@pytest.mark.parametrize(("folder", "count"), [(FORMAT_1, 6), (FORMAT_2, 14)])
def test_results_open_whole(folder, count):
    results = Store(folder).read()
    lines = (folder / "results/every-task.jsonl").read_text().splitlines()
    assert len(results) == len(lines) == count
    for row in map(json.loads, lines):
        assert json.loads(json.dumps(plain(results[row["key"]]))) == row["result"]


def test_an_ablation_of_format_2_opens_and_says_that_its_control_was_weaker(tmp_path):
    found = probing.load_results(ABLATION_2)
    assert found.layers.rise.tolist() == pytest.approx([0.577129, 0.577818], abs=1e-6)
    assert found.layers.random_rise.tolist() == pytest.approx([0.035025, 0.034356], abs=1e-6)
    assert found.used == [] and found.layers.controls.tolist() == ["shuffled labels"] * 2
    heading = found.report(tmp_path).read_text().split("<h1>")[1].split("</h1>")[0]
    assert "had the weaker control" in heading
    # No job of today asks for those controls' keys.
    stored = Store(ABLATION_2).read()
    for fit in (each.fit for each in stored.values() if each.fit.task == "ablation_control"):
        assert counterpart(fit, "ablation").key in stored
        assert counterpart(fit, fit.task, task_seed=fit.task_seed).key not in stored


def test_format_1_probe_opens():
    path = FORMAT_1 / "probe.safetensors"
    probe, weights, vector = probing.load_probe(path), load_file(path), torch.arange(4.0)
    hidden = (weights["0.weight"] @ vector + weights["0.bias"]).relu()
    torch.testing.assert_close(probe(vector), weights["2.weight"] @ hidden + weights["2.bias"])
    assert probe.classes == ("T00", "T01", "T02")


@pytest.mark.parametrize("name", ["logistic", "ridge"])
def test_format_2_probes_open(name):
    path, vectors = FORMAT_2 / f"{name}.safetensors", np.arange(8.0).reshape(2, 4)
    held = {key.removeprefix("scaling/"): each.numpy() for key, each in load_file(path).items()}
    scaled = (vectors - held["input_mean"]) * held["input_factor"]
    outputs = scaled @ held["0.weight"].T + held["0.bias"]
    outputs = outputs * held.get("output_scale", 1) + held.get("output_shift", 0)
    probe = probing.load_probe(path)
    assert probe(vectors).detach().numpy() == pytest.approx(outputs, abs=1e-4)
    assert probe.classes == {"logistic": (0, 1, 2), "ridge": ("x", "y")}[name]


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2, ABLATION_2])
def test_a_released_result_keeps_its_key_and_every_value_when_it_is_written_again(folder, tmp_path):
    def contents(path):
        rows = map(json.loads, path.read_text().splitlines())
        return [(row["key"], row["result"]) for row in rows]

    written = Store(tmp_path).write(Store(folder).read().values())
    assert contents(written) == contents(next(folder.glob("results/*")))
