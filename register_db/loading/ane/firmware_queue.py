"""The firmware's queue for revisions from before queues were data, when code knew it."""

from collections.abc import Sequence

from register_db.files.entries import Entry

__all__ = ["with_firmware_queue"]

_CHANNELS = {"channels": ["*", "!TERMINAL", "!SHAREDMALLOC"], "from_device": ["*_T2H"]}


def with_firmware_queue(layers: Sequence[list[Entry]]) -> list[list[Entry]]:
    """The layers, over one that declares the queue if the lowest has the firmware's commands without it."""
    names = {(entry.kind, entry.name): entry.file for layer in layers[:1] for entry in layer}
    needed = {("device", "ane"), ("structure", "command"), ("field", "command.id")}
    if ("queue", "ane_firmware") in names or not needed <= names.keys():
        return list(layers)
    file, queue = names["structure", "command"], {"space": "ane", "header": "command", **_CHANNELS}
    added = [
        Entry("queue", "ane_firmware", queue, file),
        Entry("structure", "command", {"selector": "command.id"}, file),
    ]
    return [added, *layers]
