"""Messages are compared in place of the accesses that carry them."""

import pytest
from support.traces import read, run_of, write

import register_db
import workbench

CARD = """
[device.card]
size = 0x1000
regions = ["dev"]
[queue.mail]
space = "card"
window = { addr = 0x100, size = 0x40 }
doorbell = { addr = 8, value = 1 }
status = "hypothesis"
[block.mail]
space = "mail"
[field.mail.opcode]
type = "enum"
values = { poll = 1, set = 2, load = 3 }
at = [{ addr = 0, bits = "15:0", status = "hypothesis" }]
[structure.set]
extends = "mail"
id = 2
[block.set]
space = "set"
[field.set.level]
at = [{ addr = 8, bits = "7:0", status = "hypothesis" }]
[structure.load]
extends = "mail"
id = 3
[block.load]
space = "load"
[field.load.buffer]
type = "address"
at = [{ addr = 8, bits = "31:0", status = "hypothesis" }]
"""
POLL, ACK = (1, 0x56), write(8, 2)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("card")).joinpath("card.toml").write_text(CARD)
    return register_db.load(folder)


def sent(messages, first=0):
    """Word 1 of each is a sequence number, which the database doesn't know. Anything but a tuple is an event."""
    events = []
    for message in messages:
        if not isinstance(message, tuple):
            events.append(message)
            continue
        words = (message[0], (first := first + 1), *message[1:])
        events += [*(write(0x100 + 4 * at, word) for at, word in enumerate(words)), write(8, 1), read(0, 1), ACK]
    return events


@pytest.fixture
def changes(db):
    def compare(a, b, baseline=None, **options):
        a, b, baseline = (events and run_of(events, db=db) for events in (a, b, baseline))
        return list(workbench.diff(a, b, baseline, **options).rows())

    return compare


def test_a_changed_field_is_one_row_with_each_doorbells_seq(changes):
    (row,) = changes(sent([(2, 5), (2, 6)]), sent([read(4, 0), (2, 5), (2, 7)]), kinds=["message"])
    assert (row.kind, row.name, row.a, row.b, row.seq_a, row.seq_b) == ("message", "set.level", 6, 7, 9, 10)
    assert [row.kind for row in changes(sent([(2, 5), (2, 6)]), sent([(2, 5), (2, 7)]))] == ["message"]


def test_a_run_of_differing_bytes_is_one_row(changes):
    rows = changes(sent([(4, 1, 2, 3, 4, 5)]), sent([(4, 9, 9, 9, 4, 6)]))
    assert [(row.name, row.a_text) for row in rows] == [
        ("bytes+0x8..0x13", "01000000 02000000 03000000"),
        ("bytes+0x18", "0x5"),
    ]


def test_a_background_message_is_folded_with_its_routine(changes, db):
    a, b = sent([POLL] * 20 + [(2, 5)] + [POLL] * 9), sent([POLL] * 9 + [(2, 5), POLL, (2, 6), POLL], first=700)
    assert [(row.change, row.name, row.b) for row in changes(a, b)] == [("added", "mail set", "opcode?=set level?=6")]
    assert any(
        "29 times in A and 11 in B" in notice for notice in workbench.diff(run_of(a, db=db), run_of(b, db=db)).notices
    )
    assert len(changes(a, b, off=["polls"], kinds=["message"])) >= 19


@pytest.mark.parametrize(
    ("edit", "shown"),
    [
        (lambda events: events.__setitem__(32, write(0x108, 0x57)), "poll"),
        (lambda events: events.__delitem__(35), "poll"),  # it has no acknowledgement
        (lambda events: events.insert(35, write(0x20, 1)), "0x20"),
        (lambda events: events.__setitem__(34, read(0, 3)), "0x0"),
    ],
)
def test_nothing_else_is_folded_with_it(changes, edit, shown):
    a, b = (sent([(2, 5)] + [POLL] * count) for count in (20, 12))
    edit(b)
    assert any(row.name.endswith(shown) for row in changes(a, b)), changes(a, b)


def test_bytes_that_count_within_one_kind_of_message_may_be_data(changes):
    (row,) = changes(sent([(4, 0)] * 10, first=100), sent([(4, 0)] * 10, first=500))
    assert (row.a, row.b, row.probable_noise) == (101, 501, False)


def test_a_message_keeps_its_order_among_the_other_accesses(changes):
    assert changes(sent([write(0x20, 1), (2, 5)]), sent([(2, 5), write(0x20, 1)]))


def test_buffers_may_move_but_not_trade_places(changes):
    a = sent([(3, 0x10000), (3, 0x20000), (3, 0x10000), (3, 0x10000)])
    assert changes(a, sent([(3, 0x50000), (3, 0x70000), (3, 0x50000), (3, 0x50000)])) == []
    (row,) = changes(a, sent([(3, 0x50000), (3, 0x70000), (3, 0x70000), (3, 0x50000)]))
    assert (row.name, row.seq_a) == ("load.buffer", 15)


def test_a_filter_on_message_fields_compares_only_messages(changes):
    a, b = sent([(2, 5), (4, 1), write(0x20, 1)]), sent([(2, 6), (4, 2), write(0x20, 2)])
    assert [row.name for row in changes(a, b, where="mail.opcode == set")] == ["set.level"]
    assert {row.kind for row in changes(a, b, where="offset == 0x108")} == {"write"}


def test_a_baseline_excuses_only_the_value_that_it_had(changes):
    a, repeat = sent([(2, 5), (4, 1)]), sent([(2, 6), (4, 1)])
    assert changes(a, repeat, repeat) == []
    assert [(row.name, row.probable_noise) for row in changes(a, sent([(2, 9), (4, 2)]), repeat)] == [
        ("set.level", True),
        ("bytes+0x8", False),
    ]


def test_snapshots_differ_by_ranges_however_large(changes):
    data = bytes(1 << 22)
    other = bytearray(data)
    other[0x100:0x20000], other[0x40000::64] = b"\1" * 0x1FF00, b"\2" * len(other[0x40000::64])
    rows = changes(
        *([{"kind": "memory", "name": "ram", "value": len(data), "data": bytes(each)}] for each in (data, other))
    )
    assert (rows[0].name, len(rows)) == ("bytes+0x100..0x1ffff", 1000)


@pytest.mark.filterwarnings("ignore::workbench.Notice")
def test_the_audio_cards_settings_show_and_its_meter_polls_do_not(corpus, tmp_path, mmio):
    options = "--why", "Seen", "--author", "A", "--db", tmp_path / "db"
    mmio(
        "db",
        "queue",
        "card",
        "--space",
        "0000:09:00.0:region0",
        "--doorbell",
        "0x408=1",
        "--window",
        "0x8020+0x410",
        *options,
    )
    mmio("db", "promote", "card.opcode", "--space", "card", "--addr", 0, "--bits", "30:0", *options)
    logs = corpus / "devices" / "audio-mute-dim.log.xz", corpus / "traces" / "vfio" / "audio-cut-short.log"
    rows = list(workbench.diff(*logs, db=tmp_path / "db").rows())
    messages = [row for row in rows if row.kind == "message"]
    assert not any("0x1001" in row.name + row.detail for row in messages)
    # By where a text search of the log finds their doorbells. The first of the four settings is in both logs.
    assert [row.seq_a for row in messages if "0x800001" in row.name] == [2518, 3597, 4587]
    assert len(rows) < 50
