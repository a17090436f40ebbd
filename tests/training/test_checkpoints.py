"""A bank's checkpoint: its size, damage to it, and the signal that asks for one."""

import os
import signal
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
from submitit.core.job_environment import SignalHandler

from probing.core.records import Scores, Statistic
from probing.core.spec import Probe
from probing.training.options import TrainerOptions
from probing.training.solvers.minibatch import Checkpoint
from tests.blobs import assert_same, fit, train
from tests.damage import cuts, flipped, flips

FITS = [fit(max_steps=budget) for budget in (3, 20)]


def interrupted(fits, folder, at):
    def interrupt(step, _):
        if step == at:
            raise KeyboardInterrupt

    options = TrainerOptions(checkpoint_seconds=0)
    with pytest.raises(KeyboardInterrupt):
        train(fits, options=options, checkpoints=folder, watcher=interrupt)
    (path,) = folder.iterdir()
    return path


def restored(path):
    """The state that a bank is given, in a form that can be compared; None if it gets none."""
    bank = mock.Mock(step=0)
    Checkpoint(bank, path, 60).resume(torch.device("cpu"))
    if not bank.restore.called:
        return None
    with mock.patch.object(torch.Tensor, "__repr__", lambda tensor: str(tensor.tolist())):
        return repr(bank.restore.call_args.args)


def test_scores_may_be_named_by_their_package(tmp_path, monkeypatch):
    expected = restored(interrupted(FITS, tmp_path / "module", at=15))
    with monkeypatch.context() as patch:
        for kind in (Scores, Statistic):
            patch.setattr(kind, "__module__", "probing.core.spec")
            patch.setattr(f"probing.core.spec.{kind.__name__}", kind, raising=False)
        path = interrupted(FITS, tmp_path / "package", at=15)
    assert b"probing.core.spec\nScores" in path.read_bytes()
    assert "Scores" in expected and restored(path) == expected


def test_damage_is_named_or_changes_nothing(tmp_path, caplog):
    path = interrupted(FITS, tmp_path, at=15)
    content, sound = path.read_bytes(), restored(path)
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("data/0"))
    entry = content.rindex(name.encode())  # its fields in the directory come before its name
    fields = [flipped(content, at, bit) for at in range(entry - 46, entry) for bit in range(8)]
    named = 0
    for damaged in (*cuts(content), *flips(content), *fields):
        path.write_bytes(damaged)
        caplog.clear()
        state = restored(path)
        assert state == sound or (state is None and f"Damaged checkpoint {path}" in caplog.text)
        named += state is None
    assert sound and named > 150


def test_stopped_members_leave_nothing_behind(engine, tmp_path):
    probe = Probe(2, 100)
    fits = [fit(probe=probe, lr=1e-4 * n, max_steps=n) for n in range(1, 13)]
    path = interrupted(fits, tmp_path, at=12)
    # The last member's weights, two moments and best weights; and the weights of 11 results.
    weights = 4 * (12 * 100 + 100 * 100 + 100 * 4 + 204)
    assert path.stat().st_size < (4 + 11) * weights + 150_000


@pytest.fixture
def handling():
    before = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, before)


def terminate(step, _):
    if step == 10:
        os.kill(os.getpid(), signal.SIGTERM)


def first_step(folder):
    steps = []
    train(FITS, checkpoints=folder, watcher=lambda step, _: steps.append(step))
    return steps[0]


@pytest.mark.parametrize("own_handler", [False, True])
def test_sigterm_saves_the_bank_before_it_ends_the_process(handling, own_handler, tmp_path):
    def leave(*_):
        raise SystemExit(7)

    handling(handler := leave if own_handler else signal.SIG_DFL)
    with pytest.raises(SystemExit) as stop:
        train(FITS, checkpoints=tmp_path, watcher=terminate)
    assert stop.value.code == (7 if own_handler else 143)
    assert signal.getsignal(signal.SIGTERM) == handler
    assert first_step(tmp_path) == 15


@pytest.mark.parametrize("submitit", [False, True])
def test_sigterm_that_is_ignored_saves_the_bank_and_training_goes_on(handling, submitit, tmp_path):
    handling(SignalHandler(None, None, None).bypass if submitit else signal.SIG_IGN)
    saved = {}

    def watcher(step, scores):
        saved[step] = any(tmp_path.iterdir())
        terminate(step, scores)

    trained = train(FITS, checkpoints=tmp_path, watcher=watcher)
    assert (saved[10], saved[15]) == (False, True)
    assert [each.result for each in trained] == [each.result for each in train(FITS)]


def test_training_needs_no_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(train, FITS).result()[1].result == train(FITS)[1].result


def test_a_checkpoint_of_another_card_resumes(tmp_path, caplog):
    """torch records each tensor's device as a tag, so a card's checkpoint can be made here."""

    def tag(storage):
        return "cpu" if storage.nbytes() == torch.get_rng_state().nbytes else "cuda:1"

    with mock.patch("torch.serialization.location_tag", tag):
        assert b"cuda:1" in interrupted(FITS, tmp_path, at=15).read_bytes()
    caplog.set_level("INFO")
    resumed = train(FITS, checkpoints=tmp_path)
    assert "Resuming a bank" in caplog.text and "Damaged" not in caplog.text
    for one, other in zip(resumed, train(FITS), strict=True):
        assert_same(one.result, other.result)
