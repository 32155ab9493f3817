import csv
import json

import pytest
from support.queues import CARD, WINDOW, fields, send, setting
from support.traces import save
from support.tui import using

import register_db
import workbench


def folder_of(path, text):
    path.mkdir()
    (path / "card.toml").write_text(text)
    return path


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    events = [*send(1, number=1), *setting(0x18, 1, 2), *send(1, number=3), *setting(0x1C, 0, 4), *send(0x77, b"\x40")]
    return save(folder / "card.parquet", events), folder_of(folder / "db", CARD)


def test_the_columns_are_the_fixed_ones_then_the_fields_that_occur(card):
    own = ["seq", "device", "queue", "direction", "name", "data", "link"]
    box = ["box.opcode", "box.length", "box.number", "box.payload"]
    assert list(workbench.load(card[0], db=card[1]).messages()) == [*own, *box, "set.control", "set.level"]
    assert list(workbench.load(card[0]).messages()) == own


@pytest.mark.parametrize(
    ("where", "seqs"),
    [
        ("name == set and set.level == 0", [15]),
        ("box.opcode == 2", [7, 15]),
        ("name == 0x77", [19]),
        ("set.control is absent and direction == to_device", [2, 10, 19]),
        ('box.payload == "1800000001" or data matches "*40"', [7, 19]),
    ],
)
def test_filters(card, where, seqs):
    assert workbench.load(card[0], db=card[1]).messages("seq", where)["seq"].tolist() == seqs


@pytest.mark.parametrize(("where", "cause"), [("name == sett", "did you mean set"), ("data == 1", "data is bytes")])
def test_a_mistaken_filter_is_an_error(card, where, cause):
    with pytest.raises(workbench.InputError, match=cause):
        workbench.load(card[0], db=card[1]).messages(where=where)


def test_sql_export_and_many_runs(card, mmio, tmp_path):
    path, db = card
    query = 'SELECT "set.control" AS control FROM messages WHERE "set.level" = 1'
    assert workbench.sql(query, [path], db=db)["control"].tolist() == [0x18]
    assert len(workbench.load_many([path, path], db=db).messages(where="name == poll")) == 4
    assert mmio("export", path, "--db", db, "--where", "set.level == 1", "-o", tmp_path / "set.csv")[0] == 0
    (row,) = csv.DictReader((tmp_path / "set.csv").read_text().splitlines())
    assert (row["name"], row["box.payload"]) == ("set", "1800000001")


def test_decode(card, mmio):
    path, db = card
    lines = mmio("decode", path, "--db", db, "--only", "messages")[1].splitlines()[1:]
    assert " ".join(lines[1].split()) == "7 > dev box set length=5 number=2 control=24 level=1"
    assert lines[4].endswith("[00000077 00000001 40]")
    (one,) = json.loads(mmio("decode", path, "--db", db, "--where", "set.level == 1", "--format", "json")[1])[
        "messages"
    ]
    assert (one["events"], one["fields"]["set.control"]) == ([3, 4, 5, 6, 7], 0x18)


def test_unknown_bits_are_those_of_messages_and_not_of_their_accesses(card):
    found = workbench.load(card[0], db=card[1]).unknowns()
    assert found[["space", "addr", "lsb", "width"]].values.tolist() == [["box", 8, 6, 1]]


def test_a_field_of_a_message_is_inferred_and_promoted(tmp_path):
    layout = '[structure.set]\nextends = "box"\nid = 2\n[block.set]\nspace = "set"\n'
    db = folder_of(tmp_path / "db", WINDOW + layout + fields("box", opcode=(0, "15:0")))
    volumes = [3, 90, 17, 64, 127, 41, 8, 100]
    for volume in volumes:
        save(tmp_path / f"{volume}.parquet", [*send(1, b"poll") * (volume % 5), *setting(0x18, volume)])
    (tmp_path / "labels.csv").write_text("file,volume\n" + "".join(f"{n}.parquet,{n}\n" for n in volumes))
    best = workbench.infer(tmp_path / "labels.csv", db).iloc[0]
    assert (best.space, best.addr, best.lsb, best.width, best.ties) == ("set", 12, 0, 7, 0)
    workbench.promote_suggestion(best, "set.volume", db)
    assert workbench.load(tmp_path / "41.parquet", db=db).messages(where="name == set")["set.volume"].tolist() == [41]


async def test_the_tui_goes_from_a_message_to_its_accesses_and_back(card):
    async with using(card[0], db=card[1]) as user:
        await user.press("9", "right_square_bracket")
        assert "control=24 level=1" in user.row and "Message 7" in user.screen
        await user.press("a")
        assert "dev+0x108 = 0x18" in user.screen
        await user.press("enter")
        assert user.view.title == "Events" and user.view.here().number == 3
        await user.press("G", "a")
        assert user.view.title == "Messages" and "0x77" in user.row
        await user.press("1")
        await user.answer("f", "set.level == 0")
        assert user.view.title == "Messages" and user.view.main.count == 1 and "control=28" in user.row


@pytest.mark.slow
def test_the_audio_cards_commands_and_settings(corpus, mmio, tmp_path):
    for command in (
        "queue card --space 0000:09:00.0:region0 --doorbell 0x408=1 --window 0x8020+0x410",
        "promote card.opcode --space card --addr 0 --bits 30:0",
        "structure set --extends card --id 0x800001",
        "promote set.offset --addr 0x10 --bits 31:0",
        "promote set.value --addr 0x18 --bits 7:0",
    ):
        assert mmio("db", *command.split(), "--why", "Published.", "--db", tmp_path)[0] == 0
    run = workbench.load(corpus / "devices/audio-mute-dim.log.xz", db=register_db.load(tmp_path))
    assert (len(run.messages()), len(run.jobs()), len(run.messages(where="card.opcode == 0x1001"))) == (317, 317, 307)
    settings = run.messages("set.offset,set.value", "name == set")
    assert settings.values.tolist() == [[0x18, 1], [0x18, 0], [0x1C, 1], [0x1C, 0]]
