"""How much of what real runs set the database can name, and how surely."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from captures.arrays import to_numpy
from decoders.mmio.accesses import NAMING_COLUMNS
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

    def shares(self) -> dict[str, float]:
        """Each status's share of the set bits, the unnamed share, and that share if hypotheses don't count as names."""
        total = self.bits.total() or 1
        shares = {name: self.bits[name] / total for name in ("confirmed", "reported", "hypothesis", UNNAMED)}
        return shares | {"unnamed_or_hypothesis": (self.bits[UNNAMED] + self.bits["hypothesis"]) / total}


def coverage(runs: Iterable[RunData]) -> list[Coverage]:
    """One row for each generation's tasks, then one for each generation's accesses."""
    rows: dict[tuple[str, str], Coverage] = {}
    for run in runs:
        generation = run.chip.generation.name if run.chip.generation else run.chip.name
        counted = {"tasks": (len(run.task_set), set_bits_by_status(run)), "accesses": _access_bits(run)}
        for of, (count, bits) in counted.items():
            if count:
                row = rows.setdefault((of, generation), Coverage(generation, of))
                row.files += 1
                row.count += count
                row.bits.update(bits)
    return sorted(rows.values(), key=lambda row: (row.of != "tasks", row.generation))


def _access_bits(run: RunData) -> tuple[int, Counter[str]]:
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
                    bits.update({placed.place.status: named, UNNAMED: -named})
    return count, bits
