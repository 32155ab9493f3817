import io
import subprocess
import sys
import threading

import pytest
from support.hook_bench import rows_of

from captures.errors import InputError
from captures.events import CUT_SHORT, PIECE, UNMAPPED, CaptureInfo
from captures.recovery import open_capture
from captures.schema import batch_from_rows
from captures.store import Capture
from tracers.recorder import Recorder


def given(row):
    return {key: value for key, value in row.items() if value not in (None, {}) and key not in ("seq", "bytes")}


def test_every_kind_of_event_comes_back_as_it_was_given(tmp_path):
    path, top = tmp_path / "run.parquet", 2**64 - 1
    info = CaptureInfo(source="mine", chip="h13", clock="cycles")
    with Recorder(path, info, read_memory=lambda addr, size: b"abcd"[:size], clock=lambda: 5) as recorder:
        bell = recorder.access(True, top, top, 8, "dev", 0, 0, top, piece=True)
        recorder.access(False, 0, 0)
        submit = recorder.queue_event("submit", 3, value=0, data=b"\n\0", link=bell, attrs={"program": 0})
        recorder.snapshot("tasks", 16, 4, link=submit)
        assert recorder.extend(batch_from_rows([{"kind": "irq", "line": 7, "note": "n"}] * 2)) == 4
        assert recorder.interrupt(9, "nine", link=submit) == 6
        recorder.mark("\x1b[31m \udc80")
        recorder.info.details["exit"] = 3
    at = {"time_ns": 5}
    access = {**at, "kind": "write", "addr": top, "value": top, "width": 8}
    assert list(map(given, rows_of(path))) == [
        {**access, "device": "dev", "offset": 0, "cpu": 0, "pc": top, "flags": PIECE},
        {**at, "kind": "read", "addr": 0, "value": 0, "width": 4},
        {
            **at,
            "kind": "queue",
            "name": "submit",
            "queue": "3",
            "value": 0,
            "data": b"\n\0",
            "link": 0,
            "attrs": {"program": 0},
        },
        {**at, "kind": "memory", "name": "tasks", "addr": 16, "value": 4, "data": b"abcd", "link": 2},
        *[{"kind": "irq", "line": 7, "note": "n"}] * 2,
        {**at, "kind": "irq", "value": 9, "name": "nine", "link": 2},
        {**at, "kind": "mark", "name": "\x1b[31m \\udc80"},
    ]
    stored = Capture(path).info
    assert (stored.source, stored.clock, stored.recovered, stored.details["exit"]) == ("mine", "cycles", False, 3)
    assert list(tmp_path.iterdir()) == [path]


def test_snapshots_are_bounded_stored_once_and_honest_about_holes(tmp_path):
    with Recorder(tmp_path / "r", read_memory=lambda addr, size: b"abcdefgh"[addr:][:size], max_snapshot=4) as recorder:
        for addr, size in ((0, 4), (0, 1 << 40), (6, 4), (8, 4)):
            recorder.snapshot("buffer", addr, size)
    assert [(row["data"], row["same_as"], row["flags"]) for row in rows_of(tmp_path / "r")] == [
        (b"abcd", None, None),
        (None, 0, CUT_SHORT),
        (b"gh", None, CUT_SHORT | UNMAPPED),
        (None, None, UNMAPPED),
    ]


def test_a_bad_event_is_refused_and_spoils_nothing(tmp_path):
    with Recorder(tmp_path / "r") as recorder:
        for bad in (
            lambda: recorder.access(True, -1, 0),
            lambda: recorder.access(True, 0, 1 << 64),
            lambda: recorder.interrupt(-1),
            lambda: recorder.snapshot("x", 0, 4),
        ):
            with pytest.raises(InputError):
                bad()
        assert recorder.mark("fine") == 0
    assert len(Capture(tmp_path / "r")) == 1
    for late in (lambda: recorder.access(True, 0, 0), lambda: recorder.mark("late")):
        with pytest.raises(InputError, match="has ended"):
            late()


def test_nothing_is_overwritten_unasked(tmp_path):
    path = tmp_path / "run.parquet"
    with Recorder(path) as recorder:
        recorder.mark("first")
        with pytest.raises(InputError, match="earlier recording"):
            Recorder(path, overwrite=True)
    with pytest.raises(InputError, match="already exists"):
        Recorder(path)
    with Recorder(path, overwrite=True) as recorder:
        recorder.mark("second")
        assert Capture(path).read_group(0)["name"].to_pylist() == ["first"]
    assert [row["name"] for row in rows_of(path)] == ["second"]


def test_threads_get_the_seq_of_their_own_events(tmp_path):
    numbers = {}

    def record(cpu):
        numbers[cpu] = [
            recorder.access(True, 0, n, cpu=cpu) if n % 50 else recorder.interrupt(cpu) for n in range(5000)
        ]

    with Recorder(tmp_path / "r") as recorder:
        threads = [threading.Thread(target=record, args=(cpu,)) for cpu in range(3)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    rows = rows_of(tmp_path / "r")
    for cpu, seqs in numbers.items():
        assert [rows[seq]["value"] for seq in seqs] == [n if n % 50 else cpu for n in range(5000)]


def test_a_source_that_breaks_off_leaves_a_capture_that_says_so(tmp_path):
    with pytest.raises(ConnectionError), Recorder(tmp_path / "r") as recorder:
        recorder.mark("seen")
        raise ConnectionError("the link is gone")
    capture = Capture(tmp_path / "r")
    assert (len(capture), capture.info.recovered, "the link is gone" in capture.info.notices[0]) == (1, True, True)


def test_a_closed_standard_error_does_not_end_a_recording(tmp_path, monkeypatch):
    closed = io.StringIO()
    closed.close()
    monkeypatch.setattr("sys.stderr", closed)
    with Recorder(tmp_path / "run.parquet") as recorder:
        recorder.notice("careful")
    assert open_capture(tmp_path / "run.parquet").info.notices == ["careful"]


def test_signals_are_left_to_the_hosts_own_threads(tmp_path):
    code = """
import os, signal, sys, time
from captures.journal import journal_path
from tracers.recorder import Recorder
recorder = Recorder(sys.argv[1])
size = os.path.getsize(journal_path(sys.argv[1]))
recorder.access(True, 0, 1)
while os.path.getsize(journal_path(sys.argv[1])) == size:  # until the thread that flushes is at work
    time.sleep(0.01)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
os.kill(os.getpid(), signal.SIGINT)
time.sleep(0.1)
assert signal.SIGINT in signal.sigpending()
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "run.parquet"], check=True, timeout=60)
