"""One row of a diff."""

from typing import NamedTuple

from register_db import Value

__all__ = ["ADDED", "ASIDE", "CHANGED", "EQUAL", "REMOVED", "STATE_NAMES", "Change", "change_of"]

EQUAL, CHANGED, ADDED, REMOVED, ASIDE = range(5)
STATE_NAMES = ("equal", "changed", "added", "removed", "aside")


class Change(NamedTuple):
    """A changed, added or removed access, field or task. `a` or `b` is None where that run lacks it."""

    change: str
    name: str
    space: str
    addr: int | None
    a: Value | None
    b: Value | None
    kind: str
    device: str | None
    block: str
    seq_a: int | None = None
    seq_b: int | None = None
    task_a: int | None = None
    task_b: int | None = None
    lsb: int | None = None
    width: int | None = None
    """In bits."""
    status: str | None = None
    """How sure the name is; None for bits or registers with no name."""
    a_text: str = ""
    b_text: str = ""
    detail: str = ""
    rule: str | None = None
    """The rule that set it aside, if one did."""
    detail_text: str = ""
    """What reports show, where that isn't `detail`, whose wording programs rely on."""
    probable_noise: bool = False
    """Whether it looks like noise, though the runs can't settle that."""


def change_of(a: object, b: object) -> str:
    """`added`, `removed` or `changed`, by which side is None."""
    return "added" if a is None else "removed" if b is None else "changed"
