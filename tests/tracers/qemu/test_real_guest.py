"""U-Boot in a real QEMU, and the sample that was recorded from it."""

import signal
from importlib.resources import files

import pytest
from support.qemu import BOARD, HAS_QEMU, record, recorded, start, wait_for_events

import workbench
from captures.recovery import open_capture

needs_qemu = pytest.mark.skipif(not HAS_QEMU, reason="needs qemu-system-arm and u-boot-qemu")

NVME = ["-device", "nvme,serial=x,drive=d"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "disk.img").write_bytes(bytes(1 << 20))
    return tmp_path


def check_queue(events, device, queue):
    """Each completion answers a submission, and that follows a write to the device. Gives the completions."""
    completions = [event for event in events if (event["name"], event["queue"]) == ("complete", queue)]
    for completion in completions:
        submit = events[completion["link"]]
        doorbell = events[submit["link"]]
        assert (submit["name"], submit["queue"]) == ("submit", queue)
        assert doorbell["kind"] == "write" and doorbell["device"].startswith(device)
    assert any(event["kind"] == "irq" and event["link"] == completions[-1]["seq"] for event in events)
    return completions


@pytest.mark.slow
@needs_qemu
def test_an_nvme_read_is_recorded_as_qemu_logs_it(folder):
    typed = "\n\n\nnvme scan\nnvme read 0x41000000 0 8\npoweroff\n"
    status, out, _ = record(folder, "--", *BOARD, *NVME, "-D", "qemu.log", typed=typed)
    assert status == 0 and "8 blocks read: OK" in out
    info, events = recorded(folder / "run.parquet")
    log = (folder / "qemu.log").read_text()
    for kind in ("read", "write"):
        assert sum(event["kind"] == kind for event in events) == log.count(f"memory_region_ops_{kind}")
    sent = [event["value"] for event in events if (event["kind"], event["addr"]) == ("write", 0x900_0000)]
    assert bytes(sent).decode().split() == out.split()
    assert len(check_queue(events, "nvme", "1")) == log.count("pci_nvme_io_cmd")
    assert info.details["qemu"]["version"].startswith("QEMU") and not info.notices


@pytest.mark.slow
@needs_qemu
@pytest.mark.filterwarnings("ignore::workbench.Notice")
@pytest.mark.parametrize("device", ["virtio-blk-device", "virtio-blk-pci,ioeventfd=off", "virtio-blk-pci"])
def test_a_virtio_read_is_recorded_without_the_serial_port(folder, device):
    typed = "\n\n\nvirtio scan\nvirtio read 0x41000000 0 8\npoweroff\n"
    status, out, _ = record(folder, "--ignore", "pl011", "--", *BOARD, "-device", f"{device},drive=d", typed=typed)
    assert status == 0 and "8 blocks read: OK" in out
    _, events = recorded(folder / "run.parquet")
    assert "pl011" not in {event["device"] for event in events}
    assert all(events[event["link"]]["name"] in ("submit", "kick") for event in events if event["name"] == "complete")
    assert sum(event["name"] == "complete" for event in events) > 0
    submits = [event for event in events if event["name"] == "submit"]
    if device == "virtio-blk-pci":
        assert next(event["name"] for event in events if event["kind"] == "queue") == "kick"
    else:
        assert all(events[event["link"]]["kind"] == "write" for event in submits)
    assert workbench.load(folder / "run.parquet").jobs().completion.notna().all()


@pytest.mark.slow
@needs_qemu
@pytest.mark.parametrize("options", [[], pytest.param(["--dma"], marks=pytest.mark.slow)], ids=["plain", "dma"])
def test_ctrl_c_seals_a_polling_guest(folder, options):
    with start(folder, *options, "--", *BOARD, *NVME) as process:
        process.stdin.write("\n\n\n")
        process.stdin.flush()
        wait_for_events(folder, 20_000)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert not (folder / "run.parquet.journal").exists()
    info = open_capture(folder / "run.parquet").info
    assert info.details["account"]["events"] >= 20_000
    assert not info.recovered
    assert [notice.partition(":")[0] for notice in info.notices] == ["--dma recorded nothing"] * len(options)


def test_the_sample_is_a_real_nvme_read_with_no_path_in_it():
    info, events = recorded(files("captures") / "samples/qemu-uboot-nvme.parquet")
    assert (info.source, info.simulated, info.recovered) == ("qemu", False, False)
    assert check_queue(events, "nvme", "1")
    assert "/" not in " ".join(info.details["qemu"]["command"])
