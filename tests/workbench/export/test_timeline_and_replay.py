import json
import runpy
import sys
from types import SimpleNamespace

import pytest
from support.tables import BIG, EVENTS, ane_read, capture_file
from support.traces import DOORBELL, M1_ANE, TM_STATUS, ane_write, run_of, write

import workbench
from captures.errors import InputError


def timeline(run, tmp_path, **options):
    run.export(tmp_path / "out.json", **options)
    entries = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    tracks = {entry["tid"]: entry["args"]["name"] for entry in entries if entry["name"] == "thread_name"}
    drawn = [(tracks[e["tid"]], e["name"], e["ts"], e.get("dur")) for e in entries if e["ph"] in "iX"]
    return entries, sorted(drawn, key=lambda item: item[2])


def test_the_timeline_has_jobs_interrupts_and_marks(tmp_path):
    entries, drawn = timeline(workbench.load(capture_file(tmp_path / "a.parquet", simulated=True)), tmp_path)
    assert drawn == [
        ("marks", "Start Here", 0, None),
        ("ane queue 4 jobs", "job 0", 1, 7),
        ("interrupts", "irq 416", 8.5, None),
        ("marks", "end", 12, None),
    ]
    assert sum(entry["args"]["count"] for entry in entries if entry["ph"] == "C") == 6
    assert "simulated; clock: a test's" in entries[0]["args"]["name"]


def test_overlapping_jobs_get_lanes_and_untimed_events_are_said_to_be(tmp_path):
    links = [("submit", None), ("submit", None), ("complete", 0), ("complete", 1), ("submit", None)]
    run = run_of([{"kind": "queue", "name": name, "queue": "0", "link": link} for name, link in links])
    entries, drawn = timeline(run, tmp_path)
    assert drawn == [
        ("queue 0 jobs", "job 0", 0, 2),
        ("queue 0 jobs (2)", "job 1", 1, 2),
        ("queue 0 jobs", "job 2 (no completion seen)", 4, None),
    ]
    assert "no times" in entries[0]["args"]["name"]


def test_a_span_cuts_the_timeline(tmp_path):
    _, drawn = timeline(run_of(EVENTS, "t8103"), tmp_path, span="6..")
    assert [name for _, name, *_ in drawn] == ["irq 416", "end"]


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Export a script and run it against a stand-in for m1n1's proxy. Gives the calls that it made."""

    def play(events, answers=(), chip_id=0x8103, **options):
        calls, answers = [], iter(answers)
        proxy = SimpleNamespace(get_exc_count=lambda: 0)
        tools = SimpleNamespace(
            adt={"/chosen": SimpleNamespace(chip_id=chip_id)},
            write=lambda addr, value, bits: calls.append((bits, addr - M1_ANE, value)),
            read=lambda addr, bits: calls.append((bits, addr - M1_ANE)) or next(answers),
        )
        monkeypatch.setitem(sys.modules, "m1n1", SimpleNamespace())
        monkeypatch.setitem(sys.modules, "m1n1.setup", SimpleNamespace(p=proxy, u=tools))
        run_of(events, "t8103").export(tmp_path / "replay.py", overwrite=True, **options)
        runpy.run_path(str(tmp_path / "replay.py"))
        return calls

    return play


def test_the_script_repeats_a_span_and_reports_other_answers(replay, capsys):
    calls = replay(EVENTS, [0, 3], span="1..9", where="seq != 8")
    assert calls == [(32, DOORBELL, 0x402), (32, TM_STATUS), (32, TM_STATUS), (32, DOORBELL, 5), (64, 0x40, BIG)]
    assert capsys.readouterr().out == "event 4: 0x26bc24054 reads 0x3; the capture has 0x1\n"


def test_a_poll_waits_for_the_bits_that_changed(replay):
    events = [ane_read(TM_STATUS, value) for value in (8, 8, 8, 9)] + [ane_write(DOORBELL, 1)]
    assert replay(events, [0] * 6 + [1]) == [(32, TM_STATUS)] * 7 + [(32, DOORBELL, 1)]


def test_reads_that_drain_a_queue_are_no_poll(replay):
    assert len(replay([ane_read(TM_STATUS, value) for value in (1, 2, 3)], [3, 3, 3])) == 3


def test_the_script_refuses_another_chip(replay):
    with pytest.raises(SystemExit, match="not the chip"):
        replay(EVENTS, chip_id=0x6000)


def test_text_stays_in_comments_and_a_devices_own_access_is_skipped(replay):
    text = "x\nraise SystemExit\rraise SystemExit\x0c'''\0 coding: utf-7 {about}"
    events = [{"kind": "mark", "name": text}, {**ane_write(0, 1), "name": text}, {**ane_write(4, 1), "cpu": -1}]
    assert replay(events) == [(32, 0, 1)]


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([write(0, 1)], "event 0: .*no physical address"),
        ([ane_write(2, 1)], "aligned"),
        (EVENTS[:1], "nothing to replay"),
    ],
)
def test_what_cannot_be_replayed_is_refused(replay, events, words):
    with pytest.raises(InputError, match=words):
        replay(events)
