import logging
import sys

import pytest

from probing.cli.train import main
from probing.engine import execute
from probing.engine.sources import treebank as source
from probing.store import Store
from probing.training.run import BankRun
from tests.tiny_model import make_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides for a quick run on real text."""
    folder = tmp_path_factory.mktemp("tiny")
    model = make_tiny_model(folder / "model")
    return [
        "corpus=sample",
        "corpus.max_sentences=20",
        f"encoder.name={model}",
        f"paths.cache={folder / 'cache'}",
        "stopping.max_steps=10",
    ]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """train.py in this process, which saves importing torch anew. Gives the stored results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOMP_SPINCOUNT", "3000")
    monkeypatch.setattr(logging.root, "handlers", [])
    level = logging.root.level

    def run(*arguments, root="outputs"):
        source.read.cache_clear()
        execute.open_store.cache_clear()
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments, f"paths.root={root}"])
        main()
        return Store(tmp_path / root).read()

    yield run
    logging.root.setLevel(level)


@pytest.fixture
def banks(monkeypatch):
    """The fits of each bank that gets trained."""
    seen, original = [], BankRun.train
    monkeypatch.setattr(BankRun, "train", lambda self: seen.append(self.fits) or original(self))
    return seen
