"""Doorbells and QEMU's own notifications, in lines shaped as QEMU 7.2 prints them."""

import pytest
from support.logs import read

from tracers.logs.qemu import QemuReader

WRITE = "memory_region_ops_write cpu 0 mr 0x55 addr {:#x} value 0x0 size 2 name '{}'\n"
NOTIFY = "virtio_queue_notify vdev 0x10 n 0 vq 0x20\n"


@pytest.mark.parametrize(("addr", "link"), [(0x3EFF1010, 0), (0x3EFF100E, None)])
def test_only_the_legacy_doorbell_is_linked(addr, link):
    assert read(WRITE.format(addr, "virtio-pci") + NOTIFY).events[1].get("link") == link


@pytest.mark.parametrize(
    ("addr", "region"), [(0x3EFF1012, "virtio-pci"), (0x8000000014, "virtio-pci-common-virtio-blk")]
)
def test_the_notification_at_each_start_is_a_kick(addr, region):
    text = (WRITE.format(addr, region) + NOTIFY * 3) * 2
    reader = QemuReader()
    live = [row for line in text.encode().splitlines(True) for row in reader.feed_bytes(line).to_pylist()]
    for events in (read(text).events, live):
        assert [event.get("name") for event in events] == [None, "kick", "submit", "submit"] * 2
