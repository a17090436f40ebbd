import time
from unittest import mock

import numpy as np
import pytest
import torch
from joblib import Parallel, delayed

import probing
from probing.devices import resolve_device
from probing.errors import InputError
from probing.spec import Probe
from probing.training.options import TrainerOptions, training_device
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
