import os
from pathlib import Path

import pytest

# Tests reach no host but loopback and the model hub.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", RAY_USAGE_STATS_ENABLED="0")
for part in ("STATS", "META", "MACHINE_INFO", "VIEWER"):
    os.environ[f"WANDB_X_DISABLE_{part}"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the suite runs a process a core


@pytest.fixture(scope="session")
def ud_root():
    if not os.environ.get("UD_ROOT"):
        pytest.skip("needs real treebanks: set UD_ROOT to a Universal Dependencies 2.5 folder")
    return Path(os.environ["UD_ROOT"]).resolve()
