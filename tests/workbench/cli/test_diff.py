import json
import os
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt
from support.programs import add_fields, save_hwx
from support.traces import mark, read, save, write

import workbench

HOSTILE = "<script>document.title='run'</script> | `x` [a](b) \x1b[31m"


@pytest.fixture
def pair(tmp_path):
    common = [write(0, n) for n in range(10)]
    a = save(tmp_path / "a.parquet", [*common, *[read(4, 0)] * 3, read(4, 1), write(8, 1), *common])
    return a, save(tmp_path / "b.parquet", [*common, read(4, 0), read(4, 1), write(8, 3), mark(HOSTILE), *common])


def test_status_and_text(mmio, pair):
    status, out, _ = mmio("diff", *pair)
    assert status == 1
    assert out.startswith("2 differences: 1 changed, 1 added\n")
    assert "First divergence: event 14 of A and event 12 of B: write dev+0x8 0x1 -> 0x3" in out
    assert re.search(r"13 +11 +R.4 dev\+0x4 +0x1 +0x1 +after 4 and 2 reads", out)
    assert "\x1b" not in out
    assert mmio("diff", pair[0], pair[0])[0] == 0
    assert "4 reads against 2" in mmio("diff", *pair, "--aside")[1]
    assert mmio("diff", *pair, "--strict")[1].startswith("4 differences")
    assert mmio("diff", pair[0])[0] == 2


def test_json_has_every_row(mmio, pair):
    found = json.loads(mmio("diff", *pair, "--format", "json", "--aside")[1])
    assert [(row["change"], row["a"], row["b"]) for row in found["changes"]] == [
        ("changed", 1, 3),
        ("added", None, HOSTILE),
    ]
    assert found["summary"]["set_aside"] == {"polls": 1}
    assert found["set_aside"][0]["rule"] == "polls"


def test_markdown_keeps_users_text_in_its_cell(mmio, pair):
    page = MarkdownIt("commonmark").enable("table").render(mmio("diff", *pair, "--format", "markdown")[1])
    assert "<script>" not in page and "<a " not in page
    assert "<code>mark &lt;script&gt;document.title='run'&lt;/script&gt; | `x` [a](b) \\x1b[31m</code>" in page


def test_html_in_a_browser(mmio, pair, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    page = tmp_path / "diff.html"
    page.write_text(mmio("diff", *pair, "--format", "html")[1])
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(
        [browser, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, check=True
    ).stdout
    assert "<title>a.parquet against b.parquet</title>" in dom
    assert dom.count('<tr class="changed">') == dom.count('<tr class="added">') == 1
    assert "<script" not in dom and not re.search(r"(src|href)=", dom)


def test_a_notebook_gets_escaped_html(pair):
    shown = workbench.diff(*pair)._repr_html_()
    assert "2 differences" in shown and "<script" not in shown


def test_a_long_diff_says_what_it_leaves_out(mmio, tmp_path):
    a, b = (save(tmp_path / f"{n}.parquet", [write(0, 2 * i + n) for i in range(700)]) for n in (0, 1))
    assert "200 more differences not shown" in mmio("diff", a, b)[1]
    assert mmio("diff", a, b, "--all")[1].count("\n~ ") == 700


def test_three_runs_give_a_matrix(mmio, tmp_path):
    runs = [
        save(tmp_path / f"{name}.parquet", [write(0, 7), write(4, n)] + [write(8, 5)] * (n > 1))
        for n, name in enumerate("xyz", 1)
    ]
    status, out, _ = mmio("diff", *runs)
    assert status == 1
    assert re.search(r"x +y +z\n +event 1 +dev\+0x4 +0x1 +0x2 +0x3\n +event 2 +dev\+0x8 +absent +0x5 +0x5\n", out)
    assert json.loads(mmio("diff", *runs, "--format", "json")[1])["rows"][0]["values"] == [1, 2, 3]


def test_across_generations_the_layout_is_apart(mmio, tmp_path):
    a, b = (save_hwx(tmp_path / f"{chip}.hwx", chip, [add_fields()]) for chip in ("h16", "h18"))
    status, out, _ = mmio("diff", a, b, "--all")
    assert status == 0
    assert re.search(r"moved +tile_src.row_stride +0x4d18\[31:6\] +0x4d20\[31:6\]", out)


def test_a_filter_that_leaves_nothing_says_so(mmio, pair):
    for runs in (pair, (*pair, pair[0])):
        status, out, _ = mmio("diff", *runs, "--kind", "irq")
        assert status == 2 and out.startswith("Nothing was compared\n")
    assert "Nothing was compared" not in mmio("diff", pair[0], pair[0])[1]


@pytest.mark.parametrize("style", ["text", "json", "markdown", "html"])
@pytest.mark.parametrize("runs", [2, 3])
def test_notices_are_in_the_report_in_every_format(mmio, tmp_path, style, runs):
    line = "[cpu0] [0xfffffe0000001000] MMIO: W.4   0x500000000 (foo[0], offset 0x0) = 0x1\n"
    (log := tmp_path / "a.log").write_text(line + line[:60] + "\n" + line)
    status, out, errors = mmio("diff", *[log] * runs, "--format", style, "--where", "value == 1")
    assert status == 0 and bool(errors) == (style != "text")
    assert "line 2 looks like an event" in out and "that pass the filter are compared: value == 1" in out


def test_one_side_without_a_readable_event_is_an_error(mmio, pair, tmp_path):
    (table := tmp_path / "t.csv").write_text("kind,addr,value\nW,0x10,0x8000 0000\n")
    (chatter := tmp_path / "boot.log").write_text("Booting\nDone\n")
    (header := tmp_path / "header.log").write_text("# tracer: mmiotrace\nVERSION 20070824\n")
    for bad in (table, chatter, header):
        for files in ((pair[0], bad), (bad, bad), (*pair, bad), (*pair, "--baseline", bad)):
            assert mmio("diff", *files)[:2] == (2, "")


def test_same_device(mmio, tmp_path):
    a, b = (save(tmp_path / f"{name}.parquet", [write(0, 1, name)]) for name in ("left", "right"))
    assert mmio("diff", a, b)[0] == 1
    assert mmio("diff", a, b, "--same-device", "left=right")[0] == 0
    assert "write NAME_A=NAME_B" in mmio("diff", a, b, "--same-device", "left")[2]
