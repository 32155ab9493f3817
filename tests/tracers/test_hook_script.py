import ast
import subprocess
import sys

import pytest
from support.hook_bench import Bench, accesses, named, rows_of

from captures.errors import InputError
from tracers.hook_script import parse_range
from tracers.simulated.ane.target import load_hook
from tracers.simulated.steps import Access
from workbench.cli.main import main


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0x1000+0x20", (0x1000, 0x20)),
        ("0x2_6A00_0000-0x26a000008", (0x26A000000, 8)),
        ("0x10..0x20", (16, 16)),
        ("0x10 + 32", (16, 32)),
        ("0x10", (16, 4)),
    ],
)
def test_ranges(text, expected):
    assert parse_range(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ane",
        "0x20-0x10",
        "0x10+0",
        "0x__",
        "0x1+",
        "230000000+0x100",
        "0x10-32",
        "0x10+010",
        "0xffffffffffffffff+4",
    ],
)
def test_bad_ranges(text):
    with pytest.raises(InputError, match="range"):
        parse_range(text)


def test_the_command_writes_a_script_that_records_and_seals(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name, label = 'it\'s "{a}"\né.parquet', "'''\\\n{x}"
    assert (
        main(["hook", "-o", name, "--label", f"k={label}", "--ignore", "tm.status", "--ignore", "0x26a000000+8"]) == 0
    )
    script = capsys.readouterr().out
    ast.parse(script, feature_version=(3, 9))
    bench = Bench(tmp_path, load=False)
    load_hook(bench.hv, script)
    bench.play(bench.started("direct").run(0), Access(True, 0x26A000004, 1))
    bench.hv.shell_locals["stop_recording"]()
    assert [path.name for path in tmp_path.iterdir()] == [name]
    rows = bench.finish(tmp_path / name)
    assert bench.info.labels == {"k": label}
    assert not {0x26BC24054, 0x26A000004} & {addr for _, addr, _ in accesses(rows)}
    assert named(rows, "tasks")[0]["data"] == bench.stream.data


@pytest.mark.slow
def test_a_doorbell_from_the_users_own_database_is_followed(tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "moved.toml").write_text(
        '[register.tm.push]\nat = [{ chips = "h13", addr = 0x1c24100, status = "hypothesis" }]\n'
    )
    assert main(["hook", "-o", str(tmp_path / "run.parquet"), "--db", str(tmp_path / "mine")]) == 0
    bench = Bench(tmp_path, load=False)
    load_hook(bench.hv, capsys.readouterr().out)
    bench.play(Access(True, 0x26BC24008, 0), Access(True, 0x26BC24100, 0))
    bench.finish()
    assert [row["link"] for row in named(rows_of(bench.output), "submit")] == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "taken.parquet"], "already exists"),
        (["-o", "nowhere/run.parquet"], "does not exist"),
        (["-o", "run.parquet", "--ignore", "tm.statsu"], "tm.status"),
        (["-o", "run.parquet", "--range", "12+"], "no address range"),
        (["-o", "run.parquet", "--chip", "z80"], "unknown chip"),
    ],
)
def test_mistakes_are_refused_before_the_reboot(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.parquet").touch()
    assert main(["hook", *arguments]) == 2
    printed = capsys.readouterr()
    assert (printed.out, cause in printed.err) == ("", True)


def test_reading_ahead_can_be_switched_off(tmp_path, capsys):
    assert main(["hook", "-o", str(tmp_path / "run.parquet"), "--no-read-ahead"]) == 0
    assert "\n    'read_ahead': False,\n" in capsys.readouterr().out


def test_outside_m1n1_the_script_says_where_it_belongs(tmp_path, capsys):
    main(["hook", "-o", str(tmp_path / "run.parquet")])
    done = subprocess.run([sys.executable, "-"], input=capsys.readouterr().out, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "This script runs inside m1n1: pass it to run_guest.py with -m.\n")
