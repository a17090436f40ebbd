"""Digests of values, which later fields leave as they were."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, field, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

Default = TypeVar("Default")


def added(default: Default) -> Default:
    """A field that format 1 lacked. While it has this default, it is in no key and no file.

    So old keys survive it, and the default must never change.
    """
    return field(default=default, metadata={"added": True})


def plain(value: Any) -> Any:
    """A recipe or a result as JSON holds it, less the added fields that have their default."""
    if isinstance(value, tuple):
        return [plain(item) for item in value] if value and is_dataclass(value[0]) else value
    if not (known := _fields(value.__class__)):
        return value
    found = ((name, getattr(value, name), unset) for name, unset in known)
    return {name: plain(item) for name, item, unset in found if item != unset}


@cache
def _fields(kind: Any) -> list[tuple[str, object]]:
    """Each field's name, with its default if it was added. Empty for anything but a dataclass."""
    own = fields(kind) if is_dataclass(kind) else ()
    return [(each.name, each.default if each.metadata else MISSING) for each in own]


def uses_added(value: Any) -> bool:
    return any(
        uses_added(getattr(value, name)) if unset is MISSING else getattr(value, name) != unset
        for name, unset in _fields(value.__class__)
    )


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def digest(value: object) -> str:
    """128 bits that identify any JSON value."""
    return hashlib.sha256(canonical(value)).hexdigest()[:32]


def content_hash(array: Any) -> str:
    return joint_hash([array])


def joint_hash(parts: Iterable[Any]) -> str:
    """That of the array which these would make end to end."""
    found = hashlib.sha256()
    for part in parts:
        found.update(part.data)
    return found.hexdigest()[:32]
