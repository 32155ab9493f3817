import csv

import pytest
from support.hook_bench import accesses, rows_of

import register_db
import workbench
from captures.errors import InputError
from tracers.simulated.ane.machine import Machine
from tracers.simulated.ane.network import network_stream
from tracers.simulated.ane.target import simulate, simulate_files
from tracers.simulated.hypervisor import SimulatedHypervisor


@pytest.fixture
def db():
    return register_db.load()


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["h13", "h14", "h15", "h16", "h17", "h18"])
def test_every_corpus_program_decodes_through_the_hook_as_from_its_file(corpus, db, tmp_path, chip):
    with (corpus / "programs.csv").open() as listing:
        files = [corpus / row["file"] for row in csv.DictReader(listing) if row["chip"] == chip]
    columns = ["record", "slot", "addr", "value"]
    runs = [workbench.load(file, chip=chip) for file in files]
    expected = [run.writes()[columns].astype(object).fillna(-1).values.tolist() for run in runs]
    assert expected
    counts = [len(run.tasks()) for run in runs]
    for path in ("direct", "firmware") if chip == "h13" else ("firmware",):
        simulate_files(db, chip, files, tmp_path / f"{path}.parquet", path=path)
        run = workbench.load(tmp_path / f"{path}.parquet")
        tasks, writes = run.tasks(), run.writes()
        by_submission = [group["task"] for _, group in tasks.groupby("submission")]
        assert [len(group) for group in by_submission] == counts
        for group, wanted, file in zip(by_submission, expected, files, strict=True):
            found = writes[writes["task"].isin(group)][columns].astype(object).fillna(-1).values.tolist()
            assert found == wanted, file


@pytest.mark.parametrize("chip", ["h13", "A14", "M1 Max", "h14", "h15", "h16", "h17", "h18"])
def test_tasks_are_linked_to_their_submissions(db, tmp_path, chip):
    simulate(db, chip, [network_stream(db, chip)], tmp_path / "run.parquet", runs=2)
    run = workbench.load(tmp_path / "run.parquet")
    first, second = (row["seq"] for row in rows_of(tmp_path / "run.parquet") if row["name"] == "submit")
    assert run.tasks()["submission"].tolist() == [first] * 4 + [second] * 4
    assert run.layers()["out_shape"].tolist() == ["64x32x32", "16x32x32", "16x32x32", "1024x1x1"] * 2


def test_a_seed_decides_the_polling_and_the_addresses(db, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(db, "h13", [network_stream(db, "h13")], tmp_path / name, seed=seed)
    a, b, c = (accesses(rows_of(tmp_path / name)) for name in "abc")
    assert a == b
    assert len(a) != len(c)
    assert [access[1] for access in a if access[0]] == [access[1] for access in c if access[0]]
    assert [access[2] for access in a if access[0]] != [access[2] for access in c if access[0]]


def test_it_refuses_to_read_while_the_guest_runs_and_to_read_a_device(db):
    hv = SimulatedHypervisor(Machine(db, "h13").describe())
    assert hv.iface.readmem(0x8_0000_0000, 2) == b"\0\0"
    hv.play([])
    with pytest.raises(RuntimeError, match="while the guest runs"):
        hv.iface.readmem(0x8_0000_0000, 2)
    with hv.stopped(), pytest.raises(RuntimeError, match="not RAM"):
        hv.iface.readmem(0x26B800000, 4)
    assert len(hv.violations) == 2


@pytest.mark.parametrize(
    ("chip", "path", "cause"), [("h16", "direct", "no direct path"), ("h13", "pigeon", "not 'pigeon'")]
)
def test_a_path_that_a_chip_lacks_is_refused_before_anything_is_written(db, tmp_path, chip, path, cause):
    with pytest.raises(InputError, match=cause):
        simulate(db, chip, [network_stream(db, chip)], tmp_path / "run.parquet", path=path)
    assert list(tmp_path.iterdir()) == []
