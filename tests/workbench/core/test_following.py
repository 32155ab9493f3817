"""A log that comes through a pipe which stays open."""

import os

import pytest
from support.logs import SAMPLES

from tracers.logs import source
from workbench.core.following import follow
from workbench.core.loading import is_pipe, open_run


@pytest.mark.parametrize("kind", SAMPLES)
def test_events_show_before_the_pipe_ends_and_add_up_to_the_files(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_PAUSE_SECONDS", 0.01)
    text = SAMPLES[kind].encode()
    (tmp_path / "whole").write_bytes(text)
    whole = open_run(tmp_path / "whole").capture.read_group(0).to_pylist()
    reading, writing = os.pipe()
    assert (is_pipe(f"/dev/fd/{reading}"), is_pipe(str(tmp_path / "whole"))) == (True, False)
    runs = follow(f"/dev/fd/{reading}")
    with open(writing, "wb", buffering=0) as pipe:
        pipe.write(text[:-9])  # which ends inside the last line
        so_far = next(runs).capture.read_group(0).to_pylist()
        pipe.write(text[-9:])
    assert len(so_far) >= len(whole) - 1
    assert so_far == whole[: len(so_far)]
    assert list(runs)[-1].capture.read_group(0).to_pylist() == whole
    os.close(reading)
