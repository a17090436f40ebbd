"""What a job shows in the terminal, and what it leaves in its log."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from omegaconf import DictConfig, read_write

# Set in each job of a sweep that gives one answer for them all. Hydra sets it under any launcher.
_ONE_OF_SEVERAL = "PROBE_SELECT_ONE_OF_SEVERAL"
# The news of these modules explains a wait, such as a download or a bank that another process has.
_TELL_OF_WAITS = (
    "probing.corpus.treebanks.download",
    "probing.encoders.extraction",
    "probing.engine.checkpoints",
    "probing.training.solvers.minibatch",
)


def keep_jobs_quiet(config: DictConfig) -> None:
    """Make the jobs that are launched from this config leave their answers in their logs."""
    overrides = config.hydra.overrides.hydra
    with read_write(overrides):
        overrides.append(f"++hydra.job.env_set.{_ONE_OF_SEVERAL}=yes")


@contextmanager
def launcher_quiet() -> Iterator[None]:
    """Leave out the launcher's list of jobs. Each job's log starts with its own overrides."""
    levels = {each: each.level for each in map(logging.getLogger, ("hydra", "hydra_plugins"))}
    for logger in levels:
        logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def start_log(heading: str, number: int) -> None:
    """Head the log of a sweep's job. Of one among several, the terminal gets only urgent news."""
    write_to_log(heading)
    if _ONE_OF_SEVERAL not in os.environ:
        return
    for handler in logging.root.handlers:  # which Hydra makes anew for each job
        if type(handler) is logging.StreamHandler:
            handler.addFilter(_is_urgent)
            handler.setFormatter(logging.Formatter(f"Job #{number}: %(message)s"))


def tell(answer: str) -> None:
    """Write a job's answer to its log, and print it unless the sweep gives one for all jobs."""
    write_to_log(f"\n{answer}")
    if _ONE_OF_SEVERAL not in os.environ:
        print(f"{answer}\n", flush=True)


def write_to_log(text: str, level: int = logging.INFO) -> None:
    """Write to the job's log file, and not to the terminal."""
    record = logging.LogRecord(__name__, level, __file__, 0, text, None, None)
    for handler in logging.root.handlers:
        if isinstance(handler, logging.FileHandler):
            handler.handle(record)


def _is_urgent(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING or record.name in _TELL_OF_WAITS
