"""Runs a page of the manual: `sh` blocks in bash, `python` blocks in one namespace."""

import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from workbench.cli.main import main

# `mmio diff` exits with 1 when the runs differ, which is no failure here.
PRELUDE = """
set -eo pipefail
mmio() { run_mmio "$@" || { status=$?; [ "$status" = 1 ] && [ "$1" = diff ]; }; }
"""
INSTALLED = 'run_mmio() { command mmio "$@"; }\n'
# Starting Python is most of a command's time, so bash hands the words to the process that runs the page.
# A command that is given input runs as installed.
SERVED = r"""
run_mmio() {
  [ /dev/stdin -ef /dev/null ] || { command mmio "$@"; return; }
  { printf '%s\0' "$PWD" "$@"; printf '\1'; } >&"$SERVER"
  read -r status <&"$SERVER"
  cat "$STREAMS/out"
  cat "$STREAMS/err" >&2
  return "$status"
}
"""

# Each page gets a process of its own, forked from one that has imported the large libraries.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["pandas", "pyarrow.parquet", "pytest", "workbench.cli.main", "workbench.api.run"])


def run_page(blocks, folder, shell):
    """Run pairs of language and code in a folder, with `run_installed` or `run_served` as the shell."""
    with tempfile.NamedTemporaryFile("r") as errors:
        process = _PROCESSES.Process(target=_run_blocks, args=(blocks, folder, shell, errors.name))
        process.start()
        process.join()
        printed = errors.read()
    assert process.exitcode == 0 and "Traceback" not in printed, printed


def _run_blocks(blocks, folder, shell, errors):
    os.chdir(folder)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    names = {"__name__": "__main__"}
    for language, code in blocks:
        if language == "sh":
            shell(code)
        else:
            exec(code, names)


def run_installed(code):
    subprocess.run(["bash", "-c", PRELUDE + INSTALLED + code], stdin=subprocess.DEVNULL, check=True)


def run_served(code):
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryDirectory() as streams:
        with theirs:
            bash = subprocess.Popen(
                ["bash", "-c", PRELUDE + SERVED + code],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"SERVER": str(theirs.fileno()), "STREAMS": streams},
            )
        for folder, *words in _requests(ours):
            with (
                chdir(folder),
                open(f"{streams}/out", "w") as out,
                open(f"{streams}/err", "w") as err,
                redirect_stdout(out),
                redirect_stderr(err),
            ):
                status = main(words)
            ours.sendall(b"%d\n" % status)
        assert bash.wait() == 0, code


def _requests(connection):
    request = b""
    while more := connection.recv(1 << 16):
        request += more
        if request.endswith(b"\0\1"):
            yield request[:-2].decode().split("\0")
            request = b""
