"""What goes wrong during work is told, and loses nothing that was finished."""

import errno
import os
import re
from pathlib import Path

import pytest
import torch
from hydra.errors import CompactHydraException
from pytorch_lightning.callbacks import Timer

from probing.cli.failures import RemoteFailures, reported
from probing.errors import InputError
from probing.training.run import BankRun
from tests.cli.commands import QUICK


class Picky(torch.nn.Linear):
    def __init__(self, features, classes, width):
        super().__init__(features, classes)
        self.width = width

    def forward(self, vectors):
        if self.width % 2 and not self.training:
            raise RuntimeError(f"odd width {self.width}")
        return super().forward(vectors)


def test_failed_jobs_are_all_listed_and_stop_no_other(run, capsys):
    with pytest.raises(SystemExit) as stop:
        run("-m", *QUICK, f"probe._target_={__name__}:Picky", "probe.width=1,2,3,4")
    assert stop.value.code == 1
    assert re.search(r"2 of 4 jobs failed.*odd width 1.*odd width 3", capsys.readouterr().err, re.S)
    assert {each.fit.probe.width for each in run(*QUICK, "dry_run=true").values()} == {2, 4}


def test_full_disk_loses_nothing(run, monkeypatch, capsys):
    grid, fsync = ["-m", *QUICK, "probe.layers=0,1"], os.fsync

    def fill_up(descriptor):
        if list(Path("outputs/results").glob("*.jsonl")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(os, "fsync", fill_up)
        run(*grid)
    assert stop.value.code == 1
    assert "No space left" in capsys.readouterr().err
    assert run(*grid) == run(*grid, root="roomy")
    assert len(list(Path("outputs/results").iterdir())) == 2


def test_running_out_of_time_is_a_failure_that_resumes(run, capsys, monkeypatch):
    # The time runs out during the first chunk, which is one epoch of 7 steps.
    seconds = iter([0])
    monkeypatch.setattr(Timer, "time_elapsed", lambda *_: next(seconds, 99))
    with pytest.raises(SystemExit) as stop:
        run(*QUICK, "trainer.max_time='00:00:00:30'")
    assert (stop.value.code, list(Path("outputs").glob("results/*"))) == (1, [])
    assert len(run(*QUICK)) == 3
    assert "Resuming a bank from step 7" in capsys.readouterr().out


@pytest.mark.parametrize(
    "error", [InputError("a bad word"), OSError(errno.EIO, "a bad disk"), RuntimeError("a bug")]
)
def test_a_failure_is_logged_and_shown_before_the_next_job(run, monkeypatch, capsys, error):
    screens = []

    def fail(_):
        screens.append(capsys.readouterr().err)
        raise error

    monkeypatch.setattr(BankRun, "train", fail)
    with pytest.raises(SystemExit, match="1"):
        run("-m", *QUICK, "probe.layers=0,1")
    cause = error.args[-1]
    assert re.search(f"Job #0 .*probe.layers=0.* failed.*\n.*{cause}", screens[1])
    with pytest.raises((SystemExit, RuntimeError)):
        run(*QUICK)
    logs = [path.read_text() for path in Path("outputs/sweeps").rglob("train.log")]
    assert [cause in log for log in logs] == [True] * 3
    assert ("Traceback" in logs[0]) == isinstance(error, RuntimeError)


def test_a_command_tells_once_of_a_job_that_failed_elsewhere(tmp_path):
    def fail(number):
        (folder := tmp_path / str(number)).mkdir()
        with pytest.raises(CompactHydraException), reported(folder, f"Job #{number}"):
            raise InputError("a bad word")

    fail(0)  # in an earlier command
    failures = RemoteFailures(tmp_path)
    fail(1)
    assert re.fullmatch("Job #1 failed.*\n.*a bad word", failures.news(0))
    assert failures.news(5) is None
