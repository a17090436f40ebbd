"""The head of the CI script, up to its first install."""

import os
import subprocess
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / ".ci/run"


def test_ci_keeps_a_ud_root_that_is_set():
    head = SCRIPT.read_text().partition("\n\n")[0]
    command = ["bash", "-c", f'{head}\necho "$UD_ROOT"', SCRIPT]
    assert subprocess.check_output(command, env=os.environ | {"UD_ROOT": "/mine"}) == b"/mine\n"
