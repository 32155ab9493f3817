"""Random keys, clicks and resizes over odd and real inputs. Any error that the app's guard catches fails.

MMIO_FUZZ_SEED sets the first seed and MMIO_FUZZ_ACTS the length of each session. With MMIO_FUZZ_SECONDS the slow
test takes seed after seed for that long, and goes on after a failure; `-s` shows each as it ends.
"""

import os
import shutil
import time
import traceback
from itertools import count
from pathlib import Path

import pytest
from support import queues, runnable
from support.monkey import Monkey
from support.programs import add_fields, save_hwx
from support.traces import DOORBELL, TM_STATUS, ane_write, irq, mark, read, save, write
from support.tui import save_events, using

from workbench.tui.app import WorkbenchApp
from workbench.tui.screens.picker import Picker

SEED = int(os.environ.get("MMIO_FUZZ_SEED", "0"))
ACTS = int(os.environ.get("MMIO_FUZZ_ACTS", "0"))
SECONDS = float(os.environ.get("MMIO_FUZZ_SECONDS", "0"))

ODD = {
    "one": (["a.parquet"], {}),
    "pair": (["a.parquet", "b.parquet"], {"baseline": "c.parquet"}),
    "network": (["net.hwx"], {}),
    "generations": (["add.hwx", "net.hwx"], {}),
    "matrix": (["a.parquet", "b.parquet", "empty.parquet", "c.parquet", "add.hwx"], {}),
    "empty": (["empty.parquet", "a.parquet"], {}),
    "folder": ([], {}),
}
VFIO = ["devices/audio-mute-dim.log.xz", "traces/vfio/audio-cut-short.log", "traces/vfio/audio-cold-boot.log.xz"]
RESNETS = ["networks/h13/resnet50_224.bin", "networks/h16/resnet50_224.bin"]
NVME = [f"traces/qemu/linux-nvme-{name}.log.xz" for name in ("a1", "b", "a2")]
REAL = {
    "vfio": (VFIO[:1], {}),
    "vfio pair": (VFIO[:2], {}),
    "vfio matrix": (VFIO, {}),
    "resnet": (RESNETS[:1], {"chip": "h13"}),
    "resnets": (RESNETS, {"chip": "h13,h16"}),
    "constants": (["programs/hwx/concat.hwx", "networks/whole/concat-other-constants.hwx"], {}),
    "programs": (["programs/hwx/sigmoid.hwx", "programs/anec/relu.ane", "programs/hwx/conv.hwx"], {}),
    "nvme": (NVME[:2], {"baseline": NVME[2]}),
    "m1n1": (["traces/m1n1/m1-ane-dart.log", "traces/m1n1/aop-with-notes.log"], {}),
    "dcp": (["traces/m1n1/m2pro-dcp.log"], {}),
    "table": (["traces/table/m2max-macos13.5-ane-bringup.csv", "programs/hwx/sum.hwx"], {}),
}
CARD = """
[device.card]
regions = ["0000:09:00.0:region0"]
[queue.card_box]
space = "card"
window = { addr = 0x8020, size = 0x410 }
doorbell = { addr = 0x408, value = 1 }
done = { addr = 0x100, bit = 29 }
"""


def odd_events(level):
    nasty = "[b]名\x1b[2J\n" * (1 + 20 * level)
    submit = {"kind": "queue", "name": "submit", "queue": "4", "device": "ane", "link": 1}
    return [
        mark(nasty),
        ane_write(DOORBELL, 0x405 + level),
        submit,
        {"kind": "memory", "name": "tasks", "data": bytes(range(level, 90)), "value": 90, "addr": 0, "link": 2},
        *[ane_write(TM_STATUS, 0) | {"kind": "read"}] * (3 + 4 * level),
        submit | {"name": "complete", "link": 2, "time_ns": 5},
        irq(level) | {"link": 10**9},
        *queues.setting(7, level),
        *[read(0xC, 0)] * (9 * level),
        read(0xC, 8),
        *queues.send(1, length=0xFFFF),
        write(0x40, 2**64 - 1 - level, nasty) | {"width": 1, "note": nasty},
        write(0x44, None) | {"width": None},
        read(2**63, level) | {"width": 8},
        {"kind": "write", "name": "only a name", "value": level},
        {"kind": "memory", "name": "", "data": b""},
        *[write(0x1000 + 4 * at, 0) for at in range(16 * level)],
    ]


def make_odd_inputs():
    for level, name in enumerate("abc"):
        save(f"{name}.parquet", odd_events(level), "t8103")
    save_events("empty.parquet", [], chip=None)
    save_hwx(Path("add.hwx"), "h13", [add_fields(), (add_fields(), {0x3F0: 0x300})])
    shape, first = (4, 4, 4), runnable.l2(0)
    tasks = [
        runnable.activation("h16", shape, result=first),
        runnable.convolution(shape, shape, src=first, result=runnable.SCRATCH, offset=128),
        runnable.task("binary", shape, src=runnable.SCRATCH, src2=first, pe__op="add"),
    ]
    runnable.save(Path("net.hwx"), "h16", tasks, runnable.SIGMOID + bytes(128))
    Path("broken.hwx").write_bytes(b"\xce\xfa\xef\xbe")


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Runs one seed in a new folder, which the picker can't leave. Quitting does nothing."""
    list_folder, folder = Picker._list, tmp_path / "session"

    def list_inside(picker, path, cursor=None):
        list_folder(picker, path if path.is_relative_to(folder) else folder, cursor)

    monkeypatch.setattr(Picker, "_list", list_inside)
    monkeypatch.setattr(WorkbenchApp, "exit", lambda *_, **__: None)

    async def run(name, seed, acts, corpus=None):
        paths, options = (ODD | REAL)[name]
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "db").mkdir(parents=True)
        monkeypatch.chdir(folder)
        Path("db/own.toml").write_text(queues.CARD + CARD * (seed % 2))
        if name in ODD:
            make_odd_inputs()
        for path in filter(None, [*paths, options.get("baseline")] if name in REAL else ()):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(corpus / path, path)
        async with using(*paths, db=folder / "db", **options) as user:
            assert user.view if paths else not user.complaints
            monkey = Monkey(user, f"{name} {seed}")
            for _ in range(ACTS or acts):
                await monkey.act()
                assert not user.app.bugs, f"{name}, seed {seed}, after {monkey.acts[-25:]}"
            await user.settle()
            assert all(node.is_running for node in user.app.screen.walk_children(with_self=True))

    return run


@pytest.mark.parametrize("name", ["pair", "generations", "matrix"])
async def test_a_short_while(session, name):
    await session(name, SEED, 50)


@pytest.mark.slow
async def test_every_input(session, corpus):
    names, deadline, failures = [*ODD, *REAL], time.monotonic() + SECONDS, []
    for seed in count(SEED) if SECONDS else range(SEED, SEED + len(names)):
        name = names[seed % len(names)]
        try:
            await session(name, seed, 400 if SECONDS else 40, corpus)
            print(f"seed {seed} ({name}): passed", flush=True)
        except Exception:
            failures.append(seed)
            print(f"seed {seed} ({name}): FAILED\n{traceback.format_exc()}", flush=True)
        if SECONDS and time.monotonic() > deadline:
            break
    assert not failures
