"""Progress bars for work that a person waits for."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, **options: Any) -> "tqdm[Any]":
    """It appears after a second. A log file keeps every redraw, so there it moves once a minute."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pause = 0.5 if watched else 60
    timing: dict[str, Any] = {"delay": 1, "mininterval": pause, "maxinterval": 10 * pause}
    return tqdm(desc=description, total=total, unit=unit, **timing | options)
