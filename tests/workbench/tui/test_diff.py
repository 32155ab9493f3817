import json

import pytest
from support import queues, runnable, traces
from support.programs import add_fields, save_hwx
from support.tui import CONFIG, CONV, RELU, job_events, save_events, save_program, using, write

from workbench.tui.widgets.diff_list import differing_bits

SHAPES = (4, 4, 4), (4, 4, 4)


def sides(user):
    return [half.strip() for half in user.row.split("│")]


@pytest.fixture
def pair(tmp_path):
    """B changes a task's field and a write, polls longer, and after 30 equal writes has two more."""
    same = [write(0x80 + 4 * number, number) for number in range(30)]
    a = save_events(tmp_path / "a.parquet", job_events(0x21, [CONV, RELU]) + same)
    tasks = [CONV, RELU | {"ne.nonlinear_mode": "lut"}]
    b = save_events(tmp_path / "b.parquet", [*job_events(0x31, tasks, 9), *same, write(CONFIG, 5), write(CONFIG, 6)])
    return a, b


async def test_stepping_through_the_changes(pair):
    async with using(*pair) as user:
        assert user.lines[1].split()[:2] == ["4", "changes"]
        assert sides(user) == ["~ ◐ ne.nonlinear_mode relu", "◐ ne.nonlinear_mode lut"]
        assert differing_bits(user.view.main.current) == (0x30000, 0x30000)
        await user.press("right_square_bracket")
        assert [side.split()[-1] for side in sides(user)] == ["0x21", "0x31"]
        assert differing_bits(user.view.main.current) == (0x10, 0x10)
        await user.press("right_curly_bracket")
        assert (user.row[0], user.row.split()[-1]) == ("+", "0x5")
        await user.press("right_curly_bracket")
        assert "No change follows" in user.screen
        await user.press("right_square_bracket")
        assert user.row.endswith("0x6")
        await user.press("left_curly_bracket", "left_square_bracket", "r", "enter")
        assert (user.view.title, user.view.run.name, user.row.split()[4]) == ("Events", str(pair[1]), "0x31")
        await user.press("backspace", "left_square_bracket", "enter")
        assert (user.view.title, user.row.split()[1:3]) == ("Tasks", ["nonlinear_mode", "lut"])


async def test_equal_stretches_open(pair):
    async with using(*pair) as user:
        closed = len(user.rows)
        await user.answer("slash", "equal steps")
        assert user.row.startswith("▸ 35 equal steps")
        await user.press("enter")
        assert len(user.rows) == closed + 34
        await user.press("z")
        assert len(user.rows) == closed
        await user.press("z", "z")
        assert len(user.rows) == closed
        await user.press("right_square_bracket")
        await user.answer("colon", "30")
        assert sides(user)[1].split() == ["W.4", "toy+0xa8", "0xa"]
        await user.answer("slash", "equal field")
        await user.press("enter", "j")
        assert sides(user) == ["● common.in_width 8"] * 2
        await user.press("k", "enter", "j")
        assert user.row.startswith("Events")


async def test_rules_toggle_live_and_a_block_can_be_singled_out(pair, tmp_path):
    async with using(*pair) as user:
        assert "✓P polls 1" in user.lines[2]
        await user.press("P")
        assert (user.lines[1].split()[0], "✗P polls" in user.lines[2]) == ("7", True)
        await user.click("polls")
        assert user.lines[1].split()[0] == "4"
        await user.press(*"AVIOB")
        assert user.lines[2].count("✗") == 4
        assert "There is no baseline" in user.screen
        await user.press(*"AVIO", "s")
        assert [row.split()[:2] for row in user.rows] == [["toy", "1"], ["ne", "1"]]
        await user.press("j", "enter")
        assert user.lines[1].split() == ["1", "change", "ne", "~1"]
        await user.answer("e", "ne.json")
        assert [change["name"] for change in json.loads((tmp_path / "ne.json").read_text())["changes"]] == [
            "ne.nonlinear_mode"
        ]
        await user.answer("f", "nee")
        assert "✗" in user.screen and "'nee'" in user.screen
        await user.press("escape", "escape")
        assert user.lines[1].split()[0] == "4"


async def test_a_baseline_sets_noise_aside(tmp_path):
    a, b, repeat = (
        save_events(tmp_path / f"{name}.parquet", [write(CONFIG, 1), write(0x80, value)])
        for name, value in (("a", 0), ("b", 1), ("repeat", 1))
    )
    async with using(a, b, baseline=repeat) as user:
        assert "No differences" in user.lines[1]
        await user.press("B")
        assert "1 change" in user.lines[1]


async def test_across_generations_both_places_show(tmp_path):
    old = save_program(tmp_path / "old.hwx", [(RELU, {0x100: 0x40})])
    new = save_program(tmp_path / "new.hwx", [CONV | {"common.in_channels": 128}], "g2")
    async with using(old, new, size=(140, 30)) as user:
        assert sides(user) == ["~ ◐ ne.nonlinear_mode relu 0x100[17:16]", "◐ ne.nonlinear_mode none 0x108[1:0]"]
        assert differing_bits(user.view.main.current) == (0x10000, 0x1)
        await user.press("right_square_bracket")
        assert sides(user) == ["- ○ ne.gain 0 0x104[7:0]", "○ ne.gain — absent 0x104[7:0]"]
        await user.press("G", "enter")
        assert any(row.startswith("? ? task+0x100[6] 0x1") for row in user.rows)
        assert "● common.in_channels 128 0x0[30:16] │ ● common.in_channels 128 0x4[16:0]" in user.rows
        await user.press("M")
        assert user.rows[0] == "moved common.in_channels 0x0[30:16] 0x4[16:0]"


async def test_three_runs_make_a_matrix(tmp_path):
    paths = [save_program(tmp_path / f"w{n}.hwx", [CONV | {"common.in_width": n}]) for n in (8, 16, 32)]
    async with using(*paths) as user:
        assert user.rows == ["task 0 common.in_width 8 ≠16 ≠32"]
        await user.answer("e", "matrix.md")
        assert "common.in_width" in (tmp_path / "matrix.md").read_text()
        await user.press("enter")
        assert user.row.startswith("● in_width 8")
        await user.press("r", "r")
        assert "in_width 32" in user.row
        await user.press("3")
        assert user.view.title == "Matrix"


async def test_runs_that_do_not_fit_are_counted_and_scroll_under_the_names(tmp_path):
    paths = [save_events(tmp_path / f"run-number-{n}.parquet", [write(0x80, 0xABC00 + n)]) for n in range(8)]
    async with using(*paths) as user:
        assert "4 more: l ▸" in user.screen and "0xabc07" not in user.screen
        await user.press(*"llllll")
        assert "◂ 4 more runs" in user.screen and "▸" not in user.screen
        assert user.screen.count("0xabc0") == 4 and "≠0xabc07" in user.screen and "toy+0x80" in user.screen
        await user.answer("f", "kind == read")
        assert "Nothing was compared" in user.screen


async def test_a_filter_applies_to_both_runs_and_the_notices_say_so(pair):
    async with using(*pair, where="kind == write and value < 7") as user:
        assert user.lines[1].split()[:2] == ["2", "changes"]
        await user.press("exclamation_mark")
        assert "Only the events that pass the filter" in user.screen
        await user.press("escape")
        await user.answer("f", "toy.mode == fast")
        assert user.lines[1].split()[:2] == ["1", "change"]
        await user.press("R")
        assert any("toy.config" in row and "0x31" in row for row in user.rows)
        await user.press("escape", "escape")
        assert user.lines[1].split()[:2] == ["4", "changes"]


async def test_constants_and_equal_array_elements_are_rows(tmp_path):
    a, b = (
        runnable.save(tmp_path / f"{n}.hwx", "h16", [runnable.convolution(*SHAPES)], bytes([n]) * 128) for n in (0, 1)
    )
    async with using(a, b, db=None) as user:
        assert user.row.startswith("~ ") and "01 01" in user.row.partition("│")[2]
    sizes = ({f"kernel_dma.coeff_size[{at}]": size for at in range(16)} for size in (64, 128, 192))
    paths = [save_hwx(tmp_path / f"{n}.hwx", "h13", [add_fields() | each]) for n, each in enumerate(sizes)]
    for shown in (paths[:2], paths):
        async with using(*shown, db=None) as user:
            assert sum("coeff_size" in row for row in user.rows) == 1 and "coeff_size[0..15]" in user.row
    async with using(paths[0], db=None) as user:
        await user.answer("slash", "coeff_size")
        assert user.row.split()[1:3] == ["coeff_size[0..15]", "64"]
        await user.press("enter")
        assert sum("coeff_size" in row for row in user.rows) == 16


async def test_messages_are_compared_by_their_fields(tmp_path):
    a, b = (traces.save(tmp_path / f"{level}.parquet", queues.setting(7, level)) for level in (1, 2))
    async with using(a, b, db=queues.database(queues.CARD)) as user:
        assert sides(user) == ["~ ◐ set.level 1", "◐ set.level 2"]
        await user.press("enter")
        assert (user.view.title, user.view.inspector.fields.entry.name) == ("Messages", "set.level")


async def test_the_unnamed_bits_that_changed_in_a_message_can_be_named(tmp_path):
    sent = (queues.send(2, bytes([7, 0, 0, 0, 1, flags, 0, 0])) for flags in (0x81, 0x87))
    a, b = (traces.save(tmp_path / f"{name}.parquet", events) for name, events in zip("ab", sent, strict=True))
    async with using(a, b, db=queues.database(queues.CARD)) as user:
        assert differing_bits(user.view.main.current) == (0x600, 0x600)
        assert str(user.view.promotion().bits) == "set+0xc[10:9]"


async def test_probable_noise_is_shown_and_marked(tmp_path):
    a, b, repeat = (
        save_events(tmp_path / f"{varying}.parquet", [write(0x80, varying), write(0x84, steady)])
        for varying, steady in ((0x13, 1), (0x33, 2), (0x31, 1))
    )
    async with using(a, b, baseline=repeat) as user:
        assert [row.split()[-2:] for row in user.rows] == [["0x33", "noise?"], ["toy+0x84", "0x2"]]
        assert "2 changes (1 probable noise)" in user.lines[1]


@pytest.mark.slow
async def test_real_programs_and_traces(corpus):
    programs, traces = corpus / "programs", corpus / "traces" / "mmiotrace"
    async with using(programs / "hwx/relu.hwx", programs / "hwx/sigmoid.hwx", db=None) as user:
        assert any(row.split()[2:4] == ["ne.nonlinear_mode", "relu"] and row.endswith("lut") for row in user.rows)
    adds = (programs / "streams" / chip / "binary_add_1x128x16x16.bin" for chip in ("h13", "h18"))
    async with using(*adds, chip="h13,h18", db=None) as user:
        assert user.rows[0].count("add 128x16x16→128x16x16") == 2
        assert not any("common." in row for row in user.rows)
    async with using(traces / "titanv-run1.log.xz", traces / "titanv-run2.log.xz", db=None) as user:
        first, row = user.view.result.first(), user.view.main.current
        assert (row.a and row.a.number, row.b and row.b.number) == (first.seq_a, first.seq_b)
        assert "2 notices" in user.screen
