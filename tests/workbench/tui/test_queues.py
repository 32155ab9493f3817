"""From the survey's proposal to named fields of messages, without leaving the TUI."""

import pytest
from support import queues
from support.traces import read, save
from support.tui import using

import workbench


@pytest.fixture
def card(tmp_path):
    (tmp_path / "db").mkdir()
    events = [event for level in range(6) for event in (*queues.setting(7 + level, level), read(0xC, 8))]
    return save(tmp_path / "card.parquet", events)


async def test_the_survey_declares_a_doorbells_queue_and_undo_takes_it_back(card, tmp_path):
    async with using(card, db=tmp_path / "db") as user:
        await user.press("0")
        assert user.row.split()[:5] == ["dev", "0x8", "0", "6", "doorbell"]
        await user.answer("p", "box")
        await user.until("9 Messages")
        await user.press("9")
        assert len(user.rows) == 6
        await user.press("ctrl+z")
    assert workbench.load(card, db=tmp_path / "db").messages().empty


async def test_unknown_bits_of_a_message_show_and_are_named_in_its_word_not_the_doorbells(card, tmp_path):
    (tmp_path / "db/own.toml").write_text(queues.WINDOW)
    async with using(card, db=tmp_path / "db") as user:
        await user.press("4")
        await user.answer("f", "space == box and addr == 8")
        assert "6 of 6 messages" in user.screen
        assert (user.view.bits.word.space, user.view.bits.word.addr, user.view.bits.word.value) == ("box", 8, 7)
        await user.press("p")
        for name, text in {"name": "box.control", "bits": "7:0", "why": "It follows the switch."}.items():
            user.app.screen.boxes[name].value = text
        await user.press("enter")
    assert workbench.load(card, db=tmp_path / "db").messages()["box.control"].tolist() == [7, 8, 9, 10, 11, 12]
