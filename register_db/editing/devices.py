"""What renaming a device, and giving it the name of a log's region, do to a draft."""

import re
from collections.abc import Sequence

from register_db.editing.draft import Draft
from register_db.editing.findings import Outcome
from register_db.editing.word_address import device_called
from register_db.errors import DatabaseError, did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES, Device, plain_region

__all__ = ["add_regions", "rename_device"]

_NAME = re.compile(r"[a-z][a-z0-9_]{0,79}")


def _device(draft: Draft, name: str) -> Device:
    if (device := device_called(draft.db, name)) is None:
        raise DatabaseError(f"no device is called {name!r}{did_you_mean(name, draft.db.devices)}")
    return device


def add_regions(draft: Draft, name: str, regions: Sequence[str]) -> Outcome:
    """Have a device name the accesses of more of a log's regions."""
    device = _device(draft, name)
    if not regions or not all(map(plain_region, regions)):
        raise DatabaseError("give --region with a name that a log uses, as `mmio info` shows it")
    for region in regions:
        if other := device_called(draft.db, region):
            raise DatabaseError(f"{region} is a name of device {other.name} already")
    with draft.edit("device", device.name) as entry:
        entry.set("regions", [*device.regions, *dict.fromkeys(regions)])
    return Outcome(f"{device.name} is also {', '.join(regions)}", (device.name,))


def rename_device(draft: Draft, old: str, new: str) -> Outcome:
    """Rename one of the folder's own devices. The old name stays among its regions, so logs still find it."""
    db, device = draft.db, _device(draft, old)
    if not _NAME.fullmatch(new):
        raise DatabaseError(f"a device's name must be in lower snake case, such as sata, not {new!r}")
    if new == device.name:
        raise DatabaseError(f"{new} is its name already")
    if new in (*db.structures, *DESCRIPTOR_SPACES) or device_called(db, new) not in (None, device):
        raise DatabaseError(f"the name {new} is taken")
    if draft.stack("device", device.name) != [draft.own_entry("device", device.name)]:
        raise DatabaseError(f"{device.name} ships with this release, so its name stays; `db device` gives it more")
    for kind in ("block", "queue", "naming"):
        for name, stack in db.stacks.get(kind, {}).items():
            if stack[-1].table.get("space") == device.name:
                with draft.edit(kind, name) as entry:
                    entry.set("space", new)
    for name, stack in db.stacks["device"].items():
        for position, line in enumerate(stack[-1].places()):
            if line.table.get("within") == device.name:
                with draft.edit("device", name) as entry:
                    entry.set_line(position, {**line.table, "within": new})
    draft.rename("device", device.name, new, "regions")
    return Outcome(f"device {device.name} to {new}", (device.name, new))
