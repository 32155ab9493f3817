"""Figures and columns."""

import pytest

from workbench.render.columns import aligned
from workbench.render.figures import count_text, duration_text, ratio_text, size_text


@pytest.mark.parametrize(
    ("count", "rounded"), [(0, "0"), (9_999, "9,999"), (10_000, "10k"), (9_437_184, "9.437M"), (2 * 10**15, "2000T")]
)
def test_a_count_is_rounded_once_it_is_long(count, rounded):
    assert count_text(count, exact=False) == rounded
    assert int(count_text(count).replace(",", "")) == count


def test_durations_sizes_and_ratios():
    assert [duration_text(n) for n in (0, 999, 1000, 1_250_000, 3 * 10**9)] == [
        "0 ns",
        "999 ns",
        "1 µs",
        "1.25 ms",
        "3 s",
    ]
    assert duration_text(1_250_000, exact=True) == "1,250.0 us"
    assert [size_text(size) for size in (0, 999, 1_234_567)] == ["0 B", "999 B", "1.23 MB"]
    assert [ratio_text(ratio) for ratio in (0.25, 4.5, 1024.4)] == ["0.25", "4.5", "1,024"]


def test_columns_line_up_by_the_cells_that_text_takes():
    assert list(aligned([["漢字", "1", ""], ["a", "100", "x"]], [False, True, False])) == ["漢字    1", "a     100  x"]


def test_a_later_page_keeps_the_widths_of_an_earlier():
    widths = [0, 0]
    list(aligned([["long", "1"]], [False, True], widths))
    assert list(aligned([["a", "22"]], [False, True], widths)) == ["a     22"]
    assert list(aligned([], [False, True], widths)) == []
