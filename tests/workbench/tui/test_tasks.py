import json

import pytest
from support.tui import CONV, RELU, save_program, using
from textual import events


@pytest.fixture
def program(tmp_path):
    return save_program(tmp_path / "net.hwx", [CONV, (RELU, {0x100: 0x40})])


def lit(user):
    """The chosen entry, the word that the hex shows it in, and the lit bits of the diagram and the hex."""
    inspector = user.view.inspector
    row, mask = inspector.words.lit
    assert mask == inspector.bits.lit
    return inspector.fields.entry.name, inspector.words.words[row].addr, mask


async def test_a_field_lights_its_bits_and_says_what_it_is(program):
    async with using(program) as user:
        await user.press("enter")
        assert lit(user) == ("common.in_width", 0x0, 0x7FFF)
        for text in ("Columns of the input.", "● confirmed", "sources bench", "[14:0] = 8"):
            assert text in user.screen
        await user.press("j", "right_square_bracket")
        assert lit(user) == ("common.in_channels", 0x0, 0x7FFF0000)
        assert "[30:16] = 128" in user.screen
        await user.press("left_square_bracket")
        assert "[30:16] = 16" in user.screen


async def test_bits_and_hex_choose_their_field(program):
    async with using(program) as user:
        await user.press("j")
        await user.click("00010040", shift=3)
        assert lit(user) == ("ne.nonlinear_mode", 0x100, 0x30000)
        await user.click("00010040", shift=6)
        assert lit(user) == ("task+0x100[6]", 0x100, 0x40)
        await user.press("k", "k")
        assert lit(user) == ("common.in_width", 0x0, 0x7FFF)
        bits = user.view.inspector.bits
        await user.pilot.click(bits, offset=(12, 2))
        await user.settle()
        assert lit(user) == ("common.in_channels", 0x0, 0x7FFF0000)
        await user.press("H", "shift+left", "L")
        assert bits.lit == 0b11 << 26
        await user.press("h", "left", "l", "right", "shift+right")
        assert bits.lit == 0b11 << 26
        await user.pilot.mouse_down(bits, offset=(70, 2))
        bits.post_message(events.MouseMove(bits, 64, 2, -6, 0, 1, False, False, False))
        await user.settle()
        assert bits.lit == 0b1111


async def test_absent_is_not_zero_and_unknown_bits_stand_out(program):
    async with using(program) as user:
        await user.press("enter")
        await user.answer("slash", "gain")
        assert user.row == "○ gain — absent 0x104[7:0]"
        assert "not the same as writing zero" in user.screen
        await user.press("right_square_bracket")
        assert user.row == "○ gain 0 0x104[7:0]"
        await user.press("Z")
        assert not any("gain" in row for row in user.rows)
        await user.press("Z", "minus")
        assert user.rows[:2] == ["▸ common", "▸ ne ? 1 unknown run"]
        await user.press("g", "x")
        assert user.row == "? task+0x100[6] 0x1"
        await user.press("g", "enter")
        assert user.rows[1].startswith("● in_width 8")


async def test_filter_jump_and_export(program, tmp_path):
    async with using(program) as user:
        assert "Events" not in user.lines[0]
        await user.answer("f", "ne.nonlinear_mode == relu")
        assert [row.split()[0] for row in user.rows] == ["1"]
        await user.answer("e", "tasks.jsonl")
        [task] = map(json.loads, (tmp_path / "tasks.jsonl").read_text().splitlines())
        assert task["common.in_channels"] == 128
        await user.answer("e", "tasks.txt")
        assert "relu" in (tmp_path / "tasks.txt").read_text()
        await user.answer("e", "tasks.doc")
        assert "must end in" in user.screen
        await user.press("escape")
        await user.answer("colon", "0")
        assert (len(user.rows), user.row.split()[0]) == (2, "0")
