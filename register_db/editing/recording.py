"""Writing a draft to its folder as a revision, after one for whatever has changed there by hand."""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from register_db.editing.draft import Draft
from register_db.errors import DatabaseError
from register_db.files import selection
from register_db.files.entries import parse_entries
from register_db.files.store import Folder, Texts
from register_db.history.revisions import History, Revision, Step, differences, state_hash
from register_db.history.versions import keep_state

__all__ = ["new_revision", "record"]


def new_revision(draft: Draft, author: str, action: str, summary: str, why: str, **more: Any) -> Revision:
    """The revision of a draft as it now stands."""
    shipped = "" if selection.is_shipped(draft.folder) else state_hash(draft.shipped)
    now, state = datetime.now(UTC), state_hash(draft.texts)
    return Revision(secrets.token_hex(6), now, author, action, summary, why, state=state, shipped=shipped, **more)


def record(folder: Folder, draft: Draft, revision: Revision) -> None:
    """Write the draft and its revision. The write lock must be held."""
    history, records = History(folder), {}
    parent, known = None, {}
    if newest := next(iter(history), None):
        # Where the history is incomplete, as after a cherry-pick, the whole state is stored afresh.
        with suppress(DatabaseError):
            known, parent = history.texts(newest), newest.id
    if (by_hand := differences(known, draft.before)) and not _is_merged(history, by_hand, known):
        names = _changed_entries(known, draft.before, by_hand) if parent else ()
        summary = ", ".join(names[:6]) + (", ..." if names[6:] else "") if names else "the files as they were found"
        found = new_revision(draft, revision.author, "edit", summary, "Changed by hand, or by git.", names=names)
        step = Step(parent, by_hand, {name: known.get(name) for name in by_hand})
        records = history.append(replace(found, state=state_hash(draft.before)), step)
        parent, known = found.id, draft.before
    changed = differences(draft.before, draft.texts)
    step = Step(parent, differences(known, draft.texts) | changed, {name: draft.before.get(name) for name in changed})
    folder.commit(changed, records | history.append(revision, step))
    if revision.shipped:
        keep_state(draft.shipped)


def _is_merged(history: History, changed: Mapping[str, str | None], known: Texts) -> bool:
    """Whether revisions from another branch account for all that has changed."""
    left = dict(changed)
    with suppress(DatabaseError):
        for revision in history:
            step = history.step(revision.id)
            for name, old in step.replaced.items():
                if name in left and left[name] == step.files.get(name) and (name not in known or old is not None):
                    del left[name]
            if not left:
                return True
    return False


def _changed_entries(old: Texts, new: Texts, files: Iterable[str]) -> tuple[str, ...]:
    sides: list[dict[tuple[str, str], Any]] = [{}, {}]
    for side, texts in zip(sides, (old, new), strict=True):
        for file in files:
            with suppress(DatabaseError):
                side |= {(entry.kind, entry.name): entry.table for entry in parse_entries(texts.get(file, ""), file)}
    return tuple(dict.fromkeys(key[1] for key in sides[0] | sides[1] if sides[0].get(key) != sides[1].get(key)))
