"""Operations of the model that the compiler spreads over several tasks."""

from math import e, isclose, log2, prod

from workbench.analysis.ane.layers.memory import Read
from workbench.analysis.ane.layers.model import ORIGIN, Operation, Shape, Slice
from workbench.analysis.ane.layers.nodes import Draft, Node
from workbench.analysis.ane.layers.steps import COPY, REDUCTIONS

__all__ = ["fuse_patterns"]

_TRANSPOSE = COPY._replace(op="transpose", transpose=True)
_ADD_HALF = Operation("scale", shift=0.5)
_NEGATE_AND_ADD = Operation("add", pre_scale=-1)
_UNREAD_TABLE = "its table can't be read, so exp2 is assumed from the scale of log2(e) before it"


def fuse_patterns(draft: Draft) -> None:
    """Fold copies into the layers that they serve, and join the steps of reductions, softmax and layer norm."""
    for node in draft.nodes():
        if node.operation == COPY and not _fold_store(draft, node):
            _fold_fetch(draft, node)
    for node in draft.nodes():
        if node.operation.op in REDUCTIONS:
            _fuse_channel_reduction(draft, node)
        elif node.operation == _ADD_HALF:
            _fuse_sigmoid(draft, node)
        elif node.operation == _NEGATE_AND_ADD:
            node.operation, node.reads = Operation("sub"), [node.reads[1], node.reads[0], None]
        elif node.operation.op == "gain_offset":
            _fuse_gain_and_offset(draft, node)
        elif node.operation.op == "mul" and not _fuse_softmax(draft, node):
            _fuse_layer_norm(draft, node)


def _starts_alike(draft: Draft, read: Read) -> bool:
    """Whether a read starts where its one producer's output does, and steps through it in the same way."""
    layout = read.region.layout
    return any(
        draft.offsets[task] == ORIGIN
        and (region.space, region.base) == (read.region.space, read.region.base)
        and (region.layout is layout or bool(layout and region.layout and layout.steps_like(region.layout)))
        for task, region in read.writers
    )


def _fold_store(draft: Draft, copy: Node) -> bool:
    """A copy of a result that nothing else reads."""
    read = copy.reads[0]
    maker = draft.producer(read)
    if not (read and maker and maker.readers == {copy} and copy.out_shape):
        return False
    if maker.out_shape != copy.out_shape or not _starts_alike(draft, read):
        return False
    draft.merge(maker, [copy])
    return True


def _fold_fetch(draft: Draft, copy: Node) -> None:
    """A copy that brings one layer its operand."""
    if len(copy.readers) != 1 or not (fetched := copy.reads[0]):
        return
    (reader,) = copy.readers
    uses = [(at, read) for at, read in enumerate(reader.reads) if read and copy in draft.producers(read)]
    for at, read in uses:
        is_weights = at == 2 and reader.operation.op == "matmul"
        is_whole = is_weights or (read.region.shape == copy.out_shape and _starts_alike(draft, read))
        if draft.producer(read) is not copy or not is_whole:
            return
    draft.merge(reader, [copy])
    reader.reads = [fetched if at in dict(uses) else read for at, read in enumerate(reader.reads)]


def _fuse(draft: Draft, last: Node, earlier: list[Node], operation: Operation, read: Read | None) -> bool:
    """Make one layer of some nodes, unless something else reads a result on the way."""
    members = {last, *earlier}
    if not all(node.readers <= members for node in earlier):
        return False
    draft.merge(last, earlier)
    last.operation, last.reads = operation, [read, None, None]
    return True


def _fuse_channel_reduction(draft: Draft, node: Node) -> None:
    """The engine reduces only planes, so the channels are first turned into columns, and each row into a group."""
    read = node.reads[0]
    turn = draft.producer(read)
    if not (read and turn and turn.operation == _TRANSPOSE and len(read.writers) == 1):
        return
    (_, written), seen = read.writers[0], read.region
    if not (seen.layout and written.layout and seen.base == written.base):
        return
    batch, columns, rows, channels, depth = written.layout.shape
    steps = written.layout.strides
    expected = Shape(rows, columns, 1, channels), Shape(steps.height, steps.channels, 0, steps.width, 0)
    is_turned = seen.layout.shape == expected[0] and all(
        size == 1 or found == stride for size, stride, found in zip(*expected, seen.layout.strides, strict=True)
    )
    operation = node.operation._replace(axes=("channels",), transpose=False)
    is_turned_back = node.operation.transpose or columns == 1
    if is_turned and is_turned_back and batch == depth == 1 and _fuse(draft, node, [turn], operation, turn.reads[0]):
        node.out_shape, node.rows_are_groups = Shape(1, 1, rows, columns), True
        node.slices = [Slice(part.task, ORIGIN, node.out_shape) for part in node.slices]


def _is_same(first: Read | None, second: Read | None) -> bool:
    """Whether two reads are of one tensor, perhaps in two shapes."""
    if not (first and second and first.is_known and first.region.shape and second.region.shape):
        return False
    return (
        (first.region[:2], prod(first.region.shape)) == (second.region[:2], prod(second.region.shape))
        and {*first.writers} == {*second.writers}
        and second.is_known
    )


def _axes(shape: Shape | None, reduction: Node) -> tuple[str, ...]:
    """Which axes of a tensor a reduction spans, though it may have read the tensor in another shape."""
    if reduction.operation.axes == ("channels",):
        return ("channels",)
    if shape and reduction.out_shape:
        axes: list[str] = []
        span = prod(reduction.out_shape)
        for name in ("width", "height", "depth", "channels", "batch"):
            span *= getattr(shape, name)
            if name != "depth" or shape.depth > 1:
                axes.insert(0, name)
            if span == prod(shape):
                return tuple(axes)
    return ()


def _step(draft: Draft, read: Read | None, op: str, activation: str | None = "none") -> Node | None:
    """The producer of a read, if it does just this and all of its result is read."""
    node = draft.producer(read)
    if not (read and node and (node.operation.op, node.operation.activation) == (op, activation)):
        return None
    return node if node.out_shape and prod(node.out_shape) == prod(read.region.shape or ()) else None


def _fuse_sigmoid(draft: Draft, half: Node) -> None:
    """Older compilers keep a table of sigmoid less a half, which is an odd function."""
    maker = draft.producer(half.reads[0])
    is_whole = maker and maker.readers == {half} and maker.out_shape == half.out_shape
    if maker and is_whole and maker.operation.activation == "centred_sigmoid":
        draft.merge(maker, [half])
        maker.operation = maker.operation._replace(activation="sigmoid")


def _is_plain(operation: Operation) -> bool:
    return (operation.pre_scale, operation.scale, operation.shift) == (1, 1, 0) and not any(operation.relu_first)


def _fuse_normalization(draft: Draft, op: str, last: Node, earlier: list[Node], read: Read | None) -> bool:
    """The first of the earlier nodes is the reduction that gives the axes, and the last the one with the epsilon."""
    axes = _axes(last.out_shape, earlier[0])
    if not (axes and read and read.region.shape == last.out_shape and _is_same(read, earlier[0].reads[0])):
        return False
    # A scale on the last task's input is no scale on the layer's.
    if last.operation.pre_scale != 1 or any(last.operation.relu_first):
        return False
    operation = last.operation._replace(op=op, axes=axes, epsilon=earlier[-1].operation.epsilon)
    operation = operation._replace(transpose=False, transpose_first=(False, False), subtracts_offset=False)
    return _fuse(draft, last, earlier, operation, read)


def _fuse_softmax(draft: Draft, product: Node) -> bool:
    """Subtract the maximum and scale by log2(e), take exp2, and multiply by the reciprocal of the sum."""
    for first, second in (product.reads[:2], product.reads[1::-1]):
        total = _step(draft, first, "sum", "reciprocal")
        power = _step(draft, second, "activation", "exp2") or _step(draft, second, "activation", "lut")
        if not (total and power and _step(draft, total.reads[0], "activation", power.operation.activation) is power):
            continue
        difference = _step(draft, power.reads[0], "sub")
        largest = difference and _step(draft, difference.reads[1], "reduce_max")
        if (
            difference
            and largest
            and isclose(difference.operation.scale or 0, log2(e), rel_tol=1e-3)
            and _is_plain(difference.operation._replace(scale=1))
            and all(_is_plain(node.operation) for node in (largest, power, total))
            and total.out_shape == largest.out_shape
            and _fuse_normalization(draft, "softmax", product, [largest, difference, power, total], difference.reads[0])
        ):
            product.notes += (_UNREAD_TABLE,) * (power.operation.activation == "lut")
            return True
    return False


def _fuse_layer_norm(draft: Draft, product: Node) -> None:
    """Subtract the mean, and multiply by the reciprocal root of the mean square of that."""
    for first, second in (product.reads[:2], product.reads[1::-1]):
        difference, spread = _step(draft, first, "sub"), _step(draft, second, "mean_square", "rsqrt")
        mean = difference and _step(draft, difference.reads[1], "mean")
        if (
            difference
            and spread
            and mean
            and _step(draft, spread.reads[0], "sub") is difference
            and all(_is_plain(node.operation) for node in (mean, difference, spread))
            and spread.out_shape == mean.out_shape
        ):
            _fuse_normalization(draft, "layer_norm", product, [mean, difference, spread], difference.reads[0])
            return


def _fuse_gain_and_offset(draft: Draft, last: Node) -> None:
    """The same in three tasks: the mean, the reciprocal deviation, and one task that applies both."""
    both = last.reads[1]
    makers = {(node.operation.op, node.operation.activation): node for node in draft.producers(both)}
    mean, spread = makers.get(("mean", "none")), makers.get(("variance", "rsqrt"))
    if not (both and mean and spread and len(makers) == 2 and last.operation.subtracts_offset):
        return
    offset_maker, _ = min(both.writers, key=lambda writer: writer[1].base)
    reads = spread.reads[:2]
    if (
        offset_maker in mean.tasks
        and all(_is_plain(node.operation) for node in (mean, spread))
        and mean in map(draft.producer, reads)
        and any(_is_same(read, last.reads[0]) for read in reads)
    ):
        _fuse_normalization(draft, "layer_norm", last, [mean, spread], last.reads[0])
