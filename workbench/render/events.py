"""An event in words, for the command line, reports and the TUI."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from captures.events import CUT_SHORT, PIECE, UNMAPPED
from decoders.messages.text import format_fields, message_detail
from decoders.mmio.address_map import Target
from workbench.core.message_columns import messages_in, selector_name
from workbench.core.run import RunData
from workbench.core.text import count_of, printable
from workbench.render.accesses import access_details
from workbench.render.line_fields import format_line_fields

__all__ = ["EventText", "access_head", "describe_batch", "describe_event", "format_fields"]

_FLAG_WORDS = {PIECE: "piece of a wider access", CUT_SHORT: "may be cut short", UNMAPPED: "unmapped"}


class EventText(NamedTuple):
    """The parts of an event's line. All are safe to print."""

    seq: int
    kind: str
    verb: str
    """Such as `W.4`, `irq` or `submit`."""
    device: str
    name: str
    value: str
    detail: str
    unknown: str = ""
    """The part of `detail` that gives the bits with no name."""

    def __str__(self) -> str:
        value = f" = {self.value}" if self.value else ""
        return f"{_in_columns(self.verb, self.device, self.name)}{value}  {self.detail}".rstrip()


def _access_names(kind: str, width: int | None, target: Target) -> tuple[str, str, str]:
    verb = kind[0].upper() + (f".{width}" if width else "")
    return verb, target.device, target.label + ("?" if target.status == "hypothesis" else "")


def access_head(kind: str, width: int | None, target: Target) -> str:
    """An access's line up to its value, safe to print."""
    verb, device, name = _access_names(kind, width, target)
    return f"{_in_columns(verb, printable(device), printable(name))} = "


def _in_columns(verb: str, device: str, name: str) -> str:
    return f"{verb:<8} {device:<12} {name}"


def _access(event: dict[str, Any], target: Target) -> tuple[str, str, str, str, list[str], str]:
    value, width = event["value"], event["width"]
    names = _access_names(event["kind"], width, target)
    if value is None:
        return *names, "", [], ""
    details = access_details(target, width)
    known, unknown = details(value) if details else ("", "")
    return *names, f"{value:#x}", [known, unknown], unknown


def _held(run: RunData, event: dict[str, Any]) -> str:
    """What a snapshot holds: a structure's fields, or the names of a ring's entries."""
    messages = messages_in(run, event)
    if len(messages) != 1:
        return " ".join(message.kind.name for message in messages[:8]) + " ..." * (len(messages) > 8)
    name = messages[0].kind.name
    return ("" if name == event["name"] else f"{name}  ") + message_detail(messages[0], nonzero=True, words=False)


def _other(run: RunData, event: dict[str, Any]) -> tuple[str, str, str, str, list[str]]:
    kind, name, value, device = event["kind"], event["name"] or "", event["value"], event["device"] or ""
    if kind == "queue":
        details = []
        shown = "" if value is None else str(value)
        if messages := messages_in(run, event):
            shown = messages[0].kind.name
            details += [message_detail(messages[0], nonzero=True, words=False)]
            details += [format_line_fields(event)] * (not messages[0].kind.parts[-1].structure.extends)
        elif data := run.capture.data_of(event):
            text = data[:200].rstrip(b"\0\n").decode(errors="replace")
            details.append(text if value is None else data[:64].hex() + "..." * (len(data) > 64))  # such as a log
        elif value is not None and event["addr"] is not None:
            shown = selector_name(run, event) or shown
        return name or kind, device, "" if event["queue"] is None else f"queue {event['queue']}", shown, details
    if kind == "memory":
        where = "" if event["addr"] is None else f" at {event['addr']:#x}"
        return kind, device, name, "", [count_of(value or 0, "byte") + where, _held(run, event)]
    return str(kind), device, name, "" if value is None else str(value), []


def describe_event(run: RunData, event: dict[str, Any], target: Target | None) -> EventText:
    """Describe a row of raw events. `target` is where it goes if it is an access."""
    verb, device, name, value, details, unknown = _access(event, target) if target else (*_other(run, event), "")
    if not any(details):
        details = [format_line_fields(event)]  # the database's fields come first
    details += [f"({words})" for flag, words in _FLAG_WORDS.items() if (event["flags"] or 0) & flag]
    if event["link"] is not None:
        details.append(f"<- #{event['link']}")
    if event["note"]:
        details.append(f"// {event['note']}")
    texts = (verb, device, name, value, "  ".join(filter(None, details)), unknown)
    return EventText(event["seq"], str(event["kind"]), *map(printable, texts))


def describe_batch(run: RunData, batch: pa.RecordBatch) -> Iterator[EventText]:
    """Describe each of some raw events."""
    codes, targets = run.locate(batch)
    for event, code in zip(batch.to_pylist(), codes.tolist(), strict=True):
        yield describe_event(run, event, targets[code] if code >= 0 else None)
