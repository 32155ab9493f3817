"""Which entries of different layers speak of the same thing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from register_db.errors import DatabaseError
from register_db.files.entries import Entry

__all__ = ["Stacks", "aliases_of", "merged", "stack_entries"]

Stacks = dict[str, dict[str, list[Entry]]]
"""By kind and present name, the entries that define and amend one thing, lowest layer first."""


def stack_entries(layers: Sequence[Iterable[Entry]]) -> tuple[Stacks, list[DatabaseError]]:
    """Pile up the entries of each name, following renames, and list those that clash."""
    stacks: Stacks = {}
    faults = []
    for layer in filter(None, layers):
        present = {
            (kind, alias): name
            for kind in ("register", "field")
            for name, stack in stacks.get(kind, {}).items()
            for alias in (*_old_names(stack), name)
        }
        seen: dict[tuple[str, str], Entry] = {}
        for entry in layer:
            named = stacks.setdefault(entry.kind, {})
            try:
                old = entry.get("renames", str)
                lower = present.get((entry.kind, old or entry.name), entry.name)
                name = entry.name if old else lower
                for claimed in (name, lower):
                    if (first := seen.setdefault((entry.kind, claimed), entry)) is not entry:
                        raise entry.fail(f"duplicate name: {claimed} is also defined in {first.file}")
                if name != lower and name in named:
                    raise entry.fail(f"duplicate name: it renames {old}, but is defined in {named[name][0].file}")
            except DatabaseError as fault:
                faults.append(fault)
                continue
            stack = named.get(name, []) if name == lower else named.pop(lower)
            named[name] = [*stack, entry]
    return stacks, faults


def merged(stack: Sequence[Entry]) -> Entry:
    """A stack as one entry under its present name: each key comes from the highest layer that gives it."""
    if len(stack) == 1:
        return stack[0]
    table = {key: value for entry in stack for key, value in entry.table.items()}
    return replace(stack[-1], name=_present_name(stack), table=table)


def aliases_of(stack: Sequence[Entry]) -> tuple[str, ...]:
    """Every earlier name of a field or register."""
    names = (name for entry in stack for name in (entry.name, *entry.items("aliases", str)))
    present = _present_name(stack)
    return tuple(name for name in dict.fromkeys(names) if name != present)


def _present_name(stack: Sequence[Entry]) -> str:
    return next((entry.name for entry in reversed(stack) if "renames" in entry.table), stack[0].name)


def _old_names(stack: Sequence[Entry]) -> tuple[str, ...]:
    if len(stack) == 1 and "aliases" not in stack[0].table:
        return ()
    try:
        return aliases_of(stack)
    except DatabaseError:
        return ()  # reported when the entry is built
