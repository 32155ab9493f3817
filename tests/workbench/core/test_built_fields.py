"""A database's fields come from the cache as they were built, and never once their files have changed."""

import subprocess
import sys

import pytest

import register_db
from register_db.files import cache

SHOW = """
import sys, register_db
print(register_db.load(sys.argv[1]).layout("task", "h16").find("pe.op").field.description)
"""


def test_fields_come_back_as_they_were_built(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fields = register_db.load().fields
    assert cache.built_fields("key", lambda: fields) is fields
    assert list(cache.built_fields("key", dict).items()) == list(fields.items())
    (stored,) = tmp_path.glob("*/fields/*")
    stored.write_bytes(stored.read_bytes().replace(b'"lsb": 1', b'"lsb": 2'))
    assert cache.built_fields("key", dict) == {}


@pytest.mark.slow
def test_an_edit_by_hand_shows_at_once(tmp_path):
    for description in ("One.", "Two."):
        (tmp_path / "mine.toml").write_text(f'[field.pe.op]\ndescription = "{description}"\n')
        for _ in range(3):  # checked, then kept, then recalled
            assert subprocess.check_output([sys.executable, "-c", SHOW, tmp_path], text=True) == f"{description}\n"
