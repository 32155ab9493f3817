"""Writing a file so that it appears whole or not at all. This also runs inside m1n1."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from captures.errors import InputError

__all__ = ["atomic_output", "check_target", "refuse_existing"]


def refuse_existing(path: str | os.PathLike[str]) -> None:
    """Raise if something is at `path`."""
    if os.path.lexists(path):
        raise InputError("already exists; choose another name, or pass --force to replace it", path)


def check_target(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path that `atomic_output` can't write to."""
    target = Path(path)
    if not overwrite:
        refuse_existing(target)
    if target.exists() and not target.is_file():
        raise InputError("is not a regular file, so it can't be replaced", target)
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist", target)


@contextmanager
def atomic_output(path: str | os.PathLike[str], overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path, which becomes `path` only if the block succeeds. A file keeps its permissions."""
    target = Path(path)
    check_target(target, overwrite)
    scratch = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        if not overwrite:
            refuse_existing(target)
        with suppress(OSError):  # nothing to replace, or a file system without permissions
            scratch.chmod(target.stat().st_mode & 0o777)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
