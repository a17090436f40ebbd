"""Offline W&B runs, read back from their .wandb files."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32_768, 7
WHOLE, LAST = 1, 4


def records(path):
    """The file is a LevelDB log: records, cut into chunks that never cross a block's end."""
    data, at, pending = path.read_bytes(), HEADER, b""
    assert data.startswith(b":W&B")
    while at + HEADER <= len(data):
        if (left := BLOCK - at % BLOCK) < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    found = {}
    for item in items:
        *parents, key = item.nested_key or [item.key]
        inner = found
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[key] = json.loads(item.value_json)
    return found


@dataclass
class OfflineRun:
    folder: Path
    records: list

    def of(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    @property
    def info(self):
        return self.of("run")[0]

    @property
    def config(self):
        return {k: v for k, v in values(self.info.config.update).items() if k != "_wandb"}

    @property
    def history(self):
        return [values(row.item) for row in self.of("history")]

    @property
    def summary(self):
        """As the service has it: each key's last value, whether logged or set."""
        rows = self.history + [values(summary.update) for summary in self.of("summary")]
        return {key: value for row in rows for key, value in row.items()}

    @property
    def exit_codes(self):
        return [record.exit_code for record in self.of("exit")]

    @property
    def staged(self):
        """The files of its artifacts, by their names there."""
        entries = (entry for each in self.of("artifact") for entry in each.manifest.contents)
        return {entry.path: Path(entry.local_path) for entry in entries}

    def table(self, name):
        """The rows, which must be the same in the run's copy and in the artifact's."""
        key = f"tables/{name}"
        own = json.loads((self.folder / "files" / self.summary[key]["path"]).read_text())
        staged = json.loads(self.staged[f"{key}.table.json"].read_text())
        assert own["data"] == staged["data"]
        return [dict(zip(own["columns"], row, strict=True)) for row in own["data"]]


def read_runs(root, job_type=None):
    paths = root.glob("wandb/offline-run-*/*.wandb")
    runs = [OfflineRun(path.parent, list(records(path))) for path in paths]
    wanted = [run for run in runs if job_type in (None, run.info.job_type)]
    return sorted(wanted, key=lambda run: run.info.display_name)
