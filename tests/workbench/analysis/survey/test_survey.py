"""The survey of made-up devices whose registers are known, and of real Linux drivers."""

import csv
import json
import shlex

import pytest
from support import queues
from support.traces import irq, read, run_of, save, write
from support.tui import using

import workbench
from captures.errors import InputError

RAM = "0x40000000+0x10000000"
SURE_ROLES = {"pointer", "pointer_high", "doorbell"}


def card():
    """An id, a ring's base and tail, an interrupt cause that is cleared by writing it, and a scratch register."""
    events = [read(0, 0xCAFE0001), write(0x20, 0x4123_4000), write(0x24, 0), write(0x30, 5), read(0x30, 5)]
    for number in range(1, 13):
        events += [write(0x80, number), irq(1), read(0x10, 1 + number % 2), write(0x10, 1 + number % 2)]
    return events


def roles(events, ram=RAM):
    table = run_of(events).survey(ram)
    return {offset: text for offset, text in zip(table["offset"], table["roles"], strict=True) if text}


def test_each_register_gets_its_role_and_its_tallies():
    assert roles(card()) == {0: "id", 0x10: "w1c", 0x20: "pointer", 0x24: "pointer_high", 0x80: "doorbell"}
    table = run_of(card()).survey(RAM).set_index("offset")
    assert table.loc[0x80, ["reads", "writes", "widths", "varying"]].tolist() == [0, 12, "4", 0xF]
    assert table.loc[0x30, "reads_back"] == "yes" and "0x41234000" in table.loc[0x20, "evidence"]


def test_ram_is_inferred_and_what_the_user_says_wins():
    assert roles(card(), None)[0x20] == "pointer"
    assert 0x20 not in roles(card(), "0x80000000+0x1000")


@pytest.mark.parametrize("ram", ["0x40000000", "0x1000+0", "a+b", "0xffffffffffffffff+2"])
def test_a_bad_range_is_refused(ram):
    with pytest.raises(InputError, match="START\\+SIZE"):
        roles(card(), ram)


def test_a_table_and_an_array_are_found():
    assert set(roles([write(0x400 + 4 * at, at * 7) for at in range(32)]).values()) == {"table"}
    ports = [
        access
        for port in range(4)
        for base in [0x100 + 0x40 * port]
        for access in (write(base, 3), write(base + 8, 0x70), read(base + 0x14, 9), read(base + 0x14, 9))
    ]
    elements = run_of(ports).survey()["element"].tolist()
    assert elements == [f"0x100[{port}]" for port in range(4) for _ in range(3)]


def suggested(mmio, *paths):
    status, out, _ = mmio("survey", *paths, "--format", "json")
    assert status == 0
    return [shlex.split(queue["command"])[1:] for queue in json.loads(out)["queues"]]


def test_the_printed_command_declares_a_mailbox(mmio, tmp_path):
    path = save(tmp_path / "a.parquet", [each for n in range(20) for each in queues.setting(n % 3, n, n)])
    [command] = suggested(mmio, path)
    assert command[5:9] == ["--doorbell", "0x8", "--window", "0x100+0x10"]
    assert mmio(*command, "--db", tmp_path / "db")[0] == 0
    assert len(workbench.load(path, db=tmp_path / "db").messages()) == 20


def test_an_index_that_leads_a_data_register_is_a_queue(mmio, tmp_path):
    events = [each for n in range(30) for each in (write(0x70, n * 5 % 11), read(0x74, n * 5 % 11 * 0x101))]
    [command] = suggested(mmio, save(tmp_path / "a.parquet", events))
    assert command[5:9] == ["--index", "0x70", "--data", "0x74"]


def test_a_suggestion_is_promoted_as_a_hypothesis_and_a_mistyped_one_changes_nothing(mmio, tmp_path):
    path, folder = save(tmp_path / "a.parquet", card()), tmp_path / "db"
    folder.mkdir()
    status, _, errors = mmio("survey", path, "--db", folder, "--promote", "0x80=ring.tail", "--promote", "0x84=ring.x")
    assert status == 2 and "no access goes to 0x84" in errors and not workbench.Editor(folder).log()
    assert mmio("survey", path, "--db", folder, "--promote", "0x80=ring.tail")[0] == 0
    run = workbench.load(path, db=folder)
    assert run.survey().set_index("offset").loc[0x80, "register"] == "ring.tail"
    assert [place.status for place in run.db.find("ring.tail").places] == ["hypothesis"]
    edit = run.promote_surveyed(0x20, "ring.base", folder, ram=RAM)
    assert run.with_db(edit.db).events(["ring.base"], "ring.base")["ring.base"].tolist() == [0x4123_4000]


def test_several_runs_are_evidence_together(mmio, tmp_path):
    paths = [save(tmp_path / f"{n}.parquet", card()) for n in range(2)]
    out = mmio("survey", *paths, "--format", "csv", "--where", "roles contains doorbell")[1]
    assert [row["writes"] for row in csv.DictReader(out.splitlines())] == ["24"]


def test_devices_that_differ_only_in_their_address_are_one_line(mmio, tmp_path):
    path = save(tmp_path / "a.parquet", [read(0, 1, f"slot@{0x200 * n:#x}") for n in range(20)])
    assert "1 register  and 19 more like it" in mmio("survey", path)[1]


def test_a_run_without_accesses_says_so(mmio, tmp_path):
    assert "Nothing to survey." in mmio("survey", save(tmp_path / "a.parquet", [irq(1)]))[1]


async def test_the_tui_names_a_register_and_goes_to_its_first_access(tmp_path):
    (folder := tmp_path / "db").mkdir()
    async with using(save(tmp_path / "a.parquet", card()), db=folder) as user:
        await user.press("0", "G")
        assert user.row.split()[:5] == ["dev", "0x80", "0", "12", "doorbell"]
        await user.answer("p", "ring.tail")
        assert user.row.endswith("ring.tail")
        await user.press("enter")
        assert (user.view.title, user.view.main.current.seq) == ("Events", 5)


@pytest.mark.parametrize("ram", [RAM, None])
@pytest.mark.parametrize("device", ["ahci", "e1000", "hda"])
def test_pointers_and_doorbells_of_real_drivers(corpus, device, ram):
    with (corpus / f"devices/linux-{device}.roles.csv").open() as rows:
        known = {int(row["addr"], 16): set(row["role"].split(";")) for row in csv.DictReader(rows)}
    table = workbench.load(corpus / f"devices/linux-{device}.log.xz").survey(ram)
    claims = zip(table["addr"], table["roles"], strict=True)
    found = {(addr, role) for addr, text in claims if addr in known for role in SURE_ROLES.intersection(text.split())}
    true = {(addr, role) for addr, each in known.items() for role in each & SURE_ROLES}
    assert len(found & true) >= 0.85 * max(len(found), len(true)), (found - true, true - found)


def test_the_audio_cards_mailbox_is_proposed(corpus, mmio, tmp_path):
    log = corpus / "devices/audio-mute-dim.log.xz"
    [command] = suggested(mmio, log)
    assert command[5:7] == ["--doorbell", "0x408=1"] and command[8].startswith("0x8020+")
    assert mmio(*command, "--db", tmp_path / "db")[0] == 0
    assert len(workbench.load(log, db=tmp_path / "db").messages()) == 317
