"""The guest's RAM, shared with QEMU through a file in memory."""

import os
import re
from typing import NamedTuple

from captures.errors import InputError
from tracers.qemu.command import QemuCommand

__all__ = ["GuestRam"]

_BACKEND = "mmio-workbench-ram"
_QUESTIONS = "info memdev\ninfo mtree -f\nquit\n"


class _Span(NamedTuple):
    start: int
    stop: int
    offset: int


class GuestRam:
    """Reads by physical address. QEMU itself says how much RAM the machine has, and where."""

    def __init__(self, qemu: QemuCommand) -> None:
        _refuse_what_hides_ram(qemu)
        size, self._spans = _ram_of(qemu)
        self._file = os.memfd_create(_BACKEND)
        os.ftruncate(self._file, size)
        # By our own process id, since a wrapper such as sudo closes the descriptors that it inherits.
        backend = f"memory-backend-file,id={_BACKEND},size={size},mem-path=/proc/{os.getpid()}/fd/{self._file},share=on"
        self.options = ["-object", backend, "-machine", f"memory-backend={_BACKEND}"]
        """What to add to QEMU's command line."""

    def read(self, addr: int, size: int) -> bytes:
        """The bytes at an address, for as far as it is RAM."""
        span = next((span for span in self._spans if span.start <= addr < span.stop), None)
        return os.pread(self._file, min(size, span.stop - addr), span.offset + addr - span.start) if span else b""

    def close(self) -> None:
        """Give the memory back, once QEMU has ended too."""
        os.close(self._file)


def _refuse_what_hides_ram(qemu: QemuCommand) -> None:
    machine = qemu.properties("-M", "-machine")
    own = [option for option in ("-numa", "-mem-path") if qemu.values(option)]
    if own := own + [part for part in machine if part.startswith("memory-backend=")]:
        raise InputError(f"--dma has to supply the guest's RAM, so it can't be used with {own[0]}")
    iommus = [part for part in machine if part.startswith("iommu=") and part != "iommu=none"]
    iommus += [found[0] for device in qemu.values("-device") if (found := re.search(r"\b\w+-(iommu|smmuv3)\b", device))]
    if iommus:
        raise InputError(
            f"--dma reads physical addresses, and behind {iommus[0]} a ring's are not; leave the IOMMU out"
        )


def _ram_of(qemu: QemuCommand) -> tuple[int, list[_Span]]:
    """Ask a machine of this kind that has no disks or other devices, and never runs."""
    options = [word for size in qemu.values("-m") for word in ("-m", size)]
    for part in qemu.properties("-M", "-machine"):
        if "=" not in part or part.startswith(("type=", "max-ram-below-4g=", "memory.")):
            options += ["-machine", part]
    answer = qemu.ask(*options, "-nodefaults", "-display", "none", "-S", "-monitor", "stdio", typed=_QUESTIONS)
    backend = re.search(r"memory backend: (\S+)\s+size:\s+(\d+)", answer)
    system = re.search(r'AS "memory".*?(?=FlatView|\Z)', answer, re.DOTALL)
    spans = []
    if backend and system:
        line = rf"(\w+)-(\w+) \(prio -?\d+, ram\): {re.escape(backend[1])}(?: @(\w+))?\s"
        spans = [
            _Span(int(first, 16), int(last, 16) + 1, int(offset or "0", 16))
            for first, last, offset in re.findall(line, system[0])
        ]
    if not backend or not spans:
        raise InputError("--dma can't share this machine's RAM: QEMU lists no memory backend for it", qemu.program[-1])
    return int(backend[2]), spans
