"""What this release has found sound before, and need not check again."""

from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from register_db.files import cache
from register_db.history.revisions import state_hash

__all__ = ["is_sound", "keep_sound", "keep_sound_parts", "sound_parts"]

_MOST_PARTS = 5000


@lru_cache(maxsize=1)
def _code_stamp() -> str:
    """Changes with the code that checks, so that another release's verdict is not taken."""
    files = sorted(Path(__file__).parents[1].glob("*/*.py"))
    return state_hash({file.name: str((file.stat().st_mtime_ns, file.stat().st_size)) for file in files})


def is_sound(key: str) -> bool:
    """Whether a whole database has passed."""
    return bool(cache.recall("sound", f"{key}-{_code_stamp()}"))


def keep_sound(key: str) -> None:
    """Note that a whole database has passed."""
    cache.keep("sound", f"{key}-{_code_stamp()}", True, most=500)


def sound_parts() -> list[str]:
    """The keys of the parts of databases that have passed, oldest first."""
    return list(cache.recall("sound-parts", _code_stamp()) or ())


def keep_sound_parts(keys: Collection[str]) -> None:
    """Add to `sound_parts`."""
    if keys:
        cache.keep("sound-parts", _code_stamp(), [*sound_parts(), *keys][-_MOST_PARTS:], most=10)
