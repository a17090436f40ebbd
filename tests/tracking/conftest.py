import pytest
import wandb

from probing.tracking.runs import LoggerSpec


@pytest.fixture(scope="package", autouse=True)
def wandb_home(tmp_path_factory):
    """Nothing of the user's is read or written: no login, settings, cache or staged files."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("API_KEY", "IDENTITY_TOKEN_FILE", "DATA_DIR", "RUN_ID"):
            patch.delenv(f"WANDB_{name}", raising=False)
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("WANDB_CONFIG_DIR", str(home))
        patch.setenv("WANDB_CACHE_DIR", str(home))
        yield
        wandb.teardown()


@pytest.fixture(scope="session")
def offline():
    return LoggerSpec(kind="wandb", project="probes", entity="lab", offline=True)
