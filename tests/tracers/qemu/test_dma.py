"""`--dma` on U-Boot in a real QEMU, against QEMU's own trace points."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.qemu import BOARD, HAS_QEMU, record, recorded

import workbench
from tracers.qemu.log_pipes import share_one_cpu

pytestmark = pytest.mark.skipif(not HAS_QEMU, reason="needs qemu-system-arm and u-boot-qemu")

MANUAL = Path(__file__).parents[3] / "docs/guides/qemu.md"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "disk.img").write_bytes(bytes(1 << 20))
    return tmp_path


def logged(folder, pattern):
    """The numbers in each matching line of QEMU's log."""
    found = re.finditer(pattern.replace("N", r"(\w+)"), (folder / "qemu.log").read_text())
    return [tuple(int(number, 0) for number in match.groups()) for match in found]


def columns(messages, *names):
    return list(messages[list(names)].itertuples(index=False, name=None))


@pytest.mark.slow
def test_every_nvme_entry_is_what_qemu_acted_on(folder):
    typed = (
        "\n\n\nnvme scan; nvme read 0x41000000 3 8; nvme write 0x41000000 9 2; nvme read 0x41000000 9000 1; poweroff\n"
    )
    points = [word for point in ("read", "write", "identify", "create_cq") for word in ("-trace", f"pci_nvme_{point}")]
    nvme = ["-device", "nvme,serial=x,drive=d", *points, "-D", "qemu.log"]
    status, out, _ = record(folder, "--dma", "--", *BOARD, *nvme, typed=typed)
    assert status == 0 and "8 blocks read: OK" in out
    run = workbench.load(folder / "run.parquet")
    assert run.notices == []
    messages = run.messages()
    commands, completions = (messages[messages.direction == way] for way in ("to_device", "from_device"))

    fetched = logged(folder, "pci_nvme_(?:admin|io)_cmd cid N (?:nsid \\w+ )?sqid N opc N")
    assert len(fetched) > 250
    assert [
        (cid, int(queue == "nvme_io"), data[0])
        for cid, queue, data in columns(commands, "nvme_command.id", "queue", "data")
    ] == fetched
    for name, pattern in (("read", "nsid N nlb N"), ("write", "opname '\\w+' nsid N nlb N")):
        fields = ("nvme_command.id", "nvme_command.namespace", "nvme_blocks.count", "nvme_blocks.first")
        moved = logged(folder, f"pci_nvme_{name} cid N {pattern} count \\d+ lba N")
        assert columns(commands[commands.name == name], *fields) == moved != []
    for ring in ("sq", "cq"):
        made = logged(folder, f"pci_nvme_create_{ring} .*addr=N, {ring}id=N, .*qsize=N")
        fields = ("nvme_command.data_address", f"nvme_create_{ring}.queue", f"nvme_create_{ring}.entries")
        assert columns(commands[commands.name == f"create_{ring}"], *fields) == [(*it[:2], it[2] + 1) for it in made]

    ended = logged(folder, "pci_nvme_enqueue_req_completion cid N cqid N dw0 N dw1 \\w+ status N")
    fields = ("nvme_completion.command_id", "nvme_completion.sq", "nvme_completion.result", "data")
    assert [(*rest, int.from_bytes(data[14:], "little") >> 1) for *rest, data in columns(completions, *fields)] == ended
    assert completions.link.tolist() == commands.seq.tolist()
    assert completions["nvme_completion.status"].iloc[-1] == "lba_out_of_range"
    assert run.jobs().failed.tolist() == [status != 0 for *_, status in ended]

    _, events = recorded(folder / "run.parquet")
    for event in events:
        if event["name"] == "submit" or event["kind"] == "memory":
            assert (events[event["link"]]["kind"], events[event["link"]]["device"]) == ("write", "nvme")
        elif event["name"] == "complete":
            assert events[event["link"]]["name"] == "submit"


def ping(folder, card, *options):
    (folder / "mydb").mkdir()
    (folder / "mydb/e1000.toml").write_text(re.search("<<'END'\n(.*?)\nEND", MANUAL.read_text(), re.DOTALL)[1])
    network = ["-netdev", "user,id=n,restrict=on", "-device", f"{card},netdev=n,romfile=", *options]
    network += ["-trace", "-memory_region_ops_read"]  # U-Boot polls for the link some 400,000 times
    typed = "\n\n\nsetenv ethaddr 52:54:00:12:34:56; setenv ipaddr 10.0.2.15; ping 10.0.2.2; poweroff\n"
    status, out, _ = record(folder, "--dma", "--db", "mydb", "--", *BOARD, *network, typed=typed)
    assert status == 0 and "10.0.2.2 is alive" in out
    return workbench.load(folder / "run.parquet", db=folder / "mydb")


@pytest.mark.slow
def test_the_manuals_ring_is_read_before_the_card_writes_back(folder):
    run = ping(folder, "e1000e", "-trace", "e1000e_tx_descr", "-D", "qemu.log")
    sent = re.findall(r"e1000e_tx_descr (\w+) : (\w+) (\w+)", (folder / "qemu.log").read_text())
    assert len(sent) >= 2
    expected = [(int(buffer, 16), int(lower, 16) & 0xFFFF, False) for buffer, lower, _ in sent]
    assert columns(run.messages(), "transmit.buffer", "transmit.length", "transmit.done") == expected
    assert run.notices == []


@pytest.mark.slow
def test_a_card_that_cannot_be_held_gets_a_notice(folder):
    with pytest.warns(workbench.Notice, match="transmit: no trace point held QEMU"):
        run = ping(folder, "e1000")
    assert run.messages()["transmit.length"].tolist()[:1] == [42]  # an ARP request


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("-M iommu=smmuv3", "behind iommu=smmuv3"),
        ("-device virtio-iommu-pci", "behind virtio-iommu"),
        ("-machine memory-backend=mine", "can't be used with memory-backend=mine"),
        ("--mem-path .", "can't be used with -mem-path"),
        ("-trace -memory_region_*", "your -trace switches off"),
        ("-M none -m 0", "lists no memory backend"),
        ("-m lots", "failed with status 1"),
    ],
)
def test_what_cannot_work_is_refused_before_the_guest_starts(mmio, folder, monkeypatch, options, why):
    monkeypatch.chdir(folder)
    status, _, err = mmio("record", "--dma", "-o", "run.parquet", "--", *BOARD, *options.split())
    assert status == 2 and why in err
    assert [path.name for path in folder.iterdir()] == ["disk.img"]


def test_other_systems_are_refused(mmio, folder, monkeypatch):
    monkeypatch.setattr("tracers.qemu.dma.sys", type("Mac", (), {"platform": "darwin"}))
    assert "--dma needs Linux" in mmio("record", "--dma", "-o", folder / "run.parquet", "--", *BOARD)[2]


@pytest.mark.slow
def test_qemus_own_errors_reach_the_user(folder):
    status, _, err = record(folder, "--dma", "--", *BOARD, "-device", "no-such-card")
    assert status == 1 and "'no-such-card' is not a valid device model name" in err
    assert not (folder / "run.parquet").exists()


def test_the_cpus_are_given_back_after_lockstep():
    allowed = os.sched_getaffinity(0)
    with ExitStack() as stack:
        share_one_cpu(stack)
        assert len(os.sched_getaffinity(0)) == 1
    assert os.sched_getaffinity(0) == allowed
