"""Inference against the time to load its programs, and the memory that ranking unknown bits takes."""

from __future__ import annotations

import csv
import random
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import register_db
from benchmarks.harness import MMIO, best_of, report, run_command, scale_argument
from captures.arrays import coded_text
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, write_capture
from decoders.ane.task_builder import make_stream, make_task
from workbench.api.inference import infer
from workbench.api.run import load

PROGRAMS = 1_000
EVENTS = 10_000_000

_CHIP = "h16"
_BLOCKS = (0x0, 0x4100, 0x4500, 0x4900, 0x4D00, 0x5100)
_PLANTED = 0x5500
_MODES = {"add": 5, "mul": 0, "max": 3, "min": 6}


def _sample(rng: random.Random) -> tuple[dict[str, object], dict[str, int]]:
    """Ten labels, and the word that each of them, or a product, leaves."""
    width, count, stride, rows, cols = (rng.randrange(1, 2000) for _ in range(5))
    tile, mode, gain, offset = rng.randrange(8), rng.choice(list(_MODES)), rng.uniform(0, 4), rng.uniform(-9, 9)
    labels = {"width": width, "count": count, "stride": 64 * stride, "tile": 1 << tile, "gain": gain}
    labels |= {"offset": offset, "rows": rows, "cols": cols, "unused": rng.randrange(100)}
    words = {"width": width << 3, "count": count - 1, "stride": stride << 9, "tile": tile << 20}
    words |= {"rows*cols": rows * cols, "mode": _MODES[mode] << 7}
    words["gain"] = int.from_bytes(struct.pack("<e", gain), "little")
    words["offset"] = int.from_bytes(struct.pack("<f", offset), "little")
    return {**labels, "mode": mode}, words


def _inference(folder: Path, count: int) -> None:
    db, rng, rows = register_db.load(), random.Random(0), []
    for number in range(count):
        labels, planted = _sample(rng)
        # As many registers as a compiled task writes, and every bit of them varies.
        words = {block + 4 * at: rng.getrandbits(32) for block in _BLOCKS for at in range(16)}
        words |= {_PLANTED + 4 * at: word for at, word in enumerate(planted.values())}
        (folder / f"{number}.bin").write_bytes(make_stream(db, _CHIP, [make_task(db, _CHIP, {}, words)]).data)
        rows.append({"file": f"{number}.bin", "chip": _CHIP, **labels})
    with open(folder / "labels.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    found = infer(folder / "labels.csv")
    expected = sorted((label, _PLANTED + 4 * at) for at, label in enumerate(planted))
    is_right = sorted(zip(found.label, found.addr, strict=True)) == expected
    loading = best_of(3, lambda: [load(folder / f"{number}.bin", _CHIP, db) for number in range(count)])
    inferring = best_of(3, lambda: infer(folder / "labels.csv", db))
    report(f"load {count:,} programs", f"{loading:.2f} s")
    ratio = inferring / loading
    report("infer 10 labels, loading included", f"{inferring:.2f} s, {ratio:.1f} x loading", "under 10 x", ratio < 10)
    report("planted fields found, and nothing else", str(is_right), "True", is_right)


def _accesses(count: int) -> Iterator[pa.RecordBatch]:
    """Random values on 64 of the engine's registers, half of them the task manager's."""
    rng = np.random.default_rng(0)
    addresses = np.array([0x26A000000 + base + 4 * at for base in (0x1C24000, 0x1000) for at in range(32)], np.uint64)
    for start in range(0, count, GROUP_ROWS):
        size = min(GROUP_ROWS, count - start)
        yield batch_from_columns(
            {
                "kind": coded_text(rng.integers(0, 2, size), ["read", "write"]),
                "addr": rng.choice(addresses, size),
                "width": np.full(size, 4, np.uint8),
                "value": rng.integers(0, 1 << 32, size, np.uint64),
            }
        )


def _ranking(folder: Path, count: int) -> None:
    peaks = []
    for events in (count // 10, count):
        write_capture(folder / f"{events}.parquet", _accesses(events), CaptureInfo(chip="t8103"))
        measured = run_command([MMIO, "unknowns", folder / f"{events}.parquet"])
        report(f"mmio unknowns, {events:,} accesses", f"{measured.seconds:.1f} s, {measured.peak_mb:.0f} MB")
        peaks.append(measured.peak_mb)
    growth = peaks[1] / peaks[0]
    report("peak memory with ten times the accesses", f"{growth:.2f} x", "under 1.5 x", growth < 1.5)


def main() -> None:
    """Run the benchmarks."""
    scale = scale_argument(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        _inference(Path(folder), max(24, round(PROGRAMS * scale)))
        _ranking(Path(folder), max(1000, round(EVENTS * scale)))


if __name__ == "__main__":
    main()
