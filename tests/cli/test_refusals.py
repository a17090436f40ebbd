"""Bad commands get a message, before any work."""

import errno
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl

import probing
from tests.cli.commands import QUICK


@pytest.fixture
def refused(run, banks, capsys):
    def refused(*arguments):
        with pytest.raises(SystemExit) as stop:
            run(*arguments)
        error = capsys.readouterr().err
        assert (stop.value.code, banks) == (1, [])
        assert "Traceback" not in error
        return error

    return refused


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("probe.layers=1,two", "probe.layers='two'"),
        ("probe.layers=true", "probe.layers=True"),
        ("probe.width=100000", "8192"),
        ("optimizer.lr=0.1,0", "optimizer.lr=0"),
        ("optimizer.lr=nan", "finite"),
        ("stopping.max_steps=1.5", "stopping.max_steps=1.5"),
        ("task.unit=word", "task.unit='word'"),
        ("seed=[]", "at least one"),
        ("+stopping.patiense=3", "stopping.patiense"),
        ("+trainer.precision=16", "trainer.precision"),
        ("+probe.dropout=0.1", "dropout"),
        ("probe._target_=os.getcwd", "not a subclass"),
        ("probe._target_=torch.nn.PReLU", "trial step"),
        ("optimizer._target_=torch.optim.LBFGS", "closure"),
        ("lang.treebank=UD_Telugu-MTG", "lang=custom"),
        ("encoder.layer=2,3", "layers 0 to 2"),
        ("encoder.pooling=reply", "pooling='reply'"),
        ("probe=ridge", "target.objective=numbers"),
        ("standardize=maybe", "standardize='maybe'"),
        ("experiment=demo,paper", "one a command"),
    ],
)
def test_bad_config_is_refused_before_any_work(refused, tiny, override, message):
    assert message in refused("-m", *tiny, override)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("seed=range(0,1000000000)", "more than 100,000 values"),
        ("seed=shuffle(range(0,1000000000))", "more than 100,000 values"),
        ("optimizer.lr=range(0.1,inf)", "more than 100,000 values"),
        ("probe.width=range(1,100000)", "99,999 jobs"),
        ("probe.width=range(1,100000) hydra/sweeper=basic", "99,999 jobs"),
        ("probe.width=range(1,999) batch_size=range(1,999)", "996,004 jobs"),
        ("probe.width=range(1,9000)", "probe.width=8999"),
        ("task=all,nothing,probing probe.width=range(1,3000)", "task/nothing"),
        ("seed=range(-50000,1)", "seed=-50000"),
        ("seed=range(0,50000)", "more than 100,000 fits"),
        ("optimizer.lr=range(1,99999) optimizer.weight_decay=range(99999)", "100,000 fits"),
        ("seed=range(0,1000) probe.width=range(1,1000)", "about 2,997,000 fits"),
    ],
)
def test_a_huge_sweep_is_refused_without_composing_it(refused, monkeypatch, overrides, message):
    composed, original = [], ConfigLoaderImpl.load_sweep_config

    def compose(self, config, own):
        composed.append(own)
        if len(composed) > 3 or len(" ".join(own)) > 1000:
            pytest.fail("composed too much")
        return original(self, config, own)

    monkeypatch.setattr(ConfigLoaderImpl, "load_sweep_config", compose)
    assert message in refused("-m", *QUICK, *overrides.split())


def test_python_refuses_a_huge_grid_too():
    vectors, labels = np.eye(40), np.arange(40) % 2
    with pytest.raises(ValueError, match="more than 100,000 values"):
        probing.evaluate(vectors, labels, seeds=range(10**30))
    with pytest.raises(ValueError, match="more than 100,000 fits"):
        probing.evaluate(vectors, labels, lr=range(1, 50_000), weight_decay=range(50_000))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m seed=range(0,5,0)", "a step that is not 0"),
        ("-m optimizer.lr=range(0.1,nan)", "a range needs numbers"),
        (f"batch_size={10**19}", f"batch_size={10**19}"),
        (f"trainer.threads={10**19}", "1024"),
        (f"trainer.limit_train_batches={10**19}", "limit_train_batches"),
        (f"trainer.max_time='{10**19}:00:00:00'", "trainer.max_time"),
        ("paths.cache=résultats", """Hydra too: "paths.cache='résultats'\""""),
        ("paths.cache='~nobody-here/x'", "home folder"),
        ("seed = 1", "no space around the ="),
        ("probe=null", "must be a string"),
        ("--resolve", "--cfg"),
    ],
)
def test_an_ordinary_mistake_gets_a_message(refused, arguments, message):
    first, *rest = arguments.split()
    assert message in refused(
        *((first, *QUICK, *rest) if first[0] == "-" else (*QUICK, first, *rest))
    )


@pytest.mark.parametrize("mode", [[], ["-m"]])
@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_a_root_that_cannot_be_written_gets_a_message(refused, monkeypatch, mode, code):
    def refuse(path, *_):  # root, as whom CI runs, may write anywhere
        raise OSError(code, os.strerror(code), str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    assert re.search(rf"{os.strerror(code)}.*outputs.*paths\.root", refused(*mode, *QUICK))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_folder_name_that_is_not_utf8(run, refused, tiny, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    shutil.copytree(Path(probing.__file__).parent / "corpus/sample/en", tmp_path / name)
    error = refused(*tiny[1:], "lang=custom", f"lang.path='{name}'")
    assert "'caf\\udce9' is not UTF-8" in error
    shutil.move(name, "mine")
    run(*tiny[1:], "lang=custom", "lang.path=mine", "task=probing", "seed=1", root=f"'{name}'")
    assert len(list(Path(name).glob("results/*.jsonl"))) == 1
