"""What is said and refused before long work. No test here depends on this machine's speed."""

import re

import numpy as np
import pytest
import torch
import tqdm.std
import transformers

import probing
from probing import devices, progress
from probing.engine import estimate, scanner
from probing.errors import InputError
from tests.tiny_model import make_tiny_model

TEXTS = [f"text number {at}" for at in range(40)]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def vectors():
    return np.random.default_rng(0).normal(size=(200, 30))


@pytest.fixture
def slow_machine(monkeypatch):
    monkeypatch.setattr(estimate, "_BRIEF", 0)
    monkeypatch.setattr(estimate, "_operations_a_second", lambda: 2e6)


def test_short_work_is_not_announced(vectors, capsys):
    probing.scan(vectors, np.arange(200) % 2)
    assert "roughly" not in capsys.readouterr().err


def test_a_long_scan_says_so_before_any_work(vectors, slow_machine, monkeypatch, capsys):
    def minutes(layers):
        with pytest.raises(KeyboardInterrupt):
            probing.scan([vectors + at for at in range(layers)], np.arange(200) % 2)
        return int(re.search(r"will take roughly (\d+) minutes", capsys.readouterr().err)[1])

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(scanner.Scanner, "announced", interrupted)
    assert minutes(5) == pytest.approx(5 * minutes(1), abs=3)


def test_finished_work_is_not_announced_again(vectors, slow_machine, tmp_path, capsys):
    for expected in True, False:
        probing.scan(vectors, np.arange(200) % 2, cache=tmp_path)
        assert ("roughly" in capsys.readouterr().err) == expected


@pytest.mark.parametrize(("total", "said"), [(10, []), (601, ["about 20 minutes to go"])])
def test_a_bar_says_once_how_long_the_rest_will_take(total, said, monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(tqdm.std, "time", lambda: now[0])
    with progress.progress_bar("Reading", total + 50, "text", initial=50) as bar:
        for _ in range(10):
            now[0] += 2
            bar.update()
    assert re.findall(r"about .* to go", capsys.readouterr().err) == said


@pytest.mark.parametrize("cards", [0, 1])
def test_an_idle_gpu_is_told_of_once(cards, tiny, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
    devices.tell_of_idle_gpu.cache_clear()
    for _ in range(2):
        probing.activations(TEXTS, tiny)
    assert capsys.readouterr().err.count("To use your GPU") == cards


def test_vectors_that_cannot_fit_in_memory_are_refused_unless_cached(tiny, monkeypatch, tmp_path):
    monkeypatch.setattr(devices, "total_memory", lambda _: 2 * 40 * 32 * 4)
    with pytest.raises(InputError, match=r"the vectors of tiny would take.*cache="):
        probing.activations(TEXTS, tiny)
    assert len(probing.activations(TEXTS, tiny, [1])) == 1
    assert len(probing.activations(TEXTS, tiny, cache=tmp_path)) == 3


def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_sought(tiny, tmp_path):
    transformers.AutoTokenizer.from_pretrained(tiny).save_pretrained(tmp_path)
    sizes = {"hidden_size": 2**18, "intermediate_size": 2**20, "num_attention_heads": 64}
    transformers.LlamaConfig(**sizes, num_hidden_layers=2, dtype="bfloat16").save_pretrained(
        tmp_path
    )
    # Each block has 4 * 2**36 + 3 * 2**38 weights, and the embeddings 32,000 * 2**18.
    with pytest.raises(InputError, match=r"in float32 would take at least 8,829.7 GB.*dtype=auto"):
        probing.activations(TEXTS, tmp_path, [1])


def test_a_decomposition_that_cannot_fit_is_refused(vectors, monkeypatch):
    monkeypatch.setattr(devices, "total_memory", lambda _: 30 * 30 * 4)
    with pytest.raises(InputError, match="a solved probe of 200 rows x 30 columns would take"):
        probing.scan(vectors, np.arange(200) % 2)
