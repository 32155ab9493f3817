import pandas as pd
from support.tui import using

import register_db
from tracers.simulated.demo import record_demo


async def test_the_demo_from_its_doorbell_to_its_figures(tmp_path):
    record_demo(register_db.load(), tmp_path)
    async with using("h13.parquet", db=None, size=(140, 40)) as user:
        assert "SIMULATED" in user.lines[0]
        await user.press("right_square_bracket", "right_square_bracket")
        assert "tm.push" in user.row
        await user.press("enter")
        assert "conv 3x3 16x32x32 -> 64x32x32 pad 1 relu" in user.row
        await user.press("5")
        macs = [9 * 16 * 64 * 32 * 32, 64 * 16 * 32 * 32, 0, 1024 * 1024]
        assert all(f"{count:,}" in row.replace("~", "").split() for count, row in zip(macs, user.rows, strict=True))
        assert f"{sum(macs):,}" in next(line for line in user.lines if "total" in line)
        chart = next(at for at, line in enumerate(user.lines) if "DRAM bytes" in line)
        bars = [line[:64].count("▇") for line in user.lines[chart + 1 : chart + 5]]
        assert bars[0] > 7 * bars[1] == 7 * bars[3] > bars[2] == 0
        await user.answer("colon", "2")
        assert (user.row.split()[1], user.view.chart.cursor) == ("add", 2)
        await user.press("s")
        assert user.row.split()[0] == "3"
        await user.press("t")
        assert (user.lines[1].split()[0], user.row.split()[:2]) == ("layer", ["3", "linear"])
        await user.answer("e", "layers.parquet")
        assert pd.read_parquet("layers.parquet")["layer"].tolist() == [0, 1, 2, 3]
        await user.press("t")
        await user.answer("f", "common.in_channels == 1024")
        await user.answer("e", "flow.parquet")
        assert pd.read_parquet("flow.parquet")["macs"].tolist() == [macs[3]]
        await user.press("enter")
        assert (user.view.title, user.row.split()[0]) == ("Tasks", "3")


async def test_jobs_lead_to_their_events(job):
    async with using(job) as user:
        await user.press("6")
        assert user.row.split()[:9] == ["0", "toy", "4", "2", "3", "12", "14", "9", "ms"]
        assert "clock" in user.screen
        for key, expected in (("enter", "toy.push"), ("i", "irq done"), ("c", "complete"), ("t", "#4")):
            await user.press("6", key)
            assert expected in user.row
        await user.press("6")
        await user.answer("f", "latency_ns > 9000000")
        assert user.rows == []
