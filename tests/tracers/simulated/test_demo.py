import pytest

import register_db
import workbench
from captures.errors import InputError
from captures.store import Capture
from tracers.simulated.ane.network import network_program, network_stream
from tracers.simulated.demo import record_demo
from workbench.cli.main import main

FILES = ["h13-repeat.parquet", "h13.hwx", "h13.parquet", "h16.hwx", "h16.parquet"]


def test_the_demo_records_shows_its_diff_and_can_be_run_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == main(["demo"]) == 0
    assert "l2.result_type" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / "demo").iterdir()) == [*FILES, "runnable"]
    for chip in ("h13", "h16"):
        assert Capture(f"demo/{chip}.parquet").info.simulated
        assert workbench.load(f"demo/{chip}.parquet").writes().equals(workbench.load(f"demo/{chip}.hwx").writes())
    assert workbench.diff("demo/h13.parquet", "demo/h13-repeat.parquet").changes().empty


@pytest.mark.parametrize("chip", ["h13", "h14", "h15", "h16", "h17", "h18"])
def test_the_network_is_sound_and_later_generations_leave_defaults_out(tmp_path, chip):
    db, path = register_db.load(), tmp_path / "network.hwx"
    path.write_bytes(network_program(db, chip, network_stream(db, chip, fuse=chip == "h16")))
    run = workbench.load(path)
    assert run.layers()["out_shape"].tolist() == ["64x32x32", "16x32x32", "16x32x32", "1024x1x1"]
    assert run.layers()["inputs"].map(list).tolist() == [[], [0], [1], []]
    assert run.weights(0).shape == (64, 16, 3, 3)
    assert main(["check", str(path)]) == 0
    assert ("common.in_depth" in run.task_values(0)) == (chip == "h13")


@pytest.mark.parametrize("name", ["h16.parquet", "h13.hwx"])
def test_the_demo_replaces_nobody_elses_file(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match="no demo made it"):
        record_demo(register_db.load(), tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(name, b"mine")]


def test_simulate_submits_a_users_program(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    record_demo(register_db.load(), ".")
    command = ["simulate", "h13.hwx", "-o", "run.parquet", "--path", "firmware", "--chip", "M1 Pro", "--label", "a=b"]
    assert main(command) == 0
    info = Capture("run.parquet").info
    assert (info.chip, info.labels, len(workbench.load("run.parquet").tasks())) == ("t6000", {"a": "b"}, 4)
    for refused, cause in (
        (command, "already exists"),
        (["simulate", "h13.hwx", "h16.hwx", "-o", "x.parquet"], "it is for h16"),
        (["simulate", "h13.hwx", "-o", "h13.hwx", "--force"], "both a program and the output"),
    ):
        assert main(refused) == 2
        assert cause in capsys.readouterr().err
