"""Small files of the kinds that people bring. cases/logs.csv says what is right for each."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest
from support.logs import read

CASES = Path(__file__).parent / "cases"
PRINTF = r"bus_(?P<kind>\w+): 0x(?P<addr>\w+): 0x(?P<value>\w+)"


def case(name):
    return read((CASES / name).read_bytes(), pattern=PRINTF if name == "tool-printf.log" else None)


def column(name, *keys):
    return [tuple(event.get(key) for key in keys) for event in case(name).events]


@pytest.mark.parametrize(
    "row", [*csv.DictReader((CASES / "logs.csv").read_text().splitlines())], ids=lambda r: r["file"]
)
def test_counts_and_the_first_event(row):
    log = case(row["file"])
    kinds = Counter(event["kind"] for event in log.events)
    assert (kinds["read"], kinds["write"], log.account["unreadable"]) == (int(row["reads"]), int(row["writes"]), 0)
    first = (log.events or [{}])[0]
    expected = [int(row[key], 16) if row[key] else None for key in ("first_addr_or_offset", "first_value")]
    assert [first.get("addr", first.get("offset")), first.get("value")] == expected


def test_mailbox_lines_are_messages():
    assert column("m1n1-mailbox.log", "name", "data")[1:5] == [
        ("receive", bytes.fromhex("0b000c0000001000" + "00")),
        ("send", bytes.fromhex("0c000c0000002000" + "00")),
        ("send", bytes.fromhex("1700a40000000000" + "21")),
        ("receive", bytes.fromhex("1800000000000000" + "21")),
    ]
    log = case("m1n1-mailbox-only.log")
    assert log.info.source == "m1n1"
    assert Counter((e["device"], e["queue"], e["name"], len(e["data"])) for e in log.events) == {
        ("/arm-io/sep", "mailbox", "send", 8): 3,
        ("/arm-io/sep", "mailbox", "receive", 8): 2,
    }


def test_the_gpus_mapping_invalidation_and_kick_are_text():
    texts = [name for kind, name in column("m1n1-gpu-events.log", "kind", "name") if kind == "text"]
    assert [text[:20] for text in texts] == ["UAT map 2:0x1100a400", "Pass: msr TLBI VAE1O", "[kickep] FWRing Kick"]


def test_pmgr_gpio_and_i2c():
    assert column("m1n1-other-tracers.log", "kind", "width", "addr", "name", "value")[1:] == [
        ("write", None, 0x200200218, None, 0xF),
        ("read", None, 0x200200218, None, 0xFF),
        ("read", 4, 0x23B700218, "DEMO.pstate", 0x300),
        ("write", 4, 0x23B700218, "DEMO.pstate", 0xF),
        ("write", 4, None, "Pin-44", 0x76A03),
        ("read", 4, None, "Pin-44", 0x76A03),
        ("write", 1, None, "PWR_CTL", 2),
    ]


def test_decode_shows_a_lines_own_fields(mmio):
    assert "FOUR_LEVELS=1" in mmio("decode", CASES / "m1n1-fields.log")[1].splitlines()[2]
    events = json.loads(mmio("decode", CASES / "m1n1-fields.log", "--format", "json")[1])["events"]
    assert events[2]["fields"] == {"ADDR": 0x212840, "VALID": 1}


def test_qemus_brief_lines():
    assert column("qemu-virtio-mmio.log", "kind", "offset", "value", "link")[4:] == [
        ("write", 0x50, 0, None),
        ("queue", None, None, 4),
        ("irq", None, None, None),
        ("read", 0x60, None, None),
    ]
    assert column("qemu-unimp.log", "device", "offset", "width", "value")[2:4] == [
        ("demo.clk", 0x124, 4, None),
        ("demo.pinmux", 0x40, 2, 0xA05),
    ]
    assert set(column("qemu-vfio-user.log", "device")) == {("VFIO user </run/dev0/ctl>:region0",)}
    assert set(column("qemu-vfio-user-upstream.log", "device")) == {("vfio-user:/run/dev0/ctl:region0",)}


def test_demmio_renode_regmap_and_kvm():
    assert column("demmio.log", "name", "width", "time_ns")[1:4] == [
        ("PDEMO.CTRL", 4, 51_200_040_000),
        ("PDEMO+0x1d4", 1, 51_200_075_000),
        (None, 4, 51_200_110_000),
    ]
    assert column("renode.log", "device", "name", "pc", "width")[3:] == [
        ("timer1", "Compare0", 0x2A50, 4),
        ("led", None, 0x2A60, 1),
    ]
    assert column("regmap.log", "device", "offset", "value")[2:4] == [("2-001a", 0x28, 0x10), ("4a000000.i2s", 256, 3)]
    assert column("kvm-mmio.log", "kind", "addr", "value")[1] == ("read", 0xD1000060, 3)


def test_thousands():
    assert column("thousands.csv", "time_ns") == [(1024 * 10**6,), (2048 * 10**6,), (999 * 10**6,)]
    assert "may mark thousands or a fraction" in case("thousands.csv").notices


def test_mmiotraces_functions_and_maps_are_kept():
    bars = [
        {"name": "bar0", "space": "memory", "addr": 0xD4000000, "size": 0x400000},
        {"name": "bar1", "space": "memory", "addr": 0xC0000000, "size": 0x8000000},
    ]
    assert case("mmiotrace-no-accesses.log").info.details["pci"] == {
        "functions": [{"slot": "05:00.0", "id": "1234:abcd", "irq": 0x2A, "driver": "demo", "bars": bars}],
        "maps": [
            {"line": 3, "addr": 0xD4000000, "size": 0x1000, "device": "05:00.0:bar0", "unmap_line": 4},
            {"line": 5, "addr": 0xD4000000, "size": 0x400000, "device": "05:00.0:bar0", "unmap_line": None},
        ],
        "map_count": 2,
    }
