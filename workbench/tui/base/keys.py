"""Key bindings. Each is described once, for the footer, the help screen and the command palette."""

from textual.binding import Binding, BindingType

__all__ = ["Keys", "key"]

Keys = list[BindingType]


def key(keys: str, action: str, meaning: str, footer: str = "", display: str | None = None) -> Binding:
    """Bind keys, with commas between them. Only a key with a `footer` word shows in the footer."""
    # Only a priority key is acted on before the next is read, so that what is typed behind `:` reaches its prompt.
    in_turn = action != "close"
    return Binding(keys, action, footer or meaning, bool(footer), display, priority=in_turn, tooltip=meaning)
