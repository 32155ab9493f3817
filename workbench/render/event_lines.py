"""A batch of events as lines. Each distinct line is written once, as a pattern for `%` that takes its `seq`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, distinct_rows, to_arrow, to_numpy
from captures.events import KINDS
from decoders.mmio.accesses import kind_codes
from decoders.mmio.address_map import Target
from workbench.core.run import RunData
from workbench.render.accesses import access_details
from workbench.render.events import access_head, describe_event
from workbench.render.repeats import Lines

__all__ = ["event_lines"]

_KIND_STYLES = {"write": "bold", "irq": "red", "queue": "cyan", "mark": "green", "memory": "dim"}
_SAID_OF_ANY = ("attrs", "flags", "link", "note")
_SAID_OF_INTERRUPTS = ("device", "name", "value")
_IRQ = KINDS.index("irq")


def event_lines(run: RunData, batch: pa.RecordBatch, digits: int, paint: Callable[[str, str], str]) -> Lines:
    """What `describe_event` says of each event, after a `seq` of so many digits."""
    places, targets = run.locate(batch)
    kinds, (widths, _), (values, has_value) = kind_codes(batch), to_numpy(batch["width"]), to_numpy(batch["value"])
    frames = {kind: paint(f"%{digits}d  \0", _KIND_STYLES.get(kind, "")) + "\n" for kind in (*KINDS, "")}
    codes, texts = np.zeros(len(batch), np.int64), list[str]()
    sorts = places.astype(np.int64) << 16 | kinds.astype(np.int64) << 8 | widths
    is_plain = (places >= 0) & has_value & ~_has_remarks(batch)

    rows = np.flatnonzero(is_plain)
    numbers, samples = distinct_rows([sorts[rows], values[rows]])
    samples = rows[samples]
    in_order = np.argsort(sorts[samples], kind="stable")
    codes[rows] = np.argsort(in_order)[numbers]
    samples = samples[in_order]
    starts = np.flatnonzero(np.diff(sorts[samples], prepend=-1))
    distinct, edges = values[samples].tolist(), [*starts.tolist(), len(samples)]
    for sort, start, stop in zip(sorts[samples[starts]].tolist(), edges, edges[1:], strict=False):
        kind = KINDS[sort >> 8 & 0xFF]
        texts += _plain_lines(frames[kind], kind, sort & 0xFF, targets[sort >> 16], distinct[start:stop])

    if len(rows := np.flatnonzero(~is_plain)):
        # A snapshot or a message may rest on other events, so each is described by itself.
        own = np.where((places[rows] >= 0) | (kinds[rows] == _IRQ), -1, rows)
        said = batch.select([*_SAID_OF_ANY, *_SAID_OF_INTERRUPTS]).take(to_arrow(rows))
        numbers, samples = distinct_rows([sorts[rows], own, *map(_numbered, said.columns)])
        samples = rows[samples]
        codes[rows] = len(texts) + numbers
        for event, place in zip(_as_dicts(batch.take(to_arrow(samples))), places[samples].tolist(), strict=True):
            text = describe_event(run, event, targets[place] if place >= 0 else None)
            texts.append(frames.get(text.kind, frames[""]).replace("\0", str(text).replace("%", "%%")))
    return Lines(to_numpy(batch["seq"])[0], codes, texts)


def _plain_lines(frame: str, kind: str, width: int, target: Target, values: list[int]) -> list[str]:
    before, _, after = frame.partition("\0")
    head = before + access_head(kind, width, target).replace("%", "%%")
    if not (details := target.layout and access_details(target, width)):
        return [f"{head}{value:#x}{after}" for value in values]
    said = ("  ".join(details(value)).replace("%", "%%") for value in values)
    return [f"{head}{value:#x}  {text}".rstrip() + after for value, text in zip(values, said, strict=True)]


def _has_remarks(batch: pa.RecordBatch) -> Mask:
    found: Mask = to_numpy(batch["flags"])[0] != 0
    for name in ("attrs", "link", "note"):
        if batch[name].null_count < len(batch):
            found |= to_numpy(batch[name].is_valid())[0]
    return found


def _numbered(column: pa.Array) -> Numbers:
    codes, valid = to_numpy(column.dictionary_encode().indices)
    return np.asarray(codes - ~valid)


def _as_dicts(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    blank = dict.fromkeys(batch.schema.names)
    filled = batch.select([name for name in blank if batch[name].null_count < len(batch)])
    return [blank | event for event in filled.to_pylist()]
