"""Renode's log, under `sysbus LogPeripheralAccess`. Rests on its ReadLoggingWrapper.cs and WriteLoggingWrapper.cs."""

import re
from collections.abc import Sequence

import numpy as np

from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import HEX, Fields, Ignored, digits, note_of, unreadable
from tracers.logs.maps import MappedRange
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows

__all__ = ["RenodeReader"]

_WIDTHS = {"Byte": 1, "UInt16": 2, "Word": 2, "UInt32": 4, "DoubleWord": 4, "UInt64": 8, "QuadWord": 8}
_ACTION = rf"(?P<kind>Read|Write)(?P<type>{'|'.join(_WIDTHS)})\s++(?:from|to)\b"
_START = re.compile(
    rf"(?:(?<![0-9])(?P<hour>[0-9]{{1,2}}):(?P<minute>[0-9]{{2}}):{SECONDS}\s++)?\[(?:NOISY|DEBUG|INFO|WARNING)\]\s++"
    rf"(?P<device>[^\s:]++):\s++(?:\[(?P<cpu>[^\s:\]]++):\s++0x(?P<pc>{HEX})\]\s++)?(?:\(tag:[^)]*+\)\s++)?"
    rf"(?:{_ACTION}|(?P<unhandled>Unhandled\s++(?:read|write)|(?:Read\s++from|Write\s.{{0,40}}?to)\s++an\s++unimplemented))"
)
_ACCESS = re.compile(
    rf"\s++(?P<absent>non\s++existing\s++peripheral\s++at\s++)?0x(?P<place>{HEX})(?:\s++\((?P<name>[^()]*+)\))?"
    rf"(?:,\s++(?:returned|returning|value)\s++0x(?P<value>{HEX}))?\.(?:\s++\((?P<times>[0-9]++)\))?"
)
_DAY = 86_400


class RenodeReader(LineReader):
    """Offsets on a peripheral, or addresses where there is none. Warnings of unhandled registers are text."""

    name = "renode"
    clock = "the host's time of day"
    keywords = (*(kind + size for kind in ("Read", "Write") for size in _WIDTHS), "Unhandled", "an unimplemented")

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._last_second = 0

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return None
        number = re.fullmatch(r"\D++([0-9]{1,3})", start["cpu"] or "")
        fields = time_fields(start) | {
            "before": Ignored(0, start.start()),
            "hour": digits(start, "hour", 10),
            "minute": digits(start, "minute", 10),
            "device": start["device"],
            "cpu": number and int(number[1]),
            "pc": digits(start, "pc"),
        }
        if start["unhandled"]:
            return fields | {"kind": "text", "name": " ".join(line[start.start("unhandled") :].split())}
        match = _ACCESS.match(line, start.end())
        if match is None or not (match["value"] or (match["absent"] and start["kind"] == "Read")):
            return unreadable("it is incomplete or damaged")
        if _START.search(line, start.end()):
            return unreadable("two accesses ran together")
        return fields | {
            "kind": start["kind"].lower(),
            "width": _WIDTHS[start["type"]],
            "device": None if match["absent"] else start["device"],
            "addr" if match["absent"] else "offset": digits(match, "place"),
            "name": None if match["name"] == "unknown" else match["name"],
            "value": digits(match, "value"),
            "collapsed": 1 if match["times"] else None,
            "note": f"repeated ({match['times']})" if match["times"] else note_of(line[match.end() :]),
        }

    def refine(self, rows: Rows) -> None:
        if "collapsed" in rows.numbers:
            self.account.warn(
                "Renode collapsed lines that repeat, and each such line is one event; "
                "set collapse-repeated-log-entries = False in its config file"
            )
        if (seconds := rows.numbers.get("seconds")) and seconds.valid.any():
            of_day = (rows.number("hour").values * 60 + rows.number("minute").values) * 60 + seconds.values
            timed = of_day[seconds.valid].astype(np.int64)
            midnights = np.cumsum(np.diff(timed, prepend=self._last_second % _DAY) < -_DAY // 2)
            timed += (midnights + self._last_second // _DAY) * _DAY
            seconds.values[seconds.valid], self._last_second = timed, int(timed[-1])
        join_time(rows)
