"""A diff's rows as DataFrames."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from captures.arrays import Numbers
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.events import EventDiff
from workbench.analysis.diffing.matrix import Matrix

__all__ = ["COLUMNS", "aside_frame", "changes_frame", "matrix_frame", "rows_frame"]

_SHARED = Change._fields[: Change._fields.index("a_text")]
COLUMNS = (*_SHARED, "probable_noise")

_TYPES = {
    **dict.fromkeys(("change", "space", "kind", "device", "block", "status", "rule", "run"), "category"),
    **dict.fromkeys(("addr", "addr_a", "addr_b"), "UInt64"),
    **dict.fromkeys(("seq", "seq_a", "seq_b", "task", "task_a", "task_b", "lsb", "width", "seen"), "Int64"),
    **dict.fromkeys(("layer_a", "layer_b", "dram_bytes_a", "dram_bytes_b"), "Int64"),
    **dict.fromkeys(("name", "bits_a", "bits_b", "op", "out_shape", "differs"), "string"),
    **dict.fromkeys(("written", "probable_noise"), "bool"),
}


def rows_frame(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    """A DataFrame of the first columns of some rows. A column of values keeps Python's objects, and so stays exact."""
    listed = list(rows)
    series = [pd.Series([row[n] for row in listed], dtype=_TYPES.get(name, "object")) for n, name in enumerate(columns)]
    return pd.DataFrame(dict(zip(columns, series, strict=True)))


def _rows(rows: Iterable[Change]) -> pd.DataFrame:
    return rows_frame(((*row[: len(_SHARED)], row.probable_noise) for row in rows), COLUMNS)


def _event_frame(events: EventDiff, chosen: Numbers) -> pd.DataFrame:
    """`EventDiff.step_row` for millions of steps at once."""
    steps = events.steps
    places = events.places
    numbers, codes = np.unique(places.codes[steps.place[chosen]], return_inverse=True)
    samples = np.zeros(len(numbers), np.int64)
    samples[codes] = chosen
    templates = [events.step_row(step) for step in samples.tolist()]
    frame = _rows(templates).take(codes).reset_index(drop=True)
    is_pooled = places.having(lambda place: place.is_pool)[steps.place[chosen]]
    pooled = np.flatnonzero(is_pooled)
    if len(pooled):
        # The name of a register in a pool ends in its offset.
        offsets, stems = (
            places.offsets[steps.place[chosen[pooled]]],
            [row.name.rpartition("0x")[0] for row in templates],
        )
        names = [f"{stems[code]}{at:#x}" for code, at in zip(codes[pooled].tolist(), offsets.tolist(), strict=True)]
        frame.loc[is_pooled, "name"] = names
        frame.loc[is_pooled, "addr"] = offsets
    has_text = events.places.having(lambda place: place.kind == "mark" or place.texts or place.carrier)
    wordy = np.flatnonzero(has_text[steps.place[chosen]])
    frame["probable_noise"] = steps.probable[chosen]
    lacks = {}
    for side, seq, values in (("a", steps.seq_a, steps.value_a), ("b", steps.seq_b, steps.value_b)):
        lacks[side] = seq[chosen] < 0
        frame[f"seq_{side}"] = pd.arrays.IntegerArray(seq[chosen].astype(np.int64), lacks[side])
        column = values[chosen].astype(object)
        column[wordy] = [events.value_of(step, side == "b") for step in chosen[wordy].tolist()]
        column[lacks[side]] = None
        frame[side] = pd.Series(column, dtype=object)
    frame["change"] = pd.Categorical.from_codes(lacks["a"] + 2 * lacks["b"], pd.Index(["changed", "added", "removed"]))
    return frame


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled, ignore_index=True).astype({name: _TYPES[name] for name in filled[0] if name in _TYPES})


def changes_frame(diff: Comparison) -> pd.DataFrame:
    """The rows of `Comparison.rows`, in the same order."""
    events = diff.events
    plain = events.plain_steps(events.changed_steps)
    in_events = _event_frame(events, plain)
    carrying = np.setdiff1d(events.changed_steps, plain, assume_unique=True)
    if carried := [(step, row) for step in carrying.tolist() for row in diff.step_changes(step)]:
        order = np.argsort(np.concatenate([plain, [step for step, _ in carried]]), kind="stable")
        in_events = _joined([in_events, _rows(row for _, row in carried)]).take(order)
    return _joined([_rows(diff.tasks.rows(aside=False)), in_events, _rows(diff.loose_rows)])


def aside_frame(diff: Comparison) -> pd.DataFrame:
    """The rows of `Comparison.aside_rows`, in the same order."""
    rows = [*diff.tasks.rows(aside=True), *diff.events.carried_rows(aside=True)]
    frames = [rows_frame([(row.rule, *row) for row in rows], ("rule", *_SHARED))]
    frames += [_event_frame(diff.events, steps).assign(rule=rule) for rule, steps in diff.events.aside_steps().items()]
    return _joined(frames)[["rule", *_SHARED[1:]]]


def matrix_frame(matrix: Matrix) -> pd.DataFrame:
    """A matrix's rows: name, task, seq, then one column a run, with None for absent."""
    return rows_frame([(*row[:3], *row.values) for row in matrix.rows], ("name", "task", "seq", *matrix.columns))
