"""What declaring a queue or a layout does to a draft."""

import re
from collections.abc import Mapping
from typing import Any

from register_db.editing.draft import Draft
from register_db.editing.findings import Outcome
from register_db.editing.word_address import find_device
from register_db.errors import DatabaseError

__all__ = ["declare"]

_NAME = re.compile(r"[a-z][a-z0-9_]{0,73}")


def declare(draft: Draft, kind: str, name: str, keys: Mapping[str, Any], why: str) -> Outcome:
    """Add a `queue` or a `structure` with these keys, or give them to one that is there."""
    db, keys = draft.db, dict(keys)
    if not _NAME.fullmatch(name):
        raise DatabaseError(f"a {kind}'s name must be in lower snake case, such as mailbox, not {name!r}")
    is_new = not draft.stack(kind, name)
    if not is_new and not keys:
        raise DatabaseError(f"{kind} {name} is there already, and nothing was given to change")
    if is_new and name in (*db.devices, *db.structures):
        raise DatabaseError(f"{name} is already a space; choose another name")
    if is_new and (block := db.blocks.get(name)):
        raise DatabaseError(f"block {name} is in space {block.space}, so it can't hold this one's fields")
    said = ", ".join(keys)
    if "space" in keys:
        keys["space"] = find_device(draft, keys["space"], taken=name)
    if is_new:
        draft.add(kind, name, keys | ({"note": why} if kind == "queue" else {}))
        draft.add("block", name, {"space": name})
    else:
        with draft.edit(kind, name) as entry:
            for key, value in keys.items():
                entry.set(key, value)
    where = f"on {keys['space']}" if "space" in keys else f"in {keys['extends']}" if "extends" in keys else "alone"
    return Outcome(f"{name} {where}" if is_new else f"{name}: {said}", (name,))
