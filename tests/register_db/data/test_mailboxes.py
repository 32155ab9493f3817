"""The shipped mailboxes. The words are laid out as in Linux's rtkit.c and m1n1's hw/sep.py."""

import pytest
from support.traces import M1_ANE

import workbench

HELLO, START, MAP = 0x0010_0000_000C_000B, 0x0050_0021_0000_0002, 0x0088_0001_0000_0003


def access(kind, device, offset, value, base=0x2_3140_0000):
    return (
        f"[cpu0] [0xfffffe0012345678] MMIO: {kind}.8   {base + offset:#x} ({device}, offset {offset:#x}) = {value:#x}\n"
    )


def load(tmp_path, *lines, chip=None):
    (path := tmp_path / "m1n1.log").write_text("".join(lines))
    return workbench.load(path, chip)


@pytest.mark.parametrize(
    ("device", "send", "receive", "base", "queue"),
    [
        ("dcp[0]", 0x8800, 0x8830, 0x2_3140_0000, "asc_mailbox"),
        ("acio-cpu0[0]", 0x60, 0xA0, 0x3_8110_0000, "m3_mailbox"),
        ("ane[0]", 0x1408800, 0x1408830, M1_ANE, "ane_mailbox"),
    ],
)
def test_rtkit_from_raw_accesses(device, send, receive, base, queue, tmp_path):
    words = [
        ("R", receive, HELLO, 0x0010_0100_0000_0000),
        ("R", receive, MAP, 0),
        ("W", send, START, 0),
        ("W", send, 5, 0x21),
    ]
    lines = [access(kind, device, at + 8 * n, word, base) for kind, at, *pair in words for n, word in enumerate(pair)]
    found = load(tmp_path, *lines, chip="t8103").messages()
    assert found["name"].tolist() == ["hello", "endpoint_map", "start_endpoint", "0x21"]
    assert (set(found["queue"]), found["seq"].tolist()) == ({queue}, [1, 3, 5, 7])
    hello, bitmap, start, _ = (row for _, row in found.iterrows())
    assert (hello["rtkit_hello.min_version"], hello["rtkit_hello.max_version"], hello["direction"]) == (
        11,
        12,
        "from_device",
    )
    assert [bitmap[f"rtkit_endpoint_map.{name}"] for name in ("bitmap", "group", "last")] == [3, 1, True]
    assert (start["rtkit_start_endpoint.target"], start["rtkit_start_endpoint.action"]) == (0x21, "start")


def test_the_sep_has_its_own_header(tmp_path):
    run = load(tmp_path, access("W", "sep[0]", 0x8800, 0x1234_0010_02FF), access("W", "sep[0]", 0x8808, 0))
    found = run.messages("queue,sep_message.endpoint,sep_message.tag,sep_message.type,sep_message.data,rtkit.endpoint")
    assert found.iloc[0, :5].tolist() == ["sep_mailbox", 0xFF, 2, 0x10, 0x1234] and found["rtkit.endpoint"].isna().all()


def test_one_word_at_such_an_offset_is_no_mailbox(tmp_path):
    lines = [access("W", "disp0[0]", offset, 1) for offset in (0x8808, 0x8808, 0x8800)]
    assert load(tmp_path, *lines).messages().empty


def test_a_tracers_lines_are_messages_and_are_not_counted_twice(tmp_path):
    said = f"[cpu0] [ASCTracer@/arm-io/dcp] [management] <0x1(HELLO) {HELLO:016x} (TYPE=0x1)\n"
    other = f"[cpu0] [ASCTracer@/arm-io/dcp] >ep:21 {7:016x} ()\n"
    assert load(tmp_path, said, other).messages()["name"].tolist() == ["hello", "0x21"]
    run = load(tmp_path, access("R", "dcp[0]", 0x8830, HELLO), access("R", "dcp[0]", 0x8838, 0), said, other)
    assert run.messages()["name"].tolist() == ["hello", "0x21"]
    assert run.message_set.carrier.tolist() == [0, 0, 0, 1]
