import gzip
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.logs import BASE, SAMPLES, m1n1_line, read

from captures.errors import InputError
from tracers.logs import Chunk, read_table
from tracers.logs.m1n1 import M1n1Reader
from tracers.logs.mmiotrace import MmiotraceReader
from tracers.logs.qemu import QemuReader
from tracers.logs.rwmmio import RwmmioReader

PIECES = st.sampled_from([b"\n", b'"', b",", b" ", b"0x", b"9" * 30, b"-", b"{", b"\x1b[", b"\xff", b"\0", b"a", b"7"])
EDITS = st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 12), PIECES | st.binary(max_size=4)), max_size=6)
CUTS = st.none() | st.integers(0, 4000)
NUMBERS = st.integers(0, 64).flatmap(lambda bits: st.integers(0, 2**bits - 1))


def mutated(data, edits, cut):
    for at, removed, added in edits:
        at %= len(data) + 1
        data = data[:at] + added + data[at + removed :]
    return data if cut is None else data[: cut % (len(data) + 1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SAMPLES, "gzip", "xz", "utf-16"])
@given(edits=EDITS, cut=CUTS, partial=st.booleans())
def test_any_damage_gives_an_account_that_adds_up_or_our_error(name, edits, cut, partial):
    text = SAMPLES.get(name, SAMPLES["m1n1"])
    data = text.encode("utf-16" if name == "utf-16" else "utf-8")
    data = gzip.compress(data, mtime=0) if name == "gzip" else lzma.compress(data, preset=0) if name == "xz" else data
    try:
        log = read(mutated(data, edits, cut), partial=partial)
    except InputError as error:
        assert error.path
        return
    lines = [event["line"] for event in log.events]
    assert lines == sorted(set(lines))
    assert len(lines) == log.account["events"]
    assert max(lines, default=0) <= log.account["lines"]
    assert log.account["other"] >= 0


@given(edits=EDITS, cut=CUTS)
def test_a_damaged_labels_table_is_rectangular_or_refused(tmp_path_factory, edits, cut):
    path = tmp_path_factory.getbasetemp() / "labels.csv"
    path.write_bytes(mutated(b'file,width,op\na.hwx,16,add\n"b,c.hwx",32,mul\n', edits, cut))
    try:
        table = read_table(path, ["file"])
    except InputError:
        return
    assert all(len(cells) == len(table.header) for _, cells in table.rows)


@given(
    st.lists(
        st.tuples(NUMBERS, NUMBERS, st.integers(0, 20), st.sampled_from(["ane[0]", "ane[1]", "abe[0]"])), min_size=1
    )
)
def test_numbers_of_every_length_come_back(accesses):
    log = read(
        "".join(m1n1_line("read", 8, BASE + pc % 2**40, value, cpu, pc, dev) for value, pc, cpu, dev in accesses)
    )
    assert [(event["value"], event["pc"], event["cpu"], event["device"]) for event in log.events] == accesses
    assert all(event["offset"] == event["addr"] - BASE == event["pc"] % 2**40 for event in log.events)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [M1n1Reader, MmiotraceReader, QemuReader, RwmmioReader])
@given(swaps=st.lists(st.tuples(st.integers(0, 200), st.sampled_from("019acf")), min_size=1, max_size=8))
def test_lines_of_one_shape_read_together_as_they_do_alone(kind, swaps):
    line = SAMPLES[kind.name].splitlines(True)[-1]
    places = [at for at, character in enumerate(line) if character in "0123456789abcdef"]
    lines = [line] + [line[: (at := places[n % len(places)])] + digit + line[at + 1 :] for n, digit in swaps]

    def events(numbered):
        chunk = Chunk("".join(text for _, text in numbered).encode(), numbered[0][0])
        return kind().feed(chunk).to_pylist()

    for order in (lines, lines[::-1]):
        numbered = list(enumerate(order, 1))
        assert events(numbered) == [event for pair in numbered for event in events([pair])]
