"""A library call gives one answer, whatever state torch is in and whatever holds the vectors."""

import contextlib
import gc
import random
import re
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse

import probing
from probing.core.spec import content_hash
from probing.encoders import vectors as given
from probing.errors import InputError
from tests.tiny_model import make_tiny_model

RANDOM = np.random.default_rng(0)
VECTORS = (RANDOM.integers(-8, 8, (90, 9)) / 4).astype(np.float32)  # exact in every float type
LABELS = (VECTORS[:, 0] + RANDOM.standard_normal(90) > 0).astype(int)
TEXTS = [f"the {word} sat" for word in ("cat", "dog", "mat")]
QUICK = {"layers": 1, "width": 4, "seeds": 1, "max_steps": 6}
PACKAGE = Path(probing.__file__).parent


@contextlib.contextmanager
def setting(read, write, value):
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)


STATES = {
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "device": lambda: torch.device("meta"),
    "float64": lambda: setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "bfloat16": lambda: setting(torch.get_default_dtype, torch.set_default_dtype, torch.bfloat16),
    "precision": lambda: setting(
        torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"
    ),
    "deterministic": lambda: setting(
        torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, True
    ),
}


def torch_state():
    return (
        *(torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_num_threads()),
        *(torch.is_autocast_enabled("cpu"), torch.get_default_dtype(), torch.empty(0).device),
        *(torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled()),
        *(torch.get_rng_state().numpy().tobytes(), random.getstate()),
    )


def answers(model, folder):
    evaluation = probing.evaluate(VECTORS, LABELS, probe=["mlp", "logistic"], C=1, **QUICK)
    scan = probing.scan(VECTORS, LABELS, C=1, folds=3)
    probe = probing.load_probe(scan.best.probe.save(folder / "probe.safetensors"))
    return [
        evaluation.fits["test_loss"].to_numpy(),
        scan.best.test["information"].value,
        probe.predict_proba(VECTORS),
        probe.direction,
        probing.embed([text.split() for text in TEXTS], model),
        probing.activations(TEXTS, model)[1],
    ]


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def usual(tiny_model, tmp_path_factory):
    return answers(tiny_model, tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize("state", STATES)
def test_torch_s_state_changes_no_answer_and_is_left_as_it_was(state, usual, tiny_model, tmp_path):
    with STATES[state]():
        before = torch_state()
        found = answers(tiny_model, tmp_path)
        assert torch_state() == before
    for ours, theirs in zip(found, usual, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


CONTAINERS = {
    "read-only": read_only,
    "half": lambda x: read_only(x.astype(np.float16)),
    "big-endian": lambda x: x.astype(">f8"),
    "reversed": lambda x: x[::-1].copy()[::-1],
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "unmasked": np.ma.masked_invalid,
    "lists": np.ndarray.tolist,
    "frame": lambda x: pd.DataFrame(x).convert_dtypes(),
    "series": lambda x: pd.Series(list(torch.tensor(x, dtype=torch.bfloat16))),
    "arrow column": lambda x: pa.chunked_array([x.tolist()]),
    "arrow series": lambda x: pd.Series(x.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.float32()))),
    "sparse": sparse.csr_array,
    "gradients": lambda x: torch.nn.Parameter(torch.tensor(x)),
    "bfloat16": lambda x: torch.tensor(x, dtype=torch.bfloat16),
    "float8": lambda x: torch.tensor(x).to(torch.float8_e4m3fn),
    "sparse tensor": lambda x: torch.tensor(x).to_sparse(),
}


@pytest.fixture(scope="module")
def solved():
    return probing.evaluate(VECTORS, LABELS, probe="logistic", C=1)


@pytest.fixture(scope="module")
def scanned():
    return probing.scan(VECTORS, LABELS, C=1, folds=3).best.test


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", CONTAINERS)
def test_container_changes_no_key_and_no_answer(kind, solved, scanned, monkeypatch):
    monkeypatch.setattr(given, "PART_VALUES", 100)
    held, probe = CONTAINERS[kind](VECTORS), solved.recommended.model
    assert given.identify_vectors("x", held, 90, "x").revision == content_hash(VECTORS)
    found = probing.evaluate(held, LABELS, probe="logistic", C=1)
    pd.testing.assert_frame_equal(found.fits, solved.fits)
    np.testing.assert_array_equal(probe.predict_proba(held), probe.predict_proba(VECTORS))
    assert probing.scan(held, LABELS, C=1, folds=3).best.test == scanned


@pytest.mark.parametrize(
    "held", [np.ma.masked_less(VECTORS, 0), torch.empty(90, 9, device="meta"), iter(VECTORS)]
)
def test_container_without_its_values_is_refused(held):
    with pytest.raises(InputError, match="features must be a dense table"):
        probing.evaluate(held, LABELS)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_memory_map_is_neither_copied_nor_widened(dtype, tmp_path):
    np.save(tmp_path / "layer.npy", VECTORS.astype(dtype))
    mapped = np.load(tmp_path / "layer.npy", mmap_mode="r")
    assert np.shares_memory(given.as_table("layer", mapped), mapped)


@pytest.mark.parametrize(("call", "options"), [("evaluate", QUICK), ("scan", {"C": 1, "folds": 3})])
def test_two_layers_are_held_at_most(call, options):
    copies, held = [], []

    class OnDisk:
        def __init__(self, scale):
            self.scale = scale

        def __array__(self, dtype=None, copy=None):
            copies.append(weakref.ref(array := VECTORS * self.scale))
            held.append(sum(each() is not None for each in copies))
            return array

    gc.disable()  # which would hide a copy that a cycle keeps
    try:
        getattr(probing, call)({n: OnDisk(n + 1) for n in range(6)}, LABELS, **options)
    finally:
        gc.enable()
    assert len(copies) >= 6 and max(held) <= 2, held


def test_solved_probe_imports_nothing_slow():
    script = (
        "import sys, numpy, probing; x = numpy.random.default_rng(0).random((60, 3))\n"
        "print(probing.evaluate(x, x[:, 0] > 0.5, probe='logistic'), file=sys.stderr)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=PACKAGE.parent)
    slow = {"pytorch_lightning", "transformers", "flair", "wandb", "matplotlib", "scipy.stats"}
    assert "torch" in modules.split() and not slow & set(modules.split())


def test_no_private_name_of_torch_is_used():
    private = re.compile(r"\btorch(\.\w+)*(\.| import )_[a-zA-Z]\w*")
    found = [private.search(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")]
    assert [each[0] for each in found if each] == []
