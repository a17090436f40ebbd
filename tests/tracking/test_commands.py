import subprocess
import sys
from pathlib import Path

import pytest

from probing.store import Store
from tests.tiny_model import make_tiny_model
from tests.tracking.offline import read_runs

REPOSITORY = Path(__file__).parents[2]


def command(script, *arguments):
    line = [sys.executable, REPOSITORY / script, *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "W&B could not" not in done.stdout + done.stderr


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    command(
        "train.py",
        *("-m", "probe.layers=0,1", "seed=1", "stopping.max_steps=20", "corpus=sample"),
        f"encoder.name={make_tiny_model(tmp_path_factory.mktemp('model'))}",
        *(f"paths.root={root}", "logger=wandb", "logger.offline=true"),
    )
    return root


def test_a_sweep_of_two_jobs_gives_two_runs(root):
    runs, stored = read_runs(root, "train"), Store(root).read()
    (sweep,) = (root / "sweeps").iterdir()
    assert [run.config["probe"]["layers"] for run in runs] == [0, 1]
    assert [(run.info.run_group, run.exit_codes) for run in runs] == [(sweep.name, [0])] * 2
    assert sorted(row["key"] for run in runs for row in run.table("fits")) == sorted(stored)
    for run in runs:
        (probing,) = (stored[row["key"]] for row in run.table("fits") if row["task"] == "probing")
        points = [row for row in run.history if "dev/probing/loss" in row]
        assert [(row["bank_step"], row["dev/probing/loss"]) for row in points] == list(
            probing.curve
        )
        assert run.summary["best/test_acc"] == pytest.approx(probing.test.accuracy)


def test_analyze_gives_one_run_with_the_tables(root):
    command("analyze.py", f"paths.root={root}", "logger=wandb", "logger.offline=true")
    (run,) = read_runs(root, "report")
    assert sorted(row["key"] for row in run.table("fits")) == sorted(Store(root).read())
