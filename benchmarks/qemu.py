"""Recording a guest that does nothing but poll, against QEMU writing the same trace to a text file; and --dma."""

from __future__ import annotations

import resource
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import MMIO, Measured, report, run_command, scale_argument
from captures.store import Capture

QEMU = "qemu-system-aarch64"
BOARD = ["-M", "virt", "-cpu", "cortex-a57", "-nodefaults", "-display", "none", "-serial", "null"]
UBOOT = Path("/usr/lib/u-boot/qemu_arm64/u-boot.bin")
NVME = (
    f"{QEMU} -M virt,gic-version=3 -cpu cortex-a57 -m 256 -nodefaults -nic none -display none -no-reboot -serial stdio "
    f"-bios {UBOOT} -drive if=none,id=d,file=disk.img,format=raw -device nvme,serial=x,drive=d"
).split()
POLL = (
    0xD2A12000,  # mov x0, #0x9000000, the serial port
    0x180000E1,  # ldr w1, the count behind this code
    0xB9401802,  # ldr w2, [x0, #0x18]
    0x71000421,  # subs w1, w1, #1
    0x54FFFFC1,  # b.ne, back to the read
    0x52800100,  # mov w0, #8
    0x72B08000,  # movk w0, #0x8400, lsl #16, which is PSCI's SYSTEM_OFF
    0xD4000002,  # hvc #0
)


def polling_guest(folder: Path, reads: int) -> list[str | Path]:
    """The command for a guest that reads one register so many times, and powers off."""
    firmware = folder / f"poll-{reads}.bin"
    firmware.write_bytes(struct.pack("<9I", *POLL, reads))
    return [QEMU, *BOARD, "-bios", firmware]


def record(folder: Path, reads: int) -> tuple[Measured, Path]:
    """Record that guest, and check that no read is missing."""
    path = folder / f"poll-{reads}.parquet"
    measured = run_command([MMIO, "record", "-o", path, "--", *polling_guest(folder, reads)])
    if (events := len(Capture(path))) != reads:
        raise RuntimeError(f"expected {reads} events, but {events} were recorded")
    return measured, path


def cpu_seconds(folder: Path, command: list[str | Path], typed: str = "") -> float:
    """The CPU time of a command and all that it starts: the least of three runs."""
    timings = []
    for _ in range(3):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, cwd=folder, input=typed, text=True, capture_output=True, check=True)
        timings.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(timings)


def compare_dma(folder: Path, scale: float) -> None:
    """The cost of --dma: on U-Boot reading an NVMe disk, and at its worst, on a guest that only polls."""
    (folder / "disk.img").write_bytes(bytes(1 << 20))
    reads = "nvme read 0x41000000 0 40\n" * max(1, int(250 * scale))  # too long for its block cache
    recorder: list[str | Path] = [MMIO, "record", "--force", "-o", "dma.parquet"]

    def both(guest: list[str | Path], typed: str = "") -> tuple[float, str]:
        plain, dma = (cpu_seconds(folder, [*recorder, *more, "--", *guest], typed) for more in ([], ["--dma"]))
        return dma / plain, f"{dma:.2f} s of CPU, {dma / plain:.2f}x that without --dma"

    ratio, figure = both([*NVME], f"\n\n\nnvme scan\n{reads}poweroff\n")
    entries = len(Capture(folder / "dma.parquet").rows_of_kind("memory"))
    report(f"mmio record --dma, U-Boot with {entries:,} NVMe entries", figure, "2x", ratio <= 2)
    polls = max(10, int(500_000 * scale))
    report(f"mmio record --dma, a guest that only polls, {polls:,} times", both(polling_guest(folder, polls))[1])


def main() -> None:
    scale = scale_argument(__doc__)
    reads = max(10, int(5_000_000 * scale))
    if not shutil.which(QEMU):
        report("mmio record", f"skipped: {QEMU} is not installed")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log = folder / "qemu.log"
        tracing: list[str | Path] = ["-trace", "memory_region_ops_*", "-msg", "timestamp=on", "-D", log]
        plain = run_command([*polling_guest(folder, reads), *tracing])
        short, _ = record(folder, reads // 5)
        whole, capture = record(folder, reads)
        report(f"QEMU alone, logging {reads:,} reads to a file", f"{reads / plain.seconds:,.0f} events/s")
        ratio = f"{whole.seconds / plain.seconds:.2f}x the time"
        report("mmio record, with start-up and sealing", f"{reads / whole.seconds:,.0f} events/s, {ratio}")
        report("Peak memory, for a fifth of the reads and for all", f"{short.peak_mb:.0f} MB, {whole.peak_mb:.0f} MB")
        sizes = (path.stat().st_size / reads for path in (capture, log))
        report("Bytes an event, in the capture and in the log", "{:.2f}, {:.0f}".format(*sizes))
        if UBOOT.is_file() and sys.platform == "linux":
            compare_dma(folder, scale)


if __name__ == "__main__":
    main()
