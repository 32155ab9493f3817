"""What differs between two chips' layouts, and what can't be compared for that."""

from collections.abc import Iterator

from decoders.words import unknown_name
from workbench.analysis.diffing.comparison import Comparison
from workbench.core.text import listed
from workbench.render.diff.sections import ReportRow, Section

__all__ = ["layout_sections"]

_UNMATCHED_LISTED = 12


def layout_sections(diff: Comparison, everything: bool) -> Iterator[Section]:
    """Across chips: the layout and the bits that can't be matched."""
    if moved := diff.moved:
        written = [row for row in moved if row.written]
        counts = ", ".join(f"{sum(row.change == c for row in written)} {c}" for c in ("moved", "appeared", "went"))
        lines = [f"Of the fields that either run has a value for, {counts}. These are no changes of value."]
        rows = [
            ReportRow(
                "",
                [
                    row.change,
                    row.name,
                    *("" if addr is None else f"{addr:#x}[{bits}]" for addr, bits in (row[3:5], row[5:7])),
                ],
            )
            for row in (moved if everything else [])
        ]
        yield Section("Layout", lines, ("", "field", "A", "B"), rows, [] if everything else ["--all lists them."])
    if unmatched := diff.unmatched_bits:
        title = "Unknown bits that can't be matched"
        if everything or len(unmatched) <= _UNMATCHED_LISTED:
            rows = [ReportRow("", [row.run.upper(), unknown_name(*row[1:5]), f"{row.seen:,}"]) for row in unmatched]
            yield Section(title, (), ("run", "bits", "seen"), rows)
        else:
            names = {side: [unknown_name(*row[1:5]) for row in unmatched if row.run == side] for side in "ab"}
            lines = [f"{side.upper()} sets {len(each)}: {listed(each)}" for side, each in names.items() if each]
            yield Section(title, lines, after=["--all lists them."])
