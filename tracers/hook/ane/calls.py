"""Ties the firmware's programs, calls and completions together.

A command's part follows from the fields that the database gives its structure: one with `tasks_address` loads a
program, one with a `cookie` calls one, and one with a `cookie` and a `state` reports on a call.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

from captures.events import TASKS
from tracers.hook.ane.engine import Engine

__all__ = ["Calls"]

_SECTIONS = ("procedures", "operations", "task_properties")
"""The parts of a program that say which of its tasks a call runs."""

_MAX_RUNNING = 4096
_ENDINGS = ("finished", "failed")
_IDENTITY = ("cookie", "program_id", "process_id")
_DESCRIBE_THE_CALL = (
    "The capture has its bytes and the program's tasks: give the command a structure with `program_id`, `process_id` "
    "and `cookie`, as procedure_call has, then record again with `mmio hook --db`"
)


@dataclass
class _Program:
    addr: int
    size: int
    sections: dict[str, tuple[int, int]]
    snapshot: int | None = None


@dataclass
class _Call:
    identity: tuple[int | None, ...]
    seq: int | None


class Calls:
    """The programs that one engine's firmware holds, and the calls that it is running."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._profile = engine.profile
        self._programs: dict[int, _Program] = {}
        self._loading: deque[_Program] = deque(maxlen=_MAX_RUNNING)
        self._nameless: deque[_Program] = deque(maxlen=2)
        self._maybe_gone: set[int] = set()
        self._running: deque[_Call] = deque(maxlen=_MAX_RUNNING)

    def restart(self) -> None:
        """Note that the firmware has started afresh."""
        for held in (self._loading, self._nameless, self._running):
            held.clear()
        self._maybe_gone = set(self._programs)

    def forget_events(self) -> None:
        """Drop the references to a capture that has ended. A program is read again when it is next called."""
        for program in (*self._programs.values(), *self._loading, *self._nameless):
            program.snapshot = None
        for call in self._running:
            call.seq = None

    def message(
        self, queue: str, to_firmware: bool, link: int | None, attrs: dict[str, Any], columns: dict[str, Any]
    ) -> int:
        """Record a ring message as what it is, and return its seq."""
        command, data = columns["value"], columns["data"]
        if self._field(command, "cookie", data) is not None:
            identity = tuple(self._field(command, name, data) for name in _IDENTITY)
            if self._field(command, "state", data) is not None:
                return self._progress(queue, identity, link, attrs, columns)
            if to_firmware:
                return self._call(queue, identity, link, attrs, columns)
        seq = self._engine.queue_event("command", queue, link=link, attrs=attrs, **columns)
        if to_firmware and (tasks := self._section(command, TASKS, data)):
            found = {name: self._section(command, name, data) for name in _SECTIONS}
            program = _Program(*tasks, {name: section for name, section in found.items() if section and section[1]})
            self._snapshot(program, seq)
            self._loading.append(program)
        elif to_firmware and command is not None:
            if command == self._profile["command.id"].values.get("unload_program"):
                self._maybe_gone.update(self._programs)  # no source gives its layout, so it may mean any of them
            self._program(self._field(command, "program_id", data))
            self._notice_possible_call(command)
        return seq

    def reply(self, seq: int | None, command: int | None, request: bytes | None, answer: bytes | None) -> None:
        """Take note of the firmware's answer to a command. `answer` is None if it was overwritten unseen."""
        status = self._profile.spots.get("command.status")
        is_refused = bool(answer and status and status.read(answer))
        addr = self._field(command, "tasks_address", request)
        program = next((program for program in self._loading if program.addr == addr), None)
        if program is not None:
            self._loading.remove(program)
            number = self._field(command, "program_id", answer)
            if number is not None and not is_refused:
                self._programs[number] = program
                self._maybe_gone.discard(number)
            elif not is_refused:
                self._nameless.append(program)
                for reusable in self._maybe_gone:
                    self._programs.pop(reusable, None)
        elif is_refused and seq is not None:
            self._running = deque((call for call in self._running if call.seq != seq), _MAX_RUNNING)

    def _field(self, command: int | None, name: str, data: bytes | None) -> int | None:
        if command is None or not data:
            return None
        spot = self._profile.spots.get(f"{self._profile.commands.get(command)}.{name}")
        return spot.read(data) if spot else None

    def _section(self, command: int | None, name: str, data: bytes | None) -> tuple[int, int] | None:
        addr, size = (self._field(command, f"{name}_{part}", data) for part in ("address", "size"))
        return None if addr is None or size is None else (addr, size)

    def _snapshot(self, program: _Program, link: int | None) -> None:
        sections = {name: self._engine.snapshot(name, *place, link=link) for name, place in program.sections.items()}
        attrs = {"sections": sections} if sections else None
        program.snapshot = self._engine.snapshot(TASKS, program.addr, program.size, link=link, attrs=attrs)

    def _notice_possible_call(self, command: int) -> None:
        """Sources disagree on the ids with which macOS calls, and an unknown one would cost every job in silence."""
        name = next((name for name, known in self._profile["command.id"].values.items() if known == command), None)
        if "call" in name.split("_") if name else self._programs or self._nameless:
            self._engine.notice(
                f"command {command:#x} ({name or 'unnamed'}) may call a program, but has no layout that fits it, "
                f"so it gives no job. {_DESCRIBE_THE_CALL}"
            )

    def _program(self, number: int | None) -> _Program | None:
        if number is None:
            return None
        if number not in self._programs and number not in self._maybe_gone and len(self._nameless) == 1:
            self._programs[number] = self._nameless.pop()
            self._engine.notice("the answer to a program's load was missed; it was given the next new id that came up")
        return self._programs.get(number)

    def _call(
        self, queue: str, identity: tuple[int | None, ...], link: int | None, attrs: dict[str, Any], columns: Any
    ) -> int:
        program = self._program(identity[_IDENTITY.index("program_id")])
        if program is None:
            self._engine.notice("a call has no tasks, since its program's load or the answer to that was not seen")
        else:
            if program.snapshot is None:
                self._snapshot(program, None)
            attrs = {**attrs, "program": program.snapshot}
        if procedure := self._field(columns["value"], "procedure_id", columns["data"]):
            attrs = {**attrs, "procedure": procedure}
        seq = self._engine.queue_event("submit", queue, link=link, attrs=attrs, **columns)
        self._running.append(_Call(identity, seq))
        return seq

    def _progress(
        self, queue: str, identity: tuple[int | None, ...], link: int | None, attrs: dict[str, Any], columns: Any
    ) -> int:
        # Some drivers give every call the same cookie, so the oldest comes first.
        call = next((call for call in self._running if call.identity == identity), None)
        states = self._profile[f"{self._profile.commands[columns['value']]}.state"]
        state = states.read(columns["data"])
        ending = next((name for name in _ENDINGS if states.values.get(name) == state), None)
        if ending is None:
            return self._engine.queue_event("command", queue, link=call.seq if call else link, attrs=attrs, **columns)
        if call is None:
            self._engine.notice(
                "the firmware reported the end of a call that was not seen, so that has no job. "
                f"It may be among the plain commands before. {_DESCRIBE_THE_CALL}"
            )
        else:
            self._running.remove(call)
        failure = {"failed": True} if ending == "failed" else {}
        return self._engine.complete(queue, call.seq if call else None, {**attrs, **failure}, **columns)
