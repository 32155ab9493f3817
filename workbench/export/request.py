"""What to export, and in which format."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.progress import Progress
from decoders.ane.programs import is_same_file
from workbench.core.event_columns import HEX_COLUMNS
from workbench.core.run import RunData
from workbench.export.ane.networks import DIAGRAMS, GRAPH_FORMATS, write_diagram, write_onnx
from workbench.export.parquet import write_parquet
from workbench.export.perfetto import write_perfetto
from workbench.export.replay import write_replay
from workbench.export.spans import find_span
from workbench.export.text_tables import write_csv, write_jsonl
from workbench.tables.selection import Columns, Selection
from workbench.version import __version__
from workbench.where.filters import table_of

__all__ = ["ExportRequest", "export_to_file", "export_to_stream", "format_of", "provenance", "save_table"]

FORMATS = ("parquet", "csv", "jsonl", "perfetto", "replay", *GRAPH_FORMATS)

_SUFFIXES = {
    ".parquet": "parquet",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "perfetto",
    ".py": "replay",
    ".dot": "dot",
    ".gv": "dot",
    ".mmd": "mermaid",
    ".onnx": "onnx",
}
_TEXT_WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
_EVENT_WRITERS: dict[str, Callable[[Sequence[RunData], str | None, TextIO, Progress | None], int]] = {
    "perfetto": write_perfetto,
    "replay": write_replay,
}


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `mmio export`."""

    runs: Sequence[RunData]
    labelled: bool = False
    table: str | None = None
    columns: Columns = None
    where: str | None = None
    span: str | None = None
    hexadecimal: bool = False
    progress: Progress | None = None

    def table_name(self) -> str:
        """The table asked for; otherwise tasks for programs or a filter of task fields, and else events."""
        return self.table or table_of(self.where or "", self.runs)

    def condition(self, table: str) -> str | None:
        """The filter, with the span folded in."""
        where = self.where if self.where and self.where.strip() else None
        if self.span is None:
            return where
        if len(self.runs) > 1:
            raise InputError("a span is of one run; give one file")
        column = "seq" if table in ("events", "messages") else "submission"
        if table not in ("events", "messages", "tasks", "layers", "dataflow", "layer_dataflow", "jobs"):
            raise InputError(f"a span chooses events, messages, tasks, layers, dataflow or jobs, not {table}")
        if where:
            Selection(self.runs, table, None, where)  # so that an error points into the user's own text
        first, last = find_span(self.runs[0], self.span)
        return f"{column} in {first}..{last}" + (f" and ({where})" if where else "")

    def only_condition(self, table: str, format: str) -> str | None:
        """The filter, for a format that is made from one table and has no columns to choose."""
        if self.columns is not None or self.hexadecimal or self.table not in (None, table):
            raise InputError(f"--table, --columns and --hex don't apply to the {format} format")
        return self.condition(table)

    def selection(self) -> Selection:
        """The rows and columns to write."""
        table = self.table_name()
        return Selection(self.runs, table, self.columns, self.condition(table), self.labelled)


def format_of(path: str | os.PathLike[str], given: str | None, formats: Sequence[str] = FORMATS) -> str:
    """The format asked for, or else that of a file's extension."""
    if given is not None and given not in formats:
        raise InputError(f"there is no format {given!r}; there are {', '.join(formats)}")
    found = given or _SUFFIXES.get(Path(path).suffix.lower())
    if found is None or found not in formats:
        known = ", ".join(suffix for suffix, name in _SUFFIXES.items() if name in formats)
        raise InputError(f"its extension gives no format; use {known}, or --format", path)
    return found


def provenance(runs: Sequence[RunData]) -> dict[str, Any]:
    """What an export was made from."""
    return {
        "version": __version__,
        "database_revision": ", ".join(dict.fromkeys(run.db.revision for run in runs)),
        "runs": [
            {
                "file": run.name,
                "chip": run.chip.name if run.chip else None,
                **{key: getattr(run.info, key) for key in ("source", "simulated", "recovered", "clock", "labels")},
                "notices": run.notices,
            }
            for run in runs
        ],
    }


def export_to_stream(request: ExportRequest, stream: TextIO, format: str) -> int:
    """Write any format but Parquet and ONNX, and return how many rows, timeline entries or accesses that took."""
    if format in _EVENT_WRITERS:
        return _EVENT_WRITERS[format](request.runs, request.only_condition("events", format), stream, request.progress)
    if format in DIAGRAMS:
        return write_diagram(request.runs, request.only_condition("layers", format), stream, format)
    if format not in _TEXT_WRITERS:
        raise InputError(f"{format} is not text, so it needs a file; give -o FILE")
    selection = request.selection()
    if request.columns is None:
        # These formats have no metadata, so the facts go in columns.
        selection.add(["simulated"] * any(run.info.simulated for run in request.runs) + ["database_revision"])
    in_hex = (*HEX_COLUMNS, *selection.address_fields()) if request.hexadecimal else ()
    return _TEXT_WRITERS[format](selection.reader(request.progress), stream, in_hex)


@contextmanager
def _new_file(path: str | os.PathLike[str], runs: Sequence[RunData], overwrite: bool) -> Iterator[Path]:
    if any(is_same_file(run.name, path) for run in runs):
        raise InputError("the output would replace an input; choose another name", path)
    with atomic_output(path, overwrite) as scratch:
        yield scratch


def _text_file(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", newline="")


def export_to_file(request: ExportRequest, path: str | os.PathLike[str], format: str | None, overwrite: bool) -> int:
    """Write a file, whole or not at all."""
    format = format_of(path, format)
    with _new_file(path, request.runs, overwrite) as scratch:
        if format == "onnx":
            return write_onnx(request.runs, request.only_condition("layers", format), scratch)
        if format != "parquet":
            with _text_file(scratch) as stream:
                return export_to_stream(request, stream, format)
        if request.hexadecimal:
            raise InputError("--hex is for CSV and JSON Lines; Parquet holds numbers")
        selection = request.selection()
        about = {"table": selection.table, "where": selection.where, **provenance(request.runs)}
        return write_parquet(selection.reader(request.progress), scratch, about)


def save_table(
    reader: pa.RecordBatchReader,
    path: str | os.PathLike[str],
    format: str,
    runs: Sequence[RunData],
    about: Mapping[str, Any],
    overwrite: bool,
) -> int:
    """Write any stream that was made from some runs as Parquet, CSV or JSON Lines, whole or not at all."""
    with _new_file(path, runs, overwrite) as scratch:
        if format == "parquet":
            return write_parquet(reader, scratch, {**about, **provenance(runs)})
        with _text_file(scratch) as stream:
            return _TEXT_WRITERS[format](reader, stream, ())
