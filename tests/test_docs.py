"""The manual's `sh` and `python` blocks run, page by page, in a folder that holds the demo."""

import re
import shutil
from pathlib import Path

import pytest
from support.manual import run_installed, run_page, run_served
from support.qemu import HAS_QEMU

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
WITH_QEMU = ROOT / "docs/tutorials/driver.md"
RUNNABLE = [page for page in PAGES if BLOCK.search(page.read_text()) and page != WITH_QEMU]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    run_page([("sh", "mmio demo -o demo")], folder, run_installed)
    return folder / "demo"


@pytest.mark.parametrize("shell", [run_served, pytest.param(run_installed, marks=pytest.mark.slow)])
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_commands_and_code_run(page, shell, demo, tmp_path):
    shutil.copytree(demo, tmp_path / "demo")
    run_page(BLOCK.findall(page.read_text()), tmp_path, shell)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_QEMU, reason="needs qemu-system-arm and u-boot-qemu")
def test_the_tutorial_on_a_real_driver_runs(tmp_path):
    run_page(BLOCK.findall(WITH_QEMU.read_text()), tmp_path, run_installed)


@pytest.mark.parametrize(
    ("block", "cause"),
    [(("sh", "mmio info absent.hwx | cat\ntrue"), "mmio: .*absent.hwx"), (("python", "1 / 0"), "ZeroDivisionError")],
)
def test_a_block_that_fails_is_noticed(block, cause, tmp_path):
    with pytest.raises(AssertionError, match=cause):
        run_page([block], tmp_path, run_served)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
