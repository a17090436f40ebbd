"""Saved probes, which may be anyone's."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import probing
from probing.errors import InputError
from tests.damage import cuts, flips

RELEASED = Path(__file__).parents[1] / "released/format_1/probe.safetensors"
CODE = """
import pathlib, probing
pathlib.Path({mark!r}).touch()
class MLP(probing.MLP): pass
"""


def edited(path, probe=(), **changes):
    with safe_open(RELEASED, "pt") as file:
        header = json.loads(file.metadata()["probe"]) | changes
    header["fit"]["probe"] |= dict(probe)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(load_file(RELEASED), path, {"probe": json.dumps(header)})
    return path


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """Write modules under a folder on the path. Each leaves a mark when it is run."""
    monkeypatch.syspath_prepend(tmp_path)

    def plant(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(CODE.format(mark=str(tmp_path / "ran")))
        return tmp_path / "ran"

    yield plant
    for name in [name for name in sys.modules if name.startswith(("theirs", "mine"))]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("module", "folder", "target"),
    [
        ("theirs/probes/marker.py", "theirs/probes", "theirs.probes.marker.MLP"),
        ("theirs/probes/marker.py", "theirs/probes", "theirs.probes.marker:MLP"),
        ("theirs/__init__.py", "theirs/deep/probes", "theirs.MLP"),
        ("theirs/code/net.py", "theirs/probes", "theirs.code.net.MLP"),
        ("theirs.py", ".", "theirs.MLP"),
        ("mine.py", "downloads", "mine.MLP"),
    ],
)
def test_no_module_is_imported_without_consent(planted, tmp_path, module, folder, target):
    mark, path = planted(module), edited(tmp_path / folder / "p.safetensors", {"target": target})
    with pytest.raises(InputError, match="trust_code=True"):
        probing.load_probe(path)
    assert not mark.exists()
    assert probing.load_probe(path, trust_code=True).classes == ("T00", "T01", "T02")


@pytest.mark.parametrize("target", ["torch.nn.Linear", "this.MLP", "probing.MLP.forward"])
def test_an_installed_class_needs_consent_too(tmp_path, target):
    path = edited(tmp_path / "p.safetensors", {"target": target})
    imported = set(sys.modules)
    with pytest.raises(InputError, match="trust_code=True"):
        probing.load_probe(path)
    assert {name for name in sys.modules.keys() - imported if "." not in name} == set()


def test_built_in_only_overrules_trust(planted, tmp_path):
    mark, path = planted("mine.py"), edited(tmp_path / "p.safetensors", {"target": "mine.MLP"})
    with pytest.raises(InputError, match="built_in_only"):
        probing.load_probe(path, trust_code=True, built_in_only=True)
    assert not mark.exists()
    assert type(probing.load_probe(RELEASED, built_in_only=True).network) is probing.MLP


@pytest.mark.parametrize(
    ("probe", "changes", "shown"),
    [
        ({"target": "os.getcwd"}, {}, "not a subclass"),
        ({"width": 10**9}, {}, "0.weight"),
        ({"layers": 10**9}, {}, "layers"),
        ({}, {"features": 10**11}, "0.weight"),
        ({}, {"classes": ["one"]}, "2.weight"),
        (
            {"target": "torch.nn.Linear", "options": '{"device": "cpu"}'},
            {"features": 10**12},
            "device",
        ),
        ({"options": "[1]"}, {}, "options"),
        ({}, {"format": 4}, "format 1, 2 or 3"),
    ],
)
def test_a_header_that_does_not_fit_is_refused_before_allocating(tmp_path, probe, changes, shown):
    with pytest.raises(InputError, match=shown):
        probing.load_probe(edited(tmp_path / "p.safetensors", probe, **changes), trust_code=True)


@pytest.mark.parametrize(
    "options",
    [
        {"probe": "logistic"},
        {"probe": "ridge", "objective": "numbers"},
        {"layers": 1, "max_steps": 9, "seeds": 1},
        {"layers": 1, "max_steps": 9, "seeds": 1, "standardize": False},
    ],
)
def test_a_probe_comes_back_whole_and_takes_any_container(options, tmp_path):
    vectors = 50 + np.random.default_rng(0).standard_normal((200, 4))
    model = probing.evaluate(vectors, (vectors[:, 0] > 50) * 7, **options).recommended.model
    loaded = probing.load_probe(model.save(tmp_path / "p.safetensors"), built_in_only=True)
    assert loaded.classes == model.classes
    for given in vectors, vectors.tolist(), torch.tensor(vectors, dtype=torch.float32):
        assert np.array_equal(loaded.predict(given), model.predict(vectors))
        torch.testing.assert_close(loaded(given), model(vectors))
    with pytest.raises(InputError, match="reads 4 features, not 3"):
        loaded.predict(vectors[:, :3])


def test_a_released_probe_gains_the_methods_and_still_pickles():
    probe, vectors = pickle.loads(pickle.dumps(probing.load_probe(RELEASED))), np.eye(4)
    assert probe.predict(vectors).tolist() == [probe.classes[at] for at in probe(vectors).argmax(1)]
    assert list(probe.network.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]


def test_a_cut_or_a_flip_is_named_or_changes_nothing(tmp_path):
    whole, path = probing.load_probe(RELEASED), tmp_path / "p.safetensors"
    content = whole.save(path).read_bytes()
    for damaged in *cuts(content), *flips(content, 400):
        path.write_bytes(damaged)
        try:
            probe = probing.load_probe(path)
        except InputError as error:
            assert f"{path} is damaged" in str(error)
        else:
            assert probe.save(tmp_path / "again.safetensors").read_bytes() == content


def test_damage_to_a_probe_without_a_checksum_gives_no_traceback(tmp_path):
    content, path = RELEASED.read_bytes(), tmp_path / "p.safetensors"
    for damaged in *cuts(content), *flips(content, 400):
        path.write_bytes(damaged)
        try:
            assert len(probing.load_probe(path).classes) == 3
        except InputError as error:
            assert str(path) in str(error)
    path.write_bytes(content[:-4] + np.float32("nan").tobytes())
    with pytest.raises(InputError, match="not finite"):
        probing.load_probe(path)
