"""The one Arrow schema of every capture."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

__all__ = ["SCHEMA", "TEXT", "batch_from_columns", "batch_from_rows", "with_pandas_types"]

TEXT = pa.dictionary(pa.int32(), pa.string())

SCHEMA = pa.schema(
    [
        ("seq", pa.int64()),
        ("time_ns", pa.int64()),
        ("kind", TEXT),
        ("cpu", pa.int16()),
        ("pc", pa.uint64()),
        ("device", TEXT),
        ("addr", pa.uint64()),
        ("offset", pa.uint64()),
        ("width", pa.uint8()),
        ("value", pa.uint64()),
        ("name", TEXT),
        ("queue", TEXT),
        ("link", pa.int64()),
        ("data", pa.binary()),
        ("same_as", pa.int64()),
        ("attrs", pa.string()),
        ("flags", pa.uint8()),
        ("line", pa.int64()),
        ("note", pa.string()),
    ]
)


def batch_from_columns(columns: Mapping[str, Any]) -> pa.RecordBatch:
    """Make a batch from Arrow arrays, NumPy arrays or lists; the columns left out are null."""
    if strays := set(columns) - set(SCHEMA.names):
        raise KeyError(f"not columns of a capture: {sorted(strays)}")
    rows = len(columns["kind"])
    arrays = []
    for column in SCHEMA:
        given = columns.get(column.name)
        if given is None:
            given = pa.nulls(rows, column.type)
        elif not isinstance(given, pa.Array):
            given = pa.array(given, column.type)
        arrays.append(given if given.type == column.type else given.cast(column.type))
    return pa.RecordBatch.from_arrays(arrays, schema=SCHEMA)


def batch_from_rows(rows: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
    """Make a batch from a few events, each a mapping of column names to values."""
    names = {"kind"}.union(*rows)
    return batch_from_columns({name: [row.get(name) for row in rows] for name in names})


def with_pandas_types(schema: pa.Schema) -> pa.Schema:
    """Add the metadata that makes `pandas.read_parquet` keep integers exact beside nulls."""
    columns = []
    for column in schema:
        if pa.types.is_integer(column.type):
            nullable = str(column.type).replace("uint", "UInt").replace("int", "Int")
            columns.append(
                {
                    "name": column.name,
                    "field_name": column.name,
                    "pandas_type": str(column.type),
                    "numpy_type": nullable,
                    "metadata": None,
                }
            )
    described = json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})
    return schema.with_metadata({**(schema.metadata or {}), b"pandas": described.encode()})
