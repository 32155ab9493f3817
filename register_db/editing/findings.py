"""What promoting, confirming, rejecting and renaming do to a draft."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from register_db.editing.draft import Draft
from register_db.editing.word_address import WordAddress, check_name, need_block
from register_db.errors import DatabaseError, RejectedError
from register_db.loading.builder import parse_bits
from register_db.loading.database import Database
from register_db.loading.stacks import merged
from register_db.model.chips import ChipArgument, ChipSet
from register_db.model.definitions import DESCRIPTOR_SPACES, Field, Place

__all__ = [
    "Bits",
    "Finding",
    "Outcome",
    "add_values",
    "confirm",
    "promote",
    "read_bits",
    "reject",
    "reject_at",
    "rename",
]

Bits = str | int | tuple[int, int]
Line = dict[str, Any]

_READING = {"type": "unsigned", "scale": 1, "bias": 0, "values": {}, "value_aliases": {}}
_PLAIN_TYPES = {"unsigned", "scaled", "address", "flag"}


class Finding(NamedTuple):
    """A name for some bits, or for a whole register if `bits` is None."""

    name: str
    word: WordAddress
    bits: tuple[int, int] | None
    about: Mapping[str, Any]
    """Keys of the field, such as `description`."""
    line: Mapping[str, Any]
    """Keys of the place, such as `scale` and `note`."""


class Outcome(NamedTuple):
    """What an edit did, for its revision."""

    summary: str
    names: tuple[str, ...] = ()
    chips: str = ""
    word: WordAddress | None = None
    undoes: str = ""


def read_bits(bits: Bits) -> tuple[int, int]:
    """The lowest bit and the width, from `7:6`, `7` or those two numbers."""
    lsb, width = map(int, bits) if isinstance(bits, tuple | list) else parse_bits(str(bits))
    if lsb < 0 or width < 1 or lsb + width > 64:
        raise DatabaseError(f"bits must lie within 63:0, not {lsb + width - 1}:{lsb}")
    return lsb, width


def promote(draft: Draft, finding: Finding, author: str, replace: bool, force: bool) -> Outcome:
    """Name some bits, or give a known field its place on more chips, or amend how it reads where it is."""
    db, (name, word, _, about, given) = draft.db, finding
    kind, field = _existing(db, finding)
    mask = _mask(finding)
    _recall_rejections(draft, finding, field, force)
    here = [place for place in field.places if place.chips & word.chips] if field else []
    same = [place for place in here if (place.addr, place.mask) == (word.addr, mask)]
    moved = [place for place in here if place.status != "rejected" and place not in same]
    if moved and not replace:
        raise DatabaseError(
            f"{name} is already at {_where(db, moved[0], word.chips)}; choose another name, or move it with --replace"
        )
    kept = next((p for p in same if p.status != "rejected" and word.chips <= p.chips), None)
    line = _line_of(draft, kind, field, kept) if field and kept else _first_keys(finding)
    line = _ordered(_place_keys(db, finding) | line | _place_keys(db, finding) | dict(given))
    about = dict(about)
    if not (field and any(place.status != "rejected" for place in field.places)):
        plain = "scaled" if line.get("scale", 1) != 1 else None
        about.setdefault("type", "enum" if line.get("values") else plain)
    elif line.get("values"):
        about.setdefault("type", "enum")
    if field and {field.type, about.get("type")} == {"fp16", "fp32"}:
        line["type"] = about.pop("type")
    about = {key: value for key, value in about.items() if value is not None}
    if field and about.get("type", field.type) != field.type:
        _check_retyping(draft, field, about, word.chips, is_amendment=kept is not None)
    if field and kept:
        _check_amendment(draft, field, kept, line, {**about, **given})
    if field is None:
        reading = {key: line.pop(key) for key in ("scale", "bias", "values", "labelled_by") if key in line}
        draft.add(kind, name, about | reading | {"at": [line]})
    else:
        # A new place must not take on the credit that its entry or file gives the others.
        if (own := draft.own_entry(kind, name)) and not kept:
            if "sources" in own.table:
                line.setdefault("sources", [])
            if own.table.get("labelled_by", own.labelled_by):
                line.setdefault("labelled_by", author)
        _put(draft, kind, field, [(place, None) for place in (*same, *moved)], word.chips, line, about)
    return _outcome(db, finding, f" ({line['status']})")


def confirm(draft: Draft, name: str, chip: ChipArgument, why: str, basis: str | None) -> Outcome:
    """Mark a field's places as confirmed."""

    def change(place: Place) -> Line:
        added = {"basis": _one_or_list((*place.basis, basis))} if basis and basis not in place.basis else {}
        return {"status": "confirmed", "note": f"{place.note} {why}".strip()} | added

    return _restate(draft, name, chip, change)


def add_values(draft: Draft, name: str, chip: ChipArgument, values: Mapping[str, int]) -> Outcome:
    """Name more of a field's values. A number that had another name keeps that one as an alias."""
    field = draft.db.field(name)
    if not values:
        raise DatabaseError("give a value as NAME=NUMBER, such as relu=1")
    if field.type not in ("enum", "unsigned", "flag"):
        raise DatabaseError(f"{field.name} is {field.type}, so its values can't have names")

    def change(place: Place) -> Line:
        if taken := next((each for each in values if place.values.get(each, values[each]) != values[each]), None):
            raise DatabaseError(f"{taken} is value {place.values[taken]} of {field.name}; give that one another name")
        names = {number: each for each, number in (*place.values.items(), *values.items())}
        if len(set(values.values())) < len(values):
            raise DatabaseError("two of the values have the same number")
        renamed = {old: names[number] for old, number in place.values.items() if names[number] != old}
        aliases = {old: renamed.get(new, new) for old, new in place.value_aliases.items() if old not in values}
        listed = {each: number for number, each in sorted(names.items())}
        return {"values": listed, "value_aliases": aliases | renamed or None}

    if field.type != "enum":
        draft.warnings.append(f"{field.name} was {field.type}, and is now an enum on every chip")
    done = _restate(draft, name, chip, change, {"type": "enum"})
    return done._replace(
        summary=f"{', '.join(f'{each}={number}' for each, number in values.items())} of {done.summary}"
    )


def reject(draft: Draft, name: str, chip: ChipArgument, keys: Mapping[str, Any]) -> Outcome:
    """Mark a field's places as rejected, which frees their bits. `keys` hold the reason and any credit."""
    done = _restate(draft, name, chip, lambda _: {"status": "rejected", **keys})
    db = draft.result()
    field = db.find(done.names[0])  # absent if the edit has a fault
    for place in field.places if field else ():
        if done.word and place.status != "rejected" and place.chips & done.word.chips:
            draft.warnings.append(f"the shipped place stands again: {_where(db, place, done.word.chips)}")
    return done


def reject_at(draft: Draft, finding: Finding) -> Outcome:
    """Record that a name does not belong to some bits, whether or not it was ever promoted."""
    db, word = draft.db, finding.word
    kind, field = _existing(db, finding)
    line = _ordered(_place_keys(db, finding) | _first_keys(finding) | {"status": "rejected"} | dict(finding.line))
    if field is None:
        draft.add(kind, finding.name, {"at": [line]})
    else:
        same = [p for p in field.places if p.chips & word.chips and (p.addr, p.mask) == (word.addr, _mask(finding))]
        _put(draft, kind, field, [(place, None) for place in same], word.chips, line, {})
    return _outcome(db, finding, "")


def rename(draft: Draft, old: str, new: str) -> Outcome:
    """Give a field or register a new name."""
    db, field = draft.db, draft.db.field(old)
    check_name(new)
    if new == field.name:
        raise DatabaseError(f"{new} is its name already")
    if (other := db.find(new)) and other.name != field.name:
        raise DatabaseError(f"the name {new} is taken" + ("" if new == other.name else f" by {other.name}"))
    need_block(draft, new.partition(".")[0], field.space)
    draft.rename(_kind(db, field.name), field.name, new)
    return Outcome(f"{field.name} to {new}", (field.name, new))


def _kind(db: Database, name: str) -> str:
    return "field" if name in db.stacks.get("field", {}) else "register"


def _existing(db: Database, finding: Finding) -> tuple[str, Field | None]:
    name, kind = finding.name, "field" if finding.bits else "register"
    if not finding.bits and finding.word.space in DESCRIPTOR_SPACES:
        raise DatabaseError("give --bits, such as 7:6; a descriptor's whole word is 31:0")
    fields, registers = db.near("field", name), db.near("register", name)
    for other in (*fields.values(), *registers.values()):
        if name in other.aliases:
            raise DatabaseError(f"{name} is an old name of {other.name}; use that, or choose another")
    if finding.bits and name in registers and name not in db.stacks["field"]:
        raise DatabaseError(f"{name} is a register; choose another name for a field, or leave out --bits")
    if not finding.bits and name in fields and name not in registers:
        raise DatabaseError(f"{name} is a field; give --bits, or choose another name for a register")
    return kind, (fields if finding.bits else registers).get(name)


def _mask(finding: Finding) -> int:
    lsb, width = finding.bits or (0, 8 * min(max(finding.line.get("width", 4), 1), 8))
    return (1 << width) - 1 << lsb


def _where(db: Database, place: Place, chips: ChipSet) -> str:
    return f"bits {place.bits} of {place.addr:#x} on {db.chips.describe(place.chips & chips)}"


def _recall_rejections(draft: Draft, finding: Finding, field: Field | None, force: bool) -> None:
    db, word, mask = draft.db, finding.word, _mask(finding)
    for other in {each.name: each for kind in ("register", "field") for each in db.in_space(kind, word.space)}.values():
        for place in other.places:
            if place.status != "rejected" or not place.chips & word.chips:
                continue
            same_bits = any(addr == word.addr for _, addr in place.elements()) and place.mask & mask
            said = f"{other.name} at {_where(db, place, word.chips)} was rejected: {place.note or 'no reason is given'}"
            if same_bits and other is field and not force:
                raise RejectedError(f"{said} (--force promotes it all the same)")
            if same_bits or other is field:
                draft.warnings.append(said)


def _reads_alike(one: str, other: str) -> bool:
    return one == other or {one, other} <= _PLAIN_TYPES


def _check_retyping(draft: Draft, field: Field, about: Line, chips: ChipSet, is_amendment: bool) -> None:
    """A field has one type on every chip, so a place on one more chip must not change how the others read."""
    others = frozenset().union(*(place.chips for place in field.places if place.status != "rejected")) - chips
    if not others:
        return
    where = draft.db.chips.describe(others)
    if is_amendment:
        draft.warnings.append(f"{field.name} was {field.type}, and is now {about['type']} on {where} too")
    elif _reads_alike(field.type, about["type"]):
        del about["type"]
    else:
        raise DatabaseError(
            f"{field.name} is {field.type} on {where}, so it can't be {about['type']} here; "
            "choose another name, or first promote it at its present bits with the new --type"
        )


def _check_amendment(draft: Draft, field: Field, place: Place, line: Line, asked: Line) -> None:
    """A place's status vouches for how it read, and not for another reading."""
    values = asked.get("values", place.values)
    if dropped := [name for name, number in place.values.items() if number not in values.values()]:
        draft.warnings.append(
            f"--values replaces the names that {field.name} had, so these go: {', '.join(dropped)}"
            "; `db value` adds a name and keeps the rest"
        )
    kind = line.get("type") or asked.get("type", place.type)
    is_same = (
        (_reads_alike(place.type, kind) or (place.type in _PLAIN_TYPES and kind == "enum"))
        and (asked.get("scale", place.scale), asked.get("bias", place.bias)) == (place.scale, place.bias)
        and all(values.get(name, number) == number for name, number in place.values.items())
    )
    if not is_same and "status" not in asked and place.status != "hypothesis":
        line["status"] = "hypothesis"
        draft.warnings.append(f"{field.name} was {place.status} with another reading; this one is a hypothesis")


def _first_keys(finding: Finding) -> Line:
    return {"status": "hypothesis", "basis": None if "sources" in finding.line else "observation"}


def _place_keys(db: Database, finding: Finding) -> Line:
    line = _chip_keys(db, finding.word.chips) | {"addr": finding.word.addr}
    if finding.bits:
        line["bits"] = Place(frozenset(), 0, *finding.bits, "").bits
    return line


def _chip_keys(db: Database, chips: ChipSet) -> Line:
    return {"chips": None if chips == db.chips.everywhere else db.chips.describe(chips)}


def _ordered(line: Line) -> Line:
    """Without its empty keys, and with the long ones last."""
    keys = sorted(line, key=lambda key: {"chips": -1, "values": 1, "value_aliases": 1, "note": 2}.get(key, 0))
    return {key: line[key] for key in keys if line[key] is not None}


def _one_or_list(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else list(items)


def _line_of(draft: Draft, kind: str, field: Field, place: Place) -> Line:
    """A line for this folder's entry that says all that a place says."""
    shared = merged(draft.stack(kind, field.name)).table
    line: Line = {"addr": place.addr} | ({"bits": place.bits} if kind == "field" else {})
    if kind == "register" and place.width != 32:
        line["width"] = place.width // 8
    if place.count:
        line |= {"count": _one_or_list(place.count), "stride": _one_or_list(place.stride)}
    line |= {"access": place.access, "status": place.status}
    for key, usual in (_READING | {"default": None}).items():
        if getattr(place, key) != shared.get(key, usual):
            line[key] = getattr(place, key)
    credit = {"sources": list(place.sources) or None, "basis": _one_or_list(place.basis)}
    return line | credit | {"labelled_by": place.labelled_by, "note": place.note or None}


def _restate(
    draft: Draft, name: str, chip: ChipArgument, change: Callable[[Place], Line], about: Line | None = None
) -> Outcome:
    db, field = draft.db, draft.db.field(name)
    chips = db.chips.named(chip, field.space in DESCRIPTOR_SPACES) or db.chips.everywhere
    live = [place for place in field.places if place.status != "rejected" and place.chips & chips]
    if not live:
        elsewhere = frozenset().union(*(place.chips for place in field.places if place.status != "rejected"))
        hint = f"it has on {db.chips.describe(elsewhere)}" if elsewhere else "every place of it is rejected"
        raise DatabaseError(f"{field.name} has no place on {db.chips.describe(chips) if chip else 'any chip'}; {hint}")
    changes = [(place, change(place)) for place in live]
    _put(draft, _kind(db, field.name), field, changes, chips, None, about or {})
    covered = db.chips.describe(frozenset().union(*(place.chips & chips for place in live)))
    positions = {(place.addr, place.bits) for place in live}
    where = f": bits {live[0].bits} of {field.space} {live[0].addr:#x}" if len(positions) == 1 else ""
    return Outcome(
        f"{field.name}{where} on {covered}", (field.name,), covered, WordAddress(chips, field.space, live[0].addr)
    )


def _put(
    draft: Draft,
    kind: str,
    field: Field,
    changes: Iterable[tuple[Place, Line | None]],
    chips: ChipSet,
    new: Line | None,
    about: Mapping[str, Any],
) -> None:
    """On `chips`, give each of some places new keys or, for None, take it away. Then add a `new` line."""
    db, own = draft.db, draft.own_entry(kind, field.name)
    lines = own.places() if own else []
    added: list[Line] = []
    mine: dict[int, Line | None] = {}
    for place, change in changes:
        if own and place.file == own.file:
            mine[place.line] = change
        elif change is not None:
            added.append(_chip_keys(db, place.chips & chips) | _line_of(draft, kind, field, place) | change)
    with draft.edit(kind, field.name) as entry:
        for key, value in about.items():
            if merged(draft.stack(kind, field.name)).table.get(key) != value:
                entry.set(key, value)
        for position, change in sorted(mine.items(), reverse=True):
            line = dict(lines[position].table)
            held = db.chips.select(line.get("chips"))
            if any((p.file, p.line) == (lines[position].file, position) and p.chips - chips for p in field.places):
                entry.set_line(position, _ordered(line | _chip_keys(db, held - chips)))
                added += [line | _chip_keys(db, held & chips) | change] if change else []
            elif change is not None:
                entry.set_line(position, _ordered(line | change))
            elif new is not None:
                entry.set_line(position, _ordered(new))
                new = None
            else:
                entry.remove_line(position)
        for line in (*added, *([new] if new else [])):
            entry.add_line(_ordered(line))


def _outcome(db: Database, finding: Finding, ending: str) -> Outcome:
    word, chips = finding.word, db.chips.describe(finding.word.chips)
    bits = f"bits {_place_keys(db, finding)['bits']} of " if finding.bits else ""
    return Outcome(
        f"{finding.name}: {bits}{word.space} {word.addr:#x} on {chips}{ending}", (finding.name,), chips, word
    )
