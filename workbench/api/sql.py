"""SQL over runs, as scripts see it."""

from collections.abc import Iterable, Sequence

import pandas as pd

from workbench.api.run import Run
from workbench.api.runs import load_many
from workbench.core.loading import DbArgument, PathArgument
from workbench.tables.frames import to_frame
from workbench.tables.queries import query_reader

__all__ = ["sql"]


def sql(
    query: str,
    paths: PathArgument | Iterable[PathArgument | Run],
    chip: str | Sequence[str | None] | None = None,
    db: DbArgument = None,
    *,
    memory: str | None = None,
) -> pd.DataFrame:
    """Query the tables of some files, runs or a folder. Each table is a view of the same name, and so is `runs`."""
    with query_reader(query, list(load_many(paths, chip, db)), memory) as reader:
        return to_frame(reader)
