"""The user's own cache folder: plain JSON, which can run no code. Anything in it may be lost at any time."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from captures.atomic import atomic_output
from register_db.model.definitions import Field, Place

__all__ = ["built_fields", "keep", "read", "recall", "write"]

_WORTH_KEEPING = 32


def _path(kind: str, key: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(home) if os.path.isabs(home) else Path.home() / ".cache") / "mmio-workbench" / kind / f"{key}.json"


def read(kind: str, key: str) -> bytes:
    """A file's bytes, unchecked, or none. A file that belongs to someone else is not believed."""
    with suppress(OSError, RuntimeError), _path(kind, key).open("rb") as stream:
        if os.fstat(stream.fileno()).st_uid == os.getuid():
            return stream.read()
    return b""


def write(kind: str, key: str, data: bytes, most: int | None = None) -> None:
    """Store bytes if they aren't there and the cache can be written, dropping the oldest of the kind beyond `most`."""
    with suppress(OSError, RuntimeError, ValueError):
        if read(kind, key) != data:
            path = _path(kind, key)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_output(path, overwrite=True) as scratch:
                scratch.write_bytes(data)
            if most and len(os.listdir(path.parent)) > most:
                for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[: -most // 2]:
                    old.unlink()


def keep(kind: str, key: str, value: Any, most: int) -> None:
    """Store a value with a checksum, unless JSON can't hold it."""
    with suppress(TypeError, ValueError):
        write(kind, key, _with_checksum(key, json.dumps(value).encode()), most)


def recall(kind: str, key: str) -> Any:
    """What `keep` stored, or None if its file is missing, was changed, or was made for another key."""
    stored = read(kind, key)
    value = stored.partition(b",")[2][:-1]
    return json.loads(value) if stored == _with_checksum(key, value) else None


def built_fields(key: str, build: Callable[[], dict[str, Field]]) -> dict[str, Field]:
    """Fields as they were last built under a key, since building and checking them takes five times as long."""
    if stored := recall("fields", key):
        return _fields_from(stored)
    fields = build()
    if len(fields) >= _WORTH_KEEPING:
        stored = [_stated(field) | {"places": list(map(_stated, field.places))} for field in fields.values()]
        with suppress(TypeError, ValueError):
            if _fields_from(json.loads(json.dumps(stored))) == fields:
                keep("fields", key, stored, most=200)
    return fields


def _stated(made: Field | Place) -> dict[str, Any]:
    """What differs from the class's defaults."""
    defaults = vars(type(made))
    return {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in vars(made).items()
        if defaults.get(name, ...) is not value
    }


def _fields_from(stored: list[dict[str, Any]]) -> dict[str, Field]:
    for field in stored:
        for place in field["places"]:
            place["chips"] = frozenset(place["chips"])
        field["places"] = [_restored(Place, place) for place in field["places"]]
    return {field["name"]: _restored(Field, field) for field in stored}


def _restored(kind: type[Any], stated: dict[str, Any]) -> Any:
    made = object.__new__(kind)  # a frozen dataclass's own __init__ is slow
    vars(made).update({name: tuple(value) if type(value) is list else value for name, value in stated.items()})
    return made


def _with_checksum(key: str, value: bytes) -> bytes:
    return b'["%s",%s]' % (hashlib.sha256(key.encode() + value).hexdigest().encode(), value)
