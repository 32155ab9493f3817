"""A bug in one view costs neither the app nor unsaved work."""

import pytest
from support.programs import add_fields, save_hwx
from support.tui import using
from textual.widget import Widget

import workbench
from workbench.tui.base.guard import Guarded
from workbench.tui.views.ane.dataflow import DataflowView
from workbench.tui.widgets.lists import Notes

PLACES = {
    "loading": (DataflowView, "load"),
    "a thread": (DataflowView, "make"),
    "a thread's result": (DataflowView, "summarize"),
    "a key": (DataflowView, "action_sort"),
    "a message": (DataflowView, "on_line_list_moved"),
    "a row": (DataflowView, "line"),
    "painting": (Notes, "heading"),
}


async def test_wherever_it_is_the_bug_is_told_and_edits_can_still_be_saved(tmp_path):
    async with using(save_hwx(tmp_path / "a.hwx", "h13", [add_fields()] * 2), db=None) as user:
        await user.answer("equals_sign", "pe.op=min")
        await user.press("escape", "5")
        for place, (kind, method) in PLACES.items():
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(kind, method, lambda _, extra=None, place=place: {}[place])
                user.view.is_stale = True
                await user.press("5", "s")
                assert "Internal error" in user.screen + str(user.complaints), place
            assert all(f"KeyError: {place!r}" in report for report in user.app.bugs.values())
            assert user.app.bugs, place
            user.app.bugs.clear()
            user.app.clear_notifications()
        user.view.is_stale = True
        await user.press("5", "j")
        assert "Task 1" in user.screen
        await user.press("2", "s")
        await user.answer("s", "b.hwx")
        ours = [node for screen in user.app.screen_stack for node in screen.walk_children(Widget, with_self=True)]
        assert all(isinstance(node, Guarded) for node in ours if type(node).__module__.startswith("workbench."))
    assert workbench.load(tmp_path / "b.hwx").tasks()["pe.op"].tolist() == ["min", "add"]


async def test_a_bug_that_the_app_survives_fails_a_test(job):
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        async with using(job) as user:
            user.view.call_later(lambda: 1 / 0)
            await user.settle()
