import pytest
from support.logs import m1n1_line, read

PC = 0xFFFFFE001387B1C0
FULL = {"kind": "write", "device": "ane[1]", "addr": 0x26B820060, "offset": 0x60, "width": 4, "value": 0x1F}
PLACE = "0x26b820060 (ane[1], offset 0x60) = 0x1f"
NAMED = {"kind": "read", "name": "TCR[3]", "width": 4, "value": 0x80}


@pytest.mark.parametrize(
    ("line", "event"),
    [
        (f"[{PC:#x}] MMIO: W 0x26b820060 = 0x1f", {"kind": "write", "pc": PC, "addr": 0x26B820060, "value": 0x1F}),
        (f"[{PC:#x}] MMIO: W {PLACE}", {k: v for k, v in FULL.items() if k != "width"} | {"pc": PC}),
        (f"[{PC:#x}] MMIO: W.4   {PLACE}", FULL | {"pc": PC}),
        (f"[cpu0][{PC:#x}] MMIO: W.8 + {PLACE}", FULL | {"pc": PC, "cpu": 0, "width": 8, "flags": 1}),
        (f"[cpu11] [{PC:#x}] MMIO: W.16+ {PLACE}", FULL | {"pc": PC, "cpu": 11, "width": 16, "flags": 1}),
        (f"MMIO: W.4 {PLACE}", FULL),
        (f"MMIO: W.4 {PLACE.upper().replace('ANE', 'ane').replace('OFFSET', 'offset')}", FULL),
        (f"  /* MMIO: W.4\t{PLACE} */", FULL),
        (f"é guest output[cpu1] MMIO: W.4 {PLACE} <- größe", FULL | {"cpu": 1, "note": "größe"}),
        (f"MMIO: W.4 {PLACE} (enable)", FULL | {"note": "(enable)"}),
        ("MMIO: R.4   0x10 (unknown, offset 0x10) = 0x0", {"kind": "read", "addr": 16, "width": 4, "value": 0}),
        (
            "[0x16e3600][cpu2] [DARTTracer@/arm-io/dart-ane] MMIO: R.4   TCR[3] = 0x80 (BYPASS=0, MODE=0x1(ON)) # hm",
            NAMED
            | {"cpu": 2, "time_ns": 10**9, "device": "/arm-io/dart-ane", "note": "hm"}
            | {"attrs": '{"fields": {"BYPASS": 0, "MODE": 1}, "value_names": {"MODE": "ON"}}'},
        ),
        (
            "MMIO: R.4   TTBR[(12, 3)] = 0x80 (A=0x1 (B=1(ON)), C=0)",
            NAMED | {"name": "TTBR[12][3]", "attrs": '{"fields": {"A": 1, "C": 0}}'},
        ),
        ("MMIO: W.2   0x10 = 0x1122334455667788", {"kind": "write", "addr": 16, "width": 2, "value": 0x7788}),
        (
            "CPU STATE R 210050100+0:64 = 0x13 -> 0x0",
            {"kind": "read", "addr": 0x210050100, "width": 8, "value": 0, "attrs": '{"hardware_value": "0x13"}'},
        ),
        ("RVBAR R 210050000+0:64 -> 0x801", {"kind": "read", "addr": 0x210050000, "width": 8, "value": 0x801}),
        ("[ANETracer] MMIO: R.4   TCR[3] = 0x80 ()", NAMED | {"device": "ANETracer"}),
        (
            "[cpu0] [Tracer] MMIO: W.4   0x20 = 0x1",
            {"kind": "write", "cpu": 0, "device": "Tracer", "addr": 0x20, "width": 4, "value": 1},
        ),
        (
            "[cpu0] PMGR W 23b700000+470:32 = 0xf: Dangerous write",
            {"kind": "write", "cpu": 0, "device": "pmgr", "addr": 0x23B700470, "width": 4, "value": 15},
        ),
        (
            "PMGR R 23b700470+0:32 = 0x2ff -> 0x200",
            {"kind": "read", "device": "pmgr", "addr": 0x23B700470, "width": 4, "value": 0x200}
            | {"attrs": '{"hardware_value": "0x2ff"}'},
        ),
        ("IRQ: ane mailbox: 416", {"kind": "irq", "device": "ane mailbox", "name": "ane mailbox", "value": 416}),
    ],
)
def test_every_shape(line, event):
    log = read(line + "\n")
    assert log.events == [event | {"line": 1}]
    assert (log.info.source, log.notices) == ("m1n1", "")


def test_an_access_in_the_l_file_is_one_event():
    log = read(
        f"# {m1n1_line('write', 4, 0x26A000004, 5)}p.write32(0x26a000000 + 0x4, 0x5)\n"
        f"# {m1n1_line('read', 4, 0x26A000008, 6)}p.read32(0x26a000000 + 0x8)\n"
    )
    assert [(event["line"], event["value"]) for event in log.events] == [(1, 5), (3, 6)]
    assert log.account["other"] == 2


@pytest.mark.parametrize(
    "line",
    [
        "[cpu0] MMIO: W.4   0x26b820060 (ane[0], off",
        "MMIO: W.4 0x10 = 0x12zz",
        "MMIO: W.3 0x10 = 0x12",
        "MMIO: W.4 0x10 = 0x10000000000000000",
        "[cpu99999] MMIO: W.4 0x10 = 0x1",
        "MMIO: W.4 0x10 = 0x1 MMIO: R.4 0x10 = 0x1",
        "PMGR R 23b700470+0:32 = 0x2ff",
        "PMGR W 23b700470+0:32",
    ],
)
def test_a_damaged_line_is_reported_by_number(line):
    good = m1n1_line("read", 4, 0x26A000008, 6)
    log = read(f"{good}MMIO: regions mapped\n{line}\n{good}")
    assert (len(log.events), log.account["other"], log.account["unreadable_lines"]) == (2, 1, [3])
    assert "line 3 looks like an event" in log.notices


@pytest.mark.parametrize(("value", "flags"), [("0x8001", 2), ("0x80016100", None), ("0x8001 // seen", None)])
def test_a_last_value_without_a_newline_is_flagged_unless_whole(value, flags):
    log = read(f"MMIO: W.4 0x10 = 0x1234\nMMIO: W.4 0x10 = {value}")
    assert [event.get("flags") for event in log.events] == [None, flags]
    assert ("line 2 ends the file" in log.notices) == bool(flags)
