"""SQL over the decoded tables of many runs. DuckDB pulls batches through the decoder, so memory stays small."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset

from captures.errors import InputError
from register_db import DatabaseError
from workbench.core.run import RunData
from workbench.tables.labels import PROVENANCE, runs_table
from workbench.tables.names import TABLES
from workbench.tables.selection import Selection

__all__ = [
    "query_reader",
]

_PIECES = re.compile(
    r"""--[^\n]*|/\*.*?\*/|\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    |"(?P<quoted>(?:[^"]|"")*)"|\b(?P<hex>0[xX][0-9a-fA-F][0-9a-fA-F_]{0,40})\b|(?P<word>\w+)""",
    re.VERBOSE | re.DOTALL,
)
_OFFLINE = ("autoinstall_known_extensions", "autoload_known_extensions", "allow_community_extensions")
_ANSWERING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)  # MULTI is PIVOT
_PREPARING = (duckdb.StatementType.CREATE,)
_BATCH_ROWS = 65_536
_SET_UP = """
SET python_enable_replacements = false;
SET enable_progress_bar = false;
CREATE MACRO delta(a, b) AS a::HUGEINT - b::HUGEINT;
CREATE MACRO in_hex(n) AS CASE WHEN n < 0 THEN '-0x' ELSE '0x' END || lower(hex(abs(n::HUGEINT)));
"""


class _Scan:
    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def to_reader(self) -> pa.RecordBatchReader:
        return self._reader


class _View(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """DuckDB tells a dataset which columns and rows a query needs, so only those columns are decoded."""

    def __init__(self, selection: Selection, faults: list[Exception]) -> None:
        self._selection = selection
        self._faults = faults

    @property
    def schema(self) -> pa.Schema:
        return self._selection.schema

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None, **_: Any) -> _Scan:
        wanted = list(self.schema.names if columns is None else columns)
        # An expression doesn't list its columns, but its text holds their names.
        text = "" if filter is None else str(filter)
        tested = [
            name for name in self.schema.names if name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)
        ]

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for batch in self._selection.batches(only=list(dict.fromkeys(wanted + tested))):
                    kept = pa.Table.from_batches([batch])
                    yield from (kept if filter is None else kept.filter(filter)).select(wanted).to_batches()
            except (InputError, DatabaseError) as fault:
                self._faults.append(fault)
                raise

        return _Scan(pa.RecordBatchReader.from_batches(pa.schema(map(self.schema.field, wanted)), batches()))


def _register(
    connection: duckdb.DuckDBPyConnection, query: str, runs: Sequence[RunData], faults: list[Exception]
) -> None:
    """Make the views that a query mentions, with the fields that it mentions as columns."""
    names = {(piece["quoted"] or piece["word"] or "").lower() for piece in _PIECES.finditer(query)}
    lists_tables = bool(names & {"tables", "information_schema"})
    connection.register("runs", runs_table(runs))
    for table in TABLES:
        if table in names or lists_tables:
            selection = Selection(runs, table, labelled=True)
            for name in sorted(name for name in names if name in PROVENANCE or ("." in name and "*" not in name)):
                with suppress(InputError):  # it may be another table's, and DuckDB says so if it is nobody's
                    selection.add([name])
            connection.register(table, _View(selection, faults))


def _cause(error: Exception) -> str:
    lines = str(error).partition("\n\nLINE ")[0].partition("\nLINE ")[0].splitlines()
    cause = " ".join(line.strip() for line in lines[:2])[:500]
    if "Referenced table" in cause:
        cause += ' (a field\'s name goes in double quotes, as in "common.in_width")'
    if "Overflow in subtraction" in cause:
        cause += " Values are unsigned: write delta(a, b) for a - b."
    if "Table with name" in cause:
        cause = f"{lines[0]} The tables are {', '.join(TABLES)} and runs."
    return cause


@contextmanager
def query_reader(query: str, runs: Sequence[RunData], memory: str | None = None) -> Iterator[pa.RecordBatchReader]:
    """The result of a query as a stream, valid inside the block. Beyond `memory`, DuckDB spills to a scratch folder."""
    faults: list[Exception] = []

    def failure(error: Exception) -> Exception:
        return faults[0] if faults else InputError(_cause(error), place="query")

    def checked(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        try:
            yield from reader
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise failure(error) from None

    if not query.isprintable() and re.search(r"[\0\ud800-\udfff]", query):
        raise InputError("it is not valid text", place="query")
    # DuckDB would read 0x10 as 0 AS x10.
    query = _PIECES.sub(lambda piece: str(int(piece[0].replace("_", ""), 16)) if piece["hex"] else piece[0], query)
    with tempfile.TemporaryDirectory(prefix="mmio-sql-") as scratch:
        settings: dict[str, Any] = dict.fromkeys(_OFFLINE, False) | {"temp_directory": scratch}
        try:
            with duckdb.connect(config=settings | ({"memory_limit": memory} if memory else {})) as connection:
                connection.execute(_SET_UP)
                statements = connection.extract_statements(query)
                kinds = [statement.type for statement in statements]
                if not kinds or kinds[-1] not in _ANSWERING or any(kind not in _PREPARING for kind in kinds[:-1]):
                    raise InputError("give a query, such as: SELECT * FROM events LIMIT 5", place="query")
                _register(connection, query, runs, faults)
                reader = connection.sql(query).to_arrow_reader(_BATCH_ROWS)
                yield pa.RecordBatchReader.from_batches(reader.schema, checked(reader))
        except duckdb.Error as error:
            raise failure(error) from None
