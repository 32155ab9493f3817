"""A finding names its own device in every log, and no other device."""

import pytest
from support.traces import run_of

import workbench

ECAM = 0x40_1000_0000


def access(region, addr, value=1, kind="write"):
    return {"kind": kind, "device": region, "addr": addr, "width": 4, "value": value}


def guest(base, *regions, size=0x4000):
    """A guest that sizes and places one BAR, then writes to offset 4 of each of its pages."""
    setup = [(0, 0x29228086, "read"), (0x10, 0xFFFFFFFF, "write"), (0x10, (1 << 32) - size, "read")]
    setup += [(0x10, base, "write"), (4, 6, "write")]
    events = [access("pcie-mmcfg-mmio", ECAM + 0x8000 + at, value, kind) for at, value, kind in setup]
    return events + [access(region, base + 0x1000 * page + 4) for page, region in enumerate(regions)]


def qemu_log(path, events):
    path.write_text(
        "".join(
            f"memory_region_ops_{e['kind']} cpu 0 mr 0x1 addr {e['addr']:#x} value {e['value']:#x} size 4 "
            f"name '{e['device']}'\n"
            for e in events
        )
    )
    return path


@pytest.fixture
def registers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def named(events):
        rows = workbench.load(qemu_log(tmp_path / "other.log", events)).events()
        return rows.register[rows.device != "pcie-mmcfg-mmio"].tolist()

    return named


def promote(mmio, *arguments):
    status, _, errors = mmio("db", "promote", *arguments, "--why", "A test.")
    assert status == 0, errors
    return errors


def test_a_bar_is_one_device_with_offsets(registers, mmio):
    assert registers(guest(0x10000000, "caps", "doorbell")) == ["8086:2922:bar0+0x4", "8086:2922:bar0+0x1004"]
    promote(mmio, "usb.bell", "--space", "8086:2922:bar0", "--addr", "0x1004")
    assert registers(guest(0x20000000, "caps", "doorbell"))[1] == "usb.bell"


@pytest.mark.parametrize("place", [("--addr", "4"), ("--addr", "4", "--base", "0x10000000")])
def test_a_finding_follows_its_device_and_leaves_the_others(registers, mmio, tmp_path, place):
    promote(mmio, "ahci.control", "--space", "ahci", *place)
    for base in (0x10000000, 0x20004000):
        assert registers(guest(base, "ahci", "ahci"))[0] == "ahci.control"
        assert registers(guest(base, "ahci", "ahci"))[1] != "ahci.control"
    assert registers(guest(0x10000000, "e1000-mmio")) == ["e1000-mmio+0x4"]
    assert registers(guest(0x10000000, "nvme")) == ["nvme.capabilities_high"]
    run = workbench.load(qemu_log(tmp_path / "ahci.log", guest(0x10000000, "ahci")))
    assert not run.chip and "--chip" not in run.chip_basis


def test_evidence_says_whose_base_it_is(registers, mmio, tmp_path):
    log = qemu_log(tmp_path / "ahci.log", guest(0x10000000, "ahci", "ahci"))
    errors = promote(mmio, "sata.late", "--base", "0x10000000", "--addr", "0x1004", "--evidence", log)
    assert "names nothing" not in errors
    assert registers(guest(0x30000000, "ahci", "ahci")) == ["sata+0x4", "sata.late"]
    assert registers([access("e1000-mmio", 0x10001004)]) == ["e1000-mmio@0x10001004"]
    assert run_of([access(None, 0x10001004)]).events().register[0] == "sata.late"


def test_a_region_outside_pci_takes_offsets_and_absolute_addresses(registers, mmio):
    events = [access("gic", 0x8000000 + offset) for offset in (4, 8, 0x1004)]
    promote(mmio, "gic.absolute", "--space", "gic", "--addr", "0x8000008")
    assert registers(events) == ["gic+0x8000004", "gic.absolute", "gic+0x8001004"]
    promote(mmio, "gic.relative", "--addr", "4")
    assert registers(events) == ["gic.relative", "gic.absolute", "gic+0x1004"]


def test_a_base_outside_pci_needs_no_name_to_match(registers, mmio):
    promote(mmio, "clock.now", "--base", "0x9010000", "--addr", "0")
    assert registers([access("pl031", 0x9010000)]) == ["clock.now"]


def test_a_promotion_that_names_nothing_in_its_evidence_warns(registers, mmio, tmp_path):
    log = qemu_log(tmp_path / "ahci.log", guest(0x10000000, "ahci"))
    (photo := tmp_path / "board.jpg").write_bytes(bytes(range(256)))
    cited = ("--evidence", log, "--evidence", photo)
    assert "they lie from 0x4 to 0x4" in promote(mmio, "ahci.far", "--space", "ahci", "--addr", "0x80", *cited)
    assert "no access to achi, only to" in promote(mmio, "achi.near", "--space", "achi", "--addr", "4", *cited)
    assert "names nothing" not in promote(mmio, "ahci.bit", "--addr", "4", "--bits", "9", *cited)


def test_a_device_is_renamed_and_given_another_region(registers, mmio):
    promote(mmio, "hba.control", "--space", "ahci", "--addr", "4")
    assert (
        mmio("db", "queue", "mail", "--space", "ahci", "--doorbell", "0x40", "--window", "0x20+8", "--why", "x")[0] == 0
    )
    assert mmio("db", "rename", "ahci", "sata")[0] == 0
    assert mmio("db", "device", "sata", "--region", "ich9-ahci")[0] == 0
    assert registers(guest(0x10000000, "ahci")) == registers(guest(0x10000000, "ich9-ahci")) == ["hba.control"]
    run = run_of([access("ahci", 4)])
    assert (run.events().device[0], run.db.queues["mail"].space) == ("sata", "sata")
    for refused, cause in [
        (("rename", "sata", "nvme"), "is taken"),
        (("rename", "nvme", "ssd"), "ships with this release"),
        (("rename", "stat", "ssd"), "did you mean sata"),
        (("device", "sata", "--region", "msix-table"), "a name of device msix already"),
    ]:
        status, _, errors = mmio("db", *refused)
        assert status == 2 and cause in errors
    assert mmio("db", "undo")[0] == mmio("db", "undo")[0] == 0
    assert "sata" not in run_of([]).db.devices and registers(guest(0x10000000, "ahci")) == ["hba.control"]


def test_real_guests(corpus, mmio, tmp_path):
    db = tmp_path / "findings"
    promote(mmio, "ahci.ghc", "--space", "ahci", "--base", "0x10000000", "--addr", "4", "--db", db)
    ahci = workbench.load(corpus / "devices/linux-ahci.log.xz", db=db)
    assert (ahci.events().register == "ahci.ghc").sum() == 10 and not ahci.chip  # as linux-ahci.roles.csv counts
    for other in ("devices/linux-e1000.log.xz", "traces/qemu/uboot-nvme-a1.log.xz"):
        run = workbench.load(corpus / other, db=db)
        assert "ahci" not in set(run.events().device) and not run.chip
