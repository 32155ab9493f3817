"""What a generated script tells the hook: the user's choices, and the register database resolved for each SoC."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracers.recorder import MAX_SNAPSHOT

__all__ = ["FieldPlace", "Profile", "Settings"]


@dataclass
class Settings:
    """The choices of `mmio hook`. With neither `devices` nor `ranges`, every Neural Engine is recorded."""

    output: str
    overwrite: bool = False
    devices: list[str] = field(default_factory=list)
    ranges: list[tuple[int, int]] = field(default_factory=list)
    """The start and size of each."""
    ignore: list[str] = field(default_factory=list)
    """Register names, which may have wildcards."""
    ignore_ranges: list[tuple[int, int]] = field(default_factory=list)
    writes_only: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    chip: str | None = None
    """The chip whose offsets to use, in place of the device tree's."""
    max_snapshot: int = MAX_SNAPSHOT
    read_ahead: bool = True
    """Whether to read m1n1's serial port in larger pieces than m1n1 does."""
    dry_run: bool = False
    """Whether to say what would be recorded, and wait for `start_recording()`."""
    sealer: str | None = None
    """An interpreter that has mmio-workbench, to seal the capture at the end."""


class FieldPlace(NamedTuple):
    """A field or register on one chip."""

    addr: int
    lsb: int
    width: int
    scale: int
    bias: int
    values: dict[str, int]

    def of(self, word: int) -> int:
        """Its natural value in a word."""
        return ((word >> self.lsb & (1 << self.width) - 1) + self.bias) * self.scale

    def read(self, data: bytes) -> int | None:
        """Its natural value in a structure, if the bytes reach that far."""
        if 8 * len(data) < 8 * self.addr + self.lsb + self.width:
            return None
        return self.of(int.from_bytes(data[self.addr : self.addr + 8], "little"))


class Profile:
    """One chip's part of the register database."""

    def __init__(self, resolved: Mapping[str, Any]) -> None:
        self.spots = {name: FieldPlace(*spot) for name, spot in resolved.get("spots", {}).items()}
        self.sizes: dict[str, int] = resolved.get("sizes", {})
        """Bytes in each structure and device."""
        self.commands: dict[int, str] = dict(resolved.get("commands", []))
        """The structure of each command id that has one."""
        self.framing: list[Any] | None = resolved.get("framing")
        self.inner: dict[str, list[int]] = resolved.get("inner", {})
        """The offsets of the devices that lie within the engine."""
        self.power: list[int] = resolved.get("power", [])

    def __getitem__(self, name: str) -> FieldPlace:
        return self.spots[name]

    def has(self, *names: str) -> bool:
        """Whether the database places all of these on this chip."""
        return all(name in self.spots for name in names)

    def elements(self, pattern: str) -> list[FieldPlace]:
        """The elements of an array, such as `tq.buffer[{}][0]`."""
        found: list[FieldPlace] = []
        while pattern.format(len(found)) in self.spots:
            found.append(self.spots[pattern.format(len(found))])
        return found
