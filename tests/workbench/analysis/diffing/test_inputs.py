"""Which devices are paired, what a filter lets through, and what a baseline that stopped early teaches."""

import lzma

import pytest
from support.traces import BUFFER_SLOTS, ane_write, irq, read, run_of, write

import workbench

pytestmark = pytest.mark.filterwarnings("ignore::workbench.Notice")
SLOT, OTHER_SLOT = "0000:09:00.0:region0", "0000:0a:00.0:region0"


def card(device, last=7):
    return [write(4 * n, n, device) for n in range(6)] + [write(0x40, last, device)]


def at(base, last=7):
    return [{**event, "device": None, "offset": None, "addr": base + event["offset"]} for event in card("", last)]


def changes(found):
    return [(row.change, row.a, row.b) for row in found.rows()]


@pytest.mark.parametrize(("a", "b"), [(card(SLOT), card(OTHER_SLOT, 8)), (at(0xD7000000), at(0xF2000000, 8))])
@pytest.mark.parametrize("where", [None, "value > 6"])
def test_a_card_in_another_slot_is_paired_and_the_report_says_so(a, b, where):
    found = workbench.diff(run_of(a), run_of(b), where=where)
    assert changes(found) == [("changed", 7, 8)]
    assert any("compared as one device" in notice for notice in found.notices)


def test_other_devices_get_a_hint_and_can_be_paired():
    a, b = run_of(card("left")), run_of(card("right", 8))
    found = workbench.diff(a, b)
    assert len(found) == 14 and any("--same-device left=right" in notice for notice in found.notices)
    assert changes(workbench.diff(a, b, same_devices={"left": "right"})) == [("changed", 7, 8)]
    assert workbench.matrix([a, b, a], same_devices={"left": "right"}).iloc[:, 3:].values.tolist() == [[7, 8, 7]]
    with pytest.raises(workbench.InputError, match=r"no device 'rigth' to pair.*did you mean right"):
        workbench.diff(a, b, same_devices={"left": "rigth"})


def test_two_like_cards_are_not_paired_by_guess():
    a, b = card(SLOT) + card("0000:08:00.0:region0"), card(OTHER_SLOT)
    assert len(workbench.diff(run_of(a), run_of(b))) == 21


def test_a_real_card_in_another_slot(corpus, tmp_path):
    log = corpus / "traces" / "vfio" / "audio-cold-boot.log.xz"
    (tmp_path / "moved.log").write_bytes(lzma.decompress(log.read_bytes()).replace(b"0000:09:00.0", b"0000:0a:00.0"))
    found = workbench.diff(log, tmp_path / "moved.log")
    assert not found and any("compared as one device" in notice for notice in found.notices)


def test_a_filter_is_applied_before_the_runs_are_aligned():
    a, b = run_of([write(0, 1), write(4, 2), irq(1)]), run_of([write(4, 3), write(0, 1), read(8, 1)])
    assert not workbench.diff(a, b, where="offset == 0")
    found = workbench.diff(a, b, where="offset == 4")
    assert changes(found) == [("changed", 2, 3)] and "offset == 4" in found.notices[0]
    assert "Nothing was compared" in workbench.diff(a, b, where="offset == 12").notices[0]
    with pytest.raises(workbench.InputError, match="ofset"):
        workbench.diff(a, b, where="ofset == 4")


def naming(folder, device, offsets):
    fields = (f'[field.card.r{at}]\nat = [{{ addr = {at}, bits = "31:0", status = "hypothesis" }}]\n' for at in offsets)
    head = f'[device.card]\nsize = 0x10000\nregions = ["{device}"]\n[block.card]\nspace = "card"\n'
    (folder / "card.toml").write_text(head + "".join(fields))
    return folder


def seqs(found):
    return [(row.seq_a, row.seq_b, row.probable_noise) for row in found.rows()]


@pytest.mark.parametrize("polls", [3, 40])
def test_a_baseline_that_stopped_early_hides_nothing_whatever_has_a_name(tmp_path, polls):
    poll, settings = [write(0, 0x1001), write(8, 1)], [write(0, 0x8001), write(4, 0x18), write(8, 1)]
    long, short = poll * polls + settings * 2 + poll, poll * polls
    found = [
        workbench.diff(*map(run_of, (long, short, short)), db=db) for db in (None, naming(tmp_path, "dev", [0, 4]))
    ]
    assert [row.a for row in found[0].rows() if row.a in (0x8001, 0x18)] == [0x8001, 0x18] * 2
    assert seqs(found[0]) == seqs(found[1])


def test_the_audio_cards_commands_show_under_a_short_baseline(corpus, tmp_path):
    long, short = corpus / "devices" / "audio-mute-dim.log.xz", corpus / "traces" / "vfio" / "audio-cut-short.log"
    named = naming(tmp_path, SLOT, [*range(0x100, 0x600, 0x100), 0x408, *range(0x8020, 0x8040, 4)])
    found = [workbench.diff(long, short, short, db=db) for db in (None, named)]
    # A text search finds ten commands that are no meter poll in the long log, and two in the short one.
    assert sum(row.addr == 0x8020 and row.a in (0x80800001, 0x80800002) for row in found[1].rows()) == 8
    assert seqs(found[0]) == seqs(found[1])


def test_a_register_that_has_fields_on_one_chip_only_is_still_paired(tmp_path):
    fields = (
        f'[field.card.f{n}]\nat = [{{ addr = 0x100, bits = "{n}", chips = "t8103", status = "hypothesis" }}]\n'
        for n in (0, 1)
    )
    (naming(tmp_path, "dev", []) / "fields.toml").write_text("".join(fields))
    a, b = run_of([write(0x100, 1), write(0x200, 5)], "t8103"), run_of([write(0x100, 2), write(0x200, 5)], "t8112")
    assert changes(workbench.diff(a, b, db=tmp_path)) == [("changed", 1, 2)]


def test_each_unnamed_address_keeps_its_own_name_in_the_table():
    a, b = (run_of([write(4 * n, n * factor) for n in range(4)]) for factor in (1, 2))
    assert workbench.diff(a, b).changes()[["name", "addr"]].values.tolist() == [
        [f"dev+{at:#x}", at] for at in (4, 8, 12)
    ]


@pytest.mark.parametrize(("last", "probable"), [(0x68000, []), (0x69000, [True]), (0x68010, [False])])
def test_a_moved_buffer_keeps_the_alignment_of_its_fellows(last, probable):
    moves = ((0x10000, 0x14000, 0x18000), (0x60000, 0x64000, last))
    a, b = (run_of([ane_write(BUFFER_SLOTS + 4 * n, at) for n, at in enumerate(each)], "m1") for each in moves)
    assert workbench.diff(a, b).changes().probable_noise.tolist() == probable
