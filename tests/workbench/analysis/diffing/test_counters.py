from random import Random

from support.traces import read, run_of, write

import workbench


def test_flags_below_an_uneven_counter_are_not_taken_for_a_clock():
    flags = Random(0).choices(range(4), k=40)

    def run(start, flipped=None):
        values = [start + step + step // 10 << 2 | flag ^ (step == flipped) for step, flag in enumerate(flags)]
        return run_of([event for value in values for event in (write(0, 1), read(4, value))])

    found = workbench.diff(run(0x120), run(0x340, flipped=21), baseline=run(0x230)).changes()
    assert [(row.a & 3, row.b & 3) for row in found.itertuples() if (row.a ^ row.b) & 3] == [(flags[21], flags[21] ^ 1)]
