"""Turning a journal's records into Arrow batches, and closing up the numbering where events were lost."""

import json
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, coded_text, to_arrow
from captures.events import KINDS
from captures.journal import HAS_OFFSET, HAS_PC, IS_WRITE, NO_CPU
from captures.schema import SCHEMA, batch_from_columns, batch_from_rows
from captures.store import GROUP_ROWS

__all__ = ["Gaps", "Gathered", "batch_stream"]

_RECORD = np.dtype(
    [
        ("time_ns", "<i8"),
        ("pc", "<u8"),
        ("addr", "<u8"),
        ("offset", "<u8"),
        ("value", "<u8"),
        ("device", "<u2"),
        ("cpu", "<i2"),
        ("width", "u1"),
        ("bits", "u1"),
        ("flags", "u1"),
        ("spare", "u1"),
        ("checksum", "<u4"),
    ]
)
_FULL_BYTES = 16 << 20
_REFERENCES = ("program", "interrupt")


def batch_stream(batch: pa.RecordBatch) -> bytes:
    """A batch in the capture schema as the Arrow IPC stream that a journal stores."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, SCHEMA, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)) as out:
        out.write_batch(batch)
    return bytes(sink.getvalue())


def _texts(numbers: Numbers, names: Mapping[int, str]) -> pa.Array:
    positions = np.full(1 << 16, -1, np.int32)
    positions[list(names)] = range(len(names))
    return coded_text(positions[numbers], list(names.values()))


class Gathered:
    """Access records and other events, in the order in which they came."""

    def __init__(self) -> None:
        self.rows = 0
        self._bytes = 0
        self._accesses: list[bytes] = []
        self._events: dict[int, dict[str, Any]] = {}

    @property
    def is_full(self) -> bool:
        """Whether they make a batch of a good size."""
        return self.rows >= GROUP_ROWS or self._bytes >= _FULL_BYTES

    def add_accesses(self, records: bytes) -> None:
        """Add packed access records."""
        self._accesses.append(records)
        self.rows += len(records) // _RECORD.itemsize

    def add_event(self, event: dict[str, Any]) -> None:
        """Add one event of any kind."""
        self._events[self.rows] = event
        self.rows += 1
        self._bytes += 1000 + len(event["data"] or b"")

    def batch(self, devices: Mapping[int, str]) -> pa.RecordBatch:
        """All of them as one batch."""
        if not self._accesses:
            return batch_from_rows(list(self._events.values()))
        records = np.frombuffer(b"".join(self._accesses), _RECORD)
        bits = records["bits"]
        accesses = batch_from_columns(
            {
                **{name: to_arrow(records[name]) for name in ("time_ns", "addr", "value", "width")},
                "kind": _texts(bits & IS_WRITE, dict(enumerate(KINDS[:2]))),
                "device": _texts(records["device"], devices),
                "cpu": to_arrow(records["cpu"], records["cpu"] != NO_CPU),
                "pc": to_arrow(records["pc"], bits & HAS_PC != 0),
                "offset": to_arrow(records["offset"], bits & HAS_OFFSET != 0),
                "flags": to_arrow(records["flags"], records["flags"] != 0),
            }
        )
        if not self._events:
            return accesses
        is_event = np.zeros(self.rows, bool)
        is_event[list(self._events)] = True
        order = np.empty(self.rows, np.int64)
        order[np.argsort(is_event, kind="stable")] = np.arange(self.rows)
        return pa.concat_batches([accesses, batch_from_rows(list(self._events.values()))]).take(to_arrow(order))


class Gaps:
    """The stretches of a recording's numbering that never reached the file, or are damaged there."""

    def __init__(self) -> None:
        self.lost = 0
        self._starts: list[int] = []
        self._ends: list[tuple[int, int]] = []

    def add(self, start: int, stop: int) -> None:
        """Note that the events from `start` up to `stop` are missing."""
        if stop > start:
            self.lost += stop - start
            self._starts.append(start)
            self._ends.append((stop, self.lost))

    def relink(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Point references at the events' new positions. One to a lost event becomes null."""
        if self.lost:
            for name, change in (("link", self._moved), ("same_as", self._moved), ("attrs", self._moved_attrs)):
                if batch[name].null_count < len(batch):
                    column = SCHEMA.field(name)
                    values = [None if value is None else change(value) for value in batch[name].to_pylist()]
                    batch = batch.set_column(SCHEMA.get_field_index(name), column, pa.array(values, column.type))
        return batch

    def _moved(self, seq: Any) -> Any:
        gap = bisect_right(self._starts, seq) - 1
        stop, lost = self._ends[gap] if gap >= 0 else (seq, 0)
        return seq - lost if seq >= stop else None

    def _moved_attrs(self, text: Any) -> Any:
        attrs = json.loads(text) if any(f'"{key}"' in text for key in _REFERENCES) else {}
        keys = [key for key in _REFERENCES if isinstance(attrs.get(key), int)]
        attrs.update({key: self._moved(attrs[key]) for key in keys})
        return json.dumps({key: value for key, value in attrs.items() if value is not None}) if keys else text
