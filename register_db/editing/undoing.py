"""Taking a revision back."""

from difflib import SequenceMatcher

from register_db.editing.draft import Draft
from register_db.errors import DatabaseError
from register_db.history.revisions import History, Revision

__all__ = ["take_back", "to_undo"]

_HOLDERS = ("blocks/", "devices/")


def to_undo(history: History, word: str | None) -> Revision:
    """The revision that a user names, or else the newest that still stands."""
    undone, where = history.undone(), str(history.folder.path)
    if word is None:
        standing = (old for old in history if old.id not in undone and old.action not in ("undo", "edit"))
        if target := next(standing, None):
            return target
        raise DatabaseError("there is nothing to undo", where)
    if (target := history.find(word.removeprefix("@"))) is None:
        raise DatabaseError(f"no revision {word!r}; `mmio db log` lists them", where)
    if target.id in undone:
        raise DatabaseError(f"revision {target.id} is undone already", where)
    if target.action == "edit" and history.step(target.id).parent is None:
        raise DatabaseError(f"revision {target.id} is where the history begins, so it can't be undone", where)
    return target


def take_back(draft: Draft, history: History, target: Revision) -> None:
    """Reverse a revision's changes, leaving later ones as they are."""
    step = history.step(target.id)
    # A block or device that was started along the way stays for as long as anything else is in it.
    started = [name for name, old in step.replaced.items() if old is None and name.startswith(_HOLDERS)]
    for name, before in step.replaced.items():
        now, after = draft.texts.get(name), step.files.get(name)
        if name in started or (now == before and name.startswith(_HOLDERS)):
            continue
        text = before if now == after else _revert(now, before, after) if now and before and after else None
        if text is not None:
            draft.texts[name] = text
        elif now == after:
            del draft.texts[name]
        else:
            raise DatabaseError(f"{name} has changed since revision {target.id}; undo the later change first")
    for name in sorted(started):
        if name in draft.texts and draft.texts[name] == step.files.get(name):
            text = draft.texts.pop(name)
            if draft.new_faults():
                draft.texts[name] = text


def _revert(now: str, before: str, after: str) -> str | None:
    """Take the change from `before` to `after` out of a later text; None if the same lines have changed again."""
    lines, old, new = (text.splitlines(keepends=True) for text in (now, before, after))
    kept = SequenceMatcher(None, new, lines, autojunk=False).get_matching_blocks()
    for tag, start, end, old_start, old_end in SequenceMatcher(None, new, old, autojunk=False).get_opcodes()[::-1]:
        if tag != "equal":
            shift = next(
                (at - first for first, at, size in kept if size and first <= start and end <= first + size), None
            )
            if shift is None:
                return None
            lines[start + shift : end + shift] = old[old_start:old_end]
    return "".join(lines)
