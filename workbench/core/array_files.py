"""NumPy's `.npy` and `.npz` files. Nothing in them is ever unpickled."""

import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captures.atomic import atomic_output, check_target
from captures.errors import InputError
from decoders.ane.programs import is_same_file

__all__ = ["check_output", "read_array", "read_arrays", "regular_file", "write_arrays"]

MAX_ARCHIVE_BYTES = 1 << 32
_DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, OverflowError, MemoryError, RuntimeError, TypeError)


def regular_file(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The path, if it names a regular file. A pipe or a device might never end."""
    if not os.path.isfile(path):
        raise InputError("is not a regular file" if os.path.exists(path) else "no such file", path)
    return path


@contextmanager
def _reading(path: str | os.PathLike[str], kind: str) -> Iterator[None]:
    regular_file(path)
    try:
        yield
    except InputError:
        raise
    except (*_DAMAGE, OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"can't be read as {kind}: {str(error).partition(chr(10))[0][:200]}", path) from None


def read_array(path: str | os.PathLike[str]) -> NDArray[Any]:
    """The array in an `.npy`. It is mapped, so that one of the wrong size is refused without being read."""
    with _reading(path, "an .npy file"):
        return np.asarray(np.lib.format.open_memmap(os.fspath(path), "r"))


def read_arrays(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """The arrays in an `.npz`, by name."""
    with _reading(path, "an .npz file"), zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_ARCHIVE_BYTES:
            raise InputError(f"it unpacks to {size:,} bytes; the limit is {MAX_ARCHIVE_BYTES:,}", path)
        return {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in archive.namelist()}


def check_output(path: str, overwrite: bool, inputs: Iterable[str]) -> None:
    """Refuse, before any work, a path that `write_arrays` can't or shouldn't write to."""
    if not path.lower().endswith(".npz"):
        raise InputError("the output is a NumPy archive, so its name must end in .npz", path)
    if any(is_same_file(each, path) for each in inputs):
        raise InputError("is one of the inputs, so it can't be the output", path)
    check_target(path, overwrite)


def write_arrays(path: str | os.PathLike[str], arrays: Mapping[str, NDArray[Any]], overwrite: bool = False) -> None:
    """Write an `.npz`, whole or not at all."""
    # np.savez takes names as keywords, so it fails on a tensor named "file".
    with atomic_output(path, overwrite) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
