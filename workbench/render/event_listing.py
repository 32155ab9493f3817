"""The events and messages of a listing."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow, to_numpy
from captures.store import GROUP_ROWS
from workbench.core.message_columns import messages_in, messages_of
from workbench.core.run import RunData
from workbench.render.event_lines import event_lines
from workbench.render.json_lines import json_value
from workbench.render.line_fields import line_fields
from workbench.render.messages import describe_message, message_data
from workbench.render.repeats import fold_repeats
from workbench.where import EventFilter, MessageFilter

__all__ = ["EventListing", "MessageListing"]

_FIRST_ROWS = 2048


class EventListing:
    """The events of a run that pass a filter."""

    def __init__(self, run: RunData, where: str | None) -> None:
        self._run = run
        self._filter = None if where is None else EventFilter(where, run)

    def _batches(self, first: int = 0) -> Iterator[pa.RecordBatch]:
        run, rows = self._run, _FIRST_ROWS
        for group in range(run.capture.group_of(first), run.capture.group_count):
            mask = self._filter.group_mask(run, group) if self._filter else None
            if mask is None or mask.any():
                batch = run.capture.read_group(group)
                batch = batch if mask is None else batch.filter(to_arrow(mask))
                batch = batch.slice(np.searchsorted(to_numpy(batch["seq"])[0], first))
                # A short first piece fills the screen at once.
                yield from filter(len, (batch.slice(0, rows), batch.slice(min(rows, len(batch)))))
                rows = GROUP_ROWS

    def text(self, paint: Callable[[str, str], str], fold: bool, first: int) -> Iterator[str]:
        """Their lines in pieces, from the event `first` on."""
        digits = len(str(len(self._run.capture)))
        pieces = (event_lines(self._run, batch, digits, paint) for batch in self._batches(first))
        for lines, folds in fold_repeats(pieces) if fold else ((piece, []) for piece in pieces):
            shown = np.ones(len(lines.seq), np.bool_)
            patterns = np.array(lines.texts, object)[lines.codes]
            for each in folds:
                shown[each.start + 1 : each.stop] = False
                patterns[each.start] = paint(f"%.0s{'':>{digits}}  {each}", "dim") + "\n"
            yield "".join(patterns[shown].tolist()) % tuple(lines.seq[shown].tolist())

    def data(self) -> Iterator[dict[str, Any]]:
        """Each as JSON holds it."""
        run = self._run
        for batch in self._batches():
            codes, targets = run.locate(batch)
            for raw, event, code in zip(
                batch.to_pylist(), run.decode_batch(batch).to_pylist(), codes.tolist(), strict=True
            ):
                fields = []
                if code >= 0 and raw["value"] is not None:
                    fields = targets[code].decode(raw["value"], raw["width"])
                elif raw["kind"] == "queue" and (data := run.capture.data_of(raw)):
                    event["data"] = data.hex()
                if len(held := messages_in(run, raw)) == 1:
                    fields = held[0].values
                named = {placed.name: json_value(value) for placed, value in fields}
                yield {**event, "fields": named or line_fields(raw)}


class MessageListing:
    """The messages of a run that pass a filter."""

    def __init__(self, run: RunData, where: str | None) -> None:
        self._run = run
        chosen = None if where is None else MessageFilter(where, run)
        self._messages: Numbers = np.arange(len(messages_of(run)))
        if chosen:
            self._messages = self._messages[chosen.mask(run)]

    def text(self, paint: Callable[[str, str], str], nonzero: bool, first: int) -> Iterator[str]:
        """Their lines, from the event `first` on."""
        messages, digits = self._run.message_set, len(str(len(self._run.capture)))
        for row in self._messages[messages.seq[self._messages] >= first]:
            line = describe_message(messages, row, nonzero)
            yield paint(f"{line.seq:>{digits}}  {line}", "red" if messages.failed[0][row] else "") + "\n"
        if not first and not len(messages):
            yield (
                paint("# no messages: no queue in the database has any here; `mmio db queue` declares one", "dim")
                + "\n"
            )

    def data(self) -> Iterator[dict[str, Any]]:
        """Each as JSON holds it."""
        return (message_data(self._run.message_set, row) for row in self._messages)
