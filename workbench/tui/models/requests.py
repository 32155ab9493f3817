"""What a view asks of the workspace."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.message import Message

from decoders.words import BitRange, Word

if TYPE_CHECKING:
    from register_db.editing.editor import Edit

__all__ = ["Jump", "Promote", "Promoted", "Refilter"]


@dataclass
class Jump(Message):
    """Asks for a run's `event` or `task`, or the `message` of an event, to be shown, perhaps with some bits chosen."""

    run: int
    kind: str
    number: int
    bits: BitRange | None = None


@dataclass
class Refilter(Message):
    """Asks for a filter to be applied in the view that it is meant for."""

    title: str
    text: str


@dataclass
class Promote(Message):
    """Asks for the dialog that names bits, which were seen in a run's `event` or `task`."""

    run: int
    word: Word
    bits: BitRange
    evidence: tuple[str, int] | None


@dataclass
class Promoted(Message):
    """Tells that a finding was saved to the database."""

    edit: "Edit"
