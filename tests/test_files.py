"""Killed writes are cleared up, and live ones and other people's files are not."""

import os
import subprocess
import sys

from probing.files import publish

WRITER = """
import pathlib, sys
from probing.files import publish
with publish(pathlib.Path(sys.argv[1])) as file:
    print(flush=True)
    file.write(input().encode())
"""


def test_a_write_removes_only_what_killed_writers_left(tmp_path):
    killed, live = (
        subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path / name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for name in ("killed", "live")
    )
    for writer in killed, live:
        writer.stdout.readline()
    killed.kill()
    killed.communicate()
    theirs = [".notes.tmp", f".{'0' * 32}.tmp"]
    for path in *tmp_path.iterdir(), *(tmp_path / name for name in theirs):
        path.touch()
        os.utime(path, (0, 0))

    with publish(tmp_path / "next") as file:
        file.write(b"next")
    live.communicate(b"whole\n")
    assert (tmp_path / "live").read_text() == "whole"
    assert {path.name for path in tmp_path.iterdir()} == {"live", "next", *theirs}
