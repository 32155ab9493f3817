import pytest
from support.traces import DOORBELL, M1_ANE, M1_MAX_ANE, ane_write, run_of, write

import workbench


def named(event, chip=None):
    row = run_of([event], chip).events().iloc[0]
    return row.device, row.register


def test_accesses_are_named_by_address_or_by_the_logs_own_words():
    assert named(ane_write(DOORBELL, 0), "m1") == ("ane", "tm.push")
    assert named(ane_write(0x1810100, 0), "m1") == ("ane.dart1", "dart.control[0]")
    assert named(write(DOORBELL, 0, "ane[0]"), "h13") == ("ane", "tm.push")
    tracer = {"kind": "write", "device": "/arm-io/dart-ane", "name": "TCR[2]", "width": 4, "value": 0}
    assert named(tracer, "m1") == ("dart", "dart.control[2]")
    assert (
        named({"kind": "read", "device": "nvme", "addr": 0x8000001008, "width": 4, "value": 0})[1] == "nvme.sq_tail[1]"
    )


def test_the_rest_go_by_device_and_offset():
    assert named(ane_write(0x1820068, 0), "m1") == ("ane.dart2", "ane.dart2+0x68")
    assert named(write(DOORBELL, 0, "ane[1]"), "m1") == ("ane[1]", "ane[1]+0x1c24008")
    assert named({"kind": "read", "addr": 0x1234, "value": 0}) == ("unknown", "unknown@0x1234")


def test_one_address_in_two_regions_is_two_places():
    assert run_of([write(4, 0, "one"), write(4, 0, "two"), write(4, 0, "one")]).events().register.tolist() == [
        "one+0x4",
        "two+0x4",
        "one+0x4",
    ]


def test_a_narrow_access_has_the_fields_that_it_covers():
    target = run_of([], "m1").locate.address_map.locate(None, M1_ANE + DOORBELL + 1, None)
    assert target.label == "tm.push+1"
    assert [(placed.name, value) for placed, value in target.decode(0xFD, 1)] == [("tm.queue", 5)]
    assert target.named_mask(1) == 0b111


@pytest.mark.parametrize(
    ("events", "chip"),
    [
        ([{**ane_write(DOORBELL, 0), "device": "ane[0]"}], "t8103"),
        ([{**ane_write(DOORBELL, 0, M1_MAX_ANE), "device": "ane0[0]"}], "t6000|t6001|t6002"),
        ([{**ane_write(0x1804008, 0), "device": "ane[0]"}], "t8103|t8112"),
        ([{**ane_write(DOORBELL, 0), "device": "gpu[0]"}], "unknown"),
        ([ane_write(DOORBELL, 0)], "unknown"),
    ],
)
def test_the_chip_is_inferred_only_as_far_as_the_trace_settles_it(events, chip):
    assert run_of(events).chip.name == chip


def test_a_real_dart_log(corpus):
    events = workbench.load(corpus / "traces" / "m1n1" / "m1-ane-dart.log").events()
    assert events.register[[0, 1, 6, 12]].tolist() == [
        "dart.config",
        "ane.dart2+0x68",
        "dapf.start_low[0]",
        "dapf.start_low[1]",
    ]


def assert_pooling_loses_nothing(run):
    for batch in run.capture.batches():
        codes, targets = run.locate(batch)
        pool_codes, pools, offsets = run.locate.pooled(batch)
        assert ((codes < 0) == (pool_codes < 0)).all()
        for code, pool, offset in set(zip(codes.tolist(), pool_codes.tolist(), offsets.tolist(), strict=True)):
            if code >= 0:
                one, other = targets[code], pools[pool].at(offset)
                assert (one.device, one.space, one.offset, one.label, one.register, one.named_mask(8)) == (
                    (other.device, other.space, other.offset, other.label, other.register, other.named_mask(8))
                )
                assert not (pools[pool].is_pooled and one.named_mask(8))


def test_pooled_places_are_the_same_places():
    edges = (0, DOORBELL, 0x1810000, 0x1814000, 0x1804000, 0x2000000)
    events = [ane_write(edge + step, 1) for edge in edges for step in range(-40, 40)]
    events += [write(step, 1, device) for device in ("pl011", "dev") for step in range(0, 0x1010, 4)]
    events += [{"kind": "read", "device": "nvme", "addr": (1 << 64) - step} for step in range(4, 0x4100, 20)]
    events += [{"kind": "read", "device": "dev", "offset": 8, "name": "OWN"}, {"kind": "read"}, {"kind": "irq"}]
    assert_pooling_loses_nothing(run_of(events, "m1"))
    assert_pooling_loses_nothing(run_of([{"kind": "irq"}]))


def test_a_framebuffer_is_one_target():
    run = run_of([write(4 * pixel, 1, "vram") for pixel in range(1000)])
    _, targets, offsets = run.locate.pooled(next(iter(run.capture.batches())))
    assert ([target.device for target in targets], offsets.tolist()) == (["vram"], list(range(0, 4000, 4)))


@pytest.mark.parametrize("log", ["devices/linux-ahci.log.xz", "traces/qemu/linux-nvme-a1.log.xz"])
def test_pooled_places_of_real_guests(corpus, log):
    assert_pooling_loses_nothing(workbench.load(corpus / log))
