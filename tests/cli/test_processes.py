"""What needs real processes: signals, two sweeps at once, and what gets imported."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from probing.store import Store
from tests.cli.commands import REPOSITORY, TRAIN

SWEEP = [
    "-m",
    "corpus=synthetic",
    "corpus.test_words=100",
    "probe.layers=0,1,2",
    "seed=1",
    "stopping.max_steps=300,2500",
    "stopping.patience=100",
    "trainer.checkpoint_seconds=0",
]


def start(*arguments, root):
    return subprocess.Popen(
        [*TRAIN, *arguments, f"paths.root={root}"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A background shell ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def rows(root):
    return sum(len(path.read_text().splitlines()) for path in root.glob("results/*.jsonl"))


@pytest.mark.slow
def test_sweep_killed_at_several_points_equals_an_uninterrupted_one(run, tmp_path):
    root = tmp_path / "killed"
    for finished, (sent, status) in enumerate(
        [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
    ):
        earlier = set(root.glob("checkpoints/*/*.pt"))
        process = start(*SWEEP, root=root)
        while rows(root) < 6 * finished or not set(root.glob("checkpoints/*/*.pt")) - earlier:
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.02)
        process.send_signal(sent)
        output = process.communicate()[0]
        assert process.returncode == status, output
        assert ("Resuming a bank" in output) == (finished > 0)
    assert run(*SWEEP, root="killed") == run(*SWEEP, root="whole")
    assert rows(root) == 18
    assert not list(root.glob("checkpoints/*/*.pt"))


@pytest.mark.slow
def test_two_sweeps_share_one_folder_and_extract_once(tiny, tmp_path):
    sweep = ["-m", *tiny, f"paths.cache={tmp_path / 'cache'}", "probe.layers=0,1,2"]
    for process in [start(*sweep, root=tmp_path) for _ in range(2)]:
        output = process.communicate()[0]
        assert process.returncode == 0, output
    store = Store(tmp_path)
    assert (len(store.read()), rows(tmp_path), store.damaged) == (36, 36, {})
    assert len(list(tmp_path.glob("cache/*.npy"))) == 1


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
def test_joblibs_workers_end_with_the_command(tmp_path, sent):
    endless = ["stopping.max_steps=null", "stopping.patience=100000", "probe.layers=1"]
    workers = ["launcher=joblib", "hydra.launcher.n_jobs=2"]  # one of them never gets a job
    process = start(*SWEEP, *endless, *workers, root=tmp_path)
    while not (saved := list(tmp_path.glob("checkpoints/*/*.pt"))):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    try:
        process.send_signal(sent)
        process.communicate(timeout=90)  # until all have closed the pipe; idle ones wait 300 s
        psutil.wait_procs(children, timeout=2)
        assert len(children) >= 2
        assert not any(map(is_running, children))
    finally:
        for child in filter(is_running, children):
            child.kill()
    assert saved[0].exists()


def imported_by(*arguments, cwd):
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in lines.splitlines()}


@pytest.mark.parametrize("script", ["train.py", "analyze.py"])
def test_help_imports_nothing_heavy(script, tmp_path):
    modules = imported_by(REPOSITORY / script, "--help", cwd=tmp_path)
    assert "hydra" in modules
    assert not modules & {"torch", "pandas", "transformers", "flair", "wandb"}


def test_importing_the_package_imports_nothing_heavy():
    modules = imported_by("-c", "import probing", cwd=REPOSITORY)
    assert "probing" in modules
    assert not modules & {"torch", "pandas", "numpy", "hydra"}


@pytest.mark.slow
def test_cache_hit_loads_neither_the_model_nor_flair(run, tiny, tmp_path):
    run(*tiny, "seed=1")
    modules = imported_by(REPOSITORY / "train.py", *tiny, "seed=2", cwd=tmp_path)
    assert "pytorch_lightning" in modules
    assert not modules & {"flair", "probing.encoders.transformer.network", "wandb"}
