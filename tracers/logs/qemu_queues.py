"""Linking QEMU's doorbells, completions and interrupts to each other."""

from typing import NamedTuple

import numpy as np

from captures.events import KINDS
from tracers.logs.rows import Rows

__all__ = ["QueueLinks"]

# How many events back a doorbell's write may be. Other threads' events can come between.
_DOORBELL_REACH = {"pci_nvme_mmio_doorbell_sq": 8, "virtio_queue_notify": 1}


class _Queued(NamedTuple):
    """What a line adds to its event."""

    name: str | None = None
    queue: int | None = None
    link: int | None = None
    device: str | None = None


class QueueLinks:
    """Remembers, across chunks, the events that later ones answer."""

    def __init__(self) -> None:
        self._last_write: tuple[int, str | None] | None = None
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

        def write_before(row: int) -> tuple[int, str | None] | None:
            count = int(writes.searchsorted(row))
            return (
                (int(seq[writes[count - 1]]), devices[device.codes[writes[count - 1]]]) if count else self._last_write
            )

        for row, point, *numbers in rows.each(rows.text("point").codes >= 0, "point", "ring", "value", "vdev", "vq"):
            if point.startswith("pci_nvme"):
                found = self._nvme(point, int(seq[row]), *numbers[:2])
            elif point.startswith(("virtio_queue", "virtio_notify", "virtqueue")):
                found = self._virtio(point, int(seq[row]), numbers[0], *numbers[2:])
            else:
                continue
            if found.name == "submit" and (write := write_before(row)):
                # With ioeventfd, or without the accesses traced, the last write is no doorbell.
                rang = (write[1] or "").startswith(
                    "nvme" if point.startswith("pci_nvme") else ("virtio-mmio", "virtio-pci-notify")
                )
                if rang and write[0] > self._last_rung and seq[row] - write[0] <= _DOORBELL_REACH[point]:
                    found, self._last_rung = found._replace(link=write[0]), write[0]
            for name, text in (("name", found.name), ("queue", found.queue), ("device", found.device)):
                if text is not None:
                    rows.text(name).codes[row] = rows.text(name).code(str(text))
            if found.link is not None:
                rows.number("link").put(row, found.link)
        self._last_write = write_before(len(rows))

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
