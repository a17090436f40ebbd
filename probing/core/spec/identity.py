"""Digests of values, which later fields leave as they were."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, field, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

Default = TypeVar("Default")


def added(default: Default, *, since: int = 2) -> Default:
    """Declare a field that the formats before `since` lacked.

    While the field has this default, it is in no key and no file. So old keys survive it, and the
    default must never change.
    """
    return field(default=default, metadata={"since": since})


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


def earliest_format(value: Any) -> int:
    """Return the first format that has every field which this recipe sets."""
    if isinstance(value, tuple):
        return max(map(earliest_format, value), default=1)
    formats = [1]
    for each in fields(value) if is_dataclass(value) else ():
        item = getattr(value, each.name)
        if each.metadata and item != each.default:
            formats.append(each.metadata["since"])
        formats.append(earliest_format(item))
    return max(formats)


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
