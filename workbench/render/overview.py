"""What a run is, in brief."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from captures.arrays import text_codes
from captures.errors import InputError
from captures.events import KINDS
from captures.progress import Progress
from workbench.core.run import RunData
from workbench.core.text import count_of

__all__ = ["chip_text", "headline", "overview", "overview_rows", "pci_lines"]

_DEVICES_SHOWN = 12


def chip_text(run: RunData) -> str:
    """Such as `t8103 (M1, h13)`."""
    chip, socs = run.chip, run.db.chips.socs
    names = [name for key in sorted(chip.keys) if key in socs for name in socs[key].names[:1]]
    also = [" or ".join(names)] if names else []
    if chip.generation and chip.generation.name != chip.name:
        also.append(chip.generation.name)
    return chip.name.replace("|", " or ") + (f" ({', '.join(also)})" if also else "")


def headline(run: RunData) -> str:
    """A run's source and chip, and whether it is simulated or recovered."""
    marks = [
        word for word, applies in (("SIMULATED", run.info.simulated), ("RECOVERED", run.info.recovered)) if applies
    ]
    return ", ".join([run.info.source, f"chip {chip_text(run)}", *marks])


def overview(run: RunData, progress: Progress | None = None) -> dict[str, Any]:
    """A run's metadata and counts, as JSON holds them."""
    kinds = np.zeros(len(KINDS) + 1, np.int64)
    devices: Counter[str] = Counter()
    named, pci = 0, []
    if not run.is_program:
        from decoders.mmio.accesses import NAMING_COLUMNS, kind_codes
        from workbench.analysis.survey.devices import function_facts

        regions: set[str] = set()
        for batch in run.capture.batches(NAMING_COLUMNS):
            if progress:
                progress(int(kinds.sum()), len(run.capture))
            kinds += np.bincount(kind_codes(batch), minlength=len(kinds))
            codes, targets = run.locate(batch)
            region, names = text_codes(batch["device"])
            regions.update(names[code] for code in np.flatnonzero(np.bincount(region[codes >= 0])).tolist())
            for target, count in zip(targets, np.bincount(codes + 1, minlength=1)[1:].tolist(), strict=True):
                devices[target.device] += count
                named += count if target.register else 0
        pci = function_facts(run.pci_functions, regions, [run.info.details])
    try:
        tasks = len(run.task_set)
    except InputError:
        tasks = None  # the notices say why
    info = run.info
    return {
        "file": run.name,
        "source": info.source,
        "chip": run.chip.name if run.chip else None,
        "generation": run.chip.generation.name if run.chip.generation else None,
        "chip_basis": run.chip_basis,
        "simulated": info.simulated,
        "recovered": info.recovered,
        "clock": info.clock,
        "labels": info.labels,
        "tasks": tasks,
        "events": int(kinds.sum()),
        "kinds": {kind: count for kind, count in zip(KINDS, kinds.tolist(), strict=False) if count},
        "devices": dict(devices.most_common()),
        "pci": pci,
        "named_accesses": named,
        "database_revision": run.db.revision,
        "notices": run.notices,
        "details": info.details,
    }


def overview_rows(facts: dict[str, Any], chip: str) -> Iterator[tuple[str, str]]:
    """An overview as headings and texts, which are not yet safe to print."""
    yield "file", facts["file"]
    yield "source", facts["source"] + ", SIMULATED: no hardware was involved" * facts["simulated"]
    yield "chip", f"{chip}; {facts['chip_basis']}"
    if facts["recovered"]:
        yield "recovered", "from a journal that ended abruptly"
    if facts["clock"]:
        yield "clock", facts["clock"]
    yield from (("label", f"{key}={value}") for key, value in facts["labels"].items())
    if "program" not in facts["details"]:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in facts["kinds"].items())
        yield "events", f"{facts['events']:,}" + (f": {kinds}" if kinds else "")
    if devices := facts["devices"]:
        yield "named", f"{facts['named_accesses']:,} of {count_of(sum(devices.values()), 'access')}"
        yield from (
            ("device", f"{name}: {count_of(count, 'access')}") for name, count in list(devices.items())[:_DEVICES_SHOWN]
        )
        if len(devices) > _DEVICES_SHOWN:
            yield "device", f"and {len(devices) - _DEVICES_SHOWN:,} more; --format json has all"
    yield from (("" if line[0] == " " else "pci", line) for line in pci_lines(facts["pci"]))
    if facts["tasks"]:
        yield "tasks", f"{facts['tasks']:,}"
    yield from _program_rows(facts["details"].get("program", {}))


def pci_lines(functions: list[dict[str, Any]]) -> Iterator[str]:
    """Each PCI function, with its BARs indented below it. The texts are not yet safe to print."""
    for function in functions:
        told = [f"{key} {function[key]}" for key in ("class", "driver") if function[key]]
        yield "  ".join([function["slot"], function["id"] or "ids not seen", *told])
        for bar in function["bars"]:
            size = f"{bar['size']:#x} bytes" if bar["size"] else "size not seen"
            at = " and then ".join(f"{base:#x}" for base in bar["bases"])
            place = f"{size} at {'port ' * (bar['space'] == 'io')}{at}" if at else f"{size}, never mapped"
            regions = f", {len(bar['regions'])} regions" * (len(bar["regions"]) > 1)
            times = {1: "", 2: " twice"}.get(bar["maps"], f" {bar['maps']:,} times")
            unused = f", mapped{times} and never touched" if bar["maps"] else ", never touched" * bool(at)
            use = f": {bar['device']}{regions}" if bar["touched"] else unused
            yield f"  {bar['name']}  {place}{use}"


def _program_rows(program: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if program.get("compiler"):
        yield "compiler", program["compiler"]
    if program.get("weight_bytes"):
        yield "constants", count_of(program["weight_bytes"], "byte")
    for number, stream in enumerate(program.get("streams", ())):
        shown = " (this one)" * (number == program["stream"])
        yield "stream", f"#{number} {stream['name']}  {count_of(stream['size'], 'byte')}{shown}"
    for tensor in program.get("tensors", ()):
        shape, strides = "x".join(map(str, tensor["shape"])), ",".join(map(str, tensor["strides"]))
        yield "tensor", f"{tensor['name']}  {shape} ({tensor['axes']})  {tensor['type'] or '?'}  strides {strides}"
    for section in program.get("sections", ()):
        stored = f", file offset {section['offset']:#x}" if section["offset"] else ""
        yield (
            "section",
            f"{section['segment']},{section['name']}  {section['size']:,} bytes at {section['addr']:#x}{stored}",
        )
