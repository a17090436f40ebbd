"""A model is loaded once for the readings that follow one another."""

import weakref

import pytest

import probing
from probing.encoders.last_model import last_model_kept
from probing.encoders.transformer import opening
from tests.features.families import save_family

TEXTS, LABELS = [f"{n} {'ab'[n % 2]}" for n in range(40)], [n % 2 for n in range(40)]
OTHERS = {name: ([f"{name} {text}" for text in TEXTS], LABELS) for name in "xy"}


@pytest.fixture
def folder(tiny_folder, tmp_path):
    save_family("llama", tiny_folder, tmp_path / "llama")
    return tmp_path / "llama"


@pytest.fixture
def loads(monkeypatch):
    """A weak reference to each model that is loaded from files."""
    seen, load = [], opening.load_model

    def noted(*given):
        seen.append(weakref.ref(model := load(*given)))
        return model

    monkeypatch.setattr(opening, "load_model", noted)
    return seen


def test_transfer_sets_reuse_the_model_which_is_then_freed(folder, loads):
    probing.scan(TEXTS, LABELS, model=folder, layers=1, probe="means", also_test=OTHERS)
    assert [each() for each in loads] == [None]


def test_a_kept_model_is_freed_before_another_is_built(folder, loads, monkeypatch):
    alive, build = [], opening.untrained_model
    monkeypatch.setattr(
        opening, "untrained_model", lambda *given: alive.append(loads[0]()) or build(*given)
    )
    with last_model_kept():
        probing.activations(TEXTS, folder)
        assert loads[0]() is not None
        probing.activations(TEXTS, folder, untrained=True)
    assert alive == [None]


def test_the_twin_loads_no_weights_and_predictions_load_them_once(folder, loads):
    found = probing.scan(TEXTS, LABELS, model=folder, layers=1, probe="means", untrained=True)
    assert len(loads) == 1
    for text in TEXTS[:3]:
        found.best.probe.predict([text])
    assert len(loads) == 2
