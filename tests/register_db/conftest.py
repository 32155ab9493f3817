import shutil

import pytest

from register_db import Editor
from register_db.files import selection


@pytest.fixture
def editor(tmp_path):
    """An editor of a folder that doesn't exist yet."""
    return Editor(tmp_path / "findings", author="Ada")


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """A copy of the shipped data that stands in for it, without its history."""
    copy = shutil.copytree(selection.SHIPPED, tmp_path / "data", ignore=shutil.ignore_patterns("history"))
    monkeypatch.setattr(selection, "SHIPPED", copy)
    return copy
