"""The columns of a Parquet file, and what its metadata says of them."""

import gzip
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryFile
from typing import IO, Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from probing.corpus.tables.table_input import PartSize, TableFile

_BUFFER_BYTES = 1 << 20  # without a buffer, a whole row group of each column is read at once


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
            own = _chunks(self._about, name)
            self._file.check_size(
                size=sum(chunk.total_uncompressed_size for chunk in own),
                cells=sum(chunk.num_values for chunk in own),
            )
            batches = [batch.column(name) for batch in self._source.iter_batches(columns=[name])]
            self._file.check_size(size=sum(map(_unpacked_size, batches)))
            return [cell for batch in batches for cell in _cells(batch)]


class ParquetBatches:
    """A Parquet file of any length, of which one batch of rows is held at a time."""

    def __init__(self, file: TableFile, content: IO[bytes]) -> None:
        self._file = file
        with file.explained_errors():
            self._source = pq.ParquetFile(content, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            self.names: list[str] = self._source.schema_arrow.names
            self.classes = _declared_classes(self._source.schema_arrow.metadata or {})

    @classmethod
    @contextmanager
    def opened(cls, file: TableFile) -> Iterator[Self]:
        with ExitStack() as stack:
            with file.read_errors():
                content: IO[bytes] = stack.enter_context(file.path.open("rb"))
                if file.is_packed:  # Parquet is read out of order, which gzip cannot do
                    with gzip.open(content) as packed:
                        content = stack.enter_context(TemporaryFile())
                        shutil.copyfileobj(packed, content)
            yield cls(file, content)

    def batches(
        self, names: Sequence[str], size: PartSize
    ) -> Iterator[tuple[int, dict[str, list[Any]]]]:
        """Yield each batch's number of rows and its columns. Rows of average size fill `size`."""
        with self._file.explained_errors():
            about = self._source.metadata
            chunks = (chunk for name in names for chunk in _chunks(about, name))
            # Repeated values are stored in a few bits each, and unpack to several bytes.
            total = sum(max(each.total_uncompressed_size, 4 * each.num_values) for each in chunks)
            rows = max(1, min(size.rows, size.characters * about.num_rows // max(total, 1)))
            for batch in self._source.iter_batches(rows, columns=names, use_threads=False):
                yield batch.num_rows, {name: _cells(batch.column(name)) for name in names}


def _chunks(about: Any, name: str) -> list[Any]:
    """Return the metadata of a column's chunks, in all row groups."""
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(f"{name}.")]


def _cells(array: Any) -> list[Any]:
    # Some writers do not mark their texts as such.
    return [cell.decode() if isinstance(cell, bytes) else cell for cell in array.to_pylist()]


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
