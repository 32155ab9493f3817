"""A survey in words: the devices, then each one's registers, then the queues."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from captures.arrays import Mask, Numbers, to_arrow, to_numpy
from workbench.analysis.survey.claims import HINTS
from workbench.analysis.survey.devices import function_facts, untouched_maps
from workbench.analysis.survey.suggestions import suggested_queues
from workbench.analysis.survey.survey import Survey
from workbench.core.text import count_of, printable
from workbench.render.columns import aligned
from workbench.render.overview import pci_lines

__all__ = ["device_ranks", "role_lines", "summary_lines", "survey_facts", "survey_lines"]

_DEVICES_LISTED, _DEVICES_OPENED, _REGISTERS_SHOWN, _ARRAYS_SHOWN, _PAGE = 12, 3, 30, 4, 2_000
_HEADING = ("offset", "register", "reads", "writes", "bytes", "varying", "back", "commonest")
_TO_RIGHT = [True, False, True, True, True, True, False, False]


def _ram_text(survey: Survey) -> str:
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
    devices = [(trace.device_names[n], accesses[n], registers[n]) for n in np.argsort(device_ranks(survey)).tolist()]
    maps = {span for run in survey.runs for span in untouched_maps(run.info.details, trace.regions)}
    return {
        "ram": list(map(str, survey.ram)),
        "ram_inferred": survey.is_ram_inferred,
        "pci": function_facts(trace.functions, trace.regions, [run.info.details for run in survey.runs]),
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


def _device_lines(survey: Survey, facts: dict[str, Any], number: int, chosen: Mask | None) -> Iterator[str]:
    device, own = (
        survey.trace.device_names[number],
        np.arange(*np.searchsorted(survey.trace.device, [number, number + 1])),
    )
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


def _in_bars(survey: Survey) -> Mask:
    names = {bar.device for function in survey.trace.functions for bar in function.bars}
    found = np.array([name in names for name in survey.trace.device_names], np.bool_)
    found[survey.trace.device[to_numpy(survey.trace.places["in_bar"].combine_chunks())[0]]] = True
    return found


def device_ranks(survey: Survey) -> Numbers:
    """Each device's place in a report: BARs first, then those with a doorbell or an index, then the busiest."""
    trace, tallies = survey.trace, survey.tallies
    is_active = np.bincount(trace.device, survey.having("doorbell", "index")) > 0
    order = np.lexsort((-np.bincount(trace.device, tallies.reads + tallies.writes), ~is_active, ~_in_bars(survey)))
    return np.argsort(order)


def _queue_lines(facts: dict[str, Any]) -> Iterator[str]:
    if facts["queues"]:
        yield from ("", "Queues", *(f"  {printable(queue['command'])}" for queue in facts["queues"]))


def _head_lines(survey: Survey, facts: dict[str, Any], most: int | None) -> Iterator[str]:
    yield f"RAM: {_ram_text(survey)}"
    if facts["pci"]:
        yield from ("", "PCI functions", *(f"  {printable(line)}" for line in pci_lines(facts["pci"])))
    if maps := [f"{each['addr']:#x}+{each['size']:#x}" for each in facts["untouched_maps"]]:
        more = f" and {len(maps) - 3:,} more" if len(maps) > 3 else ""
        yield from ("", f"Mapped and never touched: {', '.join(maps[:3])}{more}")
    yield from ("", "Devices")
    # A board may have dozens of empty slots of one kind, which differ only in their address.
    alike: dict[tuple[str, int, int], list[str]] = {}
    for each in facts["devices"]:
        kind = each["device"] if most is None else each["device"].partition("@")[0]
        alike.setdefault((kind, each["accesses"], each["registers"]), []).append(each["device"])
    rows = [
        [printable(first), count_of(accesses, "access"), count_of(registers, "register"), _others_alike(len(rest))]
        for (_, accesses, registers), (first, *rest) in list(alike.items())[:most]
    ]
    yield from (f"  {line}" for line in aligned(rows, [False, True, True, False]))
    if left := sum(map(len, list(alike.values())[len(rows) :])):
        yield f"  and {left:,} more"


def _others_alike(count: int) -> str:
    return f"and {count:,} more like it" if count else ""


def summary_lines(survey: Survey) -> Iterator[str]:
    """The report without its registers."""
    facts = survey_facts(survey)
    yield from _head_lines(survey, facts, _DEVICES_LISTED)
    yield from _queue_lines(facts)


def survey_lines(survey: Survey, chosen: Mask | None = None) -> Iterator[str]:
    """The report. It has the `chosen` registers, or else the most telling ones of the main devices."""
    facts, devices = survey_facts(survey), np.argsort(device_ranks(survey))
    yield from _head_lines(survey, facts, _DEVICES_LISTED if chosen is None else None)
    if chosen is None:
        opened = devices[: min(_DEVICES_LISTED, int(_in_bars(survey).sum())) or _DEVICES_OPENED]
    else:
        opened = devices[np.isin(devices, survey.trace.device[chosen])]
    for device in opened.tolist():
        yield from _device_lines(survey, facts, device, chosen)
    yield from _queue_lines(facts)
    yield ""
    if not len(opened):
        yield "No register matches the filter."
    elif chosen is None and len(opened) < len(devices):
        yield "For another device's registers: --where 'device == \"NAME\"'"
    yield "Roles are guesses, weak ones if marked ?. To keep one: --promote OFFSET=block.name"
