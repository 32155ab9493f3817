"""Ranking unnamed bits and finding what they encode, as scripts see it."""

import warnings
from collections.abc import Iterable, Sequence

import pandas as pd

from workbench.analysis.inference import MAX_CHANCE
from workbench.analysis.inference.inference import run_inference
from workbench.analysis.unknowns.ranking import rank_bits
from workbench.api.run import Run
from workbench.api.runs import load_many
from workbench.core.loading import DbArgument, Notice, PathArgument
from workbench.tables.frames import to_frame

__all__ = ["infer", "rank_unknowns"]


def rank_unknowns(
    files: PathArgument | Iterable[PathArgument | Run],
    chip: str | None = None,
    db: DbArgument = None,
    *,
    spaces: Sequence[str] = (),
    where: str | None = None,
) -> pd.DataFrame:
    """The unnamed bits of any number of files, folders or runs, the most telling first."""
    runs = list(load_many(files, chip, db))
    ranking = rank_bits(runs, [spaces] if isinstance(spaces, str) else spaces, where=where)
    for notice in ranking.notices:
        warnings.warn(notice, Notice, stacklevel=2)
    return to_frame(ranking.table())


def infer(
    labels_csv: PathArgument,
    db: DbArgument = None,
    *,
    chip: str | None = None,
    labels: Sequence[str] = (),
    from_chip: str | None = None,
    max_chance: float = MAX_CHANCE,
) -> pd.DataFrame:
    """The bits that encode each label of a table with a `file` column, best first.

    `chip` is for rows that give none, and `labels` picks columns. With `from_chip`, the labels are the fields known on
    that generation, and are sought in the same models on the others. `attrs["unfound"]` says why a label has no row.
    """

    result = run_inference(labels_csv, db, chip=chip, labels=labels, from_chip=from_chip, max_chance=max_chance)
    for notice in result.notices:
        warnings.warn(notice, Notice, stacklevel=2)
    frame = to_frame(result.table())
    frame.attrs["unfound"] = [miss._asdict() for miss in result.unfound]
    return frame
