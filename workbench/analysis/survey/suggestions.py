"""What a survey suggests, as commands to print and as edits of the register database."""

import os
import re
import shlex
from typing import Any, NamedTuple

import numpy as np

from captures.errors import InputError
from register_db import Edit, Editor, Evidence
from workbench.analysis.survey.survey import Survey
from workbench.core.loading import DbArgument

__all__ = ["QueueSuggestion", "find_register", "promote_register", "suggested_queues"]


class QueueSuggestion(NamedTuple):
    """A queue that `keys` would declare. `register` is its doorbell or its index."""

    register: int
    kind: str
    evidence: str
    keys: dict[str, Any]
    options: str

    @property
    def command(self) -> str:
        """The command that declares it."""
        space, why = shlex.quote(self.keys["space"]), shlex.quote(self.evidence)
        return f"mmio db queue {self.kind} --space {space} {self.options} --why {why}"


def _place(survey: Survey, register: int) -> tuple[str, int]:
    place = survey.trace.places.slice(register, 1).to_pylist()[0]
    return place["space"], place["space_offset"]


def suggested_queues(survey: Survey) -> list[QueueSuggestion]:
    """Its mailboxes and its pairs of index and data."""
    found = []
    for box in survey.mailboxes:
        (space, doorbell), (window_space, start) = _place(survey, box.doorbell), _place(survey, int(box.window[0]))
        signal = {"addr": doorbell} | ({} if box.value is None else {"value": box.value})
        keys: dict[str, Any] = {"space": space, "doorbell": signal, "window": {"addr": start, "size": box.size}}
        value = "" if box.value is None else f"={box.value:#x}" if box.value > 9 else f"={box.value}"
        options = f"--doorbell {doorbell:#x}{value} --window {start:#x}+{box.size:#x}"
        evidence = f"{box.bursts} bursts of writes end at {doorbell:#x}"
        if space == window_space:
            found.append(QueueSuggestion(box.doorbell, "mailbox", evidence, keys, options))
    for pair in survey.index_pairs:
        (space, index), (_, data) = _place(survey, pair.selector), _place(survey, pair.data)
        evidence = f"{pair.selections} writes to {index:#x} lead an access to {data:#x}"
        keys = {"space": space, "index": index, "data": data}
        found.append(QueueSuggestion(pair.selector, "indexed", evidence, keys, f"--index {index:#x} --data {data:#x}"))
    return found


def find_register(survey: Survey, place: str | int) -> int:
    """The register at `DEVICE+OFFSET`, or at an offset that only one device with a suggestion there has."""
    text = f"{place:#x}" if isinstance(place, int | np.integer) else place.strip()
    match = re.fullmatch(r"(?:(.+)\+)?(0[xX][0-9a-fA-F]{1,16})", text)
    if not match:
        raise InputError(f"give a place such as 0x138 or ahci+0x138, not {text!r}", place="promote")
    trace = survey.trace
    at = np.flatnonzero((trace.offset.view(np.uint64) == int(match[2], 16)) & trace.has_offset).tolist()
    found = [each for each in at if match[1] in (None, trace.device_names[trace.device[each]])]
    found = [each for each in found if survey.table["roles"][each].as_py()] or found
    if len(found) != 1:
        choices = ", ".join(map(trace.label, (found or at)[:8]))
        problem = "several devices have a register at" if found else "no access goes to"
        raise InputError(f"{problem} {text}" + (f"; choose from {choices}" if choices else ""), place="promote")
    return int(found[0])


def _register_keys(survey: Survey, register: int, row: dict[str, Any]) -> dict[str, Any]:
    copies, shape = [register], {}
    for array in survey.arrays:
        for member in array.members:
            if register in member:
                copies, shape = member, {"count": array.elements, "stride": array.stride}
    width = int(row["widths"].split()[-1]) if row["widths"] else 4
    if "table" in row["roles"].split():
        copies = list(survey.table_around(register))
        shape = {"count": len(copies), "stride": width}
    space, addr = _place(survey, copies[0])
    return {"space": space, "addr": addr, "width": None if width == 4 else width, **shape}


def promote_register(
    survey: Survey, register: int, name: str, db: DbArgument = None, *, author: str | None = None, **options: Any
) -> Edit:
    """Record what a survey says of a register, as a hypothesis. `options` go to the `Editor`, and win.

    A name with a dot names the register, in every element of its array or table. One without declares its queue.
    """
    editor, (first, seq) = Editor(db, author), survey.first_event(register)
    events = {run.name: seq if number == first else None for number, run in enumerate(survey.runs)}
    cited: dict[str, Any] = {
        "evidence": [Evidence.of(file, event) for file, event in events.items() if os.path.isfile(file)]
    }
    if "." not in name:
        queue = next((each for each in suggested_queues(survey) if each.register == register), None)
        if queue is None:
            cause = f"no queue is suggested at {survey.trace.label(register)}; a register's name is block.name"
            raise InputError(cause, place="promote")
        cited["why"] = f"Surveyed: {queue.evidence}."
        return editor.queue(name, **cited | queue.keys | options)
    row = survey.table.slice(register, 1).to_pylist()[0]
    seen = [f"{role} ({why})" for role, why in zip(row["roles"].split(), row["evidence"].split("; "), strict=False)]
    why = f"Surveyed: {', '.join(seen) or 'no role found'}; reads {row['reads']}, writes {row['writes']}."
    chip = survey.runs[0].chip
    given: dict[str, Any] = {"why": why, "chip": chip.name.replace("|", " ") if chip else None}
    return editor.promote(name, **(given | cited | _register_keys(survey, register, row) | options))
