"""The accesses of some runs as columns, each with the number of its register."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, text_codes, to_numpy
from captures.events import KINDS
from captures.progress import Progress
from decoders.mmio.accesses import NAMING_COLUMNS, WRITE, kind_codes
from decoders.mmio.pci import Function, find_bars
from workbench.analysis.survey.places import RawPlaces, merged
from workbench.core.run import RunData

__all__ = ["Trace", "read_trace", "stable_order"]

_ACCESSES_STUDIED = 4096
_IRQ = KINDS.index("irq")
_INTERRUPT_WITHIN = 3  # events: a message to the interrupt controller and its own line may come between
_ARM_CONTROLLERS, _FIRST_DEVICE_INTERRUPT = ("gic", "gicv3"), 32  # lower numbers are the CPU's own, such as its timer


@dataclass
class Trace:
    """`places` has a row a register, by device and offset. The other arrays have one an access, in the runs' order."""

    places: pa.Table
    """device, addr, offset, register (its name, if any), in_bar, and the database's space and space_offset."""
    register: Numbers
    is_write: Mask
    value: Numbers
    has_value: Mask
    width: Numbers
    interrupts: Mask
    """Whether an interrupt comes straight after."""
    group_starts: list[list[int]]
    """For each run, the position of the first access in each row group."""
    run_starts: Numbers
    functions: list[Function]
    regions: set[str]
    """The logs' own names for all that was accessed."""

    @cached_property
    def device(self) -> Numbers:
        """The number of each register's device."""
        return text_codes(self.places["device"].combine_chunks())[0]

    @cached_property
    def device_names(self) -> list[str]:
        """By number."""
        return text_codes(self.places["device"].combine_chunks())[1][:-1]

    @cached_property
    def offset(self) -> Numbers:
        """Each register's offset, as a signed number so that offsets can be subtracted."""
        return to_numpy(self.places["offset"].combine_chunks())[0].view(np.int64)

    @cached_property
    def has_offset(self) -> Mask:
        """False for a register that a log gives by name alone."""
        return to_numpy(self.places["offset"].combine_chunks())[1]

    @cached_property
    def by_register(self) -> tuple[Numbers, Numbers]:
        """The positions of all accesses, register by register, and where each register's start among them."""
        counts = np.bincount(self.register, minlength=len(self.places))
        return stable_order(self.register), np.concatenate([[0], np.cumsum(counts)])

    @cached_property
    def _by_device(self) -> tuple[Numbers, Numbers] | None:
        if len(self.device_names) < 2:
            return None
        order = stable_order(self.device.astype(np.min_scalar_type(len(self.device_names))).take(self.register))
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order), dtype=np.int32)
        return order, ranks

    def accesses(self, register: int) -> Numbers:
        """The positions of a register's accesses; of a busy one, the first few thousand."""
        order, edges = self.by_register
        return order[edges[register] : edges[register + 1]][:_ACCESSES_STUDIED]

    def writes(self, register: int) -> Numbers:
        """Those of `accesses` that are writes."""
        rows = self.accesses(register)
        return rows[self.is_write[rows]]

    def beside(self, rows: Numbers, distance: Numbers | int) -> tuple[Numbers, Mask]:
        """The accesses to the same device that come so many after some others, and which of them exist."""
        wanted = (rows if self._by_device is None else self._by_device[1][rows]) + distance
        inside: Numbers = np.clip(wanted, 0, len(self.register) - 1)
        found = inside if self._by_device is None else self._by_device[0][inside]
        return found, (inside == wanted) & (self.device[self.register[found]] == self.device[self.register[rows]])

    def label(self, register: int) -> str:
        """Such as `ahci+0x138`."""
        place = self.places.slice(register, 1).to_pylist()[0]
        return str(place["register"]) if place["offset"] is None else f"{place['device']}+{place['offset']:#x}"


def stable_order(keys: Numbers) -> Numbers:
    """`argsort` for up to 2**31 numbers below 2**32, by the quickest of NumPy's sorts."""
    if keys.itemsize <= 2 or keys.max(initial=0) < 1 << 16:
        return np.argsort(keys if keys.itemsize <= 2 else keys.astype(np.uint16), kind="stable").astype(np.int32)
    packed = keys.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32)


def _interrupted(batch: pa.RecordBatch, kinds: Numbers, rows: Numbers | slice) -> Mask:
    is_interrupt = kinds == _IRQ
    soon = np.zeros(len(kinds), np.bool_)
    if is_interrupt.any():
        devices, names = text_codes(batch["device"])
        is_arm = np.array([name in _ARM_CONTROLLERS for name in names])[devices]
        is_interrupt &= ~(is_arm & (to_numpy(batch["value"])[0] < _FIRST_DEVICE_INTERRUPT))
        is_open = np.ones(len(kinds), np.bool_)
        for ahead in range(1, _INTERRUPT_WITHIN + 1):
            soon[:-ahead] |= is_open[:-ahead] & is_interrupt[ahead:]
            is_open[:-ahead] &= (kinds[ahead:] > WRITE) | (devices[ahead:] != devices[:-ahead])
    return soon[rows]


def read_trace(runs: Sequence[RunData], progress: Progress | None = None) -> Trace:
    """Read the accesses of some runs, one after another. A device with the same name in two runs is one device."""
    captures = [run.capture for run in runs]
    most = sum(map(len, captures))
    register, value, width = np.empty(most, np.int32), np.empty(most, np.uint64), np.empty(most, np.uint8)
    is_write, has_value, interrupts = (np.empty(most, np.bool_) for _ in range(3))
    tables: list[pa.Table] = []
    functions: dict[tuple[str, str | None], Function] = {}
    regions: set[str] = set()
    groups: list[list[int]] = []
    starts, end, done = [], 0, 0
    for run, capture in zip(runs, captures, strict=True):
        starts.append(end)
        groups.append([])
        raw = RawPlaces(len(capture))
        for batch in capture.batches([*NAMING_COLUMNS, "width", "value"]):
            groups[-1].append(end)
            kinds = kind_codes(batch)
            rows = slice(None) if kinds.max(initial=0) <= WRITE else np.flatnonzero(kinds <= WRITE)
            part = slice(end, end := end + len(kinds[rows]))
            value[part], has_value[part] = (each[rows] for each in to_numpy(batch["value"]))
            is_write[part], width[part] = kinds[rows] == WRITE, to_numpy(batch["width"])[0][rows]
            interrupts[part] = _interrupted(batch, kinds, rows)
            raw.add(batch, rows)
            if progress:
                progress(done := done + len(batch), most)
        own = run.pci_functions
        functions = {(each.slot, each.id): each for each in own} | functions
        regions |= raw.regions
        codes, table = raw.resolve(run.locate, find_bars(own))
        register[starts[-1] : end] = codes + sum(map(len, tables))
        tables.append(table)
    numbers, places = merged(tables)
    ordered = sorted(functions.values(), key=lambda function: function.slot)
    columns = is_write[:end], value[:end], has_value[:end], width[:end], interrupts[:end]
    return Trace(places, numbers[register[:end]], *columns, groups, np.array(starts), ordered, regions)
