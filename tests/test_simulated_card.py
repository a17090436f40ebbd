"""Every entry point obeys torch's rules for devices, on a card that is only simulated."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import probing

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import gpu
from simulated_card import simulated_card

FORBIDDEN = {
    "sum": lambda card, cpu: card + cpu,
    "sum with the card's scalar": lambda card, cpu: card.sum() + cpu,
    "joining": lambda card, cpu: torch.cat([card[1:], cpu]),
    "indices on the card": lambda card, cpu: cpu[card.argsort()],
    "values on the CPU": lambda card, cpu: card.__setitem__(card > -1, cpu),
    "numpy": lambda card, cpu: np.asarray(card * 2),
    "a new tensor": lambda card, cpu: card.new_ones(3) * torch.ones(3),
    "a module": lambda card, cpu: torch.nn.Linear(3, 1).to("cuda:0")(cpu),
    "whole numbers' product": lambda card, cpu: card.long() @ card.long(),
    "a generator": lambda card, cpu: torch.rand(3, device="cuda", generator=torch.Generator()),
    "a worker": lambda card, cpu: ThreadPoolExecutor(1).submit(torch.add, card, cpu).result(),
}


@pytest.mark.parametrize("name", FORBIDDEN)
def test_the_simulation_refuses_what_cuda_does(name):
    with simulated_card(), pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda|generator"):
        FORBIDDEN[name](torch.ones(3).to("cuda:0"), torch.ones(3))


def test_the_simulation_allows_what_cuda_does():
    with simulated_card():
        cpu = torch.arange(3.0)
        card = cpu.to("cuda:0")
        card[:2] = cpu[1:]
        found = card[torch.tensor([2, 0])] * cpu.sum()
        assert str(found.device) == "cuda:0" and cpu.is_cpu
        assert found.cpu().numpy().tolist() == [6, 3] and cpu.tolist() == [0, 1, 2]


def test_the_permutation_test_decomposes_on_the_card(monkeypatch):
    random, widths = np.random.default_rng(0), []
    eigh = np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda table: widths.append(len(table)) or eigh(table))
    given = {"inputs": random.normal(size=(200, 13)), "labels": random.integers(2, size=200)}
    expected = probing.scan(**given, groups=np.arange(200) // 4).p_value
    assert 13 in widths
    widths.clear()
    with simulated_card():
        found = probing.scan(**given, groups=np.arange(200) // 4, device="gpu").p_value
    assert 13 not in widths and found == pytest.approx(expected, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("check", gpu.CHECKS, ids=lambda check: check.__name__)
def test_an_entry_point_gives_the_cpus_results(check):
    assert gpu.largest_gap(check, simulated_card()) < 1e-4


@pytest.mark.slow
def test_the_timed_jobs_run_on_the_card():
    with simulated_card() as rules:
        gpu.scan_seconds(2, 200, 16)
        assert rules.calls["linalg_eigh"] >= 2
        gpu.grid_seconds((64, 32), 1)
        assert rules.calls["_fused_adam_"] >= 11
