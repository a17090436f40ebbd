"""Opening and closing W&B runs, such that no failure of theirs reaches the caller."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from probing.errors import InputError
from probing.tracking.options import LoggerSpec

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)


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
        problem = _login_problem()
    if problem:
        raise InputError(
            f"logger=wandb: {problem}. Run `wandb login` or set WANDB_API_KEY; or add "
            "logger.offline=true and upload later with `wandb sync`; or use logger=none"
        )


def _login_problem() -> str | None:
    # The look-up of `wandb.init`. The public `wandb.login` also asks the server who you are.
    from wandb.errors import AuthenticationError
    from wandb.sdk.lib.wbauth import authenticate_session
    from wandb.sdk.wandb_setup import singleton

    settings = singleton().settings
    if settings.mode in ("offline", "dryrun", "disabled"):
        return None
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
    job_type: str,
    group: str,
    name: str,
    config: Mapping[str, Any],
) -> Iterator["Run | None"]:
    """A run that ends as failed if the block raises; None if there is no run to log to."""
    run = None
    if spec.kind == "wandb":
        with tolerated("start a run"):
            import wandb

            run = wandb.init(
                project=spec.project,
                entity=spec.entity,
                mode="offline" if spec.offline else None,
                dir=folder,
                job_type=job_type,
                group=group,
                name=name,
                config=dict(config),
                reinit="create_new",  # never joins or ends a run that is already open
                settings=wandb.Settings(console="off", quiet=True),
            )
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        if run is not None:
            with tolerated("finish a run"):
                run.finish(exit_code)
