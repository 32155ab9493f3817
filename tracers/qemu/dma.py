"""`--dma`: the entries of declared rings, read while QEMU is held at their doorbell, and put among its events."""

import json
import os
import re
import sys
from array import array
from collections.abc import Iterable
from contextlib import ExitStack, suppress

import numpy as np
import pyarrow as pa

from captures.arrays import coded_text, to_arrow, to_bytes, to_numpy, to_text
from captures.errors import InputError
from captures.events import CUT_SHORT, UNMAPPED
from captures.schema import SCHEMA, batch_from_columns
from decoders.mmio.pci import CONFIGURATION
from register_db import Chip, Database
from tracers.qemu.command import QemuCommand
from tracers.qemu.guest_ram import GuestRam
from tracers.qemu.log_pipes import LockstepLog, share_one_cpu
from tracers.qemu.rings import Entries, Rings

__all__ = ["DmaTap"]

# Trace points between a doorbell's write and the device's work. QEMU is held at the line after the one that we look at.
_HOLDING_POINTS = (
    "pci_nvme_mmio_doorbell_sq",
    "pci_nvme_mmio_doorbell_cq",
    "e1000e_core_write",
    "igb_core_write",
    "usb_xhci_doorbell_write",
    "virtio_mmio_write_offset",
)
_ACCESS = re.compile(
    rb"memory_region_ops_(?P<kind>read|write) cpu -?\d+ mr (?P<identity>\S+) addr (?P<addr>0x[0-9a-f]+) "
    rb"value (?P<value>0x[0-9a-f]+) size (?P<width>[1248]) name '(?P<region>[^']*)'"
)
_VFIO_WRITE = re.compile(
    rb"vfio_region_write +\((?P<region>[^,]+?)\+(?P<offset>0x[0-9a-f]+), (?P<value>0x[0-9a-f]+), (?P<width>[1248])\)"
)
_POINT = re.compile(rb"(?:\d+@[\d.]+:|\S+Z )?(\w+)(?: |$)")
_MAX_REMEMBERED = 1 << 16


def _place(line: bytes) -> bytes:
    """The region and the address in an access's line."""
    return line[line.find(b" mr ") : line.find(b" value ")]


class DmaTap:
    """Looks at each line of QEMU's log while QEMU waits."""

    def __init__(
        self, stack: ExitStack, qemu: QemuCommand, db: Database, chip: Chip, available: list[str], events: Iterable[str]
    ) -> None:
        """`available` are QEMU's trace points, and `events` those that give events."""
        if sys.platform != "linux":
            raise InputError("--dma needs Linux, whose pipes can hold QEMU at a doorbell; record without it here")
        if qemu.switches_off("memory_region_ops_write"):
            raise InputError("--dma finds doorbells among the guest's writes, which your -trace switches off")
        ram = GuestRam(qemu)
        stack.callback(ram.close)
        self.options = ram.options
        self.points = [point for point in _HOLDING_POINTS if point in available]
        self.log = LockstepLog(stack, self._look)
        if not qemu.values("-smp"):
            share_one_cpu(stack)
        self.count = 0
        """The snapshots so far."""
        self._rings = Rings(db, chip, ram.read)
        self._known = {point.encode() for point in available}
        self._too_late = {point.encode() for point in events if point not in _HOLDING_POINTS}
        self._elsewhere: set[bytes] = set()
        self._line = 0
        self._just_rung: str | None = None
        self._taken: list[tuple[int, Entries]] = []
        self._places = array("q")  # for each snapshot, how many of the log's own events come before it
        self._events = 0

    def notices(self, has_ended: bool = False) -> list[str]:
        """What is amiss so far."""
        found = list(self._rings.notices.values())
        if has_ended and not self.count:
            found.append(f"--dma recorded nothing: the guest put no entry into {', '.join(self._rings.names)}")
        return found

    def _look(self, line: bytes) -> None:
        self._line += 1
        if (
            b"name 'pci" in line
            and (access := _ACCESS.search(line))
            and access["region"].decode(errors="replace") in CONFIGURATION
        ):
            numbers = int(access["addr"], 16), int(access["width"]), int(access["value"], 16)
            self._rings.regions.configure(access["region"].decode(), access["kind"] == b"write", *numbers)
        # Nearly every line is a read, or a write to another device. Each microsecond here holds QEMU up.
        if not self._just_rung and (b"memory_region_ops_read" in line or _place(line) in self._elsewhere):
            return
        start = _POINT.match(line)
        point = start[1] if start else None
        if point not in self._known:
            with suppress(OSError):  # QEMU's own messages. The terminal may have hung up.
                os.write(2, line + b"\n")
            return
        if self._just_rung and point in self._too_late:
            self._rings.notices.setdefault(
                f"{self._just_rung} late",
                f"{self._just_rung}: no trace point held QEMU between the doorbell and the device's work, so entries "
                "may show what the device wrote back; give QEMU a -trace for one, if the device has any",
            )
        self._just_rung = None
        if (write := _ACCESS.search(line)) and write["kind"] == b"write":
            identity, addr, offset = write["identity"], int(write["addr"], 16), None
        elif write := _VFIO_WRITE.search(line):
            identity, addr, offset = write["region"], None, int(write["offset"], 16)
        else:
            return
        region, value = write["region"].decode(errors="replace"), int(write["value"], 16)
        if addr is not None and len(self._elsewhere) < _MAX_REMEMBERED and not self._rings.follows(region, addr):
            self._elsewhere.add(_place(line))
        for entries in self._rings.write(identity, region, addr, offset, value, int(write["width"])):
            self._taken.append((self._line, entries))
            self._just_rung = entries.queue

    def weave(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The events of the lines looked at since the last call, with each snapshot behind its doorbell."""
        taken, self._taken = self._taken, []
        first, self._events = self._events, self._events + len(batch)
        lines, rung = to_numpy(batch["line"])[0], np.array([line for line, _ in taken], np.int64)
        behind = np.searchsorted(lines, rung, "right")
        self._places.extend((first + behind).tolist())
        if taken:
            is_kept = np.append(lines, -1)[behind - 1] == rung  # --ignore may have left the doorbell out
            times, is_timed = (np.append(column, False)[behind - 1] for column in to_numpy(batch["time_ns"]))
            snapshots = _batch_of(
                [entries for _, entries in taken],
                link=to_arrow(first + behind - 1, is_kept),
                time_ns=to_arrow(times, is_timed & is_kept),
            )
            order = np.insert(np.arange(len(batch)), behind, len(batch) + np.arange(len(taken)))
            batch = pa.Table.from_batches([batch, snapshots]).combine_chunks().to_batches()[0].take(to_arrow(order))
            self.count += len(taken)
        links, is_linked = to_numpy(batch["link"])
        links = links + np.searchsorted(np.frombuffer(self._places, np.int64), links, "right")
        return batch.set_column(SCHEMA.get_field_index("link"), SCHEMA.field("link"), to_arrow(links, is_linked))


def _batch_of(found: list[Entries], **others: pa.Array) -> pa.RecordBatch:
    rows = np.arange(len(found))
    flags = np.array([it.is_unmapped * UNMAPPED | (0 < len(it.data) < it.size) * CUT_SHORT for it in found], np.uint8)
    return batch_from_columns(
        {
            "kind": coded_text(np.zeros_like(rows), ["memory"]),
            "name": coded_text(rows, [it.queue for it in found]),
            "device": coded_text(rows, [it.device for it in found]),
            "addr": to_arrow(np.array([it.addr for it in found], np.uint64)),
            "value": to_arrow(np.array([it.size for it in found], np.uint64)),
            "data": to_bytes([it.data or None for it in found]),
            "attrs": to_text([json.dumps(it.attrs) for it in found]),
            "flags": to_arrow(flags, flags != 0),
            **others,
        }
    )
