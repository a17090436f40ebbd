"""Importing Flair without its side effects on logging, and under transformers 5 too."""

import importlib
import logging
from types import ModuleType
from unittest.mock import patch

_REMOVED = "LayoutLMv2FeatureExtractor"


def import_flair() -> ModuleType:
    """Import Flair. Call this before any `from flair... import`."""
    # Flair calls dictConfig, which closes every handler of the process, Hydra's log file too.
    with patch("logging.config.dictConfig"):
        _stand_in_for_unused_names()
        flair = importlib.import_module("flair")
    logging.getLogger("flair").setLevel(logging.WARNING)
    return flair


def _stand_in_for_unused_names() -> None:
    """Supply a class that Flair imports and transformers 5 removed. We never use it."""
    transformers = importlib.import_module("transformers")
    if not hasattr(transformers, _REMOVED):
        # On the class, since the library replaces its module object with a new one as it loads.
        setattr(type(transformers), _REMOVED, type(_REMOVED, (), {}))
