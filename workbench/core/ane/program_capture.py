"""A program as a capture: one snapshot of its task stream, with its container's facts as metadata."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from typing import NamedTuple

from captures.errors import InputError
from captures.events import TASKS, CaptureInfo
from captures.lazy import pa
from decoders.ane.programs import Program

__all__ = ["Fingerprint", "fingerprint", "program_batch", "program_info", "stored_fingerprint", "with_fingerprint"]


class Fingerprint(NamedTuple):
    """What a capture keeps of a program's weights and other constants."""

    size: int
    sha256: str


def fingerprint(constants: bytes) -> Fingerprint:
    """The size and hash of some constants."""
    return Fingerprint(len(constants), hashlib.sha256(constants).hexdigest())


def with_fingerprint(info: CaptureInfo, program: Program) -> CaptureInfo:
    """A program's metadata for storing. This reads its constants, which loading it doesn't."""
    try:
        constants = fingerprint(program.constants())
    except InputError:  # cut short, and imported with --partial
        return info
    return replace(info, details={**info.details, "constants": constants._asdict()})


def stored_fingerprint(info: CaptureInfo) -> Fingerprint | None:
    """What an imported program kept, unless an earlier release imported it."""
    match info.details.get("constants"):
        case {"size": int(size), "sha256": str(sha256)}:
            return Fingerprint(size, sha256)
    return None


def program_info(program: Program) -> CaptureInfo:
    """The metadata of a program's capture."""
    container = program.container
    details = {
        "compiler": container.compiler,
        "compiler_flags": container.compiler_flags,
        "weight_bytes": container.weight_bytes,
        "sections": [section._asdict() for section in container.sections],
        "tensors": [tensor._asdict() for tensor in container.tensors],
    }
    if len(container.streams) > 1:
        details |= {"streams": [stream._asdict() for stream in container.streams], "stream": container.chosen}
    # Through JSON, so that a program and its capture give equal metadata.
    stored = {"program": json.loads(json.dumps(details))}
    return CaptureInfo(container.format, program.chip.name, notices=list(program.notices), details=stored)


def program_batch(program: Program) -> pa.RecordBatch:
    """The one event of a program's capture."""
    from captures.schema import batch_from_rows

    data, first_size, count = program.stream
    attrs = json.dumps({"first_size": first_size, "count": count})
    return batch_from_rows([{"kind": "memory", "name": TASKS, "value": len(data), "data": data, "attrs": attrs}])
