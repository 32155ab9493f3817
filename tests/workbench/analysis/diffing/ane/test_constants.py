"""Weights and other constants in a diff: by range, by hash, or with a word on why not."""

import hashlib

import numpy as np
import pytest
from support.programs import add_fields, save_hwx, stream_of

import workbench
from captures.store import Capture
from decoders.ane.programs import Program
from workbench.analysis.diffing.ane.constants import differing_ranges

DATA = bytes(range(256)) * 16


def changed(data, *places):
    other = bytearray(data)
    for at in places:
        other[at] ^= 0xFF
    return bytes(other)


@pytest.fixture
def program(tmp_path):
    names = (tmp_path / f"{number}.hwx" for number in range(100))
    return lambda constants: save_hwx(next(names), "h13", [add_fields()], weights=constants)


def test_the_ranges_that_differ_are_rows(program, mmio):
    a, b = program(DATA), program(changed(DATA, 0x10, 0x13, 0x800) + b"more")
    found = list(workbench.diff(a, b).rows())
    assert [[row.change, row.name, row.detail] for row in found] == [
        ["changed", "constants+0x10..0x13", "2 of 4 bytes"],
        ["changed", "constants+0x800..0x800", "1 byte"],
        ["added", "constants+0x1000..0x1003", "4 bytes"],
    ]
    assert (found[0].a, found[0].b) == ("10 11 12 13", "ef 11 12 ec")
    assert (mmio("diff", a, b)[0], mmio("diff", a, program(DATA))[0], mmio("diff", a, b, "--kind", "task")[0]) == (
        1,
        0,
        0,
    )


@pytest.mark.parametrize("step", [1, 63, 64, 65, 200, (1 << 20) - 1])
def test_ranges_hold_every_differing_byte_however_many(step):
    size = 5 << 19
    places = np.arange(3, size, step)
    other = np.zeros(size, np.uint8)
    other[places] = 1
    starts, ends, counts = differing_ranges(bytes(size), other.tobytes()).T
    assert len(starts) <= 10_000 and counts.sum() == len(places)
    assert (places < ends[np.searchsorted(starts, places, "right") - 1]).all()
    assert other[starts].all() and other[ends - 1].all()


def test_constants_are_read_only_for_a_diff(program, monkeypatch):
    reads, read = [], Program.constants
    monkeypatch.setattr(Program, "constants", lambda self: reads.append(self.path) or read(self))
    a, b = (workbench.load(program(data)) for data in (DATA, DATA[::-1]))
    assert (len(a.tasks()), reads) == (1, [])
    assert (bool(workbench.diff(a, b)), len(reads)) == (True, 2)


def test_an_imported_program_keeps_a_hash(program, mmio, tmp_path):
    a, b, kept = program(DATA), program(changed(DATA, 7)), tmp_path / "a.parquet"
    assert mmio("import", a, "-o", kept)[0] == 0
    assert Capture(kept).info.details["constants"] == {"size": 4096, "sha256": hashlib.sha256(DATA).hexdigest()}
    assert not workbench.diff(kept, a)
    status, out = mmio("diff", kept, b)[:2]
    assert status == 1 and hashlib.sha256(DATA).hexdigest()[:16] in out and "keeps only a hash" in out


def test_the_report_says_when_constants_were_not_compared(program, tmp_path):
    (tmp_path / "bare.bin").write_bytes(stream_of("h13", [add_fields()]).data)
    a = program(DATA)
    assert "B: a bare stream holds none" in workbench.diff(a, tmp_path / "bare.bin", chip="h13").notices[-1]
    assert "a filter chooses tasks" in workbench.diff(a, program(b""), where="task == 0").notices[-1]


@pytest.mark.filterwarnings("ignore:.*layer 0")
def test_real_programs_that_differ_only_in_constants(corpus, mmio, tmp_path):
    found = workbench.diff(corpus / "programs/hwx/concat.hwx", corpus / "networks/whole/concat-other-constants.hwx")
    assert set(found.changes().kind) == {"constants"}
    gemm = corpus / "programs/hwx/gemm.hwx"
    workbench.patch(gemm, tmp_path / "negated.hwx", weights={0: -workbench.load(gemm).weights(0)})
    differing = sum(x != y for x, y in zip(gemm.read_bytes(), (tmp_path / "negated.hwx").read_bytes(), strict=True))
    status, out = mmio("diff", gemm, tmp_path / "negated.hwx")[:2]
    assert (status, differing) == (1, 512 * 512)
    assert "262,144 of 262,144 differ" in out
