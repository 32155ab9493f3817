"""Keeps an error in one part of the screen from ending the app, and with it the user's unsaved work."""

from textual.message import Message
from textual.message_pump import MessagePump

from captures.errors import InputError
from register_db import DatabaseError
from workbench.core.text import printable

__all__ = ["FAULTS", "Guarded", "reason"]

FAULTS = (InputError, DatabaseError, OSError)
"""What bad input raises. Any other error is a bug."""


def reason(error: Exception) -> str:
    """An error in one line."""
    if not isinstance(error, FAULTS):
        return printable(f"Internal error, printed in full when you quit. {type(error).__name__}: {error}")
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(error)


class Guarded(MessagePump):
    """The first base of every widget and screen here. Textual stops a widget for good when a handler raises."""

    async def _dispatch_message(self, message: Message) -> None:
        try:
            await super()._dispatch_message(message)
        except Exception as error:
            self.app._handle_exception(error)
