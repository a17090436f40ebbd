import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import wandb
from omegaconf import OmegaConf
from packaging.requirements import Requirement
from packaging.version import Version
from pydantic import ValidationError
from wandb.sdk.wandb_setup import singleton

from probing.cli.entry import CONFIG_PATH
from probing.errors import InputError
from probing.tracking.runs import LoggerSpec, check_login

ONLINE = LoggerSpec(kind="wandb")
MADE_UP_KEY = "0" * 40


@pytest.fixture
def online(monkeypatch):
    """W&B believes that it is online, at a host on loopback. No run is started."""
    monkeypatch.setattr(singleton().settings, "mode", "online")
    monkeypatch.setattr(singleton().settings, "base_url", "http://127.0.0.1")
    monkeypatch.setattr(singleton(), "ensure_service", lambda: pytest.fail("tried to connect"))


@pytest.mark.parametrize("kind", ["none", "wandb"])
def test_the_config_files_hold_the_defaults(kind):
    assert LoggerSpec(**OmegaConf.load(f"{CONFIG_PATH}/logger/{kind}.yaml")) == LoggerSpec(
        kind=kind
    )


@pytest.mark.parametrize("project", ["a/b", "50%", "x" * 129])
def test_a_project_name_that_wandb_refuses_is_refused_at_once(project):
    with pytest.raises(wandb.errors.UsageError):
        wandb.Settings(project=project)
    with pytest.raises(ValidationError, match="1 to 128 characters"):
        LoggerSpec(project=project)


def test_the_default_imports_nothing_heavy_and_writes_nothing(tmp_path):
    code = """
import sys
from pathlib import Path
from probing.tracking.runs import LoggerSpec
from probing.tracking.runs import check_login
from probing.tracking.trackers import track_job
from probing.tracking.trackers import track_report

spec = LoggerSpec()
check_login(spec)
with track_job(spec, config={}, group="g", name="n", folder=Path(sys.argv[1])) as tracker:
    tracker.watch(1, {})
    tracker.finish([])
print({"wandb", "torch", "hydra", "pandas"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "set()\n"
    assert not list(tmp_path.iterdir())


def test_a_missing_login_names_the_ways_out(online):
    ways = "no login.*wandb login.*WANDB_API_KEY.*logger.offline=true.*logger=none"
    with pytest.raises(InputError, match=ways):
        check_login(ONLINE)


def test_a_malformed_key_is_reported_but_not_shown(online, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "tooshort")
    with pytest.raises(InputError, match="WANDB_API_KEY invalid") as raised:
        check_login(ONLINE)
    assert "tooshort" not in str(raised.value)


@pytest.mark.parametrize("way", ["variable", "netrc", "logger.offline", "WANDB_MODE"])
def test_each_way_out_works(way, online, monkeypatch, tmp_path, caplog):
    if way == "variable":
        monkeypatch.setenv("WANDB_API_KEY", MADE_UP_KEY)
    elif way == "netrc":
        (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login user password {MADE_UP_KEY}")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    elif way == "WANDB_MODE":
        monkeypatch.setattr(singleton().settings, "mode", "offline")
    check_login(LoggerSpec(kind="wandb", offline=way == "logger.offline"))
    assert "WARNING" not in caplog.text


def test_wandbs_private_functions_are_used_under_a_bound_on_its_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    needs = map(Requirement, project["project"]["dependencies"])
    (allowed,) = [need.specifier for need in needs if need.name == "wandb"]
    tested = Version(wandb.__version__)
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
