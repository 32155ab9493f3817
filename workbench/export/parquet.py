"""Arrow streams as Parquet that any reader takes: flat columns, plain strings and no newer encodings."""

import json
import os
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from captures.schema import with_pandas_types

__all__ = ["METADATA_KEY", "write_parquet"]

METADATA_KEY = b"mmio_workbench_export"

_GROUP_BYTES = 32 << 20


def write_parquet(reader: pa.RecordBatchReader, path: str | os.PathLike[str], about: Mapping[str, Any]) -> int:
    """Write a file with `about` in its metadata, and return its rows."""
    # Dask would read a dictionary as categories that differ from one partition to the next.
    columns = [c.with_type(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in reader.schema]
    schema = with_pandas_types(pa.schema(columns, {METADATA_KEY: json.dumps(about)}))
    held: list[pa.RecordBatch] = []
    rows = size = 0
    with open(path, "wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in reader:
            held.append(batch.cast(schema))
            rows, size = rows + len(batch), size + held[-1].get_total_buffer_size()
            if size >= _GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(held))
                held, size = [], 0
        if held:
            writer.write_table(pa.Table.from_batches(held))
    return rows
