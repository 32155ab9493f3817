"""Comparing runs, as scripts see it."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import register_db
from captures.errors import InputError
from captures.progress import Progress
from workbench.analysis.diffing.ane.generations import Moved, Unmatched
from workbench.analysis.diffing.ane.plans import LayerRow
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import Options
from workbench.api.run import Run
from workbench.core.loading import DbArgument, PathArgument, each_chip, open_run, warn_of_notices

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

__all__ = ["Diff", "diff", "matrix"]


class Diff(Comparison):
    """What differs between runs `a` and `b`. Its length is the number of changes, so it is false if there are none."""

    a: Run
    b: Run

    def __repr__(self) -> str:
        return f"<Diff of {self.a.name!r} and {self.b.name!r}: {len(self):,} changes>"

    def _repr_html_(self) -> str:
        from workbench.render.diff.html import html_fragment

        return html_fragment(self)

    def changes(self) -> pd.DataFrame:
        """One row a changed, added or removed access or field. `a` and `b` hold natural values, and None for absent."""
        from workbench.tables.diff_tables import changes_frame

        return changes_frame(self)

    def layers(self) -> pd.DataFrame:
        """The two networks' layers side by side, with their tasks, bytes moved, and the ways in which they differ."""
        from workbench.tables.diff_tables import rows_frame

        return rows_frame(self.tasks.plans.rows(), LayerRow._fields)

    def layout(self) -> pd.DataFrame:
        """Across chips: the fields that moved, appeared or went."""
        from workbench.tables.diff_tables import rows_frame

        return rows_frame(self.moved, Moved._fields)

    def unmatched(self) -> pd.DataFrame:
        """Across generations: the set bits that have no name, and so can't be compared."""
        from workbench.tables.diff_tables import rows_frame

        return rows_frame(self.unmatched_bits, Unmatched._fields)

    def set_aside(self) -> pd.DataFrame:
        """What the noise rules set aside, with the rule."""
        from workbench.tables.diff_tables import aside_frame

        return aside_frame(self)

    def arrow(self, table: str = "changes") -> pa.RecordBatchReader:
        """`changes`, `layers`, `layout`, `unmatched` or `set_aside` in Arrow batches. There `a` and `b` are text."""
        import pyarrow as pa

        makers = {
            "changes": self.changes,
            "layers": self.layers,
            "layout": self.layout,
            "unmatched": self.unmatched,
            "set_aside": self.set_aside,
        }
        if table not in makers:
            raise InputError(f"a diff has no table {table!r}; it has {', '.join(makers)}")
        frame = makers[table]()
        frame = frame.astype({side: "string" for side in ("a", "b") if side in frame})  # a column has one type
        return pa.Table.from_pandas(frame, preserve_index=False).to_reader(65_536)


def _as_runs(
    inputs: Sequence[PathArgument | Run], chip: str | Sequence[str | None] | None, db: DbArgument
) -> list[Run]:
    """Load the paths among `inputs`, and name all by one database: `db`, or else that of the first loaded run."""
    loaded = next((given.db for given in inputs if isinstance(given, Run)), None)
    database = register_db.load(loaded if db is None else db)
    runs = []
    for given, its_chip in zip(inputs, each_chip(chip, len(inputs)), strict=True):
        if isinstance(given, Run):
            runs.append(given if given.db is database else given.with_db(database))
            continue
        runs.append(Run.of(open_run(given, its_chip, database)))
        warn_of_notices(runs[-1:], stacklevel=4)
    return runs


def diff(
    a: PathArgument | Run,
    b: PathArgument | Run,
    baseline: PathArgument | Run | None = None,
    db: DbArgument = None,
    *,
    chip: str | Sequence[str | None] | None = None,
    off: Collection[str] = (),
    strict: bool = False,
    devices: Collection[str] = (),
    blocks: Collection[str] = (),
    kinds: Collection[str] = (),
    between: tuple[str | None, str | None] | None = None,
    progress: Progress | None = None,
    where: str | None = None,
    same_devices: Mapping[str, str] | Collection[str] | None = None,
) -> Diff:
    """Compare two runs. `baseline` is a repeat of `a`, and teaches the diff what varies by itself.

    `off` names noise rules to turn off, and `strict` turns off all. `between` is the text of two marks.
    `where` filters both runs first. `same_devices` maps a device's name in `a` to its name in `b`.
    """

    options = Options.of(off, strict, devices, blocks, kinds, between, progress, where, same_devices)
    first, second = _as_runs([a, b], chip, db)
    if baseline is None:
        return Diff(first, second, None, options)
    repeat_chip = first.chip.generation.name if first.is_program and first.chip.generation else None
    return Diff(first, second, _as_runs([baseline], repeat_chip, first.db)[0], options)


def matrix(
    runs: Sequence[PathArgument | Run],
    db: DbArgument = None,
    *,
    chip: str | Sequence[str | None] | None = None,
    off: Collection[str] = (),
    strict: bool = False,
    devices: Collection[str] = (),
    blocks: Collection[str] = (),
    kinds: Collection[str] = (),
    between: tuple[str | None, str | None] | None = None,
    progress: Progress | None = None,
    where: str | None = None,
    same_devices: Mapping[str, str] | Collection[str] | None = None,
) -> pd.DataFrame:
    """The fields and accesses that vary over several runs, with one column a run."""

    from workbench.tables.diff_tables import matrix_frame

    options = Options.of(off, strict, devices, blocks, kinds, between, progress, where, same_devices)
    return matrix_frame(Matrix(_as_runs(runs, chip, db), options))


# `import workbench.diff.result as r`, a released path, looks for `result` on this function.
vars(diff)["result"] = sys.modules[__name__]
