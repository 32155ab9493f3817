"""Finding layers, beside `run.tasks()` of the same tasks."""

from __future__ import annotations

import tempfile
from pathlib import Path

import register_db
from benchmarks.harness import MMIO, report, run_command, run_python, scale_argument
from decoders.ane.framing import Task
from decoders.ane.task_builder import make_stream, make_task
from register_db import Database, Value

_CHIP = "h16"
_BLOCKS = 200
_BLOCK_TASKS, _BLOCK_LAYERS = 5, 4
_L2, _SCRATCH = -1, 3

# Imports and loading are outside the clock on both sides. Framing the tasks is inside.
_TIMED = """
import sys, time, pandas, workbench, workbench.tables.selection, workbench.tables.display
start = time.perf_counter()
rows = len(workbench.load(sys.argv[1], chip=sys.argv[2]).{}())
print(time.perf_counter() - start, rows)
"""

_Place = tuple[int, int]


def _task(db: Database, side: int, inputs: int, outputs: int, kernel: int, **places: _Place) -> Task:
    """A convolution, or with a kernel of 0 an addition. Each place is a slot, or L2, and a base."""
    fields: dict[str, Value] = {"common.in_channels": inputs, "common.out_channels": outputs}
    fields |= {f"common.{end}_{axis}": side for end in ("in", "out") for axis in ("width", "height")}
    slots = {"kernel_dma.base": 8}
    for name, (slot, base) in places.items():
        if slot == _L2:
            fields |= {f"l2.{name}_type": "resident", f"l2.{name}_base": base}
            fields |= {f"l2.{name}_channel_stride": 64, f"l2.{name}_row_stride": 0x4000}
        else:
            dma = "tile_dst" if name == "result" else "tile_src"
            fields |= {f"l2.{name}_type": "dma", f"{dma}.enable": True, f"{dma}.base": base}
            fields |= {f"{dma}.row_stride": 64, f"{dma}.plane_stride": 64 * side}
            slots[f"{dma}.base"] = slot
    if not kernel:
        return make_task(db, _CHIP, fields | {"common.task_type": "binary", "pe.op": "add"}, slots=slots)
    fields |= {"common.task_type": "ne", "ne.op_mode": "conv", "ne.kernel_mode": "weights", "kernel_dma.base": 0}
    fields |= {"common.kernel_width": kernel, "common.kernel_height": kernel, "kernel_dma.enable": True}
    fields |= {f"common.{name}": 1 for name in ("stride_x", "stride_y", "upsample_x", "upsample_y")}
    fields |= {"common.pad_left": kernel // 2, "common.pad_top": kernel // 2}
    for core in range(16):
        share = {"enable": 1, "offset": 0x4000 * core, "size": 0x4000}
        fields |= {f"kernel_dma.coeff_{name}[{core}]": value for name, value in share.items()}
    return make_task(db, _CHIP, fields, slots=slots)


def _block(db: Database, number: int) -> list[Task]:
    """A residual block whose middle layer is in two slices. Each number gives other shapes."""
    side, wide, narrow = 14, 256, 40 + number
    trunk, spilt, inner, last = (_L2, 0), (_SCRATCH, 0x1000 * number), 0x40000, (_L2, 0x80000)
    return [
        _task(db, side, wide, narrow, 1, src=trunk, result=spilt),
        _task(db, side, narrow, 32, 3, src=spilt, result=(_L2, inner + 64 * (narrow - 32))),
        _task(db, side, narrow, narrow - 32, 3, src=spilt, result=(_L2, inner)),
        _task(db, side, narrow, wide, 1, src=(_L2, inner), result=last),
        _task(db, side, wide, wide, 0, src=last, src2=trunk, result=trunk),
    ]


def _timed(table: str, path: Path) -> tuple[float, int, float]:
    runs = [run_python(_TIMED.format(table), path, _CHIP) for _ in range(3)]
    seconds, rows = min((float(run.output.split()[0]), int(run.output.split()[1])) for run in runs)
    return seconds, rows, runs[0].peak_mb


def main() -> None:
    """Time one stream of 10,000 tasks, and one of 100,000."""
    blocks = max(1, round(2_000 * scale_argument(__doc__)))
    db = register_db.load()
    distinct = [_block(db, number) for number in range(min(blocks, _BLOCKS))]
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.bin"), Path(folder, "large.bin")
        for path, count in ((small, blocks), (large, 10 * blocks)):
            tasks = [task for number in range(count) for task in distinct[number % len(distinct)]]
            path.write_bytes(make_stream(db, _CHIP, tasks).data)
        (baseline, count, _), (seconds, layers, _) = _timed("tasks", small), _timed("layers", small)
        longer, more, peak = _timed("layers", large)
        assert (count, layers, more) == (_BLOCK_TASKS * blocks, _BLOCK_LAYERS * blocks, 10 * _BLOCK_LAYERS * blocks)
        ratio, growth = seconds / baseline, longer / seconds
        report(f"run.tasks() of {count:,} tasks", f"{baseline:.2f} s")
        report(f"run.layers() of {count:,} tasks", f"{seconds:.2f} s, {ratio:.1f} times", "3 times", ratio <= 3)
        figure = f"{longer:.2f} s, {growth:.1f} times, {peak:.0f} MB"
        report(f"run.layers() of {10 * count:,} tasks", figure, "12 times", growth <= 12)
        whole = run_command([MMIO, "layers", small, "--chip", _CHIP], 3)
        report(f"mmio layers of {count:,} tasks", f"{whole.seconds:.2f} s, {whole.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
