from support.programs import add_fields, save_hwx
from support.tui import using

import workbench


async def test_an_edit_is_shown_against_the_original_undone_and_saved(tmp_path):
    source = save_hwx(tmp_path / "a.hwx", "h13", [add_fields(), add_fields()])
    async with using(source, db=None) as user:
        await user.answer("equals_sign", "pe.op=mean")
        assert "no value 'mean'" in user.screen
        await user.press("escape", "down")
        await user.answer("equals_sign", "pe.op=min")
        assert "task 1  pe.op  add  ->  min" in user.screen and "+ task 1  min" in user.screen
        await user.press("escape")
        await user.answer("equals_sign", "pe.op=max")
        assert "add  ->  max" in user.screen and "->  min" not in user.screen
        await user.press("u", "escape")
        await user.answer("equals_sign", "common.in_width=3")
        await user.press("escape", "ctrl+z", "q", "down", "q")
        assert user.app.is_running and "Unsaved edits" in user.screen
        await user.press("tab")
        await user.answer("slash", "✎")
        assert user.row.split()[1:5] == ["op", "add", "✎", "min"]
        await user.press("s")
        await user.answer("s", str(source))
        assert "already exists" in " ".join(user.screen.split())
        await user.press("escape")
        await user.answer("s", str(tmp_path / "b.hwx"))
    assert workbench.load(tmp_path / "b.hwx").tasks()["pe.op"].tolist() == ["add", "min"]
