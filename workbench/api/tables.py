"""The table methods that one run and several runs share."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from captures.progress import Progress
    from register_db import Edit
    from workbench.core.loading import DbArgument
    from workbench.core.run import RunData
    from workbench.tables.selection import Columns, Selection

__all__ = ["Tables"]


class Tables:
    """Each table takes `columns`, a list of names or patterns, and `where`, a filter such as `kind == write`."""

    _is_labelled = False

    def _members(self) -> Sequence[RunData]:
        raise NotImplementedError

    def _select(self, table: str, columns: Columns, where: str | None, **options: object) -> Selection:
        from workbench.tables.selection import Selection

        return Selection(self._members(), table, columns, where, self._is_labelled, **options)

    def events(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row an event. A device's fields and registers can be asked for as columns."""
        return self._select("events", columns, where).frame()

    def tasks(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a task descriptor and one column a field. Absent is `<NA>`."""
        return self._select("tasks", columns, where).frame()

    def messages(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a message of the queues that the database declares, and one column a field that any of them has."""
        return self._select("messages", columns, where).frame()

    def writes(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a register write inside a descriptor."""
        return self._select("writes", columns, where).frame()

    def unknowns(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """The runs of bits that are set somewhere and have no name."""
        return self._select("unknowns", columns, where).frame()

    def dataflow(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a task: its multiply-accumulates, and the bytes that it moves."""
        return self._select("dataflow", columns, where).frame()

    def layers(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a layer of the model, each after those that it reads, with its tasks, shapes and MACs."""
        return self._select("layers", columns, where).frame()

    def layer_dataflow(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a layer, with the sums of its tasks' dataflow. A sum with an unknown part is `<NA>`."""
        return self._select("layer_dataflow", columns, where).frame()

    def jobs(self, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a submission: its queue, tasks, doorbell, completion and latency."""
        return self._select("jobs", columns, where).frame()

    def survey(self, ram: str | None = None, columns: Columns = None, where: str | None = None) -> pd.DataFrame:
        """One row a register, with its counts, values and likely roles. `ram` is like `0x40000000+0x10000000`."""
        return self._select("survey", columns, where, ram=ram).frame()

    def promote_surveyed(self, place: str | int, name: str, db: DbArgument = None, **options: Any) -> Edit:
        """Keep what the survey says of a place, such as `ahci+0x138`, as a hypothesis. See `mmio survey --promote`.

        `ram` is the survey's. Other options, such as `author` or `description`, go to the `Editor`.
        """
        from workbench.analysis.survey.suggestions import find_register, promote_register
        from workbench.analysis.survey.survey import Survey

        survey = Survey(self._members(), options.pop("ram", None))
        return promote_register(survey, find_register(survey, place), name, db, **options)

    def arrow(self, table: str = "events", columns: Columns = None, where: str | None = None) -> pa.RecordBatchReader:
        """Any of the tables as a stream of Arrow batches."""
        return self._select(table, columns, where).reader()

    def batches(
        self, table: str = "events", columns: Columns = None, where: str | None = None
    ) -> Iterator[pd.DataFrame]:
        """Any of the tables as a series of DataFrames, for runs that don't fit in memory."""
        from workbench.tables.frames import to_frame

        return map(to_frame, self._select(table, columns, where).batches())

    def export(
        self,
        path: str | os.PathLike[str],
        table: str | None = None,
        columns: Columns = None,
        where: str | None = None,
        *,
        format: str | None = None,
        span: str | None = None,
        hexadecimal: bool = False,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> int:
        """Write a table, timeline, replay script or graph of layers, as `mmio export` does. Returns how many rows."""
        from workbench.export.request import ExportRequest, export_to_file

        request = ExportRequest(self._members(), self._is_labelled, table, columns, where, span, hexadecimal, progress)
        return export_to_file(request, path, format, overwrite)
