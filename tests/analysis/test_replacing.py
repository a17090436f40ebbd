"""A report's folder is replaced whole or not at all, and a user's own files stay."""

import os
import sys
from itertools import count
from pathlib import Path

import pytest

from probing.errors import InputError
from probing.report.folder import check_writable, write_files

OLD = dict.fromkeys(["index.html", "layers.csv", "figures/old.png", "probe.safetensors"], b"old")
NEW = dict.fromkeys(["index.html", "layers.csv", "figures/new.png", "probe.safetensors"], b"new")
CHANGES = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")


def held(folder):
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith(".")}


def stopped_at(step, folder, stop):
    """Write NEW in a process that calls `stop` at that use of the disk. Return whether it did."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] != 0
    steps, status = count(), 1
    sys.addaudithook(lambda event, _: event in CHANGES and next(steps) == step and stop())
    try:
        write_files(folder, NEW)
        status = 0
    finally:
        os._exit(status)


def kill():
    os._exit(9)


def interrupt():
    raise KeyboardInterrupt


def states(tmp_path, stop, theirs):
    """What the folder holds after a stop at each step. A second try must then succeed."""
    for step in count():
        folder = tmp_path / str(step) / "report"
        write_files(folder, OLD)
        for name, content in theirs.items():
            (folder / name).write_bytes(content)
        if not stopped_at(step, folder, stop):
            assert step > 10 and held(folder) == NEW | theirs
            assert list(folder.parent.iterdir()) == [folder]
            return
        yield held(folder)
        write_files(folder, NEW)
        assert held(folder) == NEW | theirs


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
class TestStopped:
    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps folders at once")
    def test_a_kill_leaves_the_old_report_or_the_new(self, tmp_path):
        assert all(state in (OLD, NEW) for state in states(tmp_path, kill, {}))

    def test_ctrl_c_leaves_one_whole_report_beside_a_users_file(self, tmp_path):
        notes = {"notes.txt": b"mine"}
        found = states(tmp_path, interrupt, notes)
        assert all(state in (OLD | notes, NEW | notes) for state in found)

    def test_a_kill_beside_a_users_file_mixes_nothing_and_a_page_means_whole(self, tmp_path):
        for state in states(tmp_path, kill, {"notes.txt": b"mine"}):
            assert state.pop("notes.txt") == b"mine"
            assert len(set(state.values())) <= 1
            assert "index.html" not in state or state in (OLD, NEW)


def test_the_working_folder_and_a_link_stay_what_they_are(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    for files in OLD, NEW:
        write_files(tmp_path / "link", files)
    assert (tmp_path / "link").is_symlink() and held(tmp_path / "real") == NEW
    monkeypatch.chdir(tmp_path / "real")
    write_files(tmp_path / "real", OLD)
    assert held(Path()) == OLD


def test_what_a_killed_writer_left_is_cleared_up(tmp_path):
    left = tmp_path / f".{'0' * 32}.probing-report.tmp"
    (left / "new").mkdir(parents=True)
    os.utime(left, (0, 0))
    write_files(tmp_path / "report", NEW)
    assert list(tmp_path.iterdir()) == [tmp_path / "report"]


@pytest.mark.parametrize("name", ["file/report", "missing/" + "x" * 300, "loop", "report"])
def test_a_folder_that_cannot_be_written_is_refused_and_nothing_is_left(tmp_path, name):
    (tmp_path / "report").mkdir()
    for file in "file", "report/figures":
        (tmp_path / file).touch()
    (tmp_path / "loop").symlink_to("loop")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=r"cannot write the report|needs a folder"):
        check_writable(tmp_path / name, NEW)
    assert set(tmp_path.rglob("*")) == before


def test_a_folder_without_permission_is_refused(tmp_path):
    (tmp_path / "closed").mkdir(0o555)
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    try:
        if os.geteuid() == 0:  # root may write anywhere
            os.setuid(65534)
        with pytest.raises(InputError, match="Permission denied"):
            check_writable(tmp_path / "closed" / "report", NEW)
        os._exit(0)
    finally:
        os._exit(1)
