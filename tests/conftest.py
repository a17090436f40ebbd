import os
from contextlib import chdir
from pathlib import Path

import pytest

# Tests reach no host but loopback and the model hub.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", RAY_USAGE_STATS_ENABLED="0")
for part in ("STATS", "META", "MACHINE_INFO", "VIEWER"):
    os.environ[f"WANDB_X_DISABLE_{part}"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the suite runs a process a core
if os.environ.get("UD_ROOT"):  # tests run in folders of their own
    os.environ["UD_ROOT"] = str(Path(os.environ["UD_ROOT"]).resolve())


@pytest.fixture(scope="session")
def ud_root():
    if not os.environ.get("UD_ROOT"):
        pytest.skip("needs real treebanks: set UD_ROOT to a Universal Dependencies 2.5 folder")
    return Path(os.environ["UD_ROOT"])


@pytest.fixture(scope="module", autouse=True)
def own_working_folder(tmp_path_factory):
    """What a command writes to outputs/ reaches neither the checkout nor another file's tests."""
    with chdir(tmp_path_factory.mktemp("working")):
        yield
