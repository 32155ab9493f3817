"""The shipped device data, against real traces and against the values that public drivers write."""

import csv
import lzma
import re
import struct

import pytest

import register_db

DB = register_db.load()
WITH_ENGINE = sorted({soc for copy in DB.devices["ane"].instances for soc in copy.chips})


def bases(device, soc):
    """Each instance's name and first address."""
    found = {}
    for copy in DB.devices[device].instances:
        if soc in copy.chips and copy.within:
            found |= {f"{name}.{copy.name}": base + copy.offset for name, base in bases(copy.within, soc).items()}
        elif soc in copy.chips:
            found[copy.name] = copy.base
    return found


def read(space, chip, offset, word):
    """A register's name, and its fields' values."""
    layout = DB.layout(space, chip)
    register = layout.register_at(offset)
    return register and register.name, {field.name: field.decode(word) for field in layout.fields_at(offset)}


def unpack(structure, chip, data):
    fields = DB.layout(structure, chip).fields.values()
    inside = (field for field in fields if field.addr < len(data))
    return {f.name.partition(".")[2]: f.decode(int.from_bytes(data[f.addr : f.addr + 8], "little")) for f in inside}


def accesses_in(device, soc, accesses):
    size = DB.devices[device].size
    for name, base in bases(device, soc).items():
        for addr, value in accesses:
            if base <= addr < base + size:
                yield name, addr - base, *read(device, soc, addr - base, value)


@pytest.fixture(scope="module")
def m1_writes(corpus):
    text = (corpus / "traces/m1n1/m1-ane-dart.log").read_text()
    return [(int(addr, 16), int(value, 16)) for addr, value in re.findall(r"W\.4 +(\w+) .* = (\w+)", text)]


@pytest.fixture(scope="module")
def m2_max_writes(corpus):
    with (corpus / "traces/table/m2max-macos13.5-ane-bringup.csv").open() as file:
        return [(int(row["addr"], 16), int(row["value"], 16)) for row in csv.DictReader(file)]


def qemu_accesses(corpus, log, region, space):
    text = lzma.decompress((corpus / "traces/qemu" / log).read_bytes()).decode()
    found = re.findall(rf"ops_(read|write) .* addr (\w+) value (\w+) size \d name '{region}'", text)
    assert found
    size = DB.devices[space].size
    return [(kind, *read(space, None, int(addr, 16) % size, int(value, 16))) for kind, addr, value in found], text


def test_an_m1s_address_filter_ends_with_the_engines_power_registers(m1_writes):
    values = {}
    for *_, fields in accesses_in("dapf", "t8103", m1_writes):
        values |= fields
    ranges = [
        tuple(values[f"dapf.{end}_low[{i}]"] + values[f"dapf.{end}_high[{i}]"] for end in ("start", "end"))
        for i in range(4)
    ]
    assert all(start < end for start, end in ranges)
    power, base = DB.layout("pmgr", "t8103").registers, bases("pmgr", "t8103")["pmgr"]
    assert ranges[3] == (base + power["pmgr.ane_cpu"].addr, base + power["pmgr.ane_set5"].addr + 3)


def test_words_that_no_source_explains_have_no_name(m1_writes):
    dart = {(name, offset): register for name, offset, register, _ in accesses_in("dart", "t8103", m1_writes)}
    assert dart == {("ane.dart2", 0x60): "dart.config", ("ane.dart2", 0x68): None, ("ane.dart2", 0x6C): None}
    assert {at % 0x40 for _, at, register, _ in accesses_in("dapf", "t8103", m1_writes) if not register} == {0, 4}


def test_macos_gives_all_three_darts_one_four_level_table_in_ram(m2_max_writes):
    state = {}
    for name, _, _, fields in accesses_in("dart", "t6021", m2_max_writes):
        state.setdefault(name, {}).update(fields)
    assert list(state) == ["ane.dart0", "ane.dart1", "ane.dart2"]
    for fields in state.values():
        assert fields["dart.translate[0]"] and fields["dart.four_levels[0]"] and fields["dart.table_valid[0]"]
        # The device tree has `bypass-15`, and RAM starts at 1 TiB.
        assert fields["dart.bypass[15]"] and not fields["dart.translate[15]"]
        assert fields["dart.table_address[0]"] == 0x100_47A5_8000


def test_macos_powers_parents_up_first_and_down_last(m2_max_writes):
    steps = [
        (register.removeprefix("pmgr.").removeprefix("ane_"), fields[f"{register}_target"])
        for _, _, register, fields in accesses_in("pmgr", "t6021", m2_max_writes)
        if register
    ]
    on = list(dict.fromkeys(name for name, target in steps if target == "on"))
    assert on == ["afi", "afnc0_ioa", "afnc0_ls", "afnc0_lw0", "sys", "cpu"]
    off = [name for name, target in steps if target == "off"]
    assert off[-8:] == ["set4", "set3", "set2", "set1", "base", "td", "cpu", "sys"]


def test_the_direct_path_reads_as_the_linux_driver_writes_it():
    request = ((0x274 >> 2) - 1) << 16 | 3
    assert read("ane", "M1", 0x1C24004, request) == ("tm.request", {"tm.task_count": 3, "tm.task_size": 0x274})
    assert read("ane", "M1", 0x1C24008, 5 | 4 << 8) == ("tm.push", {"tm.priority": 5, "tm.queue": 4})
    assert read("ane", "M1", 0x1C25000 + 4 * 0x148 + 0x24, 0x8000)[1] == {"tq.buffer[4][1]": 0x8000}
    assert read("ane", "M1", 0x1C25000 + 7 * 0x148 + 0xA0, 0x4001)[1] == {"tq.network_id[7]": 0x40}
    assert read("ane", "M2", 0x1C24008, 0) == (None, {})


@pytest.mark.parametrize(
    ("soc", "offset", "base", "entry"),
    [
        ("t8103", 0x200, 1 << 31 | 0x8_1234_4000 >> 12, 0x8_1234_4000 | 3),
        ("t6000", 0x200, 1 << 31 | 0x8_1234_4000 >> 12, 0x8_1234_4000 >> 4 | 3),
        ("t8112", 0x1400, 0x8_1234_4000 >> 14 << 2 | 1, 0x8_1234_4000 >> 4 | 1),
    ],
)
def test_each_kind_of_dart_gives_the_same_page(soc, offset, base, entry):
    assert sorted(read("dart", soc, offset, base)[1].values()) == [True, 0x8_1234_4000]
    fields = unpack("page_entry", soc, struct.pack("<Q", 0xFFF << 40 | entry))
    assert (fields["valid"], fields["address"], fields["subpage_end"]) == (True, 0x8_1234_4000, 0xFFF)


@pytest.mark.parametrize("soc", WITH_ENGINE)
def test_a_tracer_finds_what_it_needs_on_every_soc(soc):
    def roles(space):
        return {register.field.role for register in DB.layout(space, soc).registers.values()}

    assert roles("ane") >= {"doorbell", "handshake", "pending", "acknowledge"}
    assert roles("dart") >= {"table_base", "stream_control", "invalidate"}
    assert len(bases("dart", soc)) == 3 * len(bases("ane", soc)) == 3 * len(bases("dapf", soc))
    assert DB.layout("page_entry", soc).find("page_entry.address")
    assert bases("pmgr", soc) and "pmgr.ane_sys" in DB.layout("pmgr", soc).registers
    ane = DB.layout("ane", soc)
    for field, index in (("fw.argument_low", 0), ("fw.argument_high", 1), ("fw.stage", 7)):
        assert ane.fields[field].addr == ane.registers[f"fw.scratch[{index}]"].addr


def test_a_command_layout_has_the_name_of_its_id():
    ids = DB.layout("command", None).fields["command.id"].place.values
    commands = {structure.name: structure.command for structure in DB.structures.values() if structure.command}
    assert commands.items() <= ids.items()
    assert (commands["load_program"], commands["procedure_call"], commands["program_event"]) == (0x200, 0x204, 0x300)


def test_ring_messages_read_as_the_linux_driver_builds_them():
    channel = unpack("channel", "M2 Max", struct.pack("<64sIIQQ", b"IO_T2H", 1, 6, 64, 0x100_003C_B000))
    assert [channel[name] for name in ("direction", "doorbell_bit", "slot_count")] == ["to_host", 6, 64]
    assert channel["ring_address"] == 0x100_003C_B000
    slot = unpack("ring_slot", "M2 Max", struct.pack("<3Q", 0xFC00_4001, 0x1C0, 0))
    assert slot == {"done": True, "address": 0xFC00_4000, "length": 0x1C0, "reply_length": 0}

    sections = b"".join(struct.pack("<II16xQQ8x", 1, number, number << 16, number * 100) for number in range(1, 10))
    message = struct.pack("<IHH", 0, 0x200, 0) + sections + struct.pack("<Q", 7)
    load = unpack("load_program", "M2 Max", message)
    assert unpack("command", "M2 Max", message)["id"] == "load_program"
    assert (load["tasks_address"], load["tasks_size"], load["program_id"]) == (3 << 16, 300, 7)

    event = unpack("program_event", "M2 Max", struct.pack("<IIQIIII", 9, 0x300, 0xADD0, 7, 2, 0, 1))
    assert event == {"cookie": 0xADD0, "program_id": 7, "process_id": 2, "procedure_id": 0, "state": "finished"}


@pytest.mark.parametrize("log", ["uboot-nvme-a1.log.xz", "linux-nvme-b.log.xz"])
def test_nvme_doorbells_agree_with_qemus_own_account(corpus, log):
    accesses, text = qemu_accesses(corpus, log, "nvme", "nvme")
    assert all(register for _, register, _ in accesses)
    rung = [(name, fields[name]) for _, name, fields in accesses if name.startswith("nvme.sq_tail")]
    told = re.findall(r"doorbell_sq sqid (\d+) new_tail (\d+)", text)
    assert rung == [(f"nvme.sq_tail[{queue}]", int(tail)) for queue, tail in told]
    enabled = next(fields for _, _, fields in accesses if fields.get("nvme.enable"))
    sizes = [enabled[f"nvme.{name}_size_log2"] for name in ("page", "sq_entry", "cq_entry")]
    assert [1 << size for size in sizes] == [4096, 64, 16]


def test_the_serial_port_spells_the_guests_banner(corpus):
    accesses, _ = qemu_accesses(corpus, "uboot-nvme-a1.log.xz", "pl011", "pl011")
    sent = bytes(
        fields["pl011.character"] for kind, name, fields in accesses if (kind, name) == ("write", "pl011.data")
    )
    assert b"U-Boot 2023.01" in sent
    assert all(register for _, register, _ in accesses)


def test_virtio_notifications_agree_with_qemus_own_account(corpus):
    accesses, text = qemu_accesses(corpus, "uboot-virtio-b.log.xz", "virtio-mmio", "virtio_mmio")
    names = [register for _, register, _ in accesses]
    assert all(names)
    assert names.count("virtio_mmio.queue_notify") == text.count("virtio_queue_notify")
    assert accesses[0][2] == {"virtio_mmio.magic": int.from_bytes(b"virt", "little")}


def test_device_entries_are_credited_and_have_no_placeholder_names():
    entries = [
        entry for entry in (*DB.registers.values(), *DB.fields.values()) if entry.space not in ("task", "header")
    ]
    assert all(place.sources and entry.labelled_by == "model" for entry in entries for place in entry.places)
    assert not [
        entry.name for entry in entries if re.search(r"[._](unk|unknown|reserved|rsvd|r\d+)(_|\d|$)", entry.name)
    ]


@pytest.mark.parametrize(
    ("space", "chip", "log_name", "offset"),
    [
        ("dart", "M1", "TCR", 0x100),
        ("dart", "M2", "TTBR", 0x1400),
        ("dart", "M2", "TLB_OP", 0x80),
        ("ane", "M1", "REQ_SIZE1", 0x1C25130),
        ("ane", "M1", "CPU_CONTROL", 0x1400044),
    ],
)
def test_m1n1s_register_names_are_at_m1n1s_offsets(space, chip, log_name, offset):
    assert log_name in DB.layout(space, chip).register_at(offset).field.log_names
