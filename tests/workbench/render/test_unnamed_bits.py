"""Bits with no name have one spelling on screen, while JSON keeps its wording."""

import json

from support.traces import DOORBELL, ane_write, save


def test_a_listing_and_a_report_agree(mmio, tmp_path):
    a, b = (save(tmp_path / f"{value}.parquet", [ane_write(DOORBELL, value)], "t8103") for value in (0x0405, 0x5405))
    assert f"queue=4  ane+{DOORBELL:#x}[14:12]=0x5" in mmio("decode", b)[1]
    assert f"ane+{DOORBELL:#x}[14:12] 0x0 -> 0x5" in mmio("diff", a, b)[1]
    [change] = json.loads(mmio("diff", a, b, "--format", "json")[1])["changes"]
    assert change["detail"] == "unknown bits 0x5000"
    assert "detail_text" not in change
