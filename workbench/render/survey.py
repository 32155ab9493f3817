"""A survey in words: the devices, then each one's registers, then the queues."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from captures.arrays import Mask, Numbers, to_arrow
from workbench.analysis.survey.claims import HINTS
from workbench.analysis.survey.devices import function_facts, untouched_maps
from workbench.analysis.survey.suggestions import suggested_queues
from workbench.analysis.survey.survey import Survey
from workbench.core.text import count_of, printable
from workbench.render.columns import aligned
from workbench.render.overview import pci_lines

__all__ = ["ram_text", "role_lines", "survey_facts", "survey_lines"]

_DEVICES_LISTED, _DEVICES_OPENED, _REGISTERS_SHOWN, _ARRAYS_SHOWN, _PAGE = 12, 3, 30, 4, 2_000
_HEADING = ("offset", "register", "reads", "writes", "bytes", "varying", "back", "commonest")
_TO_RIGHT = [True, False, True, True, True, True, False, False]


def ram_text(survey: Survey) -> str:
    """Where RAM is, and how that is known."""
    if not survey.ram:
        return "unknown, so no pointer was looked for; give it with --ram"
    return ", ".join(map(str, survey.ram)) + (", inferred; --ram corrects it" if survey.is_ram_inferred else "")


def role_lines(row: dict[str, Any]) -> list[str]:
    """Each role of a register with its evidence. A hint has a question mark."""
    pairs = zip(row["roles"].split(), row["evidence"].split("; "), strict=False)
    return [f"{role}{'?' * (role in HINTS)}: {evidence}" for role, evidence in pairs]


def survey_facts(survey: Survey) -> dict[str, Any]:
    """All but the registers, as JSON holds it."""
    trace, tallies = survey.trace, survey.tallies
    registers = np.bincount(trace.device).tolist()
    accesses = np.bincount(trace.device, tallies.reads + tallies.writes).astype(np.int64).tolist()
    devices = sorted(zip(trace.device_names, accesses, registers, strict=True), key=lambda device: -device[1])
    maps = {span for run in survey.runs for span in untouched_maps(run.info.details, trace.regions)}
    return {
        "ram": list(map(str, survey.ram)),
        "ram_inferred": survey.is_ram_inferred,
        "pci": function_facts(trace.functions, trace.regions),
        "untouched_maps": [{"addr": addr, "size": size} for addr, size in sorted(maps)],
        "devices": [{"device": name, "accesses": total, "registers": count} for name, total, count in devices],
        "arrays": [
            {
                "device": a.device,
                "offset": a.start,
                "stride": a.stride,
                "count": a.elements,
                "registers": len(a.members),
            }
            for a in survey.arrays
        ],
        "queues": [
            {"place": trace.label(queue.register), "evidence": queue.evidence, "command": queue.command}
            for queue in suggested_queues(survey)
        ],
    }


def _cells(row: dict[str, Any]) -> list[str]:
    offset, varying = "-" if row["offset"] is None else f"{row['offset']:#x}", f"{row['varying']:#x}"
    counts = [f"{row['reads']:,}", f"{row['writes']:,}", (row["widths"] or "-").replace(" ", ",")]
    commonest = row["commonest"] if len(row["commonest"]) <= 28 else row["commonest"].rpartition(", ")[0]
    return [offset, printable(row["register"] or ""), *counts, varying, row["reads_back"] or "-", commonest]


def _register_lines(survey: Survey, registers: Numbers, has_names: bool) -> Iterator[str]:
    kept = [at for at, name in enumerate(_HEADING) if has_names or name != "register"]
    widths, to_right = [0] * len(kept), [_TO_RIGHT[at] for at in kept]
    for start in range(0, len(registers), _PAGE):
        rows = survey.table.take(to_arrow(registers[start : start + _PAGE])).to_pylist()
        cells = [[each[at] for at in kept] for each in (_HEADING, *map(_cells, rows))]
        heading, *lines = aligned(cells, to_right, widths)
        yield from [] if start else [f"  {heading}"]
        for row, line in zip(rows, lines, strict=True):
            yield f"  {line}"
            yield from (" " * (widths[0] + 4) + text for text in role_lines(row))


def _telling(survey: Survey, own: Numbers) -> Numbers:
    """One register of each table and of each member of an array; those with roles first, then the busiest."""
    is_copy = survey.having("table")
    is_copy[survey.table_starts] = False
    for array in survey.arrays:
        is_copy[[copy for member in array.members for copy in member[1:]]] = True
    rank = 2 * survey.having("pointer", "pointer_high", "doorbell", "index", "data") + survey.having("table", *HINTS)
    own = own[~is_copy[own]]
    order = np.lexsort((-(survey.tallies.reads + survey.tallies.writes)[own], -rank[own]))
    return np.sort(own[order[:_REGISTERS_SHOWN]])


def _device_lines(survey: Survey, facts: dict[str, Any], device: str, chosen: Mask | None) -> Iterator[str]:
    own = np.flatnonzero(survey.trace.device == survey.trace.device_names.index(device))
    shown = _telling(survey, own) if chosen is None else own[chosen[own]]
    yield from ("", printable(device))
    arrays = [array for array in facts["arrays"] if array["device"] == device]
    for array in arrays[: _ARRAYS_SHOWN if chosen is None else None]:
        size = f"{array['count']} elements of {array['stride']:#x} bytes"
        yield f"  array at {array['offset']:#x}: {size}, {array['registers']} registers in each"
    has_names = survey.table["register"].take(to_arrow(shown)).null_count < len(shown)
    yield from _register_lines(survey, shown, has_names)
    if chosen is None and len(shown) < len(own):
        yield f"  and {count_of(len(own) - len(shown), 'more register')}: repeats and the least used; --all has them"


def survey_lines(survey: Survey, chosen: Mask | None = None) -> Iterator[str]:
    """The report. It has the `chosen` registers, or else the most telling ones of the main devices."""
    facts, trace = survey_facts(survey), survey.trace
    in_bars = {bar["device"] for function in facts["pci"] for bar in function["bars"]}
    devices = sorted(facts["devices"], key=lambda device: device["device"] not in in_bars)
    yield f"RAM: {ram_text(survey)}"
    if facts["pci"]:
        yield from ("", "PCI functions", *(f"  {printable(line)}" for line in pci_lines(facts["pci"])))
    if maps := [f"{each['addr']:#x}+{each['size']:#x}" for each in facts["untouched_maps"]]:
        more = f" and {len(maps) - 3:,} more" if len(maps) > 3 else ""
        yield from ("", f"Mapped and never touched: {', '.join(maps[:3])}{more}")
    yield from ("", "Devices")
    listed = devices[: _DEVICES_LISTED if chosen is None else None]
    rows = [
        [printable(d["device"]), count_of(d["accesses"], "access"), count_of(d["registers"], "register")]
        for d in listed
    ]
    yield from (f"  {line}" for line in aligned(rows, [False, True, True]))
    if len(listed) < len(devices):
        yield f"  and {len(devices) - len(listed):,} more"
    if chosen is None:
        # A device that has a queue or a doorbell is the likelier subject of the trace.
        active = {trace.device_names[number] for number in trace.device[survey.having("doorbell", "index")].tolist()}
        names = sorted(
            (device["device"] for device in devices), key=lambda name: (name not in in_bars, name not in active)
        )
        opened = [name for name in names if name in in_bars] or names[:_DEVICES_OPENED]
    else:
        wanted = {trace.device_names[number] for number in np.unique(trace.device[chosen]).tolist()}
        opened = [device["device"] for device in devices if device["device"] in wanted]
    for name in opened:
        yield from _device_lines(survey, facts, name, chosen)
    if facts["queues"]:
        yield from ("", "Queues", *(f"  {printable(queue['command'])}" for queue in facts["queues"]))
    yield ""
    if not opened:
        yield "No register matches the filter."
    elif chosen is None and len(opened) < len(devices):
        yield "For another device's registers: --where 'device == \"NAME\"'"
    yield "Roles are guesses, and those with ? are weak ones. To keep one: --promote OFFSET=block.name"
