"""All that can be said of some runs' devices without knowing them."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, coded_text, text_codes, to_arrow, to_text
from captures.progress import Progress
from decoders.mmio.accesses import WRITE, kind_codes
from decoders.mmio.pci import CONFIGURATION
from workbench.analysis.survey import roles
from workbench.analysis.survey.arrays import RegisterArray, find_arrays
from workbench.analysis.survey.claims import ROLES, Claim, phrases
from workbench.analysis.survey.pointers import Pointers, parse_ram
from workbench.analysis.survey.queues import find_index_pairs, find_mailboxes
from workbench.analysis.survey.tallies import COMMONEST, tally
from workbench.analysis.survey.trace import read_trace
from workbench.core.run import RunData

__all__ = ["Survey", "survey_table"]

_INTERRUPT_VECTORS = ("msix", "msix-table")
_ROWS_AT_ONCE = 65_536
_WIDTHS = [" ".join(str(1 << bit) for bit in range(8) if mask >> bit & 1) or None for mask in range(256)]


def _joined(parts: Sequence[pa.Array], separator: str) -> pa.Array:
    """Each row's texts, without those that are null."""
    nothing, between = to_text(["", separator])
    ended = (pc.binary_join_element_wise(part, between, nothing).fill_null(nothing) for part in parts)
    return pc.utf8_rtrim(pc.binary_join_element_wise(*ended, nothing), separator)


class Survey:
    """Some runs' accesses, taken together. `ram` is like `0x40000000+0x10000000`; without it, RAM is inferred."""

    def __init__(self, runs: Sequence[RunData], ram: str | None = None, progress: Progress | None = None) -> None:
        given = None if ram is None else parse_ram(ram)
        self.runs, self.is_ram_inferred = runs, given is None
        self.trace = trace = read_trace(runs, progress)
        self.tallies = tallies = tally(trace)
        is_setup = np.array([name in CONFIGURATION for name in trace.device_names], np.bool_)[trace.device]
        in_table, self.table_starts = roles.tables(trace, tallies)
        self.claims: list[Claim] = [in_table]
        self._is_single = single = ~is_setup & ~self.having("table")

        pointers = Pointers(trace, tallies, ~is_setup)
        self.ram = pointers.infer_ram() if given is None else given
        self.claims += pointers.claims(self.ram)
        is_pointer = self.having("pointer", "pointer_high")

        space, spaces = text_codes(trace.places["space"].combine_chunks())
        is_vector = np.array([name in _INTERRUPT_VECTORS for name in spaces])[space]
        can_queue = single & trace.has_offset & ~is_pointer & ~is_vector
        self.mailboxes = find_mailboxes(trace, tallies, can_queue)
        for box in self.mailboxes:
            self._claim("doorbell", [box.doorbell], "ends {} bursts of writes from {x}", box.bursts, box.window[0])
            self._claim("window", box.window, "written in bursts that {x} ends", box.doorbell)
        self.index_pairs = find_index_pairs(trace, tallies, can_queue & self._is_free())
        for pair in self.index_pairs:
            self._claim("index", [pair.selector], "{} writes lead an access to {x}", pair.selections, pair.data)
            self._claim("data", [pair.data], "follows writes of {} values to {x}", pair.indexes, pair.selector)
        self.claims += roles.doorbells(trace, tallies, single & self._is_free(), is_pointer)
        self.claims += roles.hints(trace, tallies, single & ~is_pointer & ~self.having("window", "index", "data"))
        self.claims.sort(key=lambda each: ROLES.index(each.role))

    def _is_free(self) -> Mask:
        return ~self.having("doorbell", "window", "index", "data")

    def _claim(self, role: str, registers: Numbers | list[int], template: str, *numbers: int) -> None:
        """The last of `numbers` is a register, which the evidence names by its offset."""
        shown = (*numbers[:-1], self.trace.offset[numbers[-1]])
        evidence = phrases(template, *(np.full(len(registers), number) for number in shown))
        self.claims.append(Claim(role, np.asarray(registers), evidence))

    def having(self, *wanted: str) -> Mask:
        """Which registers have any of some roles."""
        chosen = np.zeros(len(self.trace.places), np.bool_)
        for each in self.claims:
            chosen[each.registers] |= each.role in wanted
        return chosen

    def first_event(self, register: int) -> tuple[int, int]:
        """The position among the runs, and the `seq`, of a register's first access."""
        position, starts = int(self.tallies.first[register]), self.trace.group_starts
        number = int(np.searchsorted(self.trace.run_starts, position, "right")) - 1
        capture, group = self.runs[number].capture, bisect_right(starts[number], position) - 1
        rows = np.flatnonzero(kind_codes(capture.read_group(group, ["kind"])) <= WRITE)
        return number, capture.group_starts[group] + int(rows[position - starts[number][group]])

    def table_around(self, register: int) -> range:
        """The registers of the table that one is in."""
        after = int(np.searchsorted(self.table_starts, register, "right"))
        start, limit = self.table_starts[after - 1], [*self.table_starts[after : after + 1], None][0]
        return range(start, start + int(self.having("table")[start:limit].sum()))

    @cached_property
    def arrays(self) -> list[RegisterArray]:
        """The blocks of registers that repeat."""
        return find_arrays(self.trace, self.tallies, self._is_single & self.trace.has_offset & ~self.having("window"))

    @cached_property
    def table(self) -> pa.Table:
        """One row a register, by device and offset."""
        size, places = len(self.trace.places), self.trace.places
        element = np.full(size, -1)
        names: list[str] = []
        for array in self.arrays:
            for copies in array.members:
                element[copies] = len(names) + np.arange(array.elements)
            names += [f"{array.start:#x}[{number}]" for number in range(array.elements)]
        held = np.zeros(size, np.int64)
        for each in self.claims:
            held[each.registers] |= 1 << ROLES.index(each.role)
        combinations, codes = np.unique(held, return_inverse=True)
        spelt = [" ".join(role for bit, role in enumerate(ROLES) if mask >> bit & 1) for mask in combinations.tolist()]
        parts = [slice(start, min(size, start + _ROWS_AT_ONCE)) for start in range(0, size, _ROWS_AT_ONCE)]
        tallies = self.tallies
        same, tried = tallies.same_read_backs, tallies.read_backs
        return pa.table(
            {
                **{name: places[name] for name in ("device", "addr", "offset", "register")},
                "reads": to_arrow(tallies.reads.astype(np.int64)),
                "writes": to_arrow(tallies.writes.astype(np.int64)),
                "widths": coded_text(tallies.widths.astype(np.int32), _WIDTHS),
                "commonest": pa.chunked_array(map(self._commonest, parts), pa.string()),
                "varying": to_arrow(tallies.varying),
                "reads_back": coded_text(
                    np.select([tried == 0, same == tried, same > 0], [-1, 0, 1], 2), ["yes", "sometimes", "no"]
                ),
                "element": coded_text(element, names),
                "roles": to_text(spelt).take(to_arrow(codes)),
                "evidence": pa.chunked_array(map(self._evidence, parts), pa.string()),
            }
        )

    def _commonest(self, rows: slice) -> pa.Array:
        values, counts = self.tallies.common_values[rows], self.tallies.common_counts[rows]
        texts = (phrases("{x} ({})", values[:, rank], counts[:, rank]) for rank in range(COMMONEST))
        everyone = np.arange(len(counts))
        return _joined([text.take(to_arrow(everyone, counts[:, rank] > 0)) for rank, text in enumerate(texts)], ", ")

    def _evidence(self, rows: slice) -> pa.Array:
        parts = []
        for role in ROLES:
            own = [each for each in self.claims if each.role == role]
            registers = np.concatenate([np.zeros(0, np.int64), *(each.registers for each in own)])
            inside = np.flatnonzero((registers >= rows.start) & (registers < rows.stop))
            if len(inside):
                position = np.full(rows.stop - rows.start, -1)
                position[registers[inside] - rows.start] = inside
                texts = pa.chunked_array([each.evidence for each in own]).take(to_arrow(position, position >= 0))
                parts.append(texts.combine_chunks())
        return _joined(parts or [pa.nulls(rows.stop - rows.start, pa.string())], "; ")


def survey_table(run: RunData, ram: str | None = None) -> pa.Table:
    """One run's registers."""
    return Survey([run], ram).table
