"""One vector for each word, from a transformer or FastText, and the cache that keeps them.

Importing this loads neither torch, transformers nor Flair.
"""

from probing.encoders.cache import Features, cache_bytes, is_cached
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import encode, load_features

__all__ = [
    "EncoderSpec",
    "Features",
    "cache_bytes",
    "describe",
    "encode",
    "is_cached",
    "load_features",
]
