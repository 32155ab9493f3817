"""How much of what real runs set the database can name, and how surely."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from captures.arrays import Numbers, to_numpy
from decoders.mmio.accesses import NAMING_COLUMNS
from register_db import Placed
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.unknowns.unnamed_bits import UNNAMED, set_bits_by_status
from workbench.core.run import RunData

__all__ = ["Coverage", "coverage"]


@dataclass
class Coverage:
    """The set bits of one generation's `tasks` or `accesses`, counted by the status of the field that holds them."""

    generation: str
    of: str
    files: int = 0
    count: int = 0
    bits: Counter[str] = field(default_factory=Counter)
    constant_hypothesis_bits: int = 0
    """Those of the hypotheses' bits whose field has one value in all the files, and so could mean anything."""

    def shares(self) -> dict[str, float]:
        """Each status's share of the set bits, the unnamed share, and that share if hypotheses don't count as names."""
        total = self.bits.total() or 1
        shares = {name: self.bits[name] / total for name in ("confirmed", "reported", "hypothesis", UNNAMED)}
        shares["unnamed_or_hypothesis"] = (self.bits[UNNAMED] + self.bits["hypothesis"]) / total
        return shares | {"constant_hypothesis": self.constant_hypothesis_bits / total}


class _Hypotheses:
    """The set bits of each field that is a hypothesis, and enough of its values to tell whether it varies."""

    def __init__(self) -> None:
        self._bits = Counter[str]()
        self._values: dict[str, set[int]] = defaultdict(set)

    def see(self, placed: Placed, raw: Numbers) -> None:
        if placed.place.status == "hypothesis" and len(raw):
            self._bits[placed.field.name] += int(np.bitwise_count(raw).sum())
            self._values[placed.field.name] |= {int(raw.min()), int(raw.max())}

    def constant_bits(self) -> int:
        return sum(bits for name, bits in self._bits.items() if len(self._values[name]) == 1)


def coverage(runs: Iterable[RunData]) -> list[Coverage]:
    """One row for each generation's tasks, then one for each generation's accesses."""
    rows: dict[tuple[str, str], Coverage] = {}
    guesses: dict[tuple[str, str], _Hypotheses] = defaultdict(_Hypotheses)
    for run in runs:
        generation = run.chip.generation.name if run.chip.generation else run.chip.name
        counted = {
            "tasks": _task_bits(run, guesses["tasks", generation]),
            "accesses": _access_bits(run, guesses["accesses", generation]),
        }
        for of, (count, bits) in counted.items():
            if count:
                row = rows.setdefault((of, generation), Coverage(generation, of))
                row.files += 1
                row.count += count
                row.bits.update(bits)
    for key, row in rows.items():
        row.constant_hypothesis_bits = guesses[key].constant_bits()
    return sorted(rows.values(), key=lambda row: (row.of != "tasks", row.generation))


def _task_bits(run: RunData, guesses: _Hypotheses) -> tuple[int, Counter[str]]:
    for space in DESCRIPTOR_SPACES:
        layout = run.db.layout(space, run.chip)
        for addr in run.task_set.addresses(space):
            words, present = run.task_set.column(space, addr)
            for placed in layout.fields_at(addr):
                guesses.see(placed, (words[present] & np.uint32(placed.place.mask)) >> placed.place.lsb)
    return len(run.task_set), set_bits_by_status(run)


def _access_bits(run: RunData, guesses: _Hypotheses) -> tuple[int, Counter[str]]:
    count, bits = 0, Counter[str]()
    for batch in () if run.is_program else run.capture.batches([*NAMING_COLUMNS, "width", "value"]):
        values = to_numpy(batch["value"])[0]
        for target, width, rows in run.locate(batch).by_target(to_numpy(batch["width"])[0]):
            count += len(rows)
            seen = values[rows].astype(np.uint64)
            bits[UNNAMED] += int(np.bitwise_count(seen).sum())
            if target.layout is None or target.offset is None:
                continue
            for step in range(-7, width or 4):
                for placed in target.layout.fields_at(target.offset + step):
                    mask = placed.place.mask << 8 * (step + 7) >> 56 & (1 << 8 * min(width or 4, 8)) - 1
                    named = int(np.bitwise_count(seen & np.uint64(mask)).sum())
                    if mask:
                        guesses.see(placed, (seen & np.uint64(mask)) // np.uint64(mask & -mask))
                    bits.update({placed.place.status: named, UNNAMED: -named})
    return count, bits
