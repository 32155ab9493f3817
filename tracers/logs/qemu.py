"""QEMU's trace log. Rests on its trace-events files and scripts/tracetool/backend/log.py."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import numpy as np
import pyarrow as pa

from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import END, HEX, Fields, Ignored, digits, note_of, unreadable, width_of
from tracers.logs.maps import MappedRange
from tracers.logs.qemu_queues import QueueLinks
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk, clean

__all__ = ["TRACE_POINTS", "QemuReader"]

_MEMORY = (
    "cpu (?:(?P<own>-1)|{cpu:d}) mr {host:p} addr {addr:x} value {value:x} size {width:w}"
    "(?: name '(?P<device>[^']*+)'|(?! n(?:a|$)))"
)
_COMPLETION = "cid {value:d} cqid {ring:d}(?: dw0 {dw0:p} dw1 {dw1:p})? status (?P<status>(?:0x)?[0-9a-f]{1,4})"
_RAISED = "(?:1|(?P<no_event>0))"
_REGION = r"\((?P<device>[^\s,][^,]{0,300}?)\+{offset:x},"
_GICV3 = r"GICv3 ICC_IAR[01] read cpu {cpu:x} value {value:x}"
# A trace point's kind and device, then its text. Kinds that no capture has only help to link the others.
_POINTS: dict[str, tuple[str, str | None, str]] = {
    "memory_region_ops_read": ("read", None, _MEMORY),
    "memory_region_ops_write": ("write", None, _MEMORY),
    "vfio_region_read": ("read", None, _REGION + r" {width:w}\) = {value:x}"),
    "vfio_region_write": ("write", None, _REGION + r" {value:x}, {width:w}\)"),
    "virtio_mmio_read": ("read", "virtio-mmio", "virtio_mmio_read offset {offset:x}"),
    "virtio_mmio_write_offset": ("write", "virtio-mmio", "virtio_mmio_write offset {offset:x} value {value:x}"),
    "vfio_msi_interrupt": ("irq", None, r"\((?P<device>[^)]++)\) vector {value:d}(?: {host:p}/{data:p})?"),
    "vfio_intx_interrupt": ("irq", None, r"\((?P<device>[^)]++)\) Pin [A-D]"),
    "pci_nvme_mmio_doorbell_sq": ("queue", "nvme", "sqid {ring:d} new_tail {value:d}"),
    "pci_nvme_mmio_doorbell_cq": ("queue", "nvme", "cqid {ring:d} new_head {value:d}"),
    "pci_nvme_enqueue_req_completion": ("queue", "nvme", _COMPLETION),
    "pci_nvme_admin_cmd": ("fetch", None, r"cid {value:d} sqid {ring:d} (?P<host>.*)"),
    "pci_nvme_io_cmd": ("fetch", None, r"cid {value:d} nsid {nsid:p} sqid {ring:d} (?P<host>.*)"),
    "pci_nvme_create_sq": ("create", None, r"create submission queue, addr={host:p}, sqid={ring:d}, cqid={value:d},.*"),
    "pci_nvme_irq_msix": ("irq", "nvme", "raising MSI-X IRQ vector {value:d}"),
    "pci_nvme_irq_pin": ("irq", "nvme", "pulsing IRQ pin"),
    "virtio_queue_notify": ("queue", None, "vdev {vdev:x} n {ring:d} vq {vq:x}"),
    "virtqueue_flush": ("queue", None, "vq {vq:x} count {value:d}"),
    "virtio_notify": ("irq", None, "vdev {vdev:x} vq {vq:x}"),
    "virtio_notify_irqfd": ("irq", None, "vdev {vdev:x} vq {vq:x}"),
    "virtio_mmio_setting_irq": ("irq", "virtio-mmio", "virtio_mmio setting IRQ " + _RAISED),
    "gicv3_icc_iar0_read": ("irq", "gicv3", _GICV3),
    "gicv3_icc_iar1_read": ("irq", "gicv3", _GICV3),
    "gicv3_dist_set_irq": ("irq", "gicv3_dist", "GICv3 distributor interrupt {value:d} level changed to " + _RAISED),
    "gic_acknowledge_irq": ("irq", "gic", r"v?cpu {cpu:d} acknowledged irq {value:d}"),
    "nvic_acknowledge_irq": ("irq", "nvic", r"NVIC acknowledge IRQ: {value:d} now active \(prio -?[0-9]++\)"),
    "apic_deliver_irq": ("irq", "apic", r"dest \d+ dest_mode \d+ delivery_mode \d+ vector {value:d} trigger_mode \d+"),
}  # fmt: skip

TRACE_POINTS = tuple(_POINTS)
"""The trace points that are read. Lines of any other are counted as other lines."""

_FORMS = {
    "d": "(?P<{}>[0-9]++)",
    "w": "(?P<{}>[0-9]++)",
    "x": f"0x(?P<{{}}>{HEX})",
    "p": rf"(?:0x)?(?P<{{}}>{HEX}|\(nil\))",
}
_HOLE = re.compile(r"\{(\w+):([dwxp])\}")
_START = re.compile(rf"(?<![A-Za-z0-9_])({'|'.join(_POINTS)})(?:\s++|$)")
# hw/misc/unimp.c, under `-d unimp`. Before QEMU 5.2 the value came before the offset.
_UNIMP_START = re.compile(r": unimplemented device (?P<kind>read|write)\b")
_UNIMP = re.compile(
    rf"\s++\(size (?P<width>[0-9]++),(?: value 0x(?P<early>{HEX}),)? offset 0x(?P<offset>{HEX})"
    rf"(?:, value 0x(?P<value>{HEX}))?\)"
)
_UNIMP_PREFIX = re.compile(r"(?:.*?(?:[0-9]@[0-9.]++:|T[0-9:.]{8,}+(?:Z|[-+][0-9:]{2,5})\s))?[\s#>*]*+(?://\s*+)?")
_STAMP = re.compile(rf"(?<![0-9])[0-9]++@{SECONDS}:\s*+$")
_ISO = re.compile(
    r"(?P<minute>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}):(?P<seconds>[0-9]{2})(?:\.(?P<fraction>[0-9]++))?"
    r"(?P<zone>Z|[-+][0-9:]{2,5})\s++$"
)


class QemuReader(LineReader):
    """Accesses, queues and interrupts. Host pointers serve to link events, and are then dropped."""

    name = "qemu"
    clock = "the host's wall clock"
    keywords = (*TRACE_POINTS, "unimplemented device")

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._links = QueueLinks()
        self._traced_in_full: set[tuple[str, str]] = set()

    def feed_bytes(self, lines: bytes) -> pa.RecordBatch:
        """The events of the next whole lines from a running QEMU. A `link` counts events from this reader's first."""
        return self.feed(Chunk(clean(lines), self.account.lines + 1))

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return _unimplemented(line)
        point = start[1]
        kind, device, text = _POINTS[point]
        match = re.compile(_pattern(text)).match(line, start.end())
        if match is None:
            # A command line or a list of trace points names them too.
            is_event = kind in ("read", "write", "irq", "queue") and re.search(
                r"(?:^|[0-9][:Z])\W*$", line[: start.start()][-40:]
            )
            return unreadable("it is incomplete or damaged") if is_event else None
        if _START.search(line, match.end()):
            return unreadable("two events ran together")
        groups = match.groupdict()
        fields = _time(line, start.start()) | {
            "kind": "lowered" if groups.get("no_event") else kind,
            "device": groups.get("device") or device,
            "point": None if kind in ("read", "write") else point,
            "brief": 1 if point.startswith("virtio_mmio") and kind != "irq" else None,
            "name": point if kind == "irq" else None,
            "note": note_of(line[match.end() :]),
        }
        for name, form in _HOLE.findall(text):
            if form == "w":
                fields[name] = width_of(match[name])
            elif groups[name] is not None:
                fields[name] = (
                    Ignored(*match.span(name), 16) if form == "p" else digits(match, name, 10 if form == "d" else 16)
                )
        if text is _MEMORY and match["device"] is None and not fields["note"]:
            fields["open_ended"] = 1  # Old releases give no name, and neither does a line that was cut here.
        if groups.get("own"):
            fields["cpu"] = -1
        if int(groups.get("status") or "0", 16):
            fields["attrs"] = f'{{"status": {int(groups["status"], 16)}}}'
        return fields

    def refine(self, rows: Rows) -> None:
        if minute := rows.numbers.get("minute"):
            rows.number("seconds").values += minute.values
        join_time(rows)
        rows.trim_values()  # QEMU prints what a device returned, before it cuts that to the size that was read.
        # An interrupt controller answers 1020 to 1023 when it has nothing to deliver.
        spurious = rows.text("device").among("gic", "gicv3") & (rows.number("value").values >> 2 == 255)
        rows.text("kind").codes[spurious & rows.text("kind").among("irq")] = -1
        self._drop_brief_repeats(rows)
        self._links.link(rows, self.account.events)
        addr, device = rows.number("addr"), rows.text("device")
        if device.words and addr.valid.any():
            sizes = np.array([*(self._region_sizes.get(name, 0) for name in device.words), 0], np.uint64)[device.codes]
            known = addr.valid & (sizes > 0)
            rows.number("offset").put(known, (addr.values & sizes - 1)[known])

    def _drop_brief_repeats(self, rows: Rows) -> None:
        """A device's own line repeats, with less in it, an access that `memory_region_ops_*` has too."""
        if brief := rows.numbers.get("brief"):
            kind, device = rows.text("kind"), rows.text("device")
            for action, name in {(action, name) for _, action, name in rows.each(brief.valid, "kind", "device")}:
                same = kind.among(action) & device.among(name)
                if (action, name) in self._traced_in_full or (same & rows.number("addr").valid).any():
                    self._traced_in_full.add((action, name))
                    kind.codes[same & brief.valid] = -1

    @cached_property
    def _region_sizes(self) -> dict[str, int]:
        """QEMU prints absolute addresses. A device that the database knows by name alone is aligned to its size."""
        import register_db

        return {
            region: device.size
            for device in register_db.load("@shipped").devices.values()
            if device.size and device.size.bit_count() == 1 and not device.instances
            for region in (device.name, *device.regions)
        }


def _pattern(text: str) -> str:
    return _HOLE.sub(lambda hole: _FORMS[hole[2]].format(hole[1]), text.replace(" ", r"\s++")) + END


def _unimplemented(line: str) -> Fields | None:
    start = _UNIMP_START.search(line)
    if start is None:
        return None
    match, prefix = _UNIMP.match(line, start.end()), _UNIMP_PREFIX.match(line, 0, start.start())
    if not match or not prefix or bool(match["value"] or match["early"]) != (start["kind"] == "write"):
        return unreadable("it is incomplete or damaged")
    if _UNIMP_START.search(line, match.end()):
        return unreadable("two events ran together")
    return _time(line, prefix.end()) | {
        "kind": start["kind"],
        "device": line[prefix.end() : start.start()] or None,
        "width": width_of(match["width"]),
        "offset": digits(match, "offset"),
        "value": digits(match, "value") or digits(match, "early"),
        "brief": 1,
        "note": note_of(line[match.end() :]),
    }


def _time(line: str, end: int) -> Fields:
    """The fields of what comes before the trace point's name."""
    start = max(0, end - 80)
    if match := _STAMP.search(line, start, end):
        return time_fields(match) | {"before": Ignored(0, match.start("seconds"))}
    if match := _ISO.search(line, start, end):
        try:
            minute = int(datetime.fromisoformat(match["minute"] + match["zone"]).timestamp())
        except ValueError:
            raise ValueError("its date is wrong") from None
        return time_fields(match) | {"before": Ignored(0, match.start()), "minute": minute}
    return {"before": Ignored(0, end)}
