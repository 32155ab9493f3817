import gzip
import signal
import subprocess
import sys
import time

import pytest
from support.logs import ACCESSES, RWMMIO_MAP, SAMPLES

import workbench
from captures.store import Capture
from workbench.cli import status_line
from workbench.cli.main import main

COMMAND = [
    sys.executable,
    "-c",
    "import sys; from workbench.cli.main import main; sys.exit(main() or 'pandas' in sys.modules)",
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accesses(path):
    return [tuple(row.values()) for row in Capture(path).read_group(0, ["kind", "width", "addr", "value"]).to_pylist()]


def test_the_account_is_printed_and_the_options_kept(tmp_path, capsys):
    (tmp_path / "a.log").write_text(f"boot\n{SAMPLES['m1n1']}MMIO: W.4 \x9b2J\n")
    assert main(["import", "a.log", "-o", "a.parquet", "--chip", "M1", "--label", "model=conv"]) == 0
    out, err = capsys.readouterr()
    assert out.splitlines() == [
        "a.parquet: 7 events from a.log (m1n1)",
        "  3 reads, 4 writes",
        "  9 lines: 7 events, 1 other, 1 unreadable",
    ]
    assert "a.log: line 9 looks like an event" in err
    assert "\x9b" not in err
    info = Capture("a.parquet").info
    assert (info.chip, info.labels, accesses("a.parquet")) == ("t8103", {"model": "conv"}, ACCESSES)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rwmmio", "qemu", "table"])
def test_compressed_standard_input_without_pandas(name):
    arguments = ["import", "-", "-o", "a.parquet", "--map", RWMMIO_MAP]
    subprocess.run([*COMMAND, *arguments], input=gzip.compress(SAMPLES[name].encode()), check=True)
    assert accesses("a.parquet") == ACCESSES


def test_a_failure_harms_nothing(tmp_path, capsys):
    (tmp_path / "a.parquet").write_text("precious")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(SAMPLES["m1n1"].encode())[:-4])
    for arguments, message in (
        (["a.parquet"], "already exists"),
        (["a.parquet", "--force"], "--partial"),
        (["cut.gz", "--force"], "replace the input"),
    ):
        assert main(["import", "cut.gz", "-o", *arguments]) == 2
        assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.parquet", "cut.gz"]
    assert (tmp_path / "a.parquet").read_text() == "precious"
    assert main(["import", "cut.gz", "-o", "a.parquet", "--force", "--partial"]) == 0
    assert accesses("a.parquet") == ACCESSES


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_import_leaves_nothing(tmp_path, number):
    with subprocess.Popen(
        [*COMMAND, "import", "-", "-o", "a.parquet"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdin.write(SAMPLES["m1n1"].encode() * 5000)
        process.stdin.flush()
        assert list(tmp_path.iterdir())
        process.send_signal(number)
        time.sleep(0.1)
        _, errors = process.communicate(timeout=60)
    assert process.returncode in (128 + number, -number)
    assert b"Traceback" not in errors
    assert not list(tmp_path.iterdir())


def test_progress_goes_to_standard_error(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(status_line, "_QUIET_SECONDS", 0)
    (tmp_path / "a.log").write_text(SAMPLES["m1n1"])
    main(["import", "a.log", "-o", "a.parquet"])
    assert "(100%)" in capfd.readouterr().err


@pytest.mark.filterwarnings("ignore")
def test_the_m2_max_bring_up_table_shows_names(corpus):
    assert main(["import", str(corpus / "traces/table/m2max-macos13.5-ane-bringup.csv"), "-o", "a.parquet"]) == 0
    names = set(workbench.load("a.parquet").events()["register"].dropna())
    assert {"dart", "pmgr"} <= {name.partition(".")[0] for name in names}
