"""Several runs as one set of tables."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import register_db
from captures.errors import InputError
from workbench.api.run import Run
from workbench.api.tables import Tables
from workbench.core.loading import DbArgument, PathArgument, files_in, load_each, warn_of_notices
from workbench.core.text import count_of
from workbench.tables.labels import runs_table

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Runs",
    "load_many",
]


class Runs(Tables):
    """Runs whose tables come as one, with a `run` column and a column for each label."""

    _is_labelled = True

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = list(runs)
        if not self._runs:
            raise InputError("no files were given")

    def _members(self) -> Sequence[Run]:
        return self._runs

    def __len__(self) -> int:
        return len(self._runs)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def __getitem__(self, position: int) -> Run:
        return self._runs[position]

    def __repr__(self) -> str:
        return f"<Runs: {count_of(len(self), 'run')}>"

    def _repr_html_(self) -> str:
        from workbench.tables.display import table_html

        return table_html(self.runs())

    def runs(self) -> pd.DataFrame:
        """One row a run: its labels, chip, source, clock and number of events."""
        from workbench.tables.frames import to_frame

        return to_frame(runs_table(self._runs))


def load_many(
    paths: PathArgument | Iterable[PathArgument | Run],
    chip: str | Sequence[str | None] | None = None,
    db: DbArgument = None,
    *,
    partial: bool = False,
) -> Runs:
    """Load files, or the captures and programs of a folder. `chip` is one for all files, or one for each.

    Runs that are loaded already keep their chip, and their database unless `db` is given.
    """
    given = [paths] if isinstance(paths, str | os.PathLike | Run) else list(paths)
    items = [each for item in given for each in ([item] if isinstance(item, Run) else files_in([item]))]
    if db is not None:
        db = register_db.load(db)
        items = [item.with_db(db) if isinstance(item, Run) and item.db is not db else item for item in items]
    opened = load_each([item for item in items if not isinstance(item, Run)], chip, db, partial=partial)
    warn_of_notices(opened, stacklevel=3)
    remaining = map(Run.of, opened)
    return Runs(item if isinstance(item, Run) else next(remaining) for item in items)
