"""The stored results, and the list of the fits that each command asked for."""

from probing.store.keys import REQUEST, read_request, record_request
from probing.store.results import Store

__all__ = ["REQUEST", "Store", "read_request", "record_request"]
