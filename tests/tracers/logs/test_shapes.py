"""Lines printed by hand from each tool's format strings, and what must become of them."""

import json
import struct

import pytest
from support.logs import m1n1_line, read

from captures.errors import InputError
from tracers.logs import source

ASC = "# [0x18][cpu1] [DCPTracer@/arm-io/dcp] "
GOOD = m1n1_line("read", 4, 0x26A000008, 6)
FTRACE = " vmm-70 [002] ...1  77.500010: "


def pick(log, *keys):
    return [tuple(event.get(key) for key in keys) for event in log.events]


def test_boot_chatter_gives_no_events():
    chatter = (
        "TTY> [drm] Initialized\n[    0.5] [drm] up\n[cpu0] Pass: mrs x0, HID5_EL1 = 2082df50 (HID5_EL1)\n"
        "PT[200000000:23b700420] -> HW:HW\nAdding Tracer for root@/dev\n[  OK  ] [unit] Started\n[cpu0] [cpu1] up\n"
    )
    log = read(chatter + GOOD)
    assert (len(log.events), log.account["other"]) == (1, 7)


def test_text_keeps_its_numbers_and_loses_its_prefix():
    log = read("".join(f"{ASC}Invalidate   Stream: {n}\n" for n in (3, 4)) + "[cpu2] [mine] hello\n")
    assert pick(log, "kind", "device", "name", "cpu", "time_ns") == [
        ("text", "/arm-io/dcp", "Invalidate Stream: 3", 1, 1000),
        ("text", "/arm-io/dcp", "Invalidate Stream: 4", 1, 1000),
        ("text", "mine", "hello", 2, None),
    ]


def test_lines_of_one_shape_keep_their_own_text_and_fields():
    numbers = [0x1A, 0xB2, 0x33]
    log = read("".join(f"é{ASC}map {n:#x} bad\n{ASC}MMIO: W.4 A = {n:#x} (B={n:#x})\n{GOOD}" for n in numbers))
    assert pick(log, "name")[::3] == [(f"map {n:#x} bad",) for n in numbers]
    assert pick(log, "attrs")[1::3] == [(json.dumps({"fields": {"B": n}}),) for n in numbers]
    assert pick(log, "name", "attrs")[2::3] == [(None, None)] * 3


@pytest.mark.parametrize("chunk_bytes", [400, 1 << 20])
def test_a_verbose_tracers_two_lines_are_one_message(monkeypatch, chunk_bytes):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
    pair = (
        f"{ASC}RECV: 0070000000000020:0010120000000000  | OUTCNT=0x1, INCNT=0x0, OUTPTR=0x1, INPTR=0x2, EP=0x0\n"
        f"{ASC}[management] <0x7(Ack) 0070000000000020 (TYPE=0x7)\n"
    )
    log = read(pair * 9 + f"{ASC}SEND: 0050000000000001:0000000000000002  | EP=0x2\n")
    attrs = json.dumps({"endpoint_name": "management", "message_name": "Ack", "fields": {"TYPE": 7}})
    assert pick(log, "name", "data", "attrs", "note") == [
        *[("receive", struct.pack("<QQ", 0x70000000000020, 0x10120000000000), attrs, None)] * 9,
        ("send", struct.pack("<QQ", 0x50000000000001, 2), None, None),
    ]


def test_an_endpoints_number_is_known_once_announced():
    message = f"{ASC}[dcpep] >0x2(None) 0000000000000042 (TYPE=0x2)\n"
    sep = f"{ASC}>21 0000000000000121 (EP=0x21, TAG=0x1)\n"
    log = read(f"{message}{ASC}[management]   Starting endpoint #0x37 (dcpep)\n{message}{sep}")
    assert [event.get("data") for event in log.events] == [
        struct.pack("<Q", 0x42),
        None,
        struct.pack("<QB", 0x42, 0x37),
        struct.pack("<Q", 0x121),
    ]


def test_a_pin_that_is_printed_twice_is_one_access():
    gpio = "[GPIOTracer@/arm-io/gpio] "
    by_name = f"{gpio}wifi reset     W 0x1 (DATA=1) \n"
    log = read(f"{gpio}MMIO: W.4   PIN[4] = 0x1 (DATA=1)\n{by_name}{by_name}")
    assert pick(log, "name", "line") == [("PIN[4]", 1), ("wifi reset", 3)]


def test_unreadable_lines_are_kept_up_to_a_bound_and_hashed_past_it():
    def kept(last):
        lines = [f"MMIO: W.4 {n:#x} (foo\n" for n in (*range(1001), last)]
        return read(GOOD + "".join(lines)).info.details["unreadable"]

    assert (kept(1)["count"], len(kept(1)["lines"])) == (1002, 1000)
    assert kept(1)["lines"][1] == {"line": 3, "text": "MMIO: W.4 0x1 (foo", "cause": "it is incomplete or damaged"}
    assert kept(1)["rest"] == kept(1)["rest"] != kept(2)["rest"]
    table = read("op,addr,value\nW,0x10,0x1\nW,0x14,0x8000 0000\n")
    assert table.info.details["unreadable"]["lines"][0]["text"] == "W, 0x14, 0x8000 0000"


def test_qemu_prints_some_accesses_twice():
    full = "memory_region_ops_{} cpu 0 mr 0x55 addr 0xa003e70 value 0x7 size 4 name '{}'\n".format
    log = read(
        "virtio_mmio_read virtio_mmio_read offset 0x70\n"
        + full("read", "virtio-mmio")
        + full("write", "clk")
        + "clk: unimplemented device write (size 4, offset 0x70, value 0x00000007)\n"
        + "12@5.000001:pin mux: unimplemented device write (size 2, value 0x5, offset 0x8)\n"
    )
    assert pick(log, "line", "device", "value") == [(2, "virtio-mmio", 7), (3, "clk", 7), (5, "pin mux", 5)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("[cpu0] CPU W 210e20020+0:64 = 0x2: Dangerous write", {"addr": 0x210E20020, "width": 8, "value": 2}),
        ("[I2CTracer@/i2c1] REG: R.8  0x1f = 0x3", {"kind": "read", "device": "/i2c1", "offset": 0x1F, "width": 1}),
        ("[0] 1.000001, FB32 10 <= ff", {"kind": "write", "device": "card0:bar1", "offset": 16, "value": 255}),
        ("[1] 1.000001 RAMIN32 10 7f010 => 5", {"kind": "read", "device": "card1:ramin", "offset": 16, "value": 5}),
        ("[0] 1.000001, MEM8 20 => 5", {"device": "card0:vram", "offset": 32, "width": 1}),
        ("[0] 1.0 CRTC0 W     0x1f       0x57 LOCK <= 0x57", {"device": "card0:crtc0", "offset": 31, "name": "LOCK"}),
        ("[0] MMIO32 R 0x000000 0x00000001 A => { X = ON | 0x8 } // hm", {"attrs": '{"fields": {"X": "ON"}}'}),
        ("[0] I2C      0x00e138            PNVIO.I2C[0] START a0", {"kind": "text"}),
        (
            "20:46:07.5783 [WARNING] sysbus: [cpu1: 0x80] (tag: 'CR') ReadDoubleWord from non existing peripheral at "
            "0x40021000, returning 0x0A020083.",
            {"device": None, "cpu": 1, "addr": 0x40021000, "value": 0xA020083, "time_ns": 74_767_578_300_000},
        ),
        ("[WARNING] sysbus: ReadByte from non existing peripheral at 0x10.", {"kind": "read", "value": None}),
        ("[INFO] m/uart: WriteUInt16 to 0x8, value 0xA. (3)", {"device": "m/uart", "note": "repeated (3)"}),
        ("[WARNING] uart: Unhandled write to offset 0x4, value 0x1.", {"kind": "text"}),
        (f"{FTRACE}regmap_bulk_write: 2-001a reg=10 val=01 02", {"name": "bulk write reg=10 val=01 02"}),
        (f"{FTRACE}kvm_mmio: mmio unsatisfied-read len 3 gpa 0xffd val 0x0", {"width": 3, "value": None, "cpu": 2}),
    ],
)
def test_a_rarer_shape(line, expected):
    (event,) = read(line + "\n").events
    assert {key: event.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    "line",
    [
        "[cpu0] PMGR: W.4   0x23b700218 (DEMO.pstate + 0x00) = 0x300 ->",
        "[I2CTracer@/i2c1] REG: R.8  0x1f =",
        "clk: unimplemented device write (size 4, offset 0x70)",
        f"{FTRACE}regmap_reg_write: 2-001a reg=24 va",
        f"{FTRACE}kvm_mmio: mmio write len 4 gpa 0xd10",
        "[0] 51.2 MMIO32 R 0x004020 0x0000",
        "[INFO] uart: WriteUInt32 to 0x8 (Tx), value 0x1",
    ],
)
def test_a_line_that_is_cut_is_unreadable(line):
    log = read(line + "\n")
    assert (log.events, log.account["unreadable_lines"]) == ([], [1])


def test_a_cached_read_is_no_access_and_renodes_clock_passes_midnight():
    log = read(f"{FTRACE}regmap_reg_read_cache: a reg=1 val=2\n{FTRACE}regmap_reg_read: a reg=1 val=3\n")
    assert pick(log, "value") == [(3,)]
    log = read("".join(f"{time} [INFO] a: WriteByte to 0x0, value 0x1.\n" for time in ("23:59:59.5", "00:00:00.5")))
    assert pick(log, "time_ns") == [(86_399_500_000_000,), (86_400_500_000_000,)]


@pytest.mark.parametrize(
    ("times", "microseconds", "warns"),
    [
        (["1,024", "0,5"], [1024, 500], False),
        (["1,024", "1,024.5"], [1_024_000, 1_024_500], False),
        (["1,024", "2,000,000"], [1_024_000, 2_000_000_000], False),
        (["1.024,5", "2 048,25", "3'000"], [1_024_500, 2_048_250, 3_000_000], False),
        (["1,024", "2,048"], [1024, 2048], True),
    ],
)
def test_a_comma_in_a_time_is_settled_by_its_column(times, microseconds, warns):
    log = read("op;addr;value;time_ms\n" + "".join(f"W;0x10;0x1;{time}\n" for time in times))
    assert ([event["time_ns"] // 1000 for event in log.events], "comma" in log.notices) == (microseconds, warns)


def test_patterns():
    patterns = [
        r"(?P<time_us>\d+) (?P<kind>\w+)\((?P<offset_hex>\w+)\) = (?P<value>\w+)",
        r"(?P<who>\w+): (?P<kind>[RW]) (?P<device>\w+)\+0x(?P<offset>\w+) 0x(?P<value>\w+)",
    ]
    log = read("hi\n5 my_read16(10) = 0x7\nme: W phy+0x20 0x11\nme: W phy+0x20 0x1z\n", pattern=patterns)
    assert pick(log, "kind", "device", "offset", "width", "value", "time_ns") == [
        ("read", None, 16, 2, 7, 5000),
        ("write", "phy", 32, None, 17, None),
    ]
    assert (log.info.source, log.account["other"], log.account["unreadable_lines"]) == ("pattern", 1, [4])
    assert "group who is no column" in log.notices


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(?P<kind>", "no regular expression"),
        (r"(?P<kind>W) (?P<adr>\w+)", "no group named addr or offset, nor value"),
        (r"(?P<kind>R) (?P<addr>\w+) (?P<value>\w+)", "finds no event in it, up to line 1"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(pattern, cause):
    with pytest.raises(InputError, match=cause):
        read("W 0x10 0x1\n", pattern=pattern)


@pytest.mark.parametrize(
    ("given", "places", "notice"),
    [
        ("2-001a=codec@0x1000", [("codec", 0x1024, 0x24), ("4a.i2s", None, 0x104)], ""),
        ("4a.i2s=0x4a000000", [("2-001a", None, 0x24), ("4a.i2s", 0x4A000104, 0x104)], ""),
        ("0x100+0x10=fifo@0x5000", [("2-001a", None, 0x24), ("fifo", 0x5004, 4)], ""),
        ("0x0+0x1000=all", [("all", None, 0x24), ("all", None, 0x104)], "several devices"),
        ("i2s=0x0", [("2-001a", None, 0x24), ("4a.i2s", None, 0x104)], "has no such device"),
        ("0x900+0x10=x", [("2-001a", None, 0x24), ("4a.i2s", None, 0x104)], "no access is in a range"),
    ],
)
def test_maps_on_a_log_of_offsets(given, places, notice):
    lines = f"{FTRACE}regmap_reg_write: 2-001a reg=24 val=1\n{FTRACE}regmap_reg_write: 4a.i2s reg=104 val=1\n"
    log = read(lines, maps=[given])
    assert pick(log, "device", "addr", "offset") == places
    assert notice in log.notices
    assert bool(notice) == bool(log.notices)
