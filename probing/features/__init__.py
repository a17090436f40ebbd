"""One vector for each word, from a transformer or FastText, and the cache that keeps them.

Importing this loads neither torch, transformers nor Flair.
"""

from probing.features.cache import Features, cache_bytes, is_cached
from probing.features.description import describe
from probing.features.encoder_spec import EncoderSpec
from probing.features.extraction import encode, load_features

__all__ = [
    "EncoderSpec",
    "Features",
    "cache_bytes",
    "describe",
    "encode",
    "is_cached",
    "load_features",
]
