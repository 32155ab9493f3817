"""`--device` on a coprocessor, whose mailbox then reads as messages."""

import os

import pytest
from support.hook_runner import run

import register_db
import workbench
from tracers.hook_script import Settings, hook_script
from tracers.simulated.ane.machine import Machine
from tracers.simulated.steps import Access

M1N1 = os.environ.get("M1N1_PATH") and os.path.abspath(os.environ["M1N1_PATH"])
needs_m1n1 = pytest.mark.skipif(not M1N1, reason="M1N1_PATH names no m1n1 checkout")
DCP = 0x2_31C0_0000
HELLO, REPLY = 1 << 52 | 12 << 16 | 11, 2 << 52 | 12 << 16 | 12


@pytest.mark.parametrize("m1n1", [None, pytest.param(M1N1, marks=needs_m1n1)], ids=["simulated", "m1n1"])
def test_a_coprocessors_greeting_is_decoded(tmp_path, m1n1):
    db = register_db.load()
    tree = Machine(db, "t8103").describe()
    tree.nodes["/arm-io/dcp"] = {"reg": [(DCP, 0x6C000)], "interrupts": [427], "compatible": "iop,ascwrap-v4"}
    steps = [
        Access(False, DCP + 0x8114, 0x100001),
        Access(False, DCP + 0x8830, HELLO, 8),
        Access(False, DCP + 0x8838, 1 << 52, 8),
        Access(True, DCP + 0x8800, REPLY, 8),
        Access(True, DCP + 0x8808, 0, 8),
        Access(True, DCP + 0x8800, 0x21 << 64 | 0xABC, 16),  # both words in one store
    ]
    script = tmp_path / "trace.py"
    script.write_text(hook_script(db, Settings(str(tmp_path / "run.parquet"), devices=["dcp"]), ["t8103"]))
    assert run(tmp_path, tree, steps, [script], m1n1)["violations"] == []
    recorded = workbench.load(tmp_path / "run.parquet")
    assert recorded.info.details["compatible"] == {"dcp": ["iop,ascwrap-v4"]}
    messages = recorded.messages()
    assert messages.direction.tolist() == ["from_device", "to_device", "to_device"]
    assert [int.from_bytes(data[:8], "little") for data in messages.data] == [HELLO, REPLY, 0xABC]
    assert messages.name[0] == "hello" and messages.data[2][8] == 0x21
