"""Task words written out from the documented bit positions, with no help from the database or our builders.

The positions are those of hwx_dump/h13_register_map.md to h18_register_map.md in freedomtan's coreml_to_ane_hwx, at
ce54664. Where the maps contradict themselves, docs/reference/neural-engine.md decides. No two fields have the same
values, so no two can change places unnoticed; that takes two tasks, as some fields have only two bits. The tasks make
no sense as programs.
"""

import struct

import pytest
from support.programs import shipped_db

import workbench

# A task is a mapping from an address to the words that are written from there on.

H13 = (
    {
        0x1F848: [0x8001_0040, 0x8002_0040],  # the first two cores' weights: offsets
        0x1F888: [0x8003_0040, 0x8004_0040],  # and sizes
        0x00: [0x4203_4101, 0],  # input height 30:16, width 14:0
        0x08: [0b10_00_01, 0x1_0305, 0x1_0407],  # formats: output 5:4, input 1:0; input channels; output channels
        0x14: [0x460B_4509],  # output height, width
        # Upsampling y, x; padding top, left; stride y, x; group size; kernel height, width.
        0x1C: [0b11_01_0_10111_10101_11_10_000_10011_10001],
        0x24: [0x100D],  # groups
        0x13808: [0x8011_0040, 0x8012_0040, 0x8013_0040, 0x8014_0040, 0x8015_0040],  # base; row, plane, depth, group
        0x8800: [1 << 18 | 0b011_00],  # subtract; operation 4:2
        0xC800: [0b00, 0b10 << 16 | 0b0_100],  # kernel format; activation 17:16, kernel mode 3, operation 2:0
        0x17804: [0x8031_0040, 0x8032_0040, 0x8033_0040, 0x8034_0040, 0x8035_0040],
    },
    {
        0x08: [0b00_00_10],
        0x1C: [0b10_11_0_00110_00100_01_11_000_01001_00111],
        0x8800: [0b000_00],
        0xC800: [0b10, 0b01 << 16 | 0b1_101],
    },
)

# From H14 the kernel's sides have six bits, and a base has a low and a high word.
CONVOLUTION = 0b11_01_0_10111_10101_11_10_0_010011_010001, 0b10_11_0_00110_00100_01_11_0_001001_000111
SOURCE = [0x8011_0040, 0x211, 0x8012_0040, 0x8013_0040, 0x8014_0040, 0x8015_0040]
SOURCE2 = [0x8021_0040, 0x221, 0x8022_0040, 0x8023_0040, 0x8024_0040, 0x8025_0040]
RESULT = [0x8031_0040, 0x231, 0x8032_0040, 0x8033_0040, 0x8034_0040, 0x8035_0040]

COMMON_14 = (
    {0x00: [0x4203_4101], 0x08: [0b10_00_01, 0x1_0305, 0x1_0407, 0x460B_4509], 0x20: [CONVOLUTION[0]], 0x28: [0x100D]},
    {0x08: [0b00_00_10], 0x20: [CONVOLUTION[1]]},
)
H14 = (
    {
        **COMMON_14[0],
        0x900: [1 << 18 | 0b011_00],
        0xD00: [0b00, 0b10 << 16 | 0b0_100],
        0x1110: SOURCE + SOURCE2,
        0x1508: RESULT,
        0x1958: [0x8001_0040, 0x8002_0040],
        0x1998: [0x8003_0040, 0x8004_0040],
    },
    {**COMMON_14[1], 0x900: [0b000_00], 0xD00: [0b10, 0b01 << 16 | 0b1_101]},
)

ENGINES_15 = (
    {
        0x4500: [1 << 18 | 0b011_00],
        0x4900: [0b00, 0b10 << 16 | 0b0_100],
        0x5560: [0x8001_0040, 0x8002_0040],
        0x55A0: [0x8003_0040, 0x8004_0040],
    },
    {0x4500: [0b000_00], 0x4900: [0b10, 0b01 << 16 | 0b1_101]},
)
TILES_15 = {0x4D10: SOURCE + SOURCE2, 0x5108: RESULT}
H15 = (COMMON_14[0] | ENGINES_15[0] | TILES_15, COMMON_14[1] | ENGINES_15[1])

# From H16 the formats come first, and each dimension has a word: width, height, channels, depth; then the groups.
SHAPES_16 = {0x04: [0x4101, 0x4203, 0x1_0305, 0, 0x4509, 0x460B, 0x1_0407, 0, 0x100D, CONVOLUTION[0]]}
H16 = (
    {0x00: [0b10_00_01], **SHAPES_16, **ENGINES_15[0], **TILES_15},
    {0x00: [0b00_00_10], 0x28: [CONVOLUTION[1]], **ENGINES_15[1]},
)
# The maps of H17 and H18 leave out the padding and the bases, which are taken to keep their neighbours from H16.
H17 = H16
# H18's formats have three bits, and its tile registers lie two words later.
H18 = (
    {0x00: [0b010_000_001], **SHAPES_16, **ENGINES_15[0], 0x4D18: SOURCE + SOURCE2, 0x5110: RESULT},
    {0x00: [0b000_000_010], 0x28: [CONVOLUTION[1]], **ENGINES_15[1]},
)

IN_BOTH_TASKS = {
    "common.in_format": ["int8", "fp16"],
    "common.out_format": ["fp16", "uint8"],
    "common.kernel_width": [17, 7],
    "common.kernel_height": [19, 9],
    "common.stride_x": [2, 3],
    "common.stride_y": [3, 1],
    "common.pad_left": [21, 4],
    "common.pad_top": [23, 6],
    "common.upsample_x": [1, 3],
    "common.upsample_y": [3, 2],
    "pe.op": ["min", "add"],
    "pe.subtract": [1, 0],
    "ne.kernel_format": ["uint8", "fp16"],
    "ne.op_mode": ["bypass", "transposed_conv"],
    "ne.kernel_mode": ["weights", "unity"],
    "ne.nonlinear_mode": ["lut", "relu"],
}
IN_THE_FIRST = {
    "common.in_width": 0x4101,
    "common.in_height": 0x4203,
    "common.in_channels": 0x1_0305,
    "common.out_channels": 0x1_0407,
    "common.out_width": 0x4509,
    "common.out_height": 0x460B,
    "common.groups": 0x100D,
    "kernel_dma.coeff_offset[0]": 0x8001_0040,
    "kernel_dma.coeff_offset[1]": 0x8002_0040,
    "kernel_dma.coeff_size[0]": 0x8003_0040,
    "kernel_dma.coeff_size[1]": 0x8004_0040,
    "tile_src.base": 0x8011_0040,
    "tile_src.row_stride": 0x8012_0040,
    "tile_src.plane_stride": 0x8013_0040,
    "tile_src.depth_stride": 0x8014_0040,
    "tile_src.group_stride": 0x8015_0040,
    "tile_dst.base": 0x8031_0040,
    "tile_dst.row_stride": 0x8032_0040,
    "tile_dst.plane_stride": 0x8033_0040,
    "tile_dst.depth_stride": 0x8034_0040,
    "tile_dst.group_stride": 0x8035_0040,
}
FROM_H14 = {
    "tile_src.base_high": 0x211,
    "tile_src.base2": 0x8021_0040,
    "tile_src.base_high2": 0x221,
    "tile_src.row_stride2": 0x8022_0040,
    "tile_src.plane_stride2": 0x8023_0040,
    "tile_src.depth_stride2": 0x8024_0040,
    "tile_src.group_stride2": 0x8025_0040,
    "tile_dst.base_high": 0x231,
}


def linked(tasks):
    """Ten header words, of which word 1 has the next task's size less one in bits 24:16, and word 7 its offset."""
    first, second = (
        [word for addr, values in {**task, 0x17800: [0]}.items() for word in ((len(values) - 1) << 26 | addr, *values)]
        for task in tasks
    )
    first = [0, (10 + len(second) - 1) << 16, 0, 0, 0, 0, 0, 0x200, 0, 0, *first]
    return [*first, *[0] * (0x200 // 4 - len(first)), *[0] * 10, *second]


def packed(tasks, header_words):
    """An empty frame, then tasks aligned to 16 bytes, each with its size in bits 26:16 of word 0."""
    stream = [0, 0, 0, 0]
    for task in tasks:
        body = [word for addr, values in task.items() for word in ((len(values) - 1) << 15 | addr // 4, *values)]
        stream += [(header_words + len(body)) << 16, *[0] * (header_words - 1), *body]
        stream += [0] * (-len(stream) % 4)
    return stream


STREAMS = {
    "h13": linked(H13),
    "h14": packed(H14, 8),
    "h15": packed(H15, 8),
    "h16": packed(H16, 9),
    "h17": packed(H17, 9),
    "h18": packed(H18, 9),
}


@pytest.mark.parametrize("chip", STREAMS)
def test_fields_are_read_from_their_documented_bits(chip, tmp_path):
    path = tmp_path / "tasks.bin"
    path.write_bytes(struct.pack(f"<{len(STREAMS[chip])}I", *STREAMS[chip]))
    tasks = workbench.load(path, chip=chip, db=shipped_db()).tasks()
    assert {name: tasks[name].tolist() for name in IN_BOTH_TASKS} == IN_BOTH_TASKS
    expected = IN_THE_FIRST if chip == "h13" else IN_THE_FIRST | FROM_H14
    assert {name: tasks[name].iloc[0] for name in expected} == expected
    assert tasks[list(expected)].iloc[1].isna().all()
