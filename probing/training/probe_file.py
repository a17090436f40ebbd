"""The header of a saved probe, and whether the file is whole. It needs no torch."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool, StrictFloat, StrictInt, TypeAdapter, ValidationError
from safetensors import SafetensorError, deserialize, safe_open

from probing.core.spec import MLP, Fit, digest
from probing.errors import InputError

FORMAT = 3
MONITOR_FILE = "monitor.safetensors"  # in the folder of its report

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecordHeader:
    """What a `TrackRecord` holds besides its tensors."""

    rounds: tuple[tuple[Fit, int] | None, ...]  # each one's recipe and features, if it has a probe
    parts: tuple[str, ...]


@dataclass(frozen=True)
class Header:
    format: Literal[1, 2, 3]
    fit: Fit
    features: int
    classes: tuple[str | StrictBool | StrictInt | StrictFloat, ...]
    reader: str | None = None
    p_value: float | None = None
    explained_by: tuple[str, ...] = ()
    record: RecordHeader | None = None
    monitor: str | None = None  # the line of its result, if the file is a monitor's
    checksum: str | None = None  # the first release wrote none


_HEADER = TypeAdapter(Header)
_Tensors = dict[str, dict[str, Any]]  # each one's dtype, shape and data


def metadata(header: dict[str, Any], tensors: bytes) -> dict[str, str]:
    """Return the metadata of a probe's file: the header, with a checksum of it and the tensors."""
    checksum = _checksum(header, dict(deserialize(tensors)))
    return {"probe": json.dumps(header | {"checksum": checksum})}


def read_header(path: Path) -> Header:
    """Return the header of a probe's file, and refuse a file that shows damage."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("probe", "")
        header = _HEADER.validate_json(text)
        tensors = dict(deserialize(path.read_bytes()))
    except (SafetensorError, ValidationError) as error:
        raise InputError(
            f"{path} is damaged, or is not a saved probe of format 1, 2 or 3: {_cause(error)}"
        ) from None
    if header.checksum is not None:
        if header.checksum != _checksum(json.loads(text), tensors):
            raise InputError(f"{path} is damaged: its contents are not those that were saved")
    elif header.fit.probe.target == MLP:  # a user's class may hold any values
        for name, tensor in tensors.items():
            data = tensor["data"] if tensor["dtype"] == "F32" else b""
            if not np.isfinite(np.frombuffer(data, "<f4")).all():
                raise InputError(f"{path} is damaged: {name} has a value that is not finite")
    return header


def probe_path(root: Path, fit: Fit) -> Path:
    return root / "probes" / f"{fit.key}.safetensors"


def holds_probe(path: Path, fit: Fit) -> bool:
    """Return whether a file holds the fit's probe, whole. Damage is named, once."""
    if not path.exists():
        return False
    status = path.stat()
    return _holds(path, fit, (status.st_ino, status.st_size, status.st_ctime_ns))


@cache
def _holds(path: Path, fit: Fit, _version: tuple[int, ...]) -> bool:
    try:
        if read_header(path).fit != fit:
            raise InputError(f"{path} is damaged: its recipe is not the one that its name gives")
    except InputError as error:
        log.warning("%s. Its fit is trained again", error)
        return False
    return True


def _checksum(header: dict[str, Any], tensors: _Tensors) -> str:
    described = {
        name: [each["dtype"], each["shape"], hashlib.sha256(each["data"]).hexdigest()]
        for name, each in tensors.items()
    }
    values = {name: value for name, value in header.items() if name != "checksum"}
    return digest([json.dumps(values, sort_keys=True), described])  # a class may be infinite


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, ('header', *first['loc'])))}: {first['msg']}"
