"""`mmio infer`, `mmio unknowns` and promoting a suggestion."""

import csv
import hashlib
import json

import pytest
from support.sweeps import FREE, PLANTED, sweep, write_log, write_program, write_table

import register_db
from workbench.analysis.inference.promotion import promote_suggestion
from workbench.api.inference import infer
from workbench.api.run import load
from workbench.cli.main import main


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    rows = sweep(folder, 5)
    return write_table(folder, rows), rows


def test_the_formats_agree(swept, capsys):
    outputs = {}
    for form in ("json", "csv", "text"):
        assert main(["infer", str(swept[0]), "--format", form, "--label", "Stride", "--label", "unused"]) == 0
        outputs[form] = capsys.readouterr().out
    document, (row,) = json.loads(outputs["json"]), csv.DictReader(outputs["csv"].splitlines())
    assert document["suggestions"][0]["addr"] == int(row["addr"], 16) == PLANTED["stride"][0]
    assert document["unfound"][0]["label"] == "unused"
    assert f"  1  task+{FREE + 8:#x}[20:11]  scaled: bits x 64" in outputs["text"]
    assert "Nothing for unused on h16: no bits encode it." in outputs["text"]


def test_promoted_suggestions_decode_to_their_labels(swept, tmp_path):
    table, rows = swept
    labels = ["width", "count", "stride", "gain", "mode", "length", "shift", "pixels"]
    for row in infer(table, labels=labels).itertuples():
        promote_suggestion(row, f"cache_dma.my_{row.label}", tmp_path / "db", author="someone")
    for row in rows[:6]:
        values = load(table.parent / row["file"], "h16", tmp_path / "db").task_values(0)
        assert {label: values[f"cache_dma.my_{label}"] for label in labels} == {
            label: pytest.approx(row[label], rel=1e-3) if label == "gain" else row[label] for label in labels
        }
    assert set(infer(table, tmp_path / "db", labels=labels).database) == {"agrees"}


def test_one_command_promotes_with_evidence(tmp_path, capsys):
    strides = [64 * step for step in (77, 123, 300, 19, 1001)]
    rows = [{"file": write_program(tmp_path / f"{n}.bin", [{FREE: n}]), "stride": n} for n in strides]
    command = ["infer", str(write_table(tmp_path, rows)), "--chip", "h16", "--db", str(tmp_path / "db")]
    for wrong, cause in (
        (["--promote", "2", "--as", "cache_dma.step"], "1 suggestion, so no 2"),
        (["--promote", "1"], "needs --as"),
        (["--promote", "1", "--as", "cache_dma.step", "--bits", "9:6"], "must cover the proven 15:6"),
    ):
        assert main(command + wrong) == 2 and cause in capsys.readouterr().err
    assert main([*command, "--promote", "1", "--as", "cache_dma.step", "--bits", "23:4"]) == 0
    place = register_db.load(tmp_path / "db").layout("task", "h16").find("cache_dma.step").place
    assert (place.bits, place.scale, place.status) == ("23:4", 16, "hypothesis")
    (revision,) = [r for r in register_db.Editor(tmp_path / "db").log() if "cache_dma.step" in r.summary]
    cited = revision.evidence[0]
    assert (cited.sha256, cited.task) == (hashlib.sha256((tmp_path / "64064.bin").read_bytes()).hexdigest(), 0)


def test_a_field_is_promoted_onto_another_generation(tmp_path):
    register_db.Editor(tmp_path / "db").promote(
        "cache_dma.step", chip="h16", addr=FREE, bits="15:0", type="scaled", scale=16, why="Seen."
    )
    rows = []
    for chip, addr, lsb in (("h16", FREE, 0), ("h18", FREE + 8, 9)):
        (tmp_path / chip).mkdir()
        for n in (77, 123, 300, 19, 1001):
            rows.append({"file": f"{chip}/" + write_program(tmp_path / chip / f"{n}.bin", [{addr: n << lsb}], chip)})
            rows[-1]["chip"] = chip
    table = write_table(tmp_path, rows)
    assert main(["infer", str(table), "--from", "h16", "--db", str(tmp_path / "db"), "--promote", "1"]) == 0
    assert load(tmp_path / "h18" / "300.bin", "h18", tmp_path / "db").task_values(0)["cache_dma.step"] == 4800


def test_a_register_of_a_new_device_is_promoted(tmp_path):
    rows = [{"file": write_log(tmp_path / f"{n}.log", [("W", 0x10, n << 4)]), "rate": n} for n in (77, 123, 300, 1001)]
    table = write_table(tmp_path, rows)
    promote_suggestion(infer(table).iloc[0], "clock.rate", tmp_path / "db")
    assert list(infer(table, tmp_path / "db").field) == ["clock.rate"]


def test_labels_stay_text(tmp_path, capsys):
    label = "=cmd\x1b[31m"
    rows = [{"file": write_program(tmp_path / f"{n}.bin", [{FREE: n}]), label: n} for n in (77, 123, 300, 1001)]
    for form in ("text", "json"):
        assert main(["infer", str(write_table(tmp_path, rows)), "--chip", "h16", "--format", form]) == 0
        output = capsys.readouterr().out
        assert "=cmd" in output and "\x1b" not in output
    main(["infer", str(tmp_path / "labels.csv"), "--chip", "h16", "--format", "csv"])
    assert not list(csv.reader(capsys.readouterr().out.splitlines()))[1][0].startswith("=")


def test_unknowns_formats(tmp_path, capsys):
    files = [str(tmp_path / write_program(tmp_path / f"{n}.bin", [{0x4: n, FREE: n << 8}])) for n in (1, 2, 3, 7)]
    assert main(["unknowns", *files, "--chip", "h16"]) == 0
    line = capsys.readouterr().out.splitlines()[1]
    assert f"task+{FREE:#x}[10:8]" in line and line.endswith("common.in_width")
    assert main(["unknowns", *files, "--chip", "h16", "--format", "json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["unknowns"]
    assert row["first"] == {"file": files[0], "task": 0} and row["commonest"][0] == {"value": 1, "count": 1}
    assert main(["unknowns", *files, "--chip", "h16", "--format", "csv", "--space", "header"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1
