"""The `logger` options, and W&B runs that are opened so that no failure reaches the caller."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator

from probing.errors import InputError

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

JobType = Literal["train", "report", "setting"]

# W&B's default is to wait for ever, so that a lost connection would stall a sweep.
FINISH_SECONDS = 600
FORBIDDEN, LONGEST = "/\\#?%:", 128  # characters of a project's name


class LoggerSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["none", "wandb"] = "none"
    project: str = "probe-select"
    entity: str | None = None
    offline: bool = False  # false leaves the mode to WANDB_MODE and `wandb offline`
    settings: bool = False  # analyze.py also logs one light run for each setting

    @field_validator("project")
    @classmethod
    def _check_project(cls, name: str) -> str:
        # W&B's own rule. Left to W&B, it would cost a whole sweep its runs, with only warnings.
        if not 0 < len(name) <= LONGEST or set(name) & set(FORBIDDEN):
            raise ValueError(f"needs 1 to {LONGEST} characters, and none of {' '.join(FORBIDDEN)}")
        return name


@contextmanager
def tolerated(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("W&B could not %s (%r). Stored results are not affected.", action, error)


def check_login(spec: LoggerSpec) -> None:
    """Refuse to go online with no login. This neither prompts nor reaches the network."""
    if spec.kind == "none" or spec.offline:
        return
    problem = None
    with tolerated("look for a login"):
        from wandb.sdk.wandb_setup import singleton

        if singleton().settings.mode not in ("offline", "dryrun", "disabled"):
            problem = login_problem()
    if problem:
        raise InputError(
            f"logger=wandb: {problem}. Run `wandb login` or set WANDB_API_KEY; or add "
            "logger.offline=true and upload later with `wandb sync`; or use logger=none"
        )


def login_problem() -> str | None:
    # The look-up of `wandb.init`. The public `wandb.login` also asks the server who you are.
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import authenticate_session
    from wandb.sdk.wandb_setup import singleton

    settings = singleton().settings
    try:
        found = authenticate_session(
            host=settings.base_url, source="probing", prompt=False, update_session=False
        )
    except AuthenticationError as error:
        return str(error).rstrip(".")
    return None if found else f"there is no login for {settings.base_url}"


@contextmanager
def open_run(
    spec: LoggerSpec,
    folder: Path,
    *,
    job_type: JobType,
    group: str,
    name: str,
    config: Mapping[str, Any],
) -> Iterator["Run | None"]:
    """Open a run that ends as failed if the block raises. Yield None if there is none to log to."""

    def start(offline: bool) -> "Run":
        import wandb

        folder.mkdir(parents=True, exist_ok=True)
        return wandb.init(
            project=spec.project,
            entity=spec.entity,
            mode="offline" if offline else None,
            dir=folder.absolute(),  # its service keeps the working directory of the first run
            job_type=job_type,
            group=group,
            name=name,
            config=dict(config),
            reinit="create_new",  # never joins or ends a run that is already open
            settings=wandb.Settings(
                console="off",  # leaves the progress bars and Hydra's log alone
                quiet=True,
                silent=job_type == "setting" or wandb.env.is_silent(),
                finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT", FINISH_SECONDS)),
            ),
        )

    run = None
    if spec.kind == "wandb":
        with tolerated("start a run"):
            run = start(spec.offline)
        if run is None and not spec.offline:
            with tolerated("start an offline run"):
                run = start(offline=True)
                log.warning("Logging offline instead; upload later with `wandb sync`")
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        if run is not None:
            with tolerated("finish a run"):
                run.finish(exit_code)
