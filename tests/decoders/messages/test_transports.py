import random
import struct

import pytest
from support.queues import CARD, WINDOW, database, fields, send, setting
from support.traces import read, run_of, write

import captures.store
import workbench
from decoders.messages import readers

PLAIN, DB = database(WINDOW), database(CARD)


def rows(run, *names):
    return [tuple(row.values()) for row in run.arrow("messages", list(names)).read_all().to_pylist()]


@pytest.fixture(params=[5, 65_536])
def any_row_groups(request, monkeypatch):
    monkeypatch.setattr(captures.store, "GROUP_ROWS", request.param)


def one_byte_at_a_time(events):
    """What a window of 32 bytes sends, with None for a byte that was never written."""
    window, extent, last, sent = [None] * 48, 0, 0, []
    for seq, event in enumerate(events):
        at = event["offset"] - 0x100
        if event["kind"] == "write" and 0 <= at < 32:
            window[at : at + event["width"]] = event["value"].to_bytes(event["width"], "little")
            extent = max(extent, min(32, at + event["width"]))
        elif event["kind"] == "write" and (event["offset"], event["value"]) == (8, 1):
            last, extent = extent or last, 0
            sent.append((seq, window[:last]))
    return sent


@pytest.mark.parametrize("seed", range(6))
def test_a_window_sends_what_was_last_written_to_each_byte(seed, any_row_groups):
    choose, events = random.Random(seed), []
    for _ in range(120):
        width = choose.choice([4] if seed < 2 else [4, 8] if seed < 4 else [1, 2, 4, 8])
        offset = 0xF8 + choose.randrange(0, 48, 4 if seed < 4 else 1)
        access = {**choose.choice([write, write, write, read])(offset, choose.getrandbits(8 * width)), "width": width}
        events.append(write(8, choose.choice([1, 1, 2])) if choose.random() < 0.3 else access)
    messages, found = run_of(events, db=PLAIN).message_set, []
    for row in range(len(messages)):
        message = messages.message(row)
        data = [None if message.missing >> 8 * at & 1 else byte for at, byte in enumerate(message.data)]
        found.append((messages.seq[row], data))
    assert found == one_byte_at_a_time(events)


def test_a_length_cuts_off_stale_bytes_and_only_the_accesses_in_a_message_carry_it(any_row_groups):
    events = [write(0x100, 9), write(0x118, 7), *setting(0x18, 1), write(8, 2)]
    run = run_of(events, db=DB)
    assert rows(run, "seq", "name", "data", "box.payload", "set.level") == [
        (6, "set", bytes.fromhex("02000000 05000000 18000000 01"), bytes.fromhex("18000000 01"), 1)
    ]
    assert run.message_set.carrier.tolist() == [-1, -1, 0, 0, 0, 0, 0, -1]
    assert run.message_set.events_of(0).tolist() == [2, 3, 4, 5, 6]


def test_bytes_that_were_never_written_are_absent_and_not_zero():
    run = run_of([write(0x100, 2), write(0x104, 5), write(0x10C, 3), write(8, 1)], db=DB)
    assert rows(run, "set.control", "set.level") == [(None, 3)]


def test_a_reply_and_a_done_bit_belong_to_the_doorbell_before_them(any_row_groups):
    answer = [read(0xC, 0), read(0xC, 8), read(0x200, 5), read(0x204, 6)]
    events = [read(0x200, 1), *send(1), *answer, *send(1), *send(1), read(0xC, 8), read(0x200, 0)]
    run = run_of(events, db=DB)
    assert rows(run, "seq", "direction", "link", "reply", "done", "failed", "box_reply.error") == [
        (3, "to_device", None, 7, 5, True, None),
        (7, "from_device", 3, None, None, True, 5),
        (10, "to_device", None, None, None, None, None),
        (13, "to_device", None, 15, 14, False, None),
        (15, "from_device", 13, None, None, False, 0),
    ]
    jobs = run.arrow("jobs", "doorbell,completion,failed,message").read_all().to_pylist()
    assert [tuple(job.values()) for job in jobs] == [
        (3, 5, True, "poll"),
        (10, None, None, "poll"),
        (13, 14, False, "poll"),
    ]


def test_reading_back_the_next_request_is_no_reply():
    db = database(WINDOW + "reply = { addr = 0x100, size = 0x20 }\n")
    events = [write(0x100, 1), write(8, 1), read(0x100, 0x81), write(0x100, 2), read(0x100, 2), write(8, 1)]
    assert rows(run_of(events, db=db), "seq", "link", "data") == [
        (1, None, b"\1\0\0\0"),
        (2, 1, b"\x81\0\0\0"),
        (5, None, b"\2\0\0\0"),
    ]


def test_an_absurd_length_gets_a_notice_and_a_bounded_read():
    run = run_of([*send(1, b"abcd", length=0xFFFF), *send(1, b"abcd")], db=DB)
    with pytest.warns(workbench.Notice, match="queue box, at event 3: box.length reaches past the window's 32 bytes"):
        assert run.messages()["data"].map(len).tolist() == [12, 12]
    assert "box.length" in run.notices[0]


def test_ringing_a_large_window_again_and_again_is_bounded(monkeypatch):
    monkeypatch.setattr(readers, "_RESENT_BYTES", 1 << 20)
    db = database(WINDOW.replace("size = 0x20", "size = 0x10000"))
    messages = run_of([write(0x100FC, 1), *[write(8, 1)] * 200], db=db).message_set
    assert len(messages) == 200 and messages.size.sum() < 2 << 20
    assert "cut off" in messages.notices[0]


def test_a_pair_may_be_reached_in_halves(any_row_groups):
    db = database('[device.dev]\n[queue.box]\nspace = "dev"\nsend = [0x10, 0x30]\nreceive = [0x20, 0x28]\n')
    halves = [write(0x10, 1), write(0x14, 2), read(0x10, 9), write(0x30, 3), write(0x34, 4)]
    run = run_of([*halves, {**read(0x20, 5), "width": 8}, {**read(0x28, 6), "width": 8}], db=db)
    assert rows(run, "seq", "direction", "data") == [
        (4, "to_device", struct.pack("<4I", 1, 2, 3, 4)),
        (6, "from_device", struct.pack("<2Q", 5, 6)),
    ]


def test_an_index_and_a_data_register_reach_an_inner_space(any_row_groups):
    text = '[device.dev]\n[queue.phy]\nspace = "dev"\nindex = 0\ndata = 4\nscale = 4\nincrement = 1\n'
    text += fields("phy", speed=(8, "1:0"), duplex=(8, "2"), link=(12, "0"))
    text += '[register.phy.control]\nat = [{ addr = 8, status = "reported" }]\n'
    events = [read(4, 1), write(0, 2), write(4, 6), read(4, 1), read(0x40, 0), read(4, 0x10), write(0, 2), read(4, 3)]
    run = run_of(events, db=database(text))
    with pytest.warns(workbench.Notice, match="at event 0: the index was not written before"):
        assert rows(run, "seq", "direction", "name", "index", "phy.speed", "phy.link") == [
            (2, "to_device", "phy.control", 2, 2, None),
            (3, "from_device", "phy.link", 3, None, 1),
            (5, "from_device", "phy+0x10", 4, None, None),
            (7, "from_device", "phy.control", 2, 3, None),
        ]
    unknown = run.unknowns(where="space == phy")
    assert unknown[["addr", "lsb"]].values.tolist() == [[0x10, 4]]


def test_ring_entries_share_their_doorbell_and_find_their_completions():
    def entries(name, data, link):
        return {
            "kind": "memory",
            "device": "nvme",
            "name": name,
            "data": data,
            "link": link,
            "attrs": '{"ring": 1, "slot": 4}',
        }

    # The NVMe base specification's layouts: a read and a write, which complete in the other order.
    commands = struct.pack("<BBH60x", 2, 0, 7) + struct.pack("<BBH60x", 1, 0, 8)
    completions = struct.pack("<8xHHHH", 0, 1, 8, 1) + struct.pack("<8xHHHH", 0, 1, 7, 0x80 << 1 | 1)
    events = [write(0x1008, 6, "nvme"), entries("nvme_io", commands, 0), write(0x100C, 6, "nvme")]
    run = run_of([*events, entries("nvme_io_completion", completions, 2)])
    assert rows(run, "seq", "name", "index", "failed")[:2] == [(0, "read", 4, True), (0, "write", 5, False)]
    assert run.message_set.request.tolist() == [-1, -1, 1, 0]
    assert run.message_set.rows_at(1) == [0, 1]
    assert run.jobs()[["doorbell", "completion", "completions", "failed"]].values.tolist() == [[0, 3, 2, True]]


def test_another_devices_queue_event_is_not_the_engines(mmio, tmp_path):
    from support.traces import save

    event = {"kind": "queue", "name": "submit", "queue": "IO", "value": 1, "data": struct.pack("<IHH", 0, 1, 0)}
    path = save(tmp_path / "run.parquet", [{**event, "device": "nvme"}, {**event, "device": "ane"}], "t8112")
    other, engine = mmio("decode", path)[1].splitlines()[1:]
    assert "stop" not in other and "stop" in engine
    assert workbench.load(path).messages()["device"].tolist() == ["ane"]


def test_a_snapshot_named_after_a_structure_decodes_as_it(mmio, tmp_path):
    from support.traces import save

    data = struct.pack("<QQQ", 0x1000 | 1, 0x18, 0x20)
    path = save(tmp_path / "run.parquet", [{"kind": "memory", "name": "ring_slot", "value": 24, "data": data}])
    assert "done=1 address=0x1000 length=24 reply_length=32" in mmio("decode", path)[1]
    assert rows(workbench.load(path), "name", "queue", "ring_slot.length") == [("ring_slot", None, 24)]


def test_volatile_fields_are_left_out_of_digests():
    messages = run_of(
        [*setting(1, 1, 7), *setting(1, 1, 8), *setting(1, 2, 8), *send(1, bytes(1)), *send(1, bytes(2))], db=DB
    ).message_set
    first, again, *others = messages.digests(lambda placed: placed.field.volatile).tolist()
    assert first == again and len({first, *others}) == 4
    assert len(set(messages.digests().tolist())) == 5
