"""Running `mmio record` as a user does, on a real QEMU or on a script that stands in for one."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from captures.recovery import live_journal, open_capture

MMIO = [sys.executable, "-c", "import sys, workbench.cli.main as cli; sys.exit(cli.main())"]
UBOOT = Path("/usr/lib/u-boot/qemu_arm64/u-boot.bin")
HAS_QEMU = bool(shutil.which("qemu-system-aarch64")) and UBOOT.is_file()
BOARD = (
    "qemu-system-aarch64 -M virt,gic-version=3 -cpu cortex-a57 -m 256 -nodefaults -nic none -display none -no-reboot "
    f"-serial stdio -bios {UBOOT} -drive if=none,id=d,file=disk.img,format=raw"
).split()

_FAKE = """\
#!{python} -S
import json, os, signal, sys, time
words = sys.argv[1:]
if words == ["--version"]:
    sys.exit(print("QEMU emulator version 0.0"))
if words == ["-trace", "help"]:
    sys.exit(print("memory_region_ops_read\\nmemory_region_ops_write\\npci_nvme_mmio_doorbell_sq\\npl011_write"))
with open("arguments.json", "w") as file:
    json.dump(words, file)
log = open(words[words.index("-D") + 1], "w", buffering=1)
def line(value, region="nvme"):
    return f"7@100.{{value % 10**6:06}}:memory_region_ops_write cpu 0 mr 0x55 addr 0x1000 value {{value:#x}} size 4 name '{{region}}'\\n"
def write(*values):
    log.write("".join(map(line, values)))
{body}
"""  # noqa: E501


def fake_qemu(folder, body):
    """A program that answers QEMU's questions, and then runs `body` with its log open."""
    path = folder / "qemu-system-fake"
    path.write_text(_FAKE.format(python=sys.executable, body=body))
    path.chmod(0o755)
    return str(path)


def start(folder, *words, **streams):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*MMIO, "record", "-o", "run.parquet", *words], cwd=folder, **pipes | streams)


def record(folder, *words, typed=""):
    """The exit status, standard output and standard error."""
    process = start(folder, *words)
    out, err = process.communicate(typed, timeout=120)
    return process.returncode, out, err


def wait_for_events(folder, count):
    """Wait until a running recording's journal holds this many events."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        if reader := live_journal(folder / "run.parquet"):
            with reader:
                if sum(map(len, reader.batches())) >= count:
                    return
        time.sleep(0.05)
    raise AssertionError(f"the journal never held {count} events")


def recorded(path):
    """A capture's metadata, and its events as dictionaries."""
    capture = open_capture(path)
    return capture.info, [event for batch in capture.batches() for event in batch.to_pylist()]
