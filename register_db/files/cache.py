"""The user's own cache folder: plain JSON, which can run no code. Anything in it may be lost at any time."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

__all__ = ["keep", "recall"]


def _path(kind: str, key: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME", "")
    return (Path(home) if os.path.isabs(home) else Path.home() / ".cache") / "mmio-workbench" / kind / f"{key}.json"


def keep(kind: str, key: str, value: Any, most: int | None = None) -> None:
    """Store a value if it isn't there and the cache can be written, dropping the oldest of its kind beyond `most`."""
    with suppress(OSError, RuntimeError, TypeError, ValueError):
        path = _path(kind, key)
        if recall(kind, key) is None:
            text, scratch = json.dumps(value), path.with_suffix(f".{os.getpid()}")
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            scratch.write_text(text)
            scratch.replace(path)
            if most and len(os.listdir(path.parent)) > most:
                for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[: -most // 2]:
                    old.unlink()


def recall(kind: str, key: str) -> Any:
    """A stored value, or None. A file that belongs to someone else is not believed."""
    with suppress(OSError, RuntimeError, ValueError), _path(kind, key).open("rb") as stream:
        if os.fstat(stream.fileno()).st_uid == os.getuid():
            return json.load(stream)
    return None
