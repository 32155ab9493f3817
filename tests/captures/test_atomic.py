"""What a failed write leaves, and says."""

import errno
import signal
import subprocess
import sys

import pytest
from support.logs import SAMPLES

from captures.atomic import atomic_output
from tracers.recorder import Recorder

WRITER = """
import os, sys, time
from captures.atomic import atomic_output
with atomic_output(sys.argv[1]) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), int(sys.argv[2]))
    time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_terminated_writer_leaves_no_scratch_file(tmp_path, number):
    status = subprocess.run([sys.executable, "-c", WRITER, tmp_path / "out", str(int(number))], check=False).returncode
    assert (status, list(tmp_path.iterdir())) == (128 + number, [])


def test_an_error_of_writing_names_the_users_file(tmp_path):
    def failure(error_for):
        with pytest.raises(OSError) as caught, atomic_output(tmp_path / "out") as scratch:
            raise error_for(scratch)
        return caught.value.filename

    assert failure(lambda _: OSError(errno.ENOSPC, "full")) == str(tmp_path / "out")
    assert failure(lambda scratch: OSError(errno.EACCES, f"Failed to open '{scratch}'")) == str(tmp_path / "out")
    assert failure(lambda _: OSError(errno.ENOENT, "gone", "input.log")) == "input.log"


def test_a_file_in_no_known_format_is_not_imported(tmp_path, mmio):
    (tmp_path / "notes.txt").write_text("hello\n")
    status, _, error = mmio("import", tmp_path / "notes.txt", "-o", tmp_path / "a.parquet")
    assert (status, "--pattern" in error, [path.name for path in tmp_path.iterdir()]) == (2, True, ["notes.txt"])


def test_an_import_does_not_take_a_recordings_name(tmp_path, mmio):
    (tmp_path / "a.log").write_text(SAMPLES["m1n1"])
    with Recorder(tmp_path / "a.parquet"):
        status, _, error = mmio("import", tmp_path / "a.log", "-o", tmp_path / "a.parquet", "--force")
        assert (status, "is being recorded" in error, (tmp_path / "a.parquet").exists()) == (2, True, False)
