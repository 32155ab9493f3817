"""Writing a file so that it appears whole or not at all. This also runs inside m1n1."""

from __future__ import annotations

import errno
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from captures.errors import InputError

__all__ = ["atomic_output", "check_target", "refuse_existing"]

# Errors that only writing gives. They come without a file's name.
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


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
    stem = os.fsencode(target.name)[:100].decode(errors="ignore")
    scratch = target.with_name(f".{stem}.{os.urandom(4).hex()}.tmp")
    with _unwinding_on_signals():
        try:
            yield scratch
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
            if not overwrite:
                refuse_existing(target)
            with suppress(OSError):  # nothing to replace, or a file system without permissions
                scratch.chmod(target.stat().st_mode & 0o777)
            scratch.replace(target)
        except OSError as error:
            is_ours = scratch.name[-13:] in str(error) or (error.filename is None and error.errno in _WRITE_ERRORS)
            if not (error.errno and is_ours):
                raise
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from error
        finally:
            with suppress(OSError):  # never made, or already renamed
                scratch.unlink()


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Make a kill or a closed terminal act as Ctrl-C does, so that the scratch file is removed."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
