"""The lines of m1n1's own tracers. Rests on proxyclient/m1n1/trace/{asc,gpio,i2c}.py and hv/trace_pmgr.py."""

import json
import re
from typing import Any

from captures.events import PIECE
from tracers.logs.fields import END, HEX, Fields, Ignored, Span, digits, note_of, text_of, unreadable, width_of

__all__ = ["SPELLED", "attrs_of_spelled", "indices", "pmgr_line", "tracer_line"]

_NESTED = r"(?:[^()]|\([^()]*+\))*+"
SPELLED = rf"(?:\s*+\((?P<spelled>\w++=(?:[^()]|\({_NESTED}\))*+)?\))?"
"""A register's fields as `Register.__str__` lists them, if they follow."""

_KINDS = {"R": "read", "W": "write"}
_FIELD = re.compile(
    rf"(\w++)=(?:(0x{HEX}|[0-9]{{1,20}}+)(?:\((\w++)\)|\s*+\({_NESTED}\))?(?=\s*+(?:,|$))|((?:[^(),]|\({_NESTED}\))*+))"
)
_PMGR = re.compile(
    rf"PMGR:\s*+(?P<kind>[RW])(?:\.(?P<width>[0-9]++))?\s*+(?P<piece>\+)?\s*+0x(?P<addr>{HEX})\s*+"
    rf"(?:\((?P<name>[^\s()]++)\s++\+\s++0x(?P<offset>{HEX})\)\s*+)?(?:=|<-)\s*+"
    rf"(?:0x(?P<old>{HEX})\s*+->\s*+)?0x(?P<value>{HEX}){END}(?!\s*+->?\s*+(?:0x?)?$)"
)
_PIN = re.compile(rf"(?P<name>\S.{{0,80}}?)\s++(?P<kind>[RW])\s++0x(?P<value>{HEX}){END}{SPELLED}")
_I2C_START = re.compile(r"(?:\[(?P<chip>[^\[\]]++)\]\s*+)?REG:\s*+(?P<kind>[RW])\.")
_I2C = re.compile(
    rf"(?P<bits>[0-9]++)\s++(?:0x(?P<offset>{HEX})|(?P<name>[A-Za-z_][\w.]*+)(?P<index>\[\(?[0-9][0-9,\s]*+\)?\])?)"
    rf"\s*+=\s*+0x(?P<value>{HEX}){END}{SPELLED}"
)
_WORD = "[0-9a-fA-F]{16}"
_MESSAGE = re.compile(
    r"(?:\[(?P<endpoint_name>[^\s\[\]]++)\]\s*+)?(?P<direction>[<>])"
    # The last form is the SEP's, whose endpoint is in the first word.
    r"(?:ep:(?P<endpoint>[0-9a-f]{2})|0x[0-9a-f]++\((?P<message_name>[^\s()]*+)\)|[0-9a-f]{2})"
    rf"\s++(?P<value>{_WORD}){END}{SPELLED}"
)
_WORDS = re.compile(rf"(?P<direction>SEND|RECV):\s*+(?P<value>{_WORD}):(?P<word1>{_WORD}){END}[^|]*+(?:\|[\w\s=,]*+)?")
_ENDPOINT = re.compile(r"\[management\]\s++(?:Starting|Adding) endpoint #0x([0-9a-f]{1,2}) \(([^\s()]++)\)")


def indices(text: str | None) -> str:
    """`[(2, 0)]`, as m1n1 prints an element of an array of arrays, is `[2][0]`."""
    return "".join(f"[{number}]" for number in re.findall("[0-9]+", text or ""))


def attrs_of_spelled(spelled: str | None, **others: str | None) -> str | None:
    """An event's `attrs`, from a list such as `A=0x1, MODE=2(FAST)`."""
    attrs: dict[str, Any] = {key: text for key, text in others.items() if text}
    for name, number, value_name, text in _FIELD.findall(spelled or ""):
        attrs.setdefault("fields", {})[name] = int(number, 16 if "x" in number else 10) if number else text
        if value_name:
            attrs.setdefault("value_names", {})[name] = value_name
    return json.dumps(attrs) if attrs else None


def pmgr_line(line: str, at: int) -> Fields:
    """An access from trace_pmgr.py. In `OLD -> NEW`, the old value is only what the tracer last saw."""
    match = _PMGR.match(line, at)
    if match is None:
        return unreadable("it is incomplete or damaged")
    if "PMGR:" in line[match.end() :] or "MMIO:" in line[match.end() :]:
        return unreadable("two accesses ran together")
    is_register = match["name"] and not match["name"].startswith("reg[") and not int(match["offset"], 16)
    return {
        "kind": _KINDS[match["kind"]],
        "device": "pmgr" if match["name"] else None,  # The lines without a name are of ranges outside it.
        "addr": digits(match, "addr"),
        "width": match["width"] and width_of(match["width"]),
        "value": digits(match, "value"),
        "old": Ignored(*match.span("old"), 16) if match["old"] else None,
        "name": match["name"] if is_register else None,
        "flags": PIECE if match["piece"] else None,
        "note": note_of(line[match.end() :]),
    }


def tracer_line(line: str, at: int, tracer: str) -> Fields:
    """What a tracer logged from `at` on: a message, an access or, failing that, text."""
    device = tracer.rpartition("@")[2]
    if match := _MESSAGE.match(line, at) or _WORDS.match(line, at):
        return _message(match) | {"device": device}
    if start := _I2C_START.match(line, at):
        if (match := _I2C.match(line, start.end())) is None:
            return unreadable("it is incomplete or damaged")
        return _access(match, start["kind"]) | {
            "device": f"{device}/{start['chip']}" if start["chip"] else device,
            "width": width_of(match["bits"], unit_bits=1),
            "offset": digits(match, "offset"),
            "name": match["name"] and match["name"] + indices(match["index"]),
        }
    if "gpio" in tracer.lower() and (match := _PIN.match(line, at)):
        return _access(match, match["kind"]) | {"device": device, "width": 4, "name": match["name"], "pin": 2}
    fields: Fields = {"kind": "text", "device": device, "name": text_of(line, at)}
    if match := _ENDPOINT.match(line, at):
        fields |= {"name": " ".join(line[at:].split()), "announced": int(match[1], 16), "endpoint_name": match[2]}
    return fields


def _access(match: re.Match[str], kind: str) -> Fields:
    return {
        "kind": _KINDS[kind],
        "value": digits(match, "value"),
        "spelled": Span(*match.span("spelled")) if match["spelled"] else None,
        "note": note_of(match.string[match.end() :]),
    }


def _message(match: re.Match[str]) -> Fields:
    fields: Fields = {
        "kind": "queue",
        "queue": "mailbox",
        "name": "send" if match["direction"] in (">", "SEND") else "receive",
        "value": digits(match, "value"),
        "note": note_of(match.string[match.end() :]),
    }
    if match.re is _WORDS:
        return fields | {"word1": digits(match, "word1"), "decoded": Ignored(match.end("word1"), match.end(), 16)}
    name = None if match["message_name"] in ("None", "<unknown>") else match["message_name"]
    return fields | {
        "endpoint": digits(match, "endpoint"),
        "endpoint_name": match["endpoint_name"],
        "attrs": attrs_of_spelled(match["spelled"], endpoint_name=match["endpoint_name"], message_name=name),
    }
