import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.programs import add_fields, save_hwx, stream_of
from support.traces import DOORBELL, ane_write, mark, save

import workbench
from decoders.ane.container import Tensor

MMIO = Path(sys.executable).with_name("mmio")
CONV = add_fields(
    common__task_type="ne",
    ne__op_mode="conv",
    ne__nonlinear_mode="relu",
    common__kernel_width=3,
    common__kernel_height=3,
    common__stride_x=1,
    common__stride_y=1,
)


@pytest.fixture
def program(tmp_path):
    tensors = [Tensor("in\x1b[2Jput", (1, 64, 8, 8), (32768, 512, 64, 2))]
    return save_hwx(tmp_path / "model.hwx", "h16", [(CONV, {0x3F0: 0x50}), add_fields(4)], tensors=tensors)


def test_a_task_opens_with_its_summary_and_shows_unknown_bits(mmio, program):
    status, out, err = mmio("decode", program)
    assert (status, err) == (0, "")
    assert "\ntask 0  conv 3x3  64x8x8 -> 64x8x8  relu\n" in out
    assert re.search(r"common.in_width +8 +0x4\[16:0\] +confirmed", out)
    assert re.search(r"task\+0x3f0\[31:0\] +0x50 +0x3f0\[31:0\] +unknown", out)
    assert mmio("decode", program, "--brief", "--where", "common.in_width < 8")[1].splitlines()[1:] == [
        "task 1  add  64x4x4 -> 64x4x4"
    ]


def test_json_and_csv_keep_absent_apart_from_zero(mmio, program):
    first, second = json.loads(mmio("decode", program, "--format", "json")[1])["tasks"]
    assert first["fields"]["ne.nonlinear_mode"] == "relu" and "ne.nonlinear_mode" not in second["fields"]
    assert {"space": "task", "addr": 0x3F0, "lsb": 4, "width": 1} in first["unknown_set_bits"]
    rows = list(csv.DictReader(io.StringIO(mmio("decode", program, "--format", "csv")[1])))
    assert [row["common.kernel_width"] for row in rows] == ["3", ""]


def test_events_show_their_fields_and_text_stays_text(mmio, tmp_path):
    path = save(tmp_path / "a.parquet", [ane_write(DOORBELL, 0x1405), mark("\x1b]0;x\x07\n")], "t8103")
    out = mmio("decode", path)[1]
    assert re.search(r"W.4 +ane +tm.push = 0x1405  priority=5 queue=4  ane\+0x1c24008\[12\]=0x1", out)
    assert "\x1b" not in out and len(out.splitlines()) == 3
    assert json.loads(mmio("decode", path, "--format", "json")[1])["events"][0]["fields"] == {
        "tm.priority": 5,
        "tm.queue": 4,
    }
    assert len(mmio("decode", path, "--where", "tm.queue == 4")[1].splitlines()) == 2


def test_info(mmio, program):
    out = mmio("info", program)[1]
    assert "chip       h16; from the container" in out and "tasks      2" in out
    assert "in\\x1b[2Jput  1x64x8x8 (nchw)  float16  strides 32768,512,64,2" in out
    assert json.loads(mmio("info", program, "--format", "json")[1])["tasks"] == 2


def test_an_imported_program_reads_as_its_file(program, tmp_path):
    workbench.import_file(program, tmp_path / "a.parquet", labels={"op": "conv"})
    direct, imported = workbench.load(program), workbench.load(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(direct.tasks(), imported.tasks())
    assert imported.info.details["program"] == direct.info.details["program"] and imported.info.labels == {"op": "conv"}
    assert imported.unknowns()[["addr", "lsb", "width", "count"]].values.tolist() == [
        [0x3F0, 4, 1, 1],
        [0x3F0, 6, 1, 1],
    ]


def test_tasks_are_tied_to_each_submission_and_a_bad_snapshot_is_a_notice(tmp_path):
    data = stream_of("h16", [add_fields(8), add_fields(4)]).data
    snapshot, call = {"kind": "memory", "name": "tasks"}, {"kind": "queue", "name": "submit", "attrs": '{"program": 0}'}
    events = [
        {**snapshot, "data": data},
        call,
        call,
        {**call, "attrs": None},
        {**snapshot, "data": data[:-4], "link": 3},
    ]
    with pytest.warns(workbench.Notice, match="event 4 is read in part: .*cut short"):
        tasks = workbench.load(save(tmp_path / "a.parquet", events, "h16")).tasks()
    assert tasks[["submission", "common.in_width"]].values.tolist() == [[1, 8], [1, 4], [2, 8], [2, 4], [3, 8]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.hwx"], "missing.hwx: no such file"),
        (["."], "is a folder"),
        (["model.hwx", "--chip", "h99"], "unknown chip 'h99'"),
        (["model.hwx", "--chip", "h13,h14"], "2 values for 1 file"),
        (["model.hwx", "--format", "xml"], "xml"),
        (["model.hwx", "--nonsense"], "--nonsense"),
    ],
)
def test_mistakes_get_one_line_and_status_2(mmio, program, monkeypatch, arguments, cause):
    monkeypatch.chdir(program.parent)
    status, out, err = mmio("decode", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", MMIO, "--help"], capture_output=True, text=True, check=True
    )
    assert "decode" in imports.stdout
    assert not re.search(r"\| +(pandas|textual|pyarrow|numpy|duckdb)$", imports.stderr, re.MULTILINE)


def test_a_closed_pipe_is_no_error(tmp_path):
    path = save_hwx(tmp_path / "long.hwx", "h13", [add_fields()] * 400)
    with subprocess.Popen([MMIO, "decode", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_mistaken_import_replaces_nothing(mmio, program, tmp_path):
    output = save(tmp_path / "a.parquet", [mark("kept")])
    (tmp_path / "notes.txt").write_text("hello\n")
    assert mmio("import", tmp_path / "notes.txt", "-o", output, "--force")[0] == 2
    with pytest.raises(workbench.InputError, match="--map is for logs"):
        workbench.import_file(program, output, maps=["x"], overwrite=True)
    assert workbench.load(output).events().name.tolist() == ["kept"]
