"""The columns of a Parquet file, and what its metadata says of them."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from probing.corpus.tables.table_input import TableFile


class ParquetTable:
    """A Parquet file. pandas would hide the index's columns, and round integers beside a gap."""

    def __init__(self, file: TableFile) -> None:
        self._file, content = file, pa.py_buffer(file.content())
        with file.explained_errors():
            self._about = pq.read_metadata(pa.BufferReader(content))
            # A repeated text is stored once. It stays so until its unpacked size has been checked.
            paths = [self._about.schema.column(at).path for at in range(self._about.num_columns)]
            self._source = pq.ParquetFile(pa.BufferReader(content), read_dictionary=paths)
            self.names: list[str] = self._source.schema_arrow.names
            self.classes = _declared_classes(self._source.schema_arrow.metadata or {})
        self.rows: int = self._about.num_rows
        file.check_size(rows=self.rows)

    def column(self, name: str) -> list[Any]:
        with self._file.explained_errors():
            groups = map(self._about.row_group, range(self._about.num_row_groups))
            chunks = (group.column(at) for group in groups for at in range(group.num_columns))
            own = [c for c in chunks if f"{c.path_in_schema}.".startswith(f"{name}.")]
            self._file.check_size(
                size=sum(chunk.total_uncompressed_size for chunk in own),
                cells=sum(chunk.num_values for chunk in own),
            )
            batches = [batch.column(name) for batch in self._source.iter_batches(columns=[name])]
            self._file.check_size(size=sum(map(_unpacked_size, batches)))
            cells = (cell for batch in batches for cell in batch.to_pylist())
            # Some writers do not mark their texts as such.
            return [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]


def _unpacked_size(array: Any) -> int:
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _unpacked_size(array.values)
    return int(array.nbytes)


def _declared_classes(metadata: dict[bytes, bytes]) -> dict[str, Sequence[str]]:
    """Return pandas' categorical columns, and Hugging Face's ClassLabel ones with their names."""
    pandas, hub = (json.loads(metadata.get(key, b"{}")) for key in (b"pandas", b"huggingface"))
    found: dict[str, Sequence[str]] = {
        column["field_name"]: ()
        for column in pandas.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    for name, feature in (hub.get("info", {}).get("features") or {}).items():
        # A list of labels is written as [feature] or as {"feature": feature}.
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            found[name] = [*map(str, inner.get("names") or ())]
    return found
