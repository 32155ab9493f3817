"""A capture that pandas, pyarrow or DuckDB has saved again, perhaps with rows, columns and metadata gone."""

import json
import os
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from captures.arrays import Mask, Numbers, to_arrow, to_numpy, to_text
from captures.errors import InputError
from captures.events import KINDS, CaptureInfo, attrs_of
from captures.footer import BLANK_STAMP, is_stamped
from captures.schema import SCHEMA, TEXT, batch_from_columns
from captures.store import GROUP_ROWS, METADATA_KEY, Capture

__all__ = ["is_resaved", "open_resaved"]

# The keys of `attrs` that hold another event's `seq`.
_REFERENCES = ("program", "interrupt")
_EXACT_IN_A_FLOAT = 2**53


def is_resaved(path: str | os.PathLike[str]) -> bool:
    """Whether another program wrote this Parquet file."""
    with open(path, "rb") as file:
        if is_stamped(file):
            return False
    try:  # The first captures had no stamp at all.
        return any(key in Capture(path).metadata.metadata for key in BLANK_STAMP)
    except InputError:
        return True


def open_resaved(path: str | os.PathLike[str]) -> Capture:
    """The file's rows as a capture in memory, with a notice of what was lost."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as stream:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            stored = (file.metadata.metadata or {}).get(METADATA_KEY)
            info = CaptureInfo("parquet") if stored is None else CaptureInfo.from_json(stored, name)
            info.details.pop("journal", None)
            return Capture.in_memory(_events(file, info, stored is not None), info, name)
    except InputError as error:
        raise InputError(error.cause, name, error.place) from None
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"not a whole Parquet file ({error})", name) from None


def _events(file: pq.ParquetFile, info: CaptureInfo, has_metadata: bool) -> Iterator[pa.RecordBatch]:
    found = file.schema_arrow.names
    names = [name for name in SCHEMA.names if found.count(name) == 1]
    if not ({"kind", "value"} <= set(names) and {"addr", "offset", "name"} & set(names)):
        raise InputError("a Parquet file, but not a capture: it needs the columns kind, value, and addr or offset")
    losses = [] if has_metadata else ["its chip (give --chip), source, labels and notices are lost"]
    if missing := [name for name in SCHEMA.names if name not in names]:
        losses.append(f"it has no {', '.join(missing)}")
    if others := [name for name in found if name not in names and not name.startswith("__index")]:
        losses.append(f"{', '.join(others[:5])}{' and more' * (len(others) > 5)} can't be in a capture")
    seqs = np.zeros(0, np.int64)
    if "seq" in names:
        seqs = to_numpy(_converted(file.read(["seq"])["seq"].combine_chunks(), "seq"))[0]
    batches = file.iter_batches(GROUP_ROWS, columns=names)
    if (np.diff(seqs) <= 0).any():
        order = np.argsort(seqs, kind="stable")
        if np.diff(seqs := seqs[order]).all():
            batches = file.read(names).take(to_arrow(order)).to_batches(GROUP_ROWS)
            losses.append("its rows are put back in the order of seq")
        else:
            seqs = seqs[:0]
            losses.append("seq has repeats, so its rows are numbered as they come")
    if len(seqs) and (gone := int(seqs[-1]) + 1 - len(seqs)) > 0:
        losses.append(f"at least {gone:,} of its events were taken out, and the rest are numbered anew")
    else:
        losses.append("events may have been taken out")
    broken: Counter[str] = Counter()
    for batch in batches:
        yield _renumbered({name: _converted(batch[name], name) for name in names}, seqs, broken)
    if broken["link"] + broken["attrs"]:
        losses.append(f"{broken['link'] + broken['attrs']:,} of its links led to events that are gone")
    if broken["same_as"]:
        losses.append(f"{broken['same_as']:,} of its events lost their bytes, which another event held")
    info.notices.append(f"saved again by another program: {'; '.join(losses)}")


def _converted(column: pa.Array, name: str) -> pa.Array:
    """A column in the type that a capture has for it."""
    kind = SCHEMA.field(name).type
    if column.null_count == len(column):
        column = pa.nulls(len(column), pa.string() if kind == TEXT else kind)
    try:
        if pa.types.is_floating(column.type) and pa.types.is_integer(kind):
            values, valid = to_numpy(column)
            valid = valid & ~np.isnan(values)
            exact = _EXACT_IN_A_FLOAT if column.type == pa.float64() else 2**24
            if name != "time_ns" and (np.abs(values[valid]) >= exact).any():
                raise ValueError("it has been through floating point, which loses digits; keep it as UInt64")
            column = to_arrow(values, valid)
        column = column.cast(pa.string()).dictionary_encode() if kind == TEXT else column.cast(kind)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(str(error), place=f"column {name}") from None
    if name == "kind" and (column.null_count or not set(column.dictionary.to_pylist()) <= set(KINDS)):
        raise InputError(f"a Parquet file, but not a capture: an event's kind is one of {', '.join(KINDS)}")
    return column


def _positions(seqs: Numbers, wanted: Numbers) -> tuple[Numbers, Mask]:
    """The new numbers of some events, and which of them are still there."""
    at = np.searchsorted(seqs, wanted).astype(np.int64)
    return at, seqs.take(at, mode="clip") == wanted if len(seqs) else np.zeros(len(wanted), bool)


def _renumbered(columns: dict[str, pa.Array], seqs: Numbers, broken: Counter[str]) -> pa.RecordBatch:
    for name in columns.keys() & {"link", "same_as"}:
        targets, valid = to_numpy(columns[name])
        at, is_there = _positions(seqs, targets)
        broken[name] += int(np.count_nonzero(valid & ~is_there))
        columns[name] = to_arrow(at, valid & is_there)
    if "attrs" in columns and pc.any(pc.match_substring_regex(columns["attrs"], "|".join(_REFERENCES))).as_py():
        texts = columns["attrs"].to_pylist()
        for row, text in enumerate(texts):
            attrs = attrs_of({"attrs": text})
            for key in [key for key in _REFERENCES if isinstance(attrs.get(key), int)]:
                at, is_there = _positions(seqs, np.array([attrs.pop(key)]))
                broken["attrs"] += not is_there[0]
                attrs |= {key: int(at[0])} if is_there[0] else {}
                texts[row] = json.dumps(attrs)
        columns["attrs"] = to_text(texts)
    return batch_from_columns(columns)
