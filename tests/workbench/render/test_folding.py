"""A fold must stand for exactly the lines that it replaces."""

from hypothesis import given
from hypothesis import strategies as st

from workbench.render.events import EventText
from workbench.render.folding import Fold, fold_repeats


def folded(values):
    return list(fold_repeats(EventText(seq, "read", "R", "a", "b", value, "") for seq, value in enumerate(values)))


def test_the_sequence_that_reaches_furthest_is_folded():
    def shown(values):
        return [tuple(item) if isinstance(item, Fold) else item.value for item in folded(values)]

    assert shown("x" + "aab" * 400 + "aac") == ["x", "a", "a", "b", (3, 399, 1200), "a", "a", "c"]
    assert shown("000001") == ["0", (1, 4, 4), "1"]
    assert shown("abab0000") == list("abab0000")


@given(st.lists(st.tuples(st.text("abc", min_size=1, max_size=9), st.integers(1, 40)), max_size=8))
def test_unfolding_gives_every_value_back(parts):
    values = "".join(text * count for text, count in parts)
    again = ""
    for item in folded(values):
        again += again[-item.length :] * item.repeats if isinstance(item, Fold) else item.value
        assert (item.last_seq if isinstance(item, Fold) else item.seq) == len(again) - 1
    assert again == values
