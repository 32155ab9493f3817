"""A fold must stand for exactly the lines that it replaces."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.render.repeats import Lines, fold_repeats


def folded(values, size=10_000):
    """Each line that is shown as its seq and value, and each fold as its length, repeats and last seq."""
    pieces = [(at, list(values[at : at + size])) for at in range(0, len(values), size)]
    shown = []
    for lines, folds in fold_repeats(Lines(at + np.arange(len(t)), np.arange(len(t)), t) for at, t in pieces):
        rows = [(seq, lines.texts[code]) for seq, code in zip(lines.seq, lines.codes, strict=True)]
        for fold in reversed(folds):
            rows[fold.start : fold.stop] = [fold[2:]]
        shown += rows
    return shown


def test_the_sequence_that_reaches_furthest_is_folded():
    def shown(values):
        return [item if len(item) == 3 else item[1] for item in folded(values)]

    assert shown("x" + "aab" * 400 + "aac") == ["x", "a", "a", "b", (3, 399, 1200), "a", "a", "c"]
    assert shown("000001") == ["0", (1, 4, 4), "1"]
    assert shown("abab0000") == list("abab0000")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=9), st.integers(1, 60)), max_size=8), st.integers(7, 300))
def test_unfolding_gives_every_value_back_however_the_lines_come_in_pieces(parts, size):
    values = "".join(text * count for text, count in parts)
    assert folded(values, size) == folded(values)
    again = ""
    for item in folded(values):
        again += again[-item[0] :] * item[1] if len(item) == 3 else item[1]
        assert item[-1 if len(item) == 3 else 0] == len(again) - 1
    assert again == values
