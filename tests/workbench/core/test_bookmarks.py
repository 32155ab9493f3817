import errno
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from captures.errors import InputError
from workbench.core.bookmarks import Bookmarks


def test_bookmarks_are_kept_in_order_and_shared_with_the_journal(tmp_path):
    marks = Bookmarks(tmp_path / "run.parquet.journal")
    marks.add("task", 1)
    marks.add("event", 20, "old")
    marks.add("event", 3, "größe")
    marks.add("event", 20, "new")
    assert list(Bookmarks(tmp_path / "run.parquet")) == [("event", 3, "größe"), ("event", 20, "new"), ("task", 1, "")]
    for kind, number, _ in marks:
        marks.remove(kind, number)
    assert list(tmp_path.iterdir()) == []


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: Bookmarks(tmp_path / "run").add("event", number), range(20)))
    assert [mark.number for mark in Bookmarks(tmp_path / "run")] == list(range(20))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "damaged"),
        ('{"format": 2}', "format 2 is newer"),
        ('{"format": 1, "bookmarks": [{"kind": "event", "number": "1"}]}', "bookmark 1: damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_replaced(tmp_path, text, cause):
    marks = Bookmarks(tmp_path / "run")
    marks.path.write_text(text)
    with pytest.raises(InputError, match=cause):
        marks.add("event", 1)
    assert marks.path.read_text() == text


def test_a_read_only_folder_and_a_bad_bookmark_give_messages(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    with pytest.raises(InputError, match="'event' or 'task'"):
        Bookmarks(tmp_path / "run").add("line", 1)
    monkeypatch.setattr(Path, "write_text", refuse)  # permissions don't bind root
    with pytest.raises(InputError, match=r"run\.bookmarks\.json: can't be saved \(Read-only"):
        Bookmarks(tmp_path / "run").add("event", 1)
