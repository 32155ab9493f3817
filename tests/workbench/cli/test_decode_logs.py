"""`mmio decode` and `workbench.load` on logs: folds, pipes and patterns."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.logs import m1n1_line

import workbench

CASES = Path(__file__).parents[2] / "tracers" / "logs" / "cases"


def test_a_fold_leaves_the_two_writes_that_matter(mmio):
    lines = mmio("decode", CASES / "m1n1-repeats.log")[1].splitlines()[1:]
    assert ["TCR[3]" in line for line in lines] == [True, False, False, False, False, True]
    assert lines[4].strip() == "... the 3 lines above, 11 more times, to event 36"
    assert len(mmio("decode", CASES / "m1n1-repeats.log", "--no-fold")[1].splitlines()) == 1 + 38


def test_a_pattern_from_the_command_line_and_from_python(mmio, tmp_path):
    pattern = r"bus_(?P<kind>read|write)l: (?P<addr>\w+): (?P<value>\w+)"
    assert mmio("import", CASES / "tool-printf.log", "--pattern", pattern, "-o", tmp_path / "a.parquet")[0] == 0
    for run in workbench.load(tmp_path / "a.parquet"), workbench.load(CASES / "tool-printf.log", pattern=pattern):
        assert run.capture.read_group(0)["value"].to_pylist() == [0xA01, 3, 0xA00, 0xC2]


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "status"), [("close", 0), ("interrupt", 130), ("leave", 0)])
def test_decode_follows_an_open_pipe(ending, status):
    command = [sys.executable, "-c", "from workbench.cli.main import main; raise SystemExit(main(['decode', '-']))"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
        for seq in range(2):
            process.stdin.write(m1n1_line("write", 4, 0x26A000008, seq + 5))
            if not seq:
                assert process.stdout.readline().startswith("# -: m1n1")
            words = process.stdout.readline().split()
            assert (words[0], words[words.index("=") + 1]) == (str(seq), hex(seq + 5))
        if ending == "close":
            process.stdin.close()
        elif ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(m1n1_line("read", 4, 0x26A000008, 1))
        assert (process.wait(60), process.stderr.read().strip()) == (status, "")
