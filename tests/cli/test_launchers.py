"""The launcher presets, run for real against the default launcher."""

import os
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from probing.cli import job
from probing.cli.entry import CONFIG_PATH
from probing.cli.launchers import secure_gpus
from probing.cli.train import train
from probing.store import REQUEST, Store
from tests.cli.commands import QUICK, TRAIN

SWEEP = ["-m", "corpus=synthetic", "corpus.test_words=100", "seed=1"]
SHORT = "stopping.max_steps=20"
REPORT_THREADS = """
import sys
from pathlib import Path
from hydra.experimental.callback import Callback

class Report(Callback):
    def on_job_end(self, config, **_):
        if torch := sys.modules.get("torch"):
            folder = Path(config.hydra.runtime.output_dir)
            (folder / "threads").write_text(str(torch.get_num_threads()))
"""

RAY_REQUIRED = bool(os.environ.get("REQUIRE_RAY"))  # by `make test-ray`, where Ray must be there
needs_ray = pytest.mark.skipif(
    not (RAY_REQUIRED or find_spec("hydra_plugins.hydra_ray_launcher")),
    reason="the ray extra is not installed; `make test-ray` runs this",
)


def composed(*overrides):
    with initialize_config_dir(CONFIG_PATH, version_base="1.3"):
        return compose("train", ["corpus=synthetic", *overrides], return_hydra_config=True)


def launch(command, cwd, **environment):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )


def assert_same(results, expected):
    """Another number of threads may round differently."""
    assert results.keys() == expected.keys()
    for key, result in expected.items():
        assert results[key].steps == result.steps
        assert results[key].test.loss_sums == pytest.approx(result.test.loss_sums, rel=1e-4)


@pytest.mark.parametrize(
    ("preset", "target"),
    [
        ("joblib", "JoblibLauncher"),
        ("slurm", "SlurmLauncher"),
        pytest.param("ray", "RayLauncher", marks=needs_ray),
    ],
)
def test_preset_composes_with_an_experiment_and_a_trainer(preset, target):
    config = composed(f"launcher={preset}", "experiment=demo", "trainer=gpu")
    assert config.hydra.launcher._target_.endswith(target)
    assert config.hydra.sweeper._target_.endswith("BankSweeper")
    assert job.check_job(config).trainer.accelerator == "gpu"


@pytest.mark.parametrize(
    ("preset", "key"),
    [("slurm", "cpus_per_task"), pytest.param("ray", "ray.remote.num_cpus", marks=needs_ray)],
)
def test_a_job_reserves_as_many_cpus_as_it_has_threads(preset, key):
    config = composed(f"launcher={preset}", "trainer.threads=6")
    assert OmegaConf.select(config.hydra.launcher, key) == 6


@pytest.mark.parametrize(
    ("overrides", "reserved"),
    [
        (["trainer=gpu"], 1),
        (["trainer=gpu", "hydra.launcher.gpus_per_node=2"], 2),
        (["trainer=gpu", "hydra.launcher.gres=gpu:a100:1"], None),
        ([], None),
    ],
)
def test_a_login_node_submits_gpu_jobs_with_a_gpu_each(run, monkeypatch, overrides, reserved):
    submitted = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)

    def intercept(launcher):
        launcher.launch = lambda *_, **__: submitted.append(launcher.params) or []

    monkeypatch.setattr("probing.cli.sweep.tie_workers", intercept)
    run(*SWEEP, SHORT, "launcher=slurm", *overrides)
    assert [params["gpus_per_node"] for params in submitted] == [reserved]


@pytest.mark.parametrize(("given", "reserved"), [({}, 1), ({"num_gpus": 0.5}, 0.5)])
def test_ray_jobs_reserve_a_gpu(given, reserved):
    config = OmegaConf.create({"remote": given}, flags={"struct": True})
    secure_gpus(type("RayLauncher", (), {"ray_cfg": config})(), ["gpu"])
    assert config.remote.num_gpus == reserved


@pytest.mark.parametrize("mode", [QUICK, ["-m", *QUICK], [*QUICK, "launcher=joblib"]])
def test_a_missing_local_gpu_is_refused_before_any_work(run, monkeypatch, capsys, banks, mode):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(SystemExit) as refusal:
        run(*mode, "trainer=gpu")
    assert "no CUDA device" in f"{refusal.value} {capsys.readouterr().err}" and not banks


@pytest.mark.parametrize(
    ("override", "gigabytes"),
    [("encoder=mbert", 8), ("encoder=mbert,fasttext", 16), ("experiment=paper_fasttext", 16)],
)
def test_slurm_reserves_memory_for_fasttext(run, monkeypatch, override, gigabytes):
    launchers = []
    monkeypatch.setattr("probing.cli.sweep.run_sweep", lambda *given: launchers.append(given[-1]))
    run("launcher=slurm", override)
    assert launchers[0].params["mem_gb"] == gigabytes


@pytest.mark.slow
def test_joblib_divides_the_threads_and_outlives_a_failing_job(run, tmp_path):
    (tmp_path / "report_threads.py").write_text(REPORT_THREADS)
    (tmp_path / "sweep" / "0" / REQUEST).mkdir(parents=True)  # the first job cannot write it
    sweep = [*SWEEP, SHORT, "launcher=joblib", "probe.layers=0,1", "hydra.sweep.dir=sweep"]
    callback = "+hydra.callbacks.threads._target_=report_threads.Report"
    done = launch(
        [*TRAIN, *sweep, "paths.root=open", callback],
        tmp_path,
        PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]),
        LOKY_MAX_CPU_COUNT="2",
        # torch prefers MKL_NUM_THREADS, which joblib sets, if it was built with MKL.
        OMP_NUM_THREADS="2" if torch.backends.mkl.is_available() else "1",
    )
    assert done.returncode == 1
    assert "1 of 2 jobs failed" in done.stderr
    assert "probe.layers=0" in done.stderr
    assert (tmp_path / "sweep" / "1" / "threads").read_text() == "1"
    assert_same(Store(tmp_path / "open").read(), run(*SWEEP, SHORT, "probe.layers=1"))


@pytest.mark.slow
def test_preempted_submitit_job_is_requeued_and_carries_on(run, tmp_path):
    sweep = [*SWEEP, "stopping.max_steps=9000", "stopping.patience=100", "task=probing"]
    local = ["launcher=slurm", "hydra/launcher=submitit_local", "trainer.threads=1"]
    root = tmp_path / "preempted"
    process = subprocess.Popen(
        [*TRAIN, *sweep, *local, "trainer.checkpoint_seconds=0", "paths.root=preempted"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    while not list(root.glob("checkpoints/*/*.pt")):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.005)
    (saved,) = root.glob("sweeps/*/0/.hydra/hydra.yaml")
    (task,) = psutil.Process(int(OmegaConf.load(saved).hydra.job.id)).children()  # the id is a pid
    for sent in signal.SIGTERM, signal.SIGUSR2:  # as Slurm does
        task.send_signal(sent)
        while not any(sent.name in log.read_text() for log in root.rglob("*_log.*")):
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.005)
    output = process.communicate(timeout=600)[0]
    assert process.returncode == 0, output
    assert any("Resuming a bank" in log.read_text() for log in root.rglob("*_log.*"))
    resumed = Store(root).read()
    assert_same(resumed, run(*sweep))

    assert run(*sweep, *local, root="preempted") == resumed
    assert len(list(root.glob("sweeps/*/.submitit/*/*_result.pkl"))) == 2


@needs_ray
@pytest.mark.slow
def test_ray_equals_the_default_launcher(run, tmp_path):
    # Ray listens on every interface, so it gets a network that has only loopback.
    isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or launch([*isolated, "true"], tmp_path).returncode:
        pytest.skip("cannot make a network namespace")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or it asks for cloud metadata
    done = launch(
        [*isolated, *TRAIN, *SWEEP, SHORT, "launcher=ray", "trainer.threads=1", "paths.root=ray"],
        tmp_path,
        HOME=str(tmp_path),
        RAY_ADDRESS="local",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # its own address is then the loopback one
    )
    assert done.returncode == 0, done.stderr
    assert_same(Store(tmp_path / "ray").read(), run(*SWEEP, SHORT))


def test_worker_in_another_folder_uses_the_commands_folder(tmp_path, monkeypatch):
    for name in ("command", "node"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "command")
    config = composed()
    monkeypatch.chdir(tmp_path / "node")
    monkeypatch.setattr("probing.cli.train.HydraConfig", SimpleNamespace(get=lambda: config.hydra))
    monkeypatch.setattr(job, "run_job", lambda _: Path.cwd())
    assert train(config) == tmp_path / "command"
    assert Path(config.hydra.sweep.dir).parent == tmp_path / "command" / "outputs" / "sweeps"


def test_launchers_own_failure_is_shown_without_a_traceback(run, capsys):
    with pytest.raises(SystemExit, match="1"):
        run(*SWEEP, SHORT, "launcher=joblib", "hydra.launcher.n_jobs=0")
    error = capsys.readouterr().err
    assert "The launcher stopped with ValueError" in error
    assert "Traceback" not in error
