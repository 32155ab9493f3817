"""Following rings from register writes, with a driver that is written out here."""

import struct

import pytest
from support.queues import database

import register_db
from tracers.qemu.rings import MAX_RING_BYTES, Rings

RAM, BAR = 0x1_4000_0000, 0x80_0000_0000
AQA, ASQ, ACQ, SQ_TAIL, CQ_HEAD = 0x24, 0x28, 0x30, 0x1000, 0x1004
WIDE = """
[device.card]
size = 0x100
[block.card]
space = "card"
[register.card.base]
at = [{ addr = 0, width = 8, status = "reported" }]
[register.card.size]
at = [{ addr = 8, status = "reported" }]
[queue.wide]
space = "card"
entry_size = 24
base = "card.base"
entries = "card.size"
head = 0x10
tail = 0x14
"""


class Guest:
    def __init__(self, db):
        self.memory = bytearray(number % 251 for number in range(0x4000))
        self.asked = 0
        self.rings = Rings(db, db.chip(None), self.read)

    def read(self, addr, size):
        self.asked += size
        return bytes(self.memory[addr - RAM : addr - RAM + size]) if addr >= RAM else b""

    def write(self, offset, value, width=4, device="first", region="nvme"):
        found = self.rings.write(device, region, BAR + offset, None, value, width)
        return [(it.queue, it.attrs["ring"], it.attrs["slot"], it.data) for it in found]

    def start(self, base=RAM, **device):
        self.write(AQA, 3 << 16 | 3, **device)
        self.write(ASQ, base & 0xFFFFFFFF, **device)
        self.write(ASQ + 4, base >> 32, **device)
        self.write(ACQ, base + 0x1000, 8, **device)

    def noticed(self, words):
        return [words in notice for notice in self.rings.notices.values()] == [True]


@pytest.fixture
def guest():
    return Guest(register_db.load())


def test_entries_wrap_round_and_a_reset_starts_again(guest):
    guest.start()
    memory = guest.memory
    assert guest.write(SQ_TAIL, 3) == [("nvme_admin", 0, 0, memory[:192])]
    assert guest.write(SQ_TAIL, 3) == []
    assert guest.write(SQ_TAIL, 1) == [("nvme_admin", 0, 3, memory[192:256]), ("nvme_admin", 0, 0, memory[:64])]
    guest.start(RAM + 0x100)
    assert guest.write(SQ_TAIL, 1) == [("nvme_admin", 0, 0, memory[0x100:0x140])]
    assert not guest.rings.notices


def test_a_command_makes_a_ring_on_its_own_controller_only(guest):
    guest.start()
    guest.start(device="second")
    guest.memory[:64] = struct.pack("<B23xQ8xHH20x", 1, RAM + 0x2000, 5, 7)  # create_sq: queue 5, 8 entries
    guest.write(SQ_TAIL, 1)
    assert guest.write(SQ_TAIL + 5 * 8, 7) == [("nvme_io", 5, 0, guest.memory[0x2000:0x21C0])]
    assert guest.write(SQ_TAIL + 5 * 8, 7, device="second") == []
    assert guest.noticed("ring 5 are not recorded: the guest was not seen")
    assert guest.rings.write("second", "nvme", BAR + SQ_TAIL, None, 1, 4)[0].attrs["instance"] == 1


def test_completions_of_another_lap_get_a_notice(guest):
    guest.start()
    guest.memory[0x1000:0x1040] = struct.pack("<14xH", 1) * 4
    assert len(guest.write(CQ_HEAD, 3) + guest.write(CQ_HEAD, 0)) == 2 and not guest.rings.notices
    guest.write(CQ_HEAD, 1)
    assert guest.noticed("is not that of this lap")


def test_an_index_past_the_end_is_skipped(guest):
    guest.start()
    assert guest.write(SQ_TAIL, 0xFFFFFFFF) == []
    assert guest.noticed("entry 4,294,967,295 in a ring of 4")
    assert guest.write(SQ_TAIL, 1) == [("nvme_admin", 0, 0, guest.memory[:64])]


def test_only_whole_entries_in_ram_are_kept(guest):
    guest.start(RAM + 0x4000 - 100)
    assert guest.write(SQ_TAIL, 3) == [("nvme_admin", 0, 0, guest.memory[-100:-36])]
    assert guest.noticed("not in the guest's RAM")


def test_an_absurd_size_gets_a_notice_and_a_bounded_read(tmp_path):
    (tmp_path / "card.toml").write_text(WIDE)
    guest = Guest(register_db.load(tmp_path))
    for offset, value, width in ((0, RAM, 8), (8, 0xFFFFFFFF, 4), (0x10, 2, 4)):
        guest.write(offset, value, width, region="card")
    assert guest.write(0x14, 3, region="card") == [("wide", 0, 2, guest.memory[48:72])]
    assert guest.noticed("4,294,967,295 entries is hard to believe")
    guest.asked = 0
    guest.write(0x14, 2, region="card")
    assert 0 < guest.asked <= MAX_RING_BYTES


@pytest.mark.parametrize("region", ["card", "8086:100e:bar0"])
def test_a_device_with_no_size_has_offsets_from_its_bar(region):
    declared = WIDE.replace("size = 0x100", f'regions = ["{region}"]').replace("addr = ", "addr = 0x380")
    guest = Guest(database(declared.replace("0x10\n", "0x3810\n").replace("0x14\n", "0x3814\n")))
    setup = [(False, 0, 0x100E_8086), (True, 0x10, 0xFFFF_FFFF), (False, 0x10, 0xFFFE_0000), (True, 0x10, 0x1002_0000)]
    for is_write, register, value in setup:
        guest.rings.regions.configure("pcie-mmcfg-mmio", is_write, 0x40_1000_8000 + register, 4, value)
    name = "card" if region == "card" else "any"
    for offset, value, width in ((0x3800, RAM, 8), (0x3808, 4, 4), (0x3814, 1, 4)):
        found = guest.rings.write("first", name, 0x1002_0000 + offset, None, value, width)
    assert [entries.data for entries in found] == [guest.memory[:24]]
