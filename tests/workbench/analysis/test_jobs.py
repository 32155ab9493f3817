import json
import lzma
import re

import pytest
from support.tables import EVENTS, capture_file
from support.traces import run_of

import register_db
from tracers.simulated.ane.network import network_stream
from tracers.simulated.ane.target import simulate
from workbench import load
from workbench.analysis.jobs import jobs_table


def queued(name, link=None, **more):
    return {"kind": "queue", "name": name, "queue": "1", "link": link, **more}


def picked(run, *names):
    return [tuple(job[name] for name in names) for job in jobs_table(run).to_pylist()]


def test_latency_runs_from_the_doorbell_on_the_captures_clock(tmp_path, mmio):
    path = capture_file(tmp_path / "a.parquet")
    names = ("queue", "doorbell", "submission", "completion", "interrupt", "latency_ns", "clock", "tasks")
    assert picked(load(path), *names) == [("4", 1, 2, 5, 6, 7_000, "a test's", None)]
    out = mmio("jobs", path)[1]
    assert re.search(r"0 +ane +4 +- +1 +5 +6 +7.0 us", out)
    assert "Clock: a test's" in out
    assert json.loads(mmio("jobs", path, "--format", "json")[1])["jobs"][0]["latency_ns"] == 7_000
    assert mmio("jobs", path, "--where", "latency_ns > 1e6")[1].endswith("0 jobs\n")


def test_what_was_not_seen_is_absent():
    events = [{key: value for key, value in event.items() if key != "time_ns"} for event in EVENTS]
    run = run_of([*events, queued("submit"), queued("complete"), queued("complete", 99)])
    assert picked(run, "doorbell", "completion", "failed", "latency_ns", "clock") == [
        (1, 5, False, None, None),
        (None, None, None, None, None),
    ]


def test_jobs_that_overlap_fail_or_end_in_parts():
    events = [
        queued("submit", time_ns=0),
        queued("submit", time_ns=10),
        {"kind": "irq", "value": 1, "time_ns": 15},
        queued("complete", 1, time_ns=20, attrs='{"interrupt": 2, "failed": true}'),
        queued("complete", 0, time_ns=30, attrs="not JSON"),
        queued("complete", 0, time_ns=45),
    ]
    assert picked(run_of(events), "latency_ns", "completions", "interrupt", "failed") == [
        (45, 2, None, False),
        (10, 1, 2, True),
    ]


@pytest.mark.parametrize(("chip", "doorbell"), [("t8103", "tm.push"), ("t8132", "fw.doorbell")])
def test_both_submission_paths_of_the_hook(tmp_path, chip, doorbell):
    db = register_db.load()
    simulate(db, chip, [network_stream(db, chip)], tmp_path / "a.parquet", runs=3)
    run = load(tmp_path / "a.parquet")
    jobs, events = run.jobs(), run.events()
    assert jobs[["first_task", "tasks"]].values.tolist() == [[0, 4], [4, 4], [8, 4]]
    assert set(events["register"][jobs["doorbell"]]) == {doorbell}
    assert set(events["kind"][jobs["interrupt"]]) == {"irq"}
    assert (jobs["latency_ns"] > 0).all()
    assert run.dataflow()["submission"].unique().tolist() == jobs["submission"].tolist()


def test_a_virtio_job_runs_from_its_notification_to_its_flush(tmp_path):
    (log := tmp_path / "virtio.log").write_text(
        "7@100.000010:virtio_queue_notify vdev 0x5000 n 2 vq 0x6000\n"
        "7@100.000035:virtqueue_flush vq 0x6000 count 1\n"
        "7@100.000040:virtio_notify vdev 0x5000 vq 0x6000\n"
    )
    assert picked(load(log), "queue", "doorbell", "interrupt", "latency_ns") == [("2", None, 2, 25_000)]


@pytest.mark.parametrize(
    ("name", "point"), [("linux-nvme-a1", "pci_nvme_mmio_doorbell_sq"), ("uboot-virtio-b", "virtio_queue_notify")]
)
def test_real_qemu_logs(corpus, name, point):
    path = corpus / "traces" / "qemu" / f"{name}.log.xz"
    text = lzma.decompress(path.read_bytes()).decode()
    jobs = load(path).jobs()
    assert len(jobs) == text.count(point + " ") > 0
    done = jobs[jobs["completion"].notna()]
    assert jobs["completions"].sum() == len(done) >= text.count("pci_nvme_enqueue_req_completion ") - 1
    assert (done["completion"] > done["submission"]).all()
