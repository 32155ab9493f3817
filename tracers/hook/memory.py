"""Guest memory as the engine sees it, through the page tables of its DARTs.

The DARTs' state comes from the guest's own accesses: reading one that is powered down hangs the machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tracers.hook.settings import FieldPlace, Profile

__all__ = ["RAM_TRACERS", "DeviceMemory", "Watch"]

RAM_TRACERS = frozenset({"RAM-LOW", "RAM-HIGH"})
"""The names under which m1n1 maps the guest's RAM, less the protected carve-outs."""
_TABLE_CHUNK = 512
_NEEDED = (
    "dart.control[0]",
    "dart.translate[0]",
    "dart.bypass[0]",
    "page_entry.valid",
    "page_entry.address",
    "device_address.page_index",
    "device_address.table_index",
)


class Watch(NamedTuple):
    """A register to follow. A handler gets the value and the access's seq; `stops` halts the guest for it."""

    addr: int
    on_read: Callable[[int, int | None], None] | None = None
    on_write: Callable[[int, int | None], None] | None = None
    stops: bool = False


class DeviceMemory:
    """Reads by device address, on the engine's stream. Nothing is remembered from one stop of the guest to the next."""

    def __init__(
        self, profile: Profile, darts: list[int], read_ram: Callable[[int, int], bytes], notice: Callable[[str], None]
    ) -> None:
        self._profile = profile
        self._darts = darts
        self._read_ram = read_ram
        self._notice = notice
        self._first = "[0][0]" if profile.has("dart.table_base[0][0]") else "[0]"
        self._controls: dict[int, int] = {}
        self._bases: dict[int, int] = {}
        self._tables: dict[int, bytes] = {}
        self._is_known = profile.has(*_NEEDED, "dart.table_address" + self._first, "dart.table_valid" + self._first)

    def watches(self) -> Iterator[Watch]:
        """The registers that say where the tables are."""
        for dart in self._darts if self._is_known else ():
            for name, seen in (("dart.control[0]", self._controls), ("dart.table_base" + self._first, self._bases)):
                keep = partial(_keep, seen, dart)
                yield Watch(dart + self._profile[name].addr, keep, keep)

    def forget(self) -> None:
        """Drop the table entries read so far, since the guest has run."""
        self._tables.clear()

    def read(self, addr: int, size: int) -> bytes:
        """The bytes at a device address, up to the first page that isn't mapped to RAM."""
        data = bytearray()
        for start, length in self._runs(addr, size):
            piece = self._read_ram(start, length)
            data += piece
            if len(piece) < length:
                break
        return bytes(data)

    def _runs(self, addr: int, size: int) -> list[list[int]]:
        if not self._is_known:
            self._notice("the database has no page table format for this chip, so memory is recorded as unmapped")
            return []
        root = self._root()
        if root is None:
            self._notice(
                "the guest has not been seen to set up the engine's DART, so memory is recorded as unmapped; "
                "load the hook before the guest boots"
            )
            return []
        table, levels = root
        if not levels:
            return [[addr, size]]
        page_size = self._profile["page_entry.address"].scale
        runs: list[list[int]] = []
        while size > 0 and (page := self._walk(table, levels, addr)) is not None:
            start, length = page + addr % page_size, min(size, page_size - addr % page_size)
            if runs and sum(runs[-1]) == start:
                runs[-1][1] += length
            else:
                runs.append([start, length])
            addr, size = addr + length, size - length
        return runs

    def _root(self) -> tuple[int, list[FieldPlace]] | None:
        """The top table and the address bits that index each level; no levels where the DART is bypassed."""
        profile = self._profile
        levels = [profile["device_address.table_index"], profile["device_address.page_index"]]
        can_deepen = profile.has("dart.four_levels[0]", "device_address.top_index")
        # The engine's DARTs share one table, so the first that is set up speaks for all.
        for dart in self._darts:
            control, base = self._controls.get(dart), self._bases.get(dart, 0)
            if control is None and can_deepen:
                continue
            translates = control is None or profile["dart.translate[0]"].of(control)
            bypasses = profile["dart.bypass[0]"].of(control or 0)
            if bypasses and not translates:
                return 0, []
            if translates and not bypasses and profile["dart.table_valid" + self._first].of(base):
                if can_deepen and profile["dart.four_levels[0]"].of(control or 0):
                    levels.insert(0, profile["device_address.top_index"])
                return profile["dart.table_address" + self._first].of(base), levels
        return None

    def _walk(self, table: int, levels: list[FieldPlace], addr: int) -> int | None:
        size = self._profile.sizes["page_entry"]
        for level in levels:
            chunk, offset = divmod(table + size * level.of(addr), _TABLE_CHUNK)
            if chunk not in self._tables:
                self._tables[chunk] = self._read_ram(chunk * _TABLE_CHUNK, _TABLE_CHUNK)
            entry = int.from_bytes(self._tables[chunk][offset : offset + size], "little")
            if not self._profile["page_entry.valid"].of(entry):
                return None
            table = self._profile["page_entry.address"].of(entry)
        return table


def _keep(seen: dict[int, int], dart: int, value: int, seq: int | None) -> None:
    seen[dart] = value
