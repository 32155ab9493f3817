import pytest

import register_db
import workbench
from captures.errors import InputError
from captures.store import Capture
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
