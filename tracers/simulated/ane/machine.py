"""What both simulated drivers stand on: a device tree, registers by name, and memory behind real page tables."""

from collections.abc import Generator, Iterator, Mapping
from random import Random
from typing import Any
from zlib import crc32

from captures.errors import InputError
from decoders.mmio.address_map import AddressMap
from register_db import Chip, Database, Placed, Value
from tracers.simulated.steps import Access, Description, Step, Store

__all__ = ["Machine", "stand_in_for"]

_RAM = range(0x8_0000_0000, 0xA_0000_0000)
_KERNEL = 0xFFFFFE00_10000000
_FIRST_INTERRUPT = 416
_STREAM = "[0]"
_POWER_ON = "on"


def _engines(db: Database, chip: Chip) -> list[tuple[str, int]]:
    return [(window.name, window.base) for window in AddressMap(db, chip).windows if window.device == "ane"]


def stand_in_for(db: Database, chip: Chip) -> tuple[str, str]:
    """The SoC to simulate for a chip, and the one whose registers it gets: itself, unless the database has none."""
    if chip.generation is None:
        raise InputError(f"chip {chip} has no Neural Engine to simulate")
    mapped = [soc for soc in db.chips.socs if _engines(db, db.chip(soc))]
    family = db.chips.socs_of(chip.generation.name)
    relatives = [soc for soc in family if soc in mapped]
    soc = chip.name if chip.name in family else next(iter(relatives + family), None)
    if soc is None:
        raise InputError(f"the database has no SoC of generation {chip.generation.name} to simulate")
    return soc, soc if soc in mapped else next(iter(relatives), mapped[-1])


class Machine:
    """One SoC with seeded habits: where its buffers lie, where its kernel is, and how long its devices take."""

    def __init__(self, db: Database, chip: str | Chip, seed: int = 0, engine: int = 0) -> None:
        self.db = db
        self.soc, self.registers_of = stand_in_for(db, db.chip(chip))
        self.chip = db.chip(self.registers_of)
        self.random = Random(seed)
        self.engines = _engines(db, self.chip)
        self.base = self.engines[engine][1]
        self.interrupt = _FIRST_INTERRUPT + 2 * engine
        self.darts = [self.base + offset for offset, _ in self._inner("dart")]
        self.page_size = int(self.place("page_entry.address").place.scale)
        self.four_levels = self.has("dart.four_levels" + _STREAM)
        self._slide = self.random.randrange(0x1000) * self.page_size
        self._next_address = self.random.randrange(0x100, 0x8000) * self.page_size
        self._frames: set[int] = set()
        self._pages: dict[int, int] = {}
        self._tables: dict[int, int] = {}
        self._root = self._frame()

    def describe(self) -> Description:
        """Its RAM and its device tree, laid out as Apple's are."""
        size = self.db.devices["ane"].size
        windows = [window for window in AddressMap(self.db, self.chip).windows if window.device == "pmgr"]
        power = [(window.base, window.size) for window in windows[:1]]
        nodes: dict[str, dict[str, Any]] = {"/chosen": {"chip-id": int(self.soc[1:], 16)}, "/arm-io": {}}
        nodes["/arm-io/pmgr"] = {"reg": power}
        for number, (_, base) in enumerate(self.engines):
            name = "ane" if len(self.engines) == 1 else f"ane{number}"
            interrupt = _FIRST_INTERRUPT + 2 * number
            inner = [(base + offset, length) for offset, length in self._inner("dart") + self._inner("dapf")]
            nodes[f"/arm-io/{name}"] = {"reg": [(base, size), *power], "interrupts": [interrupt]}
            nodes[f"/arm-io/dart-{name}"] = {"reg": inner, "interrupts": [interrupt + 1]}
        domains = {name.partition(".")[2].upper(): addr for name, addr in self._power_registers().items()}
        return Description(_RAM, nodes, domains)

    def has(self, name: str) -> bool:
        """Whether this SoC has a register or field."""
        return self._find(name) is not None

    def place(self, name: str) -> Placed:
        """A register or field on this SoC."""
        if (placed := self._find(name)) is None:
            raise InputError(f"the database has no {name} on {self.chip}, so it can't be simulated")
        return placed

    def word(self, fields: Mapping[str, Value]) -> int:
        """A register's value with these fields."""
        return sum(self.place(name).encode(value) for name, value in fields.items())

    def build(self, size: int, fields: Mapping[str, Value]) -> bytes:
        """A structure with these fields."""
        whole = sum(self.place(name).encode(value) << 8 * self.place(name).addr for name, value in fields.items())
        return whole.to_bytes(size, "little")

    def write(self, register: str, value: int, base: int | None = None) -> Access:
        """The driver's write to a register of the engine, or of the device at `base`."""
        return self._access(True, register, value, base)

    def read(self, register: str, value: int, base: int | None = None) -> Access:
        """The driver's read of a register, which gives `value`."""
        return self._access(False, register, value, base)

    def poll(self, register: str, busy: int, ready: int, base: int | None = None) -> Iterator[Step]:
        """Read a register until it changes."""
        yield from [self.read(register, busy, base)] * self.random.randint(2, 9)
        yield self.read(register, ready, base)

    def power_up(self) -> Iterator[Step]:
        """Switch the engine's domains on, and point its DARTs at empty tables."""
        for name, addr in self._power_registers().items():
            if self.has(f"{name}_target") and self.has(f"{name}_actual"):
                base = addr - self.place(name).addr
                wanted = self.word({f"{name}_target": _POWER_ON})
                yield self.write(name, wanted, base)
                yield from self.poll(name, wanted, wanted | self.word({f"{name}_actual": _POWER_ON}), base)
        first = _STREAM + "[0]" * self.has(f"dart.table_base{_STREAM}[0]")
        control = {"dart.translate" + _STREAM: True} | (
            {"dart.four_levels" + _STREAM: True} if self.four_levels else {}
        )
        table = {"dart.table_valid" + first: True, "dart.table_address" + first: self._root}
        for dart in self.darts:
            yield self.write("dart.table_base" + first, self.word(table), dart)
            yield self.write("dart.control" + _STREAM, self.word(control), dart)

    def allocate(self, size: int) -> Generator[Step, None, int]:
        """Map fresh pages, scattered over RAM, and return their device address."""
        start = self._next_address + (self.word({"device_address.top_index": 16}) if self.four_levels else 0)
        pages = max(1, -(-size // self.page_size))
        self._next_address += (pages + self.random.randint(1, 4)) * self.page_size
        yield from self.remap(start, pages * self.page_size)
        return start

    def remap(self, addr: int, size: int, is_valid: bool = True) -> Iterator[Step]:
        """Put other pages, or none, behind device addresses."""
        levels = ["top_index"] * self.four_levels + ["table_index", "page_index"]
        entry_size = self.size_of("page_entry")
        for page in range(addr - addr % self.page_size, addr + size, self.page_size):
            table = self._root
            for level in levels:
                entry = table + entry_size * self.place(f"device_address.{level}").raw(page)
                is_last = level == levels[-1]
                if is_last or entry not in self._tables:
                    target = self._frame()
                    (self._pages if is_last else self._tables)[page if is_last else entry] = target
                    fields = {"page_entry.valid": is_valid or not is_last, "page_entry.address": target}
                    yield Store(entry, self.build(entry_size, fields))
                table = self._tables.get(entry, 0)

    def invalidate(self) -> Iterator[Step]:
        """Make the DARTs read their tables again."""
        command = {"dart.invalidate": True} if self.has("dart.invalidate") else {"dart.operation": 1}
        for dart in self.darts:
            yield self.write("dart.command", self.word(command), dart)
            yield from self.poll("dart.command", self.word({"dart.busy": True}), 0, dart)

    def store(self, addr: int, data: bytes) -> Iterator[Step]:
        """Write to memory by device address."""
        done = 0
        while done < len(data):
            offset = (addr + done) % self.page_size
            piece = data[done : done + self.page_size - offset]
            yield Store(self._pages[addr + done - offset] + offset, piece)
            done += len(piece)

    def upload(self, data: bytes) -> Generator[Step, None, int]:
        """Put bytes into a fresh buffer, and return its device address."""
        addr = yield from self.allocate(len(data))
        yield from self.store(addr, data)
        return addr

    def size_of(self, structure: str) -> int:
        """Bytes in a structure."""
        return self.db.structures[structure].size or 0

    def _find(self, name: str) -> Placed | None:
        block = self.db.blocks.get(name.partition(".")[0])
        layout = self.db.layout(block.space, self.chip) if block else None
        return (layout.find(name) or layout.registers.get(name)) if layout else None

    def _access(self, write: bool, register: str, value: int, base: int | None) -> Access:
        placed = self.place(register)
        pc = _KERNEL + self._slide + 4 * (crc32(f"{placed.field.name}{write}".encode()) & 0xFFFF)
        return Access(write, (self.base if base is None else base) + placed.addr, value, 4, 0, pc)

    def _frame(self) -> int:
        while (frame := self.random.randrange(_RAM.start, _RAM.stop, self.page_size)) in self._frames:
            pass
        self._frames.add(frame)
        return frame

    def _inner(self, device: str) -> list[tuple[int, int]]:
        copies = self.db.devices[device].instances
        return [(copy.offset, copy.size) for copy in copies if copy.within == "ane" and self.chip.within(copy.chips)]

    def _power_registers(self) -> dict[str, int]:
        window = next((window for window in AddressMap(self.db, self.chip).windows if window.name == "pmgr"), None)
        registers = self.db.layout("pmgr", self.chip).registers.values()
        return {found.name: window.base + found.addr for found in registers if window and found.field.role == "power"}
