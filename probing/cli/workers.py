"""Joblib's workers end with their command. Left alone, they train on and then idle for minutes."""

import os
import signal
import threading
import time

from hydra.plugins.launcher import Launcher

POLL_SECONDS = 0.5


def tie_workers(launcher: Launcher) -> None:
    # Hydra's launcher hands these to joblib.Parallel, but its config has no key for them.
    if (options := getattr(launcher, "joblib", None)) is not None:
        options.update(initializer=end_with, initargs=(os.getpid(),))


def end_with(parent: int) -> None:
    def watch() -> None:
        while True:
            # In training the first signal only saves a checkpoint and ends the job, so they go on.
            if os.getppid() != parent:
                os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(POLL_SECONDS)

    if os.name == "posix":  # Windows gives an orphan no new parent
        threading.Thread(target=watch, daemon=True).start()
