"""Faults in a program that would hang a device or corrupt its memory, and an account of what can't be checked."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask
from captures.errors import InputError
from decoders.ane.anec import SCRATCH_SLOT
from decoders.ane.container import Buffer
from decoders.ane.operands import TensorColumns
from decoders.ane.operands.tensors import BUFFER
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.ane.written import Written, declared_footprint, footprints
from workbench.core.run import RunData

__all__ = ["Checked", "Fault", "check_program"]

_SIZES = (
    *(f"common.{side}_{axis}" for side in ("in", "out") for axis in ("width", "height", "depth", "channels")),
    "common.groups",
    "common.tile_height",
)
_CORE_SIZES = ("common.kernel_width", "common.kernel_height", "common.stride_x", "common.stride_y")
_L2 = -1
"""Stands for L2 among the slots."""


class Fault(NamedTuple):
    """`kind` is `dma`, `l2`, `unwritten`, `slot`, `dependency` or `value`."""

    task: int
    kind: str
    text: str


class Checked(NamedTuple):
    """What a check found, and each thing that it could not check with the tasks that it concerns."""

    faults: list[Fault]
    unchecked: dict[str, list[int]]


def check_program(run: RunData) -> Checked:
    """Check a program, or each submission of a capture."""
    if not len(run.task_set):
        raise InputError("it holds no task descriptors, so there is nothing to check", run.name)
    checker = _Checker(run)
    parts = [checker.values(), checker.buffers(), checker.transfers(), checker.l2()]
    parts += [checker.dependencies(), checker.reads()]
    faults = sorted(dict.fromkeys(fault for part in parts for fault in part), key=lambda fault: fault.task)
    return Checked(faults, {what: sorted(tasks) for what, tasks in checker.unchecked.items()})


def _tasks(mask: Mask) -> list[int]:
    return list(np.flatnonzero(mask).tolist())


class _Checker:
    def __init__(self, run: RunData) -> None:
        self._run, self._ops, self._fields = run, run.operands, run.operands.fields
        self._tensors = {
            "the first input": self._ops.src,
            "the second input": self._ops.src2,
            "the output": self._ops.dst,
        }
        self._buffers: dict[int, Buffer] = run.program.container.buffers if run.program else {}
        self._constant_bytes = sum(size for _, size in run.program.constant_ranges()) if run.program else 0
        base = self._fields.place("l2.result_base")
        self._l2_size = (1 << base.place.width) * int(base.place.scale) if base else None
        stream = run.task_set.stream
        self._is_first, self._is_last = np.diff(stream, prepend=-1) != 0, np.diff(stream, append=-1) != 0
        self.unchecked: dict[str, set[int]] = {}
        is_cut_short = self._is_last & np.isin(stream, list(run.task_set.faults))
        self._skip("the tasks after these, which could not be read", _tasks(is_cut_short))

    def _skip(self, what: str, tasks: Iterable[int]) -> None:
        if tasks := set(tasks):
            self.unchecked.setdefault(what, set()).update(tasks)

    def values(self) -> Iterator[Fault]:
        """Values that a field's list of names lacks, and sizes of 0."""
        layouts = (self._run.db.layout(space, self._run.chip) for space in DESCRIPTOR_SPACES)
        for placed in (placed for layout in layouts for placed in layout.fields.values() if placed.place.values):
            words, is_written = self._run.task_set.column(placed.field.space, placed.addr)
            raw = (words & placed.place.mask) >> placed.place.lsb
            known = ", ".join(placed.place.values)
            for task in _tasks(is_written & ~np.isin(raw, list(placed.place.values.values()))):
                yield Fault(task, "value", f"{placed.name} is {raw[task]}; the database knows only {known}")
        on_cores = self._ops.op.on_cores.filled(0) != 0
        for name in (*_SIZES, *_CORE_SIZES):
            is_zero = self._fields.number(name).filled(1) == 0
            for task in _tasks(is_zero & on_cores if name in _CORE_SIZES else is_zero):
                yield Fault(task, "value", f"{name} is 0")
        op = self._ops.op
        gained = op.has_weights.choose(0, op.size("out_channels") - op.size("in_channels"))
        for task in _tasks(gained.filled(0) > 0):
            yield Fault(task, "value", "common.out_channels is more than in_channels, and no weights make the rest")

    def transfers(self) -> Iterator[Fault]:
        """Settings under which one block waits for what another never sends. Each is reported to have hung an M1."""
        ops, number = self._ops, self._fields.number
        # H13 and H14 have one flag for both inputs.
        second = "tile_src.enable2" if self._fields.place("tile_src.enable2") else "tile_src.enable"
        needed = {
            "the first input": ("tile_src.enable", "tile_src.memory_format", "l2.src_channel_stride"),
            "the second input": (second, "tile_src.memory_format2", "l2.src2_channel_stride"),
            "the output": ("tile_dst.memory_format",),
        }
        for name, tensor in self._tensors.items():
            for field in needed[name]:
                for task in _tasks(tensor.where.is_("buffer") & (number(field).filled(1) == 0)):
                    yield Fault(task, "dma", f"DMA is to move {name}, but {field} is 0")
        result, stores = self._fields.labels("l2.result_type"), number("tile_dst.enable")
        for task in _tasks(result.is_("dma") & (stores.filled(1) == 0)):
            yield Fault(task, "dma", "DMA is to move the output, but tile_dst.enable is 0")
        for task in _tasks(result.is_("resident") & (stores.filled(0) != 0)):
            yield Fault(task, "dma", "tile_dst.enable is set, but l2.result_type is resident, so DMA is given nothing")
        has_table = False
        for task, (code, is_first) in enumerate(zip(ops.table.where.codes, self._is_first, strict=True)):
            has_table = code == BUFFER or (has_table and not is_first)
            if not has_table and ops.op.on_cores.at(task) and ops.op.activation.at(task) == "lut":
                yield Fault(task, "dependency", "it uses an activation table, and no task so far has fetched one")

    def buffers(self) -> Iterator[Fault]:
        """Each DMA against the slot that it names."""
        ops = self._ops
        streams = [(name, t.where, t.slot, t.base + t.extent, None) for name, t in self._tensors.items()]
        weights = ("the weights", ops.weights.where, ops.weights.slot, ops.weights.base + ops.weights.extent)
        table = ("the activation table", ops.table.where, ops.table.slot, ops.table.base + ops.table.bytes)
        for name, where, slots, ends, constant in (
            *streams,
            (*weights, ops.weights.constant),
            (*table, ops.table.constant),
        ):
            self._skip(f"{name}, since its place is unknown", _tasks(where.codes < 0))
            for task in _tasks(where.codes == BUFFER):
                is_constant = bool(constant and constant.at(task))
                yield from self._dma(task, name, slots.at(task), ends.at(task), is_constant)

    def _dma(self, task: int, name: str, slot: int | None, end: int | None, is_constant: bool) -> Iterator[Fault]:
        buffer = self._buffers.get(-1 if slot is None else slot)
        if slot is None:
            yield Fault(task, "slot", f"DMA moves {name}, but the task gives it no slot")
        elif buffer is None and self._buffers:
            known = ", ".join(map(str, sorted(self._buffers)))
            yield Fault(task, "slot", f"slot {slot}, for {name}, has no buffer; the program has slots {known}")
        elif buffer and name == "the output" and buffer.kind not in ("output", "scratch"):
            yield Fault(task, "slot", f"the output would overwrite slot {slot}, which holds {_contents(buffer)}")
        elif buffer is None and not (is_constant and self._constant_bytes):
            self._skip("slots and DMA against their buffers, since the file doesn't list its buffers", [task])
        elif end is None:
            self._skip(f"{name} against its buffer, since a size or stride is unknown", [task])
        elif end > (size := _size(buffer) if buffer else self._constant_bytes):
            holds = _contents(buffer) if buffer else "the constants"
            text = f"DMA of {name} runs {end - size:,} bytes past the {size:,} of slot {slot}, which holds {holds}"
            yield Fault(task, "dma", text)

    def l2(self) -> Iterator[Fault]:
        """Tensors against L2's size. Its addresses wrap round, as ResNet-50's do, so only their length counts."""
        if (size := self._l2_size) is None:
            self._skip("L2, whose size on this chip is unknown", range(len(self._is_first)))
            return
        for name, tensor in self._tensors.items():
            # Of a tensor that only passes through, at least one row of every channel is there.
            length = tensor.kept.choose(tensor.l2.extent, (tensor.channels - 1) * tensor.l2.plane_stride)
            is_kept = tensor.kept.filled(0) != 0
            self._skip(f"{name} against L2's size, since a size or stride is unknown", _tasks(is_kept & ~length.known))
            self._skip(
                "how many rows are in L2 at once, of a tensor that only passes through",
                _tasks(tensor.where.is_("buffer", "chained") & ~is_kept),
            )
            for task in _tasks(length.filled(0) > size):
                yield Fault(
                    task, "l2", f"{name} needs {length.values[task] - size:,} bytes more than the {size:,} of L2"
                )

    def dependencies(self) -> Iterator[Fault]:
        """Chains, waits for other tasks, weights that an earlier task must leave, and the mark of the last task."""
        ops, fields = self._ops, self._fields
        takes, gives = ops.src.where.is_("chained") | ops.src2.where.is_("chained"), ops.dst.where.is_("chained")
        for task in _tasks(takes & (self._is_first | ~np.roll(gives, 1))):
            yield Fault(task, "dependency", "it takes a chained input, but the task before gives none")
        for task in _tasks(gives & (self._is_last | ~np.roll(takes, -1))):
            yield Fault(task, "dependency", "its result is chained, but the next task doesn't take it")
        ids, awaited, has_fetched = fields.number("header.task_id"), fields.number("header.dependency_task"), False
        fetches, reuses = ops.weights.where.codes == BUFFER, ops.weights.reused.filled(0)
        earlier: set[int | None] = set()
        for task, is_first in enumerate(self._is_first.tolist()):
            earlier, has_fetched = (set(), False) if is_first else (earlier, has_fetched)
            if awaited.known[task] and awaited.at(task) not in earlier:
                yield Fault(task, "dependency", f"it waits for task id {awaited.at(task)}, which no earlier task has")
            if reuses[task] and not has_fetched:
                yield Fault(task, "dependency", "it fetches no weights, and no earlier task has left any")
            earlier.add(ids.at(task))
            has_fetched |= bool(fetches[task])
        marked = fields.number("header.last_task")
        for task in _tasks(marked.known & ((marked.values != 0) != self._is_last)):
            which = (
                "the last task, but header.last_task is clear"
                if self._is_last[task]
                else "not last, but header.last_task is set"
            )
            yield Fault(task, "dependency", f"it is {which}")

    def reads(self) -> Iterator[Fault]:
        """Reads of scratch, outputs and L2 against what earlier tasks wrote there."""
        ops = self._ops
        inputs = [(name, *_places(tensor)) for name, tensor in list(self._tensors.items())[:2]]
        outputs = [_places(ops.dst), _places(ops.dst.l2, ops.dst.kept.filled(0) != 0)]
        copies = [
            _places(tensor.l2, tensor.where.is_("buffer") & (tensor.kept.filled(0) != 0))
            for tensor in (ops.src, ops.src2)
        ]
        for start, stop in pairwise([*_tasks(self._is_first), len(self._is_first)]):
            made: set[int | None] = {
                slot for slot, buffer in self._buffers.items() if buffer.kind in ("scratch", "output")
            }
            made = (made if self._buffers else {SCRATCH_SLOT, *outputs[0][0][start:stop]}) | {_L2}
            written = Written({_L2: self._l2_size} if self._l2_size else {})
            for task in range(start, stop):
                for name, slots, prints in inputs:
                    if (slot := slots[task]) is not None and slot in made:
                        holds = written.holds(slot, prints[task])
                        self._skip(
                            f"whether {name} was written, since a size is unknown or too large",
                            [task] * (holds is None),
                        )
                        if holds is False:
                            place = "L2" if slot == _L2 else f"slot {slot}"
                            yield Fault(
                                task, "unwritten", f"{name} is read from {place}, where no earlier task wrote all of it"
                            )
                slot = ops.weights.slot.at(task)
                if slot is not None and slot in made and not written.has_any(slot):
                    yield Fault(
                        task, "unwritten", f"the weights are read from slot {slot}, which no earlier task wrote"
                    )
                for slots, prints in (*copies, *outputs):
                    if (slot := slots[task]) is not None:
                        written.add(slot, prints[task])
            yield from self._unwritten_outputs(written, stop - 1)

    def _unwritten_outputs(self, written: Written, last: int) -> Iterator[Fault]:
        """The caller reads all of each output. Of several streams, each may write a part."""
        is_alone = self._run.program is not None and len(self._run.program.container.streams) == 1
        for slot, buffer in self._buffers.items():
            if buffer.kind == "output":
                holds = written.holds(slot, declared_footprint(buffer.tensor)) if is_alone else None
                self._skip(f"whether all of {_contents(buffer)} is written", [last] * (holds is None))
                if holds is False:
                    yield Fault(last, "unwritten", f"the program ends with part of {_contents(buffer)} unwritten")


def _places(tensor: TensorColumns, only: Mask | None = None) -> tuple[list[int | None], list[tuple[int, ...] | None]]:
    """For each task, the slot that a tensor lies in, if any, and its bytes there."""
    in_buffer, in_l2 = tensor.where.is_("buffer") & tensor.slot.known, tensor.where.is_("l2")
    used = (in_buffer | in_l2) & (True if only is None else only)
    slots = np.where(in_buffer, tensor.slot.values, _L2).tolist()
    return [slot if is_used else None for slot, is_used in zip(slots, used.tolist(), strict=True)], footprints(tensor)


def _size(buffer: Buffer) -> int:
    """A tensor's own size, since what runs past it into the rest of its page is still wrong."""
    tensor = buffer.tensor
    return max(map(int.__mul__, tensor.shape, tensor.strides)) if tensor else buffer.size


def _contents(buffer: Buffer) -> str:
    return f"the {buffer.kind} {buffer.tensor.name}" if buffer.tensor else f"the {buffer.kind}"
