"""A long table, whose plain rows are read by column, gives what its rows give when each is read alone."""

import json
import random

import pytest
from support.logs import read

from captures.errors import InputError
from tracers.logs import plain_rows, source, tabular

NUMBERS = [
    lambda rng: hex(rng.getrandbits(rng.choice((3, 8, 32, 64)))),
    lambda rng: str(rng.getrandbits(rng.choice((3, 8, 32, 64)))),
    lambda rng: f"{rng.getrandbits(rng.choice((3, 8, 32))):x}",
    lambda rng: f"{rng.getrandbits(32):08X}",
    lambda rng: str(4 * rng.randrange(70)),
    lambda rng: rng.getrandbits(rng.choice((8, 64))),
]
TIMES = [
    lambda rng: rng.getrandbits(rng.choice((8, 40, 63))),
    lambda rng: rng.random() * 2000,
    lambda rng: f"{rng.randrange(2000)}.{rng.randrange(10**4):04}",
    lambda rng: f"{rng.random() * 2000:.{rng.choice((1, 3))}f}".replace(".", ","),
    lambda rng: f"{rng.randrange(3000):,}",
]
ODD = ["", "-", " 0x1f ", "0X1F", "1f", "010", "12", "-1", "0x1 // on", "1.0", "1,024", "9" * 20, "0x" + "1" * 17, "é"]
ODD += ['5" disk', '"two\nlines"', '"a,b"', '""', "# off", "\u2003# off", "a\rb", "irq", "W.4", "8", None, True, 1.5]


def choices(*cells):
    return [lambda rng, some=some: rng.choice(some) for some in cells]


COLUMNS = {
    ("op", "op", "op", "is_write"): choices("RW", ["read", "write32", "W"], [True, False, 1]),
    ("addr", "offset", "addr_hex", "addr_dec"): NUMBERS,
    ("value", "value", "value_hex", "value_dec"): NUMBERS,
    ("width", "width_bits", "other"): choices([4], [1, 8], [8], [32, 8], ["32-bit", ""]),
    ("time_s", "time_us", "time_ns", "time", "more"): TIMES,
    ("cpu", "device"): choices(["0", "cpu1", -1]),
    ("name", "note"): choices(["", "CTRL", " a b "], ["0x10", "STATUS"]),
}


def messy_table(rng):
    columns = [(rng.choice(names), rng.choice(makers)) for names, makers in COLUMNS.items()]
    rng.shuffle(columns)
    share = rng.choice((0, 0.003, 0.03))
    rows = [
        {name: rng.choice(ODD) if rng.random() < share else make(rng) for name, make in columns} for _ in range(400)
    ]
    if rng.random() < 0.3:
        spacing = rng.choice(((",", ":"), (", ", ": ")))
        return "".join(json.dumps(row, separators=spacing, ensure_ascii=False) + "\n" for row in rows)
    separator, cell = rng.choice(",;\t|"), rng.choice(("{}", "{}", '"{}"', " {} "))
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in (rows[0], *map(dict.values, rows)))


def outcome(text):
    try:
        log = read(text)
    except InputError as error:
        return str(error)
    return log.events, log.info.notices, log.info.details, log.info.clock


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 100), marks=pytest.mark.slow)])
def test_plain_rows_read_as_they_do_alone(seeds, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 32_000)
    counts, settled = [], plain_rows.PlainRows.settled
    monkeypatch.setattr(plain_rows.PlainRows, "settled", lambda *a: counts.append(len(a[0].line)) or settled(*a))
    for seed in seeds:
        text = messy_table(random.Random(seed))
        monkeypatch.setattr(tabular, "_FEW_LINES", 10**9)
        alone = outcome(text)
        monkeypatch.setattr(tabular, "_FEW_LINES", 0)
        assert outcome(text) == alone, seed
    assert sum(counts) > 20 * len(seeds)


def test_a_long_table_has_its_own_values():
    rows = [(n * 1500, "RW"[n % 2], 0x1000 + 4 * n, n**5) for n in range(1000)]
    text = "".join(f"{time / 1000},{kind},32,{addr:x},{value:#x}\n" for time, kind, addr, value in rows)
    log = read(f"time_us,op,size,addr,value\n{text}")
    assert [(e["time_ns"], e["kind"][0].upper(), e["addr"], e["value"]) for e in log.events] == rows
    assert {event["width"] for event in log.events} == {4}
    assert log.notices == "the addr column is read as hexadecimal, since line 5 has 100c"


def test_a_quoted_cell_goes_on_in_the_next_chunk(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 8000)
    rows = "W,0x10,0x1,\n" * 160
    log = read(f'op,addr,value,note\n{rows}W,0x10,0x2,"a\n{rows[:240]}b"\n{rows}')
    assert [event["value"] for event in log.events] == [1] * 160 + [2] + [1] * 160
