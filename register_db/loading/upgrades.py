"""Keeping a user's folder usable when a later release names bits that the user had named first."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from register_db.files import selection
from register_db.files.store import Folder
from register_db.files.toml_text import table_text
from register_db.history.revisions import History
from register_db.loading.checks import OverlapError
from register_db.loading.database import Database

__all__ = ["yield_to_own_findings"]


def yield_to_own_findings(
    db: Database, folder: Path, shipped_hash: str, with_layer: Callable[[str], Database]
) -> Database:
    """Reject the shipped places that overlap findings made over other shipped data, in a layer between the two."""
    older = {name for old in History(Folder(folder)) if old.shipped != shipped_hash for name in old.names}
    lines: dict[str, list[dict[str, Any]]] = {}
    while True:
        count = sum(map(len, lines.values()))
        for fault in db.faults():
            sides = fault.sides if isinstance(fault, OverlapError) else ()
            mine = [side for side in sides if not Path(side[1].file).is_relative_to(selection.SHIPPED)]
            if len(mine) != 1 or mine[0][0].name not in older:
                continue
            (own, own_place), (field, place) = sorted(sides, key=lambda side: side is not mine[0])
            kind = "field" if field.name in db.stacks.get("field", {}) else "register"
            shape = {"bits": place.bits} if kind == "field" else {"width": place.width // 8}
            chips, note = db.chips.describe(place.chips & own_place.chips), f"It gives way to your {own.name}."
            line = {"chips": chips, "addr": place.addr, **shape, "status": "rejected", "note": note}
            if line not in lines.setdefault(f"{kind}.{field.name}", []):
                lines[f"{kind}.{field.name}"].append(line)
                warnings.warn(
                    f"this release's {field.name} overlaps your {own.name} on {chips}, and gives way to it; "
                    "settle that with `mmio db reject`",
                    stacklevel=2,
                )
        if count == sum(map(len, lines.values())):
            return db
        db = with_layer("".join(table_text(header, {"at": at}) for header, at in lines.items()))
