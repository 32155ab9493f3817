"""The firmware's queue for revisions from before queues were data, when code knew it."""

from collections.abc import Sequence

from register_db.files.entries import Entry
from register_db.files.outlines import Outline

__all__ = ["with_firmware_queue"]

_CHANNELS = {"channels": ["*", "!TERMINAL", "!SHAREDMALLOC"], "from_device": ["*_T2H"]}


def with_firmware_queue(files: Sequence[Sequence[Outline]]) -> list[list[Entry]]:
    """The layers' heads, over one that declares the queue if the lowest has the firmware's commands without it."""
    layers = [[entry for outline in layer for entry in outline.heads] for layer in files]
    names = {(entry.kind, entry.name): entry.file for layer in layers[:1] for entry in layer}
    if ("queue", "ane_firmware") in names or not {("device", "ane"), ("structure", "command")} <= names.keys():
        return layers
    if not any((e.kind, e.name) == ("field", "command.id") for outline in files[0] for e in outline.members):
        return layers
    file, queue = names["structure", "command"], {"space": "ane", "header": "command", **_CHANNELS}
    added = [
        Entry("queue", "ane_firmware", queue, file),
        Entry("structure", "command", {"selector": "command.id"}, file),
    ]
    return [added, *layers]
