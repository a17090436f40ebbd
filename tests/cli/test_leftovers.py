"""What interrupted commands leave is cleared up, unless it may be of use or is someone else's."""

import os
from pathlib import Path

import pytest
from filelock import FileLock

from probing.training.run import BankRun
from tests.cli.commands import QUICK

CHECKPOINTS = Path("outputs/checkpoints")


@pytest.fixture
def interrupted(run, monkeypatch):
    """Run a command until it has saved a checkpoint, and give that file."""
    original = BankRun.train

    def train(self):
        original(self)
        raise KeyboardInterrupt

    def interrupted(*overrides):
        before = set(CHECKPOINTS.glob("*/*.pt"))
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
            patch.setattr(BankRun, "train", train)
            run(*QUICK, *overrides)
        (checkpoint,) = set(CHECKPOINTS.glob("*/*.pt")) - before
        return checkpoint

    return interrupted


def test_a_checkpoint_goes_when_a_changed_sweep_has_finished_its_fits(run, interrupted, capsys):
    replaced, resumable = interrupted("seed=[1,2]"), interrupted("seed=7")
    run(*QUICK, "seed=[2,3]")
    assert (replaced.parent.exists(), resumable.exists()) == (False, True)
    run(*QUICK, "seed=7")
    assert "Resuming a bank" in capsys.readouterr().out
    assert [path.name for path in CHECKPOINTS.iterdir()] == ["locks"]


def test_an_old_checkpoint_goes_unless_it_is_in_use_and_other_files_stay(run, interrupted):
    old, held = interrupted("seed=2"), interrupted("seed=3")
    theirs = old.with_name("my-2.pt")
    theirs.touch()
    for path in old, held, theirs:
        os.utime(path, (0, 0))
    with FileLock(CHECKPOINTS / "locks" / held.parent.name):
        run(*QUICK)
    assert [path.exists() for path in (old, held, theirs)] == [False, True, True]


def test_only_our_own_abandoned_temporary_files_go(run):
    Path("outputs/results").mkdir(parents=True)
    names = f"{'a' * 32}.probing", "b" * 32, f"{'c' * 32}.probing"
    ours, theirs, new = (Path(f"outputs/results/.{name}.tmp") for name in names)
    for path in ours, theirs, new:
        path.touch()
    for path in ours, theirs:
        os.utime(path, (0, 0))
    run(*QUICK)
    assert [path.exists() for path in (ours, theirs, new)] == [False, True, True]
