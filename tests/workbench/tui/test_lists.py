"""Panes that are squeezed to nothing, and lists with nothing in them."""

from itertools import product

from support.tui import save_events, using

from workbench.tui.models.event_rows import EventRows
from workbench.tui.widgets.canvas import Canvas
from workbench.tui.widgets.lists import RowList


async def test_a_scrollbar_shows_only_when_some_rows_fit_and_others_do_not(job):
    async with using(job) as user:
        rows = RowList()
        await user.app.screen.mount(rows)
        for count, height in product(range(4), range(5)):
            rows.show(list, count, lambda row: [(str(row), "")])
            has_thumb = any(("┃", "dim") in line for line in rows.paint(20, height))
            assert has_thumb == ((count, height) in {(2, 2), (3, 2), (3, 3)})


async def test_every_pane_paints_in_no_room(job):
    async with using(job, job) as user:
        await user.press(*"1245673")
        panes = list(user.app.screen.query(Canvas))
        assert len(panes) > 10
        for pane, width, height in product(panes, range(3), range(3)):
            assert all(isinstance(text, str) for line in pane.paint(width, height) for text, _ in line)


async def test_a_search_of_a_list_that_was_emptied_finds_nothing(job, tmp_path):
    async with using(job, save_events(tmp_path / "empty.parquet", [])) as user:
        for rows in (RowList(), EventRows(user.app.screen.opened.runs[1])):
            assert rows.find("a", 3, 1, lambda done, total: None) is None
