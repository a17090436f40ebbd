import time
from unittest import mock

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed

import probing
from probing.core.spec import Probe
from probing.devices import resolve_device
from probing.errors import InputError
from probing.training.erasure import EraserFit
from probing.training.options import TrainerOptions, training_device
from probing.training.outcome import Session
from probing.training.solvers import minibatch
from tests.blobs import fit


def cards(count, current=0):
    answers = {"device_count": count, "is_available": count > 0, "current_device": current}
    return mock.patch.multiple(
        torch.cuda, **{name: mock.Mock(return_value=answer) for name, answer in answers.items()}
    )


@pytest.mark.parametrize(
    ("word", "name"),
    [
        *[(word, "cpu") for word in ("cpu", "cpu:0", torch.device("cpu"))],
        *[(word, "cuda:2") for word in ("gpu", "cuda", torch.device("cuda"))],
        *[(word, "cuda:1") for word in ("cuda:1", torch.device("cuda", 1))],
        ("cuda:0", "cuda:0"),
    ],
)
def test_words_become_torch_names(word, name):
    with cards(3, current=2):
        assert resolve_device(word) == name
        assert training_device(TrainerOptions(accelerator=word), fit()) == name


@pytest.mark.parametrize("word", ["GPU", "gpu:1", "cuda:-1", "cuda:01", "meta", "", None, 0])
def test_misspelt_device_is_refused(word):
    with pytest.raises(ValueError, match="is no device"):
        TrainerOptions(accelerator=word)


def test_missing_device_is_named():
    with cards(2), pytest.raises(InputError, match=r'"cuda:2" .* only cuda:0, cuda:1 here'):
        resolve_device("cuda:2")
    with cards(0), pytest.raises(InputError, match="no CUDA device"):
        probing.evaluate(np.eye(40), [0, 1] * 20, device=torch.device("cuda"))
    with mock.patch("torch.mps.device_count", lambda: 0), pytest.raises(InputError, match="no MPS"):
        resolve_device("mps")


def test_apple_gpu_leaves_solved_probes_to_the_cpu():
    options = TrainerOptions(accelerator="mps")
    with mock.patch.multiple(torch.mps, device_count=lambda: 1, is_available=lambda: True):
        assert training_device(options, fit()) == "mps:0"
        assert training_device(options, fit(probe=Probe(0, solver="means"))) == "cpu"


def test_joblib_workers_take_different_cards(tmp_path):
    def card(job):
        import torch

        (tmp_path / str(job)).touch()
        while len(list(tmp_path.iterdir())) < 2:  # so that one worker cannot take both jobs
            time.sleep(0.05)
        answers = {"device_count": lambda: 2, "is_available": lambda: True, "current_device": int}
        with mock.patch.multiple(torch.cuda, **answers):
            return resolve_device("gpu")

    assert sorted(Parallel(2, timeout=120)(map(delayed(card), (0, 1)))) == ["cuda:0", "cuda:1"]


def test_the_callers_current_card_is_given_back(monkeypatch):
    current = [0]

    def exchange(card):
        before, current[0] = current[0], card
        return before

    def train_as_lightning_does(*_, **__):
        current[0] = 1
        raise KeyboardInterrupt

    monkeypatch.setattr(torch.cuda, "_exchange_device", exchange)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", exchange)
    for name in "ProbeData", "Bank":
        monkeypatch.setattr(minibatch, name, mock.Mock())
    monkeypatch.setattr(minibatch, "_trainer", lambda *_: mock.Mock(fit=train_as_lightning_does))
    with pytest.raises(KeyboardInterrupt):
        minibatch.train([], mock.Mock(device=torch.device("cuda:1")), Session(TrainerOptions()))
    assert current == [0]


def test_an_erasers_sums_stay_on_the_vectors_device():
    """A meta tensor has no values, so copying it to the CPU would fail."""
    sums = EraserFit(8, np.arange(30) % 3)
    sums.add(torch.empty(30, 8, device="meta"), sums.columns(torch.arange(30)))
    assert sums._sums.sigma_xx_.is_meta
