"""CI fails where a missing program or library would have let a test skip."""

import os
import re
import subprocess
import sys
from pathlib import Path

TESTS = """
import pytest

@pytest.fixture
def corpus(): pytest.skip("the corpus is not beside the project")
def test_corpus(corpus): pass

@pytest.mark.skipif(True, reason="M1N1_PATH names no m1n1 checkout")
def test_m1n1(): pass

@pytest.mark.skipif(True, reason="needs QEMU")
def test_qemu(): pass

def test_browser(): pytest.skip("Chromium is not installed")
def test_plain(): pass
"""


def test_only_m1n1_and_the_corpus_excuse_a_skip(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_library.py").write_text("import pytest; pytest.importorskip('no_such_library')")
    environment = {"PYTHONPATH": str(Path(__file__).parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "support.no_skips", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | environment | {"PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    failed = set(re.findall(r"^(?:FAILED|ERROR) (\S+)", done.stdout, re.MULTILINE))
    assert failed == {"test_library.py", "test_some.py::test_qemu", "test_some.py::test_browser"}
    assert done.returncode == 1 and "1 passed, 2 skipped" in done.stdout
