"""Importing Flair without its side effects on logging."""

import importlib
import logging
from types import ModuleType
from unittest.mock import patch


def import_flair() -> ModuleType:
    """Import Flair. Call this before any `from flair... import`."""
    # Flair calls dictConfig, which closes every handler of the process, Hydra's log file too.
    with patch("logging.config.dictConfig"):
        flair = importlib.import_module("flair")
    logging.getLogger("flair").setLevel(logging.WARNING)
    return flair
