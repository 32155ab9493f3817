"""Following reads to writes, against a model that keeps the writer of each byte."""

from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.analysis.ane.layers.layouts import Layout, are_interleaved
from workbench.analysis.ane.layers.memory import follow_reads
from workbench.analysis.ane.layers.model import Operation, Shape
from workbench.analysis.ane.layers.steps import Region, Step


@st.composite
def regions(draw):
    channels, height, width = (draw(st.integers(1, most)) for most in (4, 3, 4))
    plane, row = draw(st.sampled_from([(8, 64), (8, 32), (24, 8), (48, 16), (16, 128)]))
    shape = Shape(1, channels, height, width)
    return Region(3, draw(st.integers(0, 24)) * 4, Layout(shape, Shape(0, plane, row, 2, 0), 1, 2), shape)


def bytes_of(region):
    shape, strides = region.layout.shape, region.layout.strides
    places = product(range(shape.channels), range(shape.height), range(2 * shape.width))
    return {region.base + channel * strides.channels + row * strides.height + at for channel, row, at in places}


@given(regions(), regions())
def test_interleaved_tensors_share_no_byte(first, second):
    if are_interleaved(first.layout, second.layout, second.base - first.base):
        assert not bytes_of(first) & bytes_of(second)


@settings(max_examples=100)
@given(st.lists(regions(), min_size=1, max_size=5), regions())
def test_a_read_names_the_writers_of_its_bytes(writes, read):
    steps = [Step(0, Operation("copy"), (), (), (region,), region.shape, 0) for region in writes]
    *_, (found,) = follow_reads([*steps, Step(0, Operation("copy"), (read,), (), (), None, 0)])
    writer = {at: task for task, region in enumerate(writes) for at in bytes_of(region)}
    expected = {writer.get(at) for at in bytes_of(read)}
    named = {task for task, _ in found.writers} | ({None} if found.slot is not None else set())
    assert (named, found.is_known) == (expected, True)


def test_a_write_is_found_however_long_ago_it_was():
    shape = Shape(1, 1, 1, 4)
    places = [Region(3, 8 * at, Layout(shape, Shape(0, 0, 0, 2, 0), 1, 2), shape) for at in range(400)]
    steps = [Step(0, Operation("copy"), (), (), (region,), shape, 0) for region in places]
    *_, reads = follow_reads([*steps, Step(0, Operation("copy"), tuple(places), (), (), None, 0)])
    assert [read.writers[0][0] for read in reads] == list(range(400))
