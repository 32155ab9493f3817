"""Every way in which a recording ends, with a script in QEMU's place."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios
import time
from contextlib import suppress
from itertools import pairwise

import pytest
from support.qemu import fake_qemu, record, recorded, start, wait_for_events

from captures.errors import InputError
from tracers.qemu import record_qemu

# Like QEMU, it logs some more while it shuts down, and takes a signal to stop as a normal end.
UNTIL_STOPPED = """
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, lambda *_: (os.write(log.fileno(), line(3).encode()), os._exit(0)))
write(1, 2)
sys.stdin.read()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Record a fake QEMU in this process. Gives the result and the warnings."""
    monkeypatch.chdir(tmp_path)

    def run(body, *words, **options):
        warnings = []
        command = [fake_qemu(tmp_path, body), *words]
        return record_qemu(command, "run.parquet", report=warnings.append, **options), warnings

    return run


def values(folder):
    return [event["value"] for event in recorded(folder / "run.parquet")[1]]


def test_the_guest_keeps_its_console_and_its_status(tmp_path):
    qemu = fake_qemu(tmp_path, "write(5, 6); print(input().upper()); sys.exit(7)")
    status, out, err = record(tmp_path, "--label", "disk=big", "--chip", "m1", "--", qemu, "-m", "1", typed="hello\n")
    assert (status, out) == (7, "HELLO\n")
    assert "run.parquet: 2 events (2 write)" in err
    info, events = recorded(tmp_path / "run.parquet")
    assert [(event["value"], event["time_ns"], event["line"]) for event in events] == [
        (5, 100_000_005_000, None),
        (6, 100_000_006_000, None),
    ]
    assert (info.source, info.chip, info.labels) == ("qemu", "t8103", {"disk": "big"})
    assert not (info.recovered or info.simulated or info.notices)
    assert info.details["qemu"]["status"] == 7
    assert not (tmp_path / "run.parquet.journal").exists()


def test_only_trace_points_that_this_qemu_has_are_asked_for(run, tmp_path):
    run("write(1)")
    words = json.loads((tmp_path / "arguments.json").read_text())
    asked = {word for before, word in pairwise(words) if before == "-trace"}
    assert asked == {"memory_region_ops_read", "memory_region_ops_write", "pci_nvme_mmio_doorbell_sq"}
    assert not os.path.exists(os.path.dirname(words[-1]))


@pytest.mark.slow
def test_a_flood_arrives_whole_and_in_order(run, tmp_path):
    counts = []
    result, _ = run("write(*range(60_000))", progress=counts.append)
    assert values(tmp_path) == list(range(60_000))
    assert counts == sorted(counts) and len(set(counts)) > 2
    assert result == (0, {"write": 60_000}, "run.parquet")


def test_a_line_split_by_a_pause_is_one_event(run, tmp_path):
    run("text = line(0x1234); log.write(text[:-24]); log.flush(); time.sleep(0.4); log.write(text[-24:])")
    assert values(tmp_path) == [0x1234]


def test_a_crash_in_mid_line_keeps_the_rest_and_says_so(run, tmp_path):
    result, warnings = run("write(1); log.write(line(2)[:60]); log.flush(); os.kill(os.getpid(), signal.SIGKILL)")
    assert (result.status, values(tmp_path)) == (128 + 9, [1])
    assert "line 2" in warnings[0]
    assert recorded(tmp_path / "run.parquet")[0].notices == warnings


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_qemu_and_seals(tmp_path, number):
    with start(tmp_path, "--", fake_qemu(tmp_path, UNTIL_STOPPED)) as process:
        wait_for_events(tmp_path, 2)
        process.send_signal(number)
        assert process.wait(60) == 0
    assert not (tmp_path / "run.parquet.journal").exists()
    assert values(tmp_path) == [1, 2, 3]
    assert not recorded(tmp_path / "run.parquet")[0].recovered


@pytest.mark.slow
def test_a_second_signal_kills_a_qemu_that_wont_stop(tmp_path):
    handler = "signal.signal(signal.SIGINT, lambda *_: os.write(log.fileno(), line(2).encode()))"
    qemu = fake_qemu(tmp_path, f"{handler}; write(1); sys.stdin.read()")
    with start(tmp_path, "--", qemu) as process:
        wait_for_events(tmp_path, 1)
        process.send_signal(signal.SIGINT)
        wait_for_events(tmp_path, 2)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 128 + 9
    assert values(tmp_path) == [1, 2]


@pytest.mark.slow
def test_a_killed_recorder_leaves_the_events_of_a_silent_guest(tmp_path):
    with start(
        tmp_path, "--", fake_qemu(tmp_path, UNTIL_STOPPED), env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        wait_for_events(tmp_path, 2)
        process.kill()
    assert values(tmp_path) == [1, 2]
    assert recorded(tmp_path / "run.parquet")[0].recovered


def test_a_fault_of_the_callers_stops_qemu_and_keeps_the_events(run, tmp_path):
    def cancel(count):
        if count:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        run("write(os.getpid()); time.sleep(60)", progress=cancel)
    with pytest.raises(ProcessLookupError):
        os.kill(*values(tmp_path), 0)


def test_an_existing_capture_is_replaced_only_when_asked_and_only_by_a_run(run, tmp_path):
    run("write(1)")
    (tmp_path / "arguments.json").unlink()
    with pytest.raises(InputError, match="--force"):
        run("write(2)", "-D", "kept.log")
    assert not (tmp_path / "arguments.json").exists() and not (tmp_path / "kept.log").exists()
    assert run("sys.exit(1)", overwrite=True)[0] == (1, {}, None)
    assert values(tmp_path) == [1]
    run("write(3)", overwrite=True)
    assert values(tmp_path) == [3]


@pytest.mark.slow
def test_a_qemu_that_fails_to_start_leaves_nothing_behind(tmp_path):
    status, _, err = record(tmp_path, "--", fake_qemu(tmp_path, "sys.exit('-bogus: invalid option')"))
    assert status == 1
    assert "-bogus: invalid option" in err and "was not written" in err
    assert not list(tmp_path.glob("run.*"))


def test_a_run_without_events_says_why(run, tmp_path):
    result, warnings = run("pass")
    assert (result, values(tmp_path)) == ((0, {}, "run.parquet"), [])
    assert "logged nothing" in warnings[0]


@pytest.mark.parametrize(
    ("program", "cause"), [("./absent", "not found"), ("echo", "does not list"), ("false", "status 1")]
)
def test_what_is_no_qemu_is_refused(tmp_path, program, cause):
    with pytest.raises(InputError, match=cause):
        record_qemu([program], tmp_path / "run.parquet")
    assert not list(tmp_path.iterdir())


def test_ignored_regions_leave_links_and_the_users_log_true(run, tmp_path):
    body = "log.write(line(1, 'pl011') + line(2) + line(3, 'pl011') + 'pci_nvme_mmio_doorbell_sq sqid 1 new_tail 2\\n')"
    _, warnings = run(body, "-D", "mine.log", ignore=["pl011", "pl01"])
    info, events = recorded(tmp_path / "run.parquet")
    assert [(event["kind"], event["line"], event["link"]) for event in events] == [("write", 2, None), ("queue", 4, 0)]
    assert (tmp_path / "mine.log").read_text().count("\n") == 4
    assert info.details["qemu"]["ignored"] == {"pl011": 2, "pl01": 0}
    assert "pl011" in info.notices[0]
    assert len(warnings) == 1 and "'pl01'" in warnings[0]


def test_extra_trace_points_need_a_log_of_their_own(run):
    assert "-D FILE" in run("write(1)", "-trace", "pl011_*")[1][0]
    assert not run("write(1)", "-trace", "pl011_*", "-D", "mine.log", overwrite=True)[1]


def test_the_users_log_cant_be_the_capture(run):
    with pytest.raises(InputError, match="same file"):
        run("write(1)", "-D", "./run.parquet")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that acts as a full disk")
def test_a_full_disk_under_the_users_log_is_reported_once(run, tmp_path):
    _, warnings = run("write(1); time.sleep(0.3); write(2)", "-D", "/dev/full")
    assert values(tmp_path) == [1, 2]
    assert len(warnings) == 1 and "No space" in warnings[0]


@pytest.mark.slow
def test_on_a_terminal_the_count_has_the_last_row_and_ctrl_c_restores_it(tmp_path):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    modes = termios.tcgetattr(terminal)
    qemu = fake_qemu(tmp_path, "import tty; tty.setcbreak(0)\n" + UNTIL_STOPPED)
    process = start(
        tmp_path,
        "--",
        qemu,
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    shown = b""
    try:
        while b"recording, 2 events" not in shown:
            shown += _read(screen, process)
        os.write(screen, b"\x03")
        while b"run.parquet: " not in shown:
            shown += _read(screen, process)
        assert termios.tcgetattr(screen)[3] == modes[3]
        assert process.wait(60) == 0
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        os.close(screen)
        os.close(terminal)
    assert b"\x1b[1;23r\x1b[24;1H" in shown
    assert shown.rindex(b"\x1b[r") > shown.rindex(b"recording")
    assert values(tmp_path)[:3] == [1, 2, 3]


def _read(screen, process):
    while not select.select([screen], [], [], 0.1)[0]:
        assert process.poll() is None
    return os.read(screen, 4096)
