"""Pairs of logs whose difference a noise rule once hid. Each is in the corpus, and made again here in small."""

import csv
import json
import random

import pytest

ANE = 0x26A000000


def access(verb, offset, value, device="foo", base=0x500000000):
    place = f"{base + offset:#x} ({device}[0], offset {offset:#x})"
    return f"[cpu0] [0xfffffe0000001000] MMIO: {verb}.4   {place} = {value:#x}"


def reads(values):
    return [access("W", 0, 1), *(access("R", 8, value) for value in values), access("W", 0, 2)]


def writes(*values):
    return [access("W", 0, value) for value in values]


def buffers(second):
    return [access("W", 0x1C25020 + 4 * n, at, "ane", ANE) for n, at in enumerate((0x20000, second, 0x28000))] * 2


def interrupts(count):
    return [*writes(1), *["[cpu0] IRQ: ane: 416"] * count, *writes(2)]


def words(seed, count):
    return [*random.Random(seed).sample(range(1, 1 << 32), count - 1), 0]


def mailbox(word):
    return [f"[cpu0] [ASCTracer@/arm-io/asc] {way}ep:21 {value:016x} ()" for way, value in (("<", 1), (">", word))]


def gpu(kick, flushes):
    flush = "[cpu0] Pass: msr TLBI VAE1OS, x9 = 4000 (OK) (TLBI VAE1OS)"
    return [*writes(1), *[flush] * flushes, f"[cpu0] [AGXTracer@/arm-io/gfx-asc] [kickep] Kick (KICK={kick:#x})"]


def tcr(levels):
    fields = f"FOUR_LEVELS={levels}, TRANSLATE_ENABLE=1"
    return [f"[cpu0] [DARTTracer@/arm-io/dart-usb0] MMIO: W.4   TCR[3] = {levels << 3 | 1:#x} ({fields})"]


def virtio(page):
    return [
        f"virtio_mmio_write_offset virtio_mmio_write offset {at:#x} value {v:#x}" for at, v in ((0x30, 0), (0x40, page))
    ]


SPARSE = [0, 0, 7, 0, 0, 0, 9, 0, 0, 0, 0, 0, 3, 0]
MADE = {
    "uart-text": (reads(b"ready\n"), reads(b"FATAL error\n")),
    "fifo-other-data": (reads(words(1, 16)), reads(words(2, 20))),
    "fifo-inserted-word": (reads(SPARSE), reads([*SPARSE[:9], 0xBAD, *SPARSE[9:]])),
    "address-misaligned": (buffers(0x10004000), buffers(0x10004004)),
    "address-all-ones": (buffers(0x10004000), buffers(0xFFFFFFFF)),
    "baseline-no-interrupts": (interrupts(50), interrupts(0), interrupts(51)),
    "baseline-interrupt-storm": (interrupts(50), interrupts(5000), interrupts(51)),
    "baseline-new-value": (writes(1, 1, 1, 2), writes(1, 0xDEAD, 1, 1, 2), writes(1, 1, 1, 1, 2)),
    "baseline-missing-write": (writes(0x8000, 1, 1, 2), writes(1, 1, 2), writes(0x8000, 1, 1, 1, 2)),
    "baseline-other-bit": (writes(0x1001), writes(0x1000), writes(0x1071)),
    "damaged-extra-line": (writes(1, 2), [*writes(1), access("W", 8, 5)[:60], *writes(2)]),
    "nothing-readable": (["kind,addr,value", "W,0x10,0x8000 0000"], ["kind,addr,value", "W,0x10,0x4000 0000"]),
    "m1n1-mailbox": (mailbox(0xA40017), mailbox(0xB80019)),
    "m1n1-gpu-events": (gpu(2, 1), gpu(6, 0)),
    "m1n1-fields": (tcr(1), tcr(0)),
    "qemu-virtio-mmio": (virtio(0x80310), virtio(0x80310000)),
}


def only(*expected):
    """Every row is one of these changes, with these values, and each has a row."""
    return lambda rows: {(row["change"], row["a"], row["b"]) for row in rows} == set(expected)


def counted(change, count):
    return lambda rows: [row["change"] for row in rows] == [change] * count


def text(rows, side):
    return "".join(chr(row[side]) for row in rows if row[side] is not None)


SHOWN = {
    "uart-text": lambda rows: "FATAL" in text(rows, "b"),
    "fifo-other-data": lambda rows: all(
        sum(row[side] is not None for row in rows) >= n for side, n in (("a", 15), ("b", 19))
    ),
    "fifo-inserted-word": only(("added", None, 0xBAD)),
    "address-misaligned": only(("changed", 0x10004000, 0x10004004)),
    "address-all-ones": only(("changed", 0x10004000, 0xFFFFFFFF)),
    "baseline-no-interrupts": counted("removed", 50),
    "baseline-interrupt-storm": counted("added", 4950),
    "baseline-new-value": only(("added", None, 0xDEAD)),
    "baseline-missing-write": only(("removed", 0x8000, None)),
    "baseline-other-bit": only(("changed", 0x1001, 0x1000)),
    "damaged-extra-line": lambda rows: (
        [(row["kind"], "0x500000008" in row["b"]) for row in rows] == [("unreadable", True)]
    ),
    "m1n1-mailbox": lambda rows: only(("changed", 0xA40017, 0xB80019))(rows) and "0x21" in rows[0]["detail"],
    "m1n1-gpu-events": lambda rows: (
        len(rows) == 2
        and "TLBI" in rows[0]["a"]
        and not rows[0]["b"]
        and "KICK=0x2" in rows[1]["a"]
        and "KICK=0x6" in rows[1]["b"]
    ),
    "m1n1-fields": lambda rows: (
        [("TCR[3]" in row["name"], "FOUR_LEVELS 1 -> 0" in row["detail"]) for row in rows] == [(True, True)]
    ),
    "qemu-virtio-mmio": lambda rows: only(("changed", 0x80310, 0x80310000))(rows) and rows[0]["addr"] == 0x40,
}


def check(mmio, case, files, chip, expected):
    options = ["--chip", chip] * bool(chip) + ["--baseline", *files[2:]] * (len(files) > 2)
    status, out, errors = mmio("diff", *files[:2], *options, "--format", "json")
    assert status == expected
    if expected == 2:
        assert "none of its events could be read" in errors and not out
    else:
        rows = json.loads(out)["changes"]
        assert SHOWN[case](rows), rows[:5]
        assert not all(row["probable_noise"] for row in rows)


@pytest.mark.parametrize("case", MADE)
def test_made_again(mmio, tmp_path, case):
    files = [tmp_path / f"{n}.{'csv' if case == 'nothing-readable' else 'log'}" for n in range(len(MADE[case]))]
    for path, lines in zip(files, MADE[case], strict=True):
        path.write_text("\n".join(lines) + "\n")
    check(mmio, case, files, "t8103" * case.startswith("address"), 1 if case in SHOWN else 2)


def test_as_listed(mmio, corpus):
    folder = corpus.parent / "cases"
    listed = list(csv.DictReader((folder / "diff.csv").read_text().splitlines()))
    assert {row["case"] for row in listed} == set(MADE)
    for row in listed:
        files = [path for side in ("a", "b", "base") for path in (folder / "diff").glob(f"{row['case']}.{side}.*")]
        check(mmio, row["case"], files, row["chip"], int(row["exit_status"]))
