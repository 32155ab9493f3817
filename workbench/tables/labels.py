"""The columns that are the same in every row of a run."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from captures.arrays import coded_text, to_arrow
from workbench.core.run import RunData

__all__ = ["PROVENANCE", "run_columns", "runs_table"]

PROVENANCE = ("chip", "simulated", "database_revision")
"""Columns that any table has for the asking."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _text(values: Sequence[str | None]) -> pa.Array:
    return coded_text(np.arange(len(values)), values)


def _label(values: Sequence[str | None]) -> pa.Array:
    if not all(value is None or _INTEGER.fullmatch(value) for value in values):
        return _text(values)
    return to_arrow(np.array([int(v or 0) for v in values], np.int64), np.array([v is not None for v in values]))


def run_columns(runs: Sequence[RunData], taken: Collection[str] = ()) -> dict[str, pa.Array]:
    """`run`, each label and `PROVENANCE`, with one value a run. A label whose name is taken becomes `label.NAME`."""
    columns = {"run": _text([run.name for run in runs])}
    # SQL and Spark don't tell letter cases apart.
    used = {name.lower() for name in (*taken, *PROVENANCE, "run")}
    for key in dict.fromkeys(key for run in runs for key in run.info.labels):
        name = key.encode(errors="backslashreplace").decode()
        while not name or name.lower() in used:
            name = f"label.{name}"
        used.add(name.lower())
        columns[name] = _label([str(run.info.labels[key]) if key in run.info.labels else None for run in runs])
    return columns | {
        "chip": _text([run.chip.name if run.chip else None for run in runs]),
        "simulated": to_arrow(np.array([run.info.simulated for run in runs], np.bool_)),
        "database_revision": _text([run.db.revision for run in runs]),
    }


def runs_table(runs: Sequence[RunData]) -> pa.Table:
    """One row a run."""
    each = np.arange(len(runs))
    facts = {
        "generation": coded_text(each, [run.chip.generation.name if run.chip.generation else None for run in runs]),
        "source": coded_text(each, [run.info.source for run in runs]),
        "clock": coded_text(each, [run.info.clock for run in runs]),
        "recovered": to_arrow(np.array([run.info.recovered for run in runs], np.bool_)),
        "events": to_arrow(np.array([len(run.capture) for run in runs], np.int64)),
    }
    return pa.table(run_columns(runs, facts) | facts)
