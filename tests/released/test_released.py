"""What earlier releases stored must keep opening whole. Never regenerate these files."""

import json
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import load_file

import probing
from probing.store import Store

FORMAT_1 = Path(__file__).parent / "format_1"


def test_format_1_results_open_whole():
    results = Store(FORMAT_1).read()
    lines = (FORMAT_1 / "results/every-task.jsonl").read_text().splitlines()
    assert len(results) == len(lines) == 6
    for row in map(json.loads, lines):
        assert json.loads(json.dumps(asdict(results[row["key"]]))) == row["result"]


def test_format_1_probe_opens():
    path = FORMAT_1 / "probe.safetensors"
    probe, weights, vector = probing.load_probe(path), load_file(path), torch.arange(4.0)
    hidden = (weights["0.weight"] @ vector + weights["0.bias"]).relu()
    torch.testing.assert_close(probe(vector), weights["2.weight"] @ hidden + weights["2.bias"])
    assert probe.classes == ("T00", "T01", "T02")
