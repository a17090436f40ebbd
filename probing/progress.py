"""Progress bars for work that a person waits for."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str, total: int, unit: str, **options: Any) -> "tqdm[Any]":
    """Return a bar that shows after a second. A log keeps redraws, so it gets one a minute."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pause = 0.5 if watched else 60
    timing: dict[str, Any] = {"delay": 1, "mininterval": pause, "maxinterval": 10 * pause}
    return tqdm(desc=description, total=total, unit=unit, **timing | options)
