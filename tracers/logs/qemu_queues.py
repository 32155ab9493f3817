"""Linking QEMU's doorbells, completions and interrupts to each other."""

from typing import NamedTuple

import numpy as np

from captures.events import KINDS
from tracers.logs.rows import Rows

__all__ = ["QueueLinks"]

# How many events back a doorbell's write may be. Other threads' events can come between.
_DOORBELL_REACH = {"pci_nvme_mmio_doorbell_sq": 8, "virtio_queue_notify": 1}
_LEGACY = "virtio-pci"
# By the start of a region's name: the register's address within the alignment that the region is sure to have.
_Register = tuple[str, int, int]
_DOORBELLS: dict[str, list[_Register]] = {
    "pci_nvme_mmio_doorbell_sq": [("nvme", 0, 1)],
    "virtio_queue_notify": [("virtio-mmio", 0x50, 0x200), ("virtio-pci-notify", 0, 1), (_LEGACY, 0x10, 0x20)],
}
_VIRTIO_STATUS = [("virtio-mmio", 0x70, 0x200), ("virtio-pci-common", 0x14, 0x1000), (_LEGACY, 0x12, 0x20)]


class _Write(NamedTuple):
    seq: int
    region: str
    addr: int

    def is_to(self, registers: list[_Register]) -> bool:
        # The legacy region's whole name starts those of the modern ones.
        return any(
            self.addr % alignment == offset
            and (self.region == name if name == _LEGACY else self.region.startswith(name))
            for name, offset, alignment in registers
        )


class _Queued(NamedTuple):
    """What a line adds to its event."""

    name: str | None = None
    queue: int | None = None
    link: int | None = None
    device: str | None = None


class QueueLinks:
    """Remembers, across chunks, the events that later ones answer."""

    def __init__(self) -> None:
        self._last_write: _Write | None = None
        self._has_virtio_writes = False
        self._last_rung = -1
        self._submits: dict[tuple[str, int], int] = {}
        self._completions: dict[tuple[str, int], int] = {}
        self._unannounced: int | None = None
        self._commands: dict[tuple[int, int], int] = {}
        self._completion_queues: dict[int, int] = {}
        self._virtio_devices: dict[int, str] = {}
        self._virtqueues: dict[int, tuple[str, int]] = {}

    def link(self, rows: Rows, first_seq: int) -> None:
        """Fill `name`, `queue` and `link` of the rows that are no accesses."""
        kind, device = rows.text("kind"), rows.text("device")
        seq = np.cumsum(kind.among(*KINDS)) + (first_seq - 1)
        writes = np.flatnonzero(kind.among("write"))
        devices = [*device.words, None]

        # virtio_mmio_write_offset has only an offset.
        addr = np.where(rows.number("addr").valid, rows.number("addr").values, rows.number("offset").values)
        to_virtio = writes[device.among(*(name for name in device.words if name.startswith("virtio-")))[writes]]

        def write_before(row: int) -> _Write | None:
            if not (count := int(writes.searchsorted(row))):
                return self._last_write
            at = writes[count - 1]
            return _Write(int(seq[at]), devices[device.codes[at]] or "", int(addr[at]))

        for row, point, *numbers in rows.each(rows.text("point").codes >= 0, "point", "ring", "value", "vdev", "vq"):
            if point.startswith("pci_nvme"):
                found = self._nvme(point, int(seq[row]), *numbers[:2])
            elif point.startswith(("virtio_queue", "virtio_notify", "virtqueue")):
                earlier = self._submits.get(("virtio", numbers[3]))
                found = self._virtio(point, int(seq[row]), numbers[0], *numbers[2:])
            else:
                continue
            if found.name == "submit" and (write := write_before(row)):
                # With ioeventfd, or without the accesses traced, the last write is no doorbell.
                is_fresh = write.seq > self._last_rung and seq[row] - write.seq <= _DOORBELL_REACH[point]
                if is_fresh and write.is_to(_DOORBELLS[point]):
                    found, self._last_rung = found._replace(link=write.seq), write.seq
                elif point == "virtio_queue_notify":
                    # When a device starts with ioeventfd, QEMU notifies each queue itself, in case work is waiting.
                    is_first = earlier is None and (self._has_virtio_writes or bool((to_virtio[:1] < row).any()))
                    if is_first or (write.is_to(_VIRTIO_STATUS) and write.seq > (earlier or -1)):
                        found = found._replace(name="kick")
            for name, text in (("name", found.name), ("queue", found.queue), ("device", found.device)):
                if text is not None:
                    rows.text(name).codes[row] = rows.text(name).code(str(text))
            if found.link is not None:
                rows.number("link").put(row, found.link)
        self._last_write = write_before(len(rows))
        self._has_virtio_writes |= bool(len(to_virtio))

    def _nvme(self, point: str, seq: int, ring: int, value: int) -> _Queued:
        """A completion answers the last doorbell before the controller fetched its command."""
        if point.endswith("doorbell_sq"):
            self._submits["nvme", ring] = seq
            return _Queued("submit", ring)
        if point.endswith("doorbell_cq"):
            return _Queued("reply", ring, self._completions.get(("nvme", ring)))
        if point.endswith("completion"):
            self._completions["nvme", ring] = self._unannounced = seq
            return _Queued("complete", ring, self._commands.pop((ring, value), None))
        if point.endswith("create_sq"):
            self._completion_queues[ring] = value
        elif point.endswith("_cmd"):
            if ("nvme", ring) in self._submits:
                self._commands[self._completion_queues.get(ring, ring), value] = self._submits["nvme", ring]
        else:
            completion, self._unannounced = self._unannounced, None
            return _Queued(link=completion)
        return _Queued()

    def _virtio(self, point: str, seq: int, ring: int, vdev: int | None, vq: int) -> _Queued:
        """Devices are numbered as they first appear, since their pointers differ between runs."""
        device = None if vdev is None else self._virtio_devices.setdefault(vdev, f"virtio{len(self._virtio_devices)}")
        if point == "virtio_queue_notify":
            self._virtqueues[vq] = (str(device), ring)
            self._submits["virtio", vq] = seq
            return _Queued("submit", ring, None, device)
        owner, number = self._virtqueues.get(vq, (device, None))
        if point == "virtqueue_flush":
            self._completions["virtio", vq] = seq
            return _Queued("complete", number, self._submits.get(("virtio", vq)), owner)
        return _Queued(None, number, self._completions.pop(("virtio", vq), None), owner)
