"""Renaming a shipped field changes its name and nothing else."""

import json

import pytest
from support import runnable
from support.programs import shipped_db

import register_db
import workbench
from decoders.ane.task_builder import make_stream, make_task
from decoders.messages.found import Route
from decoders.messages.message import read_message

NAMES = ("common.in_width", "common.task_type", "pe.op", "command.id", "kernel_dma.coeff_enable")


@pytest.fixture
def renamed(tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db" / "a.toml").write_text("".join(f'[field.{name}_new]\nrenames = "{name}"\n' for name in NAMES))
    return tmp_path / "db"


@pytest.fixture
def program(tmp_path):
    db = register_db.load()
    shape = {f"common.{side}_{axis}": 8 for side in ("in", "out") for axis in ("width", "height", "channels")}
    task = make_task(db, "h16", shape | {"common.task_type": "binary", "pe.op": "mul"})
    (tmp_path / "mul.bin").write_bytes(make_stream(db, "h16", [task]).data)
    return tmp_path / "mul.bin"


def test_a_task_is_still_summarized(renamed, program, mmio):
    run = workbench.load(program, "h16", renamed)
    assert run.summary(0) == "mul  8x8x8 -> 8x8x8"
    assert list(run.dataflow()["op"]) == ["mul"]
    (task,) = json.loads(mmio("decode", program, "--chip", "h16", "--db", renamed, "--format", "json")[1])["tasks"]
    assert task["summary"] == "mul  8x8x8 -> 8x8x8" and "pe.op" not in task["fields"]


def test_a_command_is_still_known(renamed):
    message = register_db.load().layout("command", "h16").find("command.id")
    data = bytes(message.addr) + message.encode("load_program").to_bytes(8, "little")
    db = register_db.load(renamed)
    assert (
        read_message(db, db.chip("h16"), Route("ane", "IO", "to_device", "ane_firmware"), data).kind.name
        == "load_program"
    )


def test_a_database_given_with_loaded_runs_names_them(renamed, program):
    run = workbench.load(program, "h16")
    assert "pe.op_new" in list(workbench.load_many([run], db=renamed).tasks())
    assert "pe.op_new" in list(workbench.sql("FROM tasks", [run], db=renamed))
    assert "pe.op_new" not in list(workbench.load_many([run]).tasks())


def test_weights_are_still_counted(renamed, tmp_path):
    db = register_db.load()
    fields = {"kernel_dma.enable": True, "kernel_dma.coeff_enable[2]": True, "kernel_dma.coeff_size[2]": 640}
    (tmp_path / "conv.bin").write_bytes(make_stream(db, "h16", [make_task(db, "h16", fields)]).data)
    assert list(workbench.load(tmp_path / "conv.bin", "h16", renamed).dataflow()["weight_bytes"]) == [640]


def test_a_renamed_value_keeps_its_meaning(tmp_path, mmio):
    path, db = runnable.save(tmp_path / "conv.hwx", "h16", [runnable.convolution((8, 8, 8), (8, 8, 8))]), shipped_db()
    number = db.layout("task", "h16").find("common.task_type").place.values["ne"]
    assert (
        mmio("db", "value", "common.task_type", f"cores={number}", "--why", "Plainer.", "--db", tmp_path / "db")[0] == 0
    )
    assert workbench.load(path, "h16", tmp_path / "db").dataflow()["macs"].tolist() == [8**4]


def test_a_figure_that_needs_a_renamed_value_is_unknown_and_not_zero(program, tmp_path):
    values = dict(register_db.load().layout("task", "h16").find("common.task_type").place.values)
    values["cores"] = values.pop("ne")
    place = {"chip": "h16", "addr": 0x3C, "bits": "7:4", "why": "A better word."}
    edit = workbench.Editor(tmp_path / "db").promote("common.task_type", values=values, **place)
    assert workbench.load(program, "h16", edit.db).dataflow()["macs"].isna().all()
