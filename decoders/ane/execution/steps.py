"""Each task as a step that can be run: where its tensors are, and its arithmetic. Nothing is allocated here."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np

from captures.errors import InputError
from decoders.ane.execution.arithmetic import Cores, Planar
from decoders.ane.execution.memory import L2, MAX_ELEMENTS, MAX_MEMORY_BYTES, TYPES, View
from decoders.ane.execution.settings import Settings
from decoders.ane.operands import Operands
from decoders.ane.operands.rows import TaskOperands, TensorOperand
from decoders.ane.weights import task_error
from register_db.model.definitions import TASK

__all__ = ["Step", "Tensor", "in_task", "plan_steps"]

_TASK_TYPES = ("ne", "unary", "binary", "gain_offset", "pool", "reduce", "binary_reduce")
_AXES = ("groups", "channels", "depth", "height", "width")
_STRIDES = ("group_stride", "plane_stride", "depth_stride", "row_stride")
# Outside the two engines' blocks most fields only tile, cache or order the work. These change what is computed.
_UNMODELLED = (
    *("common.multiply_elements", "common.tile_pad_*", "l2.*_relu", "l2.*compression", "l2.index_*", "l2.*_offset*"),
    *("l2.*wrap*", "tile_*.shift*", "tile_*.channel_offset*", "tile_*.compressed*", "tile_*.wrap_*"),
    *("tile_src.crop_y*", "tile_src.texture_*", "tile_src.pixel_offset"),
    *(f"kernel_dma.{part}_enable" for part in ("bias", "post_scale")),
)


class _Role(NamedTuple):
    """An operand, and how its fields are named."""

    what: str
    format: str
    l2: str
    dma: str


_ROLES = (
    _Role("first input", "common.in_format", "l2.src_", "tile_src.{}"),
    _Role("second input", "common.in2_format", "l2.src2_", "tile_src.{}2"),
    _Role("result", "common.out_format", "l2.result_", "tile_dst.{}"),
)


class Tensor(NamedTuple):
    """An operand, in the shape that it is stored in. A chained one is in no memory."""

    shape: tuple[int, ...]
    type: np.dtype[Any]
    is_transposed: bool
    views: tuple[View, ...]
    """Its buffer first, then its copy in L2 if it leaves one there."""

    @property
    def working_shape(self) -> tuple[int, ...]:
        """Its shape as the arithmetic has it."""
        groups, channels, depth, height, width = self.shape
        return (groups, width, depth, height, channels) if self.is_transposed else self.shape


class Step(NamedTuple):
    """One task, checked."""

    task: int
    sources: list[Tensor]
    result: Tensor
    arithmetic: Cores | Planar
    has_batch: bool
    """Whether its groups are a batch, and not a convolution's groups of channels."""

    @property
    def is_convolution(self) -> bool:
        """Whether it needs weights."""
        return isinstance(self.arithmetic, Cores) and self.arithmetic.window is not None


@contextmanager
def in_task(task: int) -> Iterator[None]:
    """Name the task in any error."""
    try:
        yield
    except InputError as error:
        if error.path:
            raise
        raise task_error(task, error.cause) from None


def plan_steps(operands: Operands) -> list[Step]:
    """Every task as a step. The first that isn't modelled is refused, by task and field."""
    fields = operands.fields
    steps: list[Step] = []
    # A tensor's copy in L2 matters only if a later task reads there. Otherwise its strides may be left out.
    last_reader = np.flatnonzero(operands.src.where.is_("l2") | operands.src2.where.is_("l2")).max(initial=-1)
    for task, settings in enumerate(Settings.of_each(fields.db.layout(TASK, fields.chip), fields.tasks)):
        with in_task(task):
            steps.append(_step(task, operands[task], settings, task < last_reader))
            chained = [steps[-2].result[:2]] if task and not steps[-2].result.views else []
            if [source[:2] for source in steps[-1].sources if not source.views] != chained:
                raise InputError("its chained input is not the chained result of the task before (l2.*_type)")
    return steps


def _step(task: int, operands: TaskOperands, settings: Settings, leaves_copies: bool) -> Step:
    kind = settings.choice("common.task_type", *_TASK_TYPES)
    settings.refuse_matching(_UNMODELLED)
    *sources, result = (
        _tensor(operand, role, settings, ("fp16",) if kind == "ne" else tuple(TYPES), leaves_copies)
        for operand, role in zip((operands.src, operands.src2, operands.dst), _ROLES, strict=True)
        if operand.where != "none"
    )
    shapes = [source.working_shape for source in sources]
    arithmetic: Cores | Planar
    if kind == "ne":
        # An M1 is reported to ignore a broadcast on the cores. Nothing is known of the other generations.
        settings.refuse_matching(("common.src*_broadcast", "common.src*_transpose", "common.result_transpose"))
        arithmetic = Cores(settings, operands.op, shapes[0], result.working_shape)
    else:
        settings.refuse_matching(("common.transpose_output",))
        arithmetic = Planar(settings, operands.op, shapes, result.working_shape)
    if arithmetic.shape != result.working_shape:
        made, asked = ("x".join(map(str, shape)) for shape in (arithmetic.shape, result.working_shape))
        raise InputError(f"it computes {made} ({', '.join(_AXES)}), but common.out_* ask for {asked}")
    if any(view.overlaps_itself for view in result.views):
        raise InputError("its result's elements overlap (the strides of tile_dst or l2.result)")
    return Step(task, sources, result, arithmetic, operands.op.name != "conv" or bool(operands.weights.group_stride))


def _tensor(
    operand: TensorOperand, role: _Role, settings: Settings, types: tuple[str, ...], leaves_copy: bool
) -> Tensor:
    if operand.where is None:
        raise settings.refusal(f"{role.l2}type", f"with {role.dma.format('enable')} as it is")
    kind = str(settings.choice(role.format, *types, context="in this kind of task"))
    shape = tuple(size or 0 for size in operand.shape)
    if 0 in shape:
        raise InputError(f"the {_AXES[shape.index(0)]} of its {role.what} is 0 or not known (common.in_*, out_*)")
    if prod(shape) > MAX_ELEMENTS:
        raise InputError(
            f"its {role.what} has {prod(shape):,} elements (common.in_*, out_*); the limit is {MAX_ELEMENTS:,}"
        )
    places = [operand] if operand.where != "chained" else []
    if operand.where == "buffer":
        # Tile DMA can convert between types. Only a plain copy is modelled.
        size = TYPES[kind].itemsize
        settings.choice(role.dma.format("memory_format"), size, context=f"for {kind}")
        settings.choice(role.dma.format("format_mode"), *{1: (0, 1), 2: (1,)}[size], context=f"for {kind}")
        # H13 and H14 have one flag for both inputs.
        if not settings.get(role.dma.format("enable"), settings.get("tile_src.enable")):
            raise settings.refusal(role.dma.format("enable"), f"where the {role.what} is in a buffer")
        places += [operand.l2] if leaves_copy and operand.kept and operand.l2 else []
    views = tuple(_view(place, role, shape, TYPES[kind]) for place in places)
    return Tensor(shape, TYPES[kind], bool(operand.transposed), views)


def _view(operand: TensorOperand, role: _Role, shape: tuple[int, ...], type: np.dtype[Any]) -> View:
    in_l2 = operand.where == "l2"
    numbers = {name: getattr(operand, name) for name in ("slot", "base", "interleave", *_STRIDES)}
    numbers |= {"slot": L2} if in_l2 else {}
    for name, number in numbers.items():
        if number is None:
            field = role.l2 + name.replace("plane", "channel") if in_l2 else role.dma.format(name)
            raise InputError(
                f"its {role.what}'s {'slot' if name == 'slot' else field} is not written, and has no default"
            )
    slot, base, interleave, *strides = numbers.values()
    view = View(slot, base, shape, (*strides, interleave * type.itemsize), type, interleave)
    if view.end > MAX_MEMORY_BYTES:
        fields = f"{role.l2}*" if in_l2 else role.dma.format("*")
        raise InputError(f"its {role.what} ends at byte {view.end:,} ({fields}); the limit is {MAX_MEMORY_BYTES:,}")
    return view
