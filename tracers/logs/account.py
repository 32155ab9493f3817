"""The account of an import: what became of every line."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

__all__ = ["Account"]

_KEPT = 1000
_SHOWN = 10
_KEPT_CHARACTERS = 300


@dataclass
class Account:
    """Counts the lines. Each is an event, an unreadable line or another line."""

    lines: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    unreadable: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)
    rest_hash: str = ""
    cut_short_line: int | None = None
    lost_events: int = 0
    loss_lines: list[int] = field(default_factory=list)
    used_maps: set[object] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    @property
    def events(self) -> int:
        """The number of events so far, which is the next event's `seq`."""
        return self.kinds.total()

    @property
    def unreadable_lines(self) -> list[int]:
        """The numbers of the first unreadable lines."""
        return [rejected["line"] for rejected in self.rejected]

    def reject(self, line: int, cause: str, text: str = "") -> None:
        """Count a line that looked like an event but could not be read. What isn't kept of it is hashed, for a diff."""
        self.unreadable += 1
        if len(self.rejected) >= _KEPT:
            self.rest_hash = _hash(self.rest_hash + (text or cause))
            return
        if len(text) > _KEPT_CHARACTERS:
            text = f"{text[:_KEPT_CHARACTERS]}... (hash {_hash(text)})"
        self.rejected.append({"line": line, "text": text, "cause": cause})

    def lose(self, line: int, count: int) -> None:
        """Record a line on which the source says that it lost events; 0 if it doesn't say how many."""
        self.lost_events += count
        if len(self.loss_lines) < _KEPT:
            self.loss_lines.append(line)

    def warn(self, message: str) -> None:
        """Add a notice, once."""
        if message not in self.warnings:
            self.warnings.append(message)

    def details(self) -> dict[str, Any]:
        """The account's entries in a capture's `details`."""
        unreadable = {"count": self.unreadable, "lines": list(self.rejected), "rest": self.rest_hash or None}
        return {"account": self.summary()} | ({"unreadable": unreadable} if self.unreadable else {})

    def summary(self) -> dict[str, Any]:
        """The counts."""
        return {
            "lines": self.lines,
            "events": self.events,
            "kinds": dict(+self.kinds),
            "other": self.lines - self.events - self.unreadable,
            "unreadable": self.unreadable,
            "unreadable_lines": self.unreadable_lines,
            "cut_short_line": self.cut_short_line,
            "lost_events": self.lost_events,
        }

    @property
    def first_cause(self) -> str:
        """Why the first unreadable line is so, and how it starts."""
        cause, text = (self.rejected[0]["cause"], self.rejected[0]["text"]) if self.rejected else ("", "")
        return f"{cause}: {text[:160]!r}" if text else str(cause)

    def notices(self) -> list[str]:
        """The warnings that someone reading the capture should see."""
        notices = []
        if self.unreadable == 1:
            notices.append(f"line {self.unreadable_lines[0]} looks like an event but can't be read: {self.first_cause}")
        elif self.unreadable:
            notices.append(
                f"{self.unreadable:,} lines look like events but can't be read: {_listed(self.unreadable_lines)}; "
                f"on the first, {self.first_cause}"
            )
        if self.cut_short_line is not None:
            notices.append(f"line {self.cut_short_line} ends the file with no newline, so its value may be cut short")
        if self.loss_lines:
            count = f"{self.lost_events:,} " if self.lost_events else ""
            notices.append(
                f"the source lost {count}events when its ring buffer overflowed ({_listed(self.loss_lines)}); "
                "raise buffer_size_kb, or read trace_pipe while tracing"
            )
        notices += self.warnings
        if not self.events:
            notices.append(f"no events were found in its {self.lines:,} line{'' if self.lines == 1 else 's'}")
        return notices


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _listed(lines: list[int]) -> str:
    numbers = ", ".join(map(str, lines[:_SHOWN])) + (" and more" if len(lines) > _SHOWN else "")
    return f"line{'s' if len(lines) > 1 else ''} {numbers}"
