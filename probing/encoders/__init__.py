"""One vector for each word, from a transformer or FastText, and the cache that keeps them.

Importing a module of this folder, outside `transformer`, loads neither torch, transformers nor
Flair.
"""
