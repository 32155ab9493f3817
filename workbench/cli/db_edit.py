"""Commands that change the register database."""

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from captures.errors import InputError
from register_db.errors import DatabaseError
from workbench.cli.db_options import ChipsOption, edit_command

if TYPE_CHECKING:
    from register_db import Edit, Editor, Evidence
    from workbench.core.run import RunData

__all__ = ["Cited", "Why", "app", "cited_evidence"]

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="block.name, in lower snake case.")]
Why = Annotated[str, typer.Option("--why", metavar="TEXT", help="The reason, kept with the revision.")]
Space = Annotated[
    str | None,
    typer.Option(metavar="S", help="task, header, a device, or a region as `mmio unknowns` shows it."),
]
Bits = Annotated[str | None, typer.Option(metavar="HIGH:LOW", help="Such as 7:6 or 7; none for a whole register.")]
Basis = Annotated[
    str | None, typer.Option(metavar="B", help="observation (the default), disassembly, documentation or unstated.")
]
Sources = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A [source] to credit. Repeatable.")]
LabelledBy = Annotated[str | None, typer.Option(metavar="WHO", help="`model`, if a model named it.")]
Cited = Annotated[
    list[str] | None,
    typer.Option("--evidence", metavar="FILE[:task=N|:event=N]", help="A capture that shows it. Repeatable."),
]


def _number(option: str, text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise DatabaseError(f"{option} takes a number such as 64 or 0x1f800, not {text!r}") from None


def _optional(option: str, text: str | None) -> int | None:
    return None if text is None else _number(option, text)


def _numbers(option: str, text: str | None) -> int | list[int] | None:
    return [_number(option, part) for part in text.split(",")] if text and "," in text else _optional(option, text)


def _values(lists: list[str] | None) -> dict[str, int]:
    values: dict[str, int] = {}
    for pair in (pair for text in lists or () for pair in text.split(",")):
        name, equals, number = (part.strip() for part in pair.partition("="))
        if re.fullmatch(r"\d+|0x[0-9a-f]+", name):
            name, number = number, name
        if not equals or name in values:
            raise DatabaseError(f"--values takes NAME=NUMBER pairs, each name once, such as none=0,relu=1: {pair!r}")
        values[name] = _number("--values", number)
    return values


def cited_evidence(files: list[str] | None) -> "list[Evidence]":
    """What `--evidence` names."""
    from register_db import Evidence

    return [Evidence.of(file, **position) for file, position in map(_file_and_position, files or ())]


def _file_and_position(cited: str) -> tuple[str, dict[str, int]]:
    match = None if os.path.exists(cited) else re.fullmatch(r"(.+):(event|task)=([0-9]{1,18})", cited)
    return (match[1], {match[2]: int(match[3])}) if match else (cited, {})


def _evidence_runs(files: list[str] | None, editor: "Editor", chip: str | None) -> "list[RunData]":
    """Those of the cited files that are captures, logs or programs. Evidence may as well be a photograph."""
    if not files:
        return []
    from workbench.core.loading import open_run

    runs = []
    for file, _ in map(_file_and_position, files):
        # The finding's chip is a guess at the file's, for a file that doesn't say.
        for guess in (None, chip) if chip else (None,):
            with suppress(InputError, DatabaseError):
                run = open_run(file, guess, editor.load())
                if run.chip or guess or not chip or not run.db.chips.find_or_unknown(chip):
                    runs.append(run)
                    break
    return runs


def _warn_if_unused(edit: "Edit", runs: "list[RunData]") -> None:
    from workbench.analysis.unknowns.evidence import why_unused

    field = edit.db.find(edit.revision.names[0])
    for run in runs if field else ():
        with suppress(InputError):  # its tasks can't be read, so nothing is known
            if field and (cause := why_unused(run.with_db(edit.db), field)):
                edit.warnings.append(f"{field.name} names nothing in {run.name}: {cause}")


@edit_command(app, "promote")
def promote(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    addr: Annotated[str, typer.Option(metavar="ADDRESS", help="The word's address in its space, such as 0x1f800.")],
    why: Why,
    chip: ChipsOption = None,
    space: Space = None,
    bits: Bits = None,
    kind: Annotated[
        str | None,
        typer.Option("--type", metavar="T", help="unsigned, signed, flag, enum, fp16, fp32, address, scaled."),
    ] = None,
    values: Annotated[
        list[str] | None, typer.Option("--values", "--value", metavar="NAME=N,...", help="Names for its values.")
    ] = None,
    scale: Annotated[float | None, typer.Option(metavar="X", help="Its value is (bits + bias) * scale.")] = None,
    bias: Annotated[int | None, typer.Option(metavar="N", help="1 for a count that is stored less one.")] = None,
    unit: Annotated[str | None, typer.Option(metavar="TEXT", help="What it counts, such as bytes.")] = None,
    description: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is.")] = None,
    volatile: Annotated[bool, typer.Option("--volatile", help="A counter or time, which diffs set aside.")] = False,
    status: Annotated[
        str | None, typer.Option(metavar="S", help="hypothesis (the default), reported, confirmed.")
    ] = None,
    basis: Basis = None,
    source: Sources = None,
    labelled_by: LabelledBy = None,
    evidence: Cited = None,
    count: Annotated[str | None, typer.Option(metavar="N", help="For an array: how many elements.")] = None,
    stride: Annotated[str | None, typer.Option(metavar="BYTES", help="For an array: the step between them.")] = None,
    width: Annotated[int | None, typer.Option(metavar="BYTES", help="A whole register's size, if not 4.")] = None,
    base: Annotated[str | None, typer.Option(metavar="ADDRESS", help="For a new device: its base address.")] = None,
    size: Annotated[str | None, typer.Option(metavar="BYTES", help="For a new device: its size.")] = None,
    access: Annotated[
        Literal["read", "write"] | None, typer.Option(help="Name only the reads, or only the writes, at the address.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Move the field if it is elsewhere on the chip.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Promote it though it was rejected.")] = False,
) -> "Edit":
    """Give some bits a name. A new block or device is started if need be."""
    cited, start, extent = cited_evidence(evidence), _optional("--base", base), _optional("--size", size)
    runs, regions = _evidence_runs(evidence, editor, chip), list[str]()
    if runs and start is not None and 0 <= start < 1 << 64 and 0 <= (extent or 0) < 1 << 64:
        from register_db.editing.word_address import PAGE, device_called
        from workbench.analysis.unknowns.evidence import regions_at

        regions, bar_size = regions_at(runs, start, extent or PAGE)
        is_new = device_called(runs[0].db, space or name.partition(".")[0]) is None
        extent = bar_size if extent is None and is_new else extent
    edit = editor.promote(
        name,
        addr=_number("--addr", addr),
        why=why,
        bits=bits,
        chip=chip,
        space=space,
        type=kind,
        values=_values(values),
        scale=scale,
        bias=bias,
        unit=unit,
        description=description,
        volatile=volatile or None,
        status=status,
        basis=basis,
        sources=source or (),
        labelled_by=labelled_by,
        evidence=cited,
        count=_numbers("--count", count),
        stride=_numbers("--stride", stride),
        width=width,
        base=start,
        size=extent,
        regions=regions,
        access=access,
        replace=replace,
        force=force,
        dry_run=dry_run,
    )
    if runs:
        _warn_if_unused(edit, runs)
    return edit


@edit_command(app, "value")
def value(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    values: Annotated[list[str], typer.Argument(metavar="NAME=N...", help="Such as relu=1.")],
    why: Why,
    chip: ChipsOption = None,
    evidence: Cited = None,
) -> "Edit":
    """Name more of a field's values, and keep the names that it has."""
    return editor.add_values(
        name, _values(values), why=why, chip=chip, evidence=cited_evidence(evidence), dry_run=dry_run
    )


@edit_command(app, "device")
def device(
    editor: "Editor",
    dry_run: bool,
    name: Annotated[str, typer.Argument(metavar="DEVICE", help="A device that the database has.")],
    region: Annotated[list[str], typer.Option(metavar="NAME", help="What a log calls it. Repeatable.")],
    why: Why = "The same device under another name.",
    evidence: Cited = None,
) -> "Edit":
    """Give a device the name of another log's region, so that its findings hold there too."""
    return editor.device(name, regions=region, why=why, evidence=cited_evidence(evidence), dry_run=dry_run)


@edit_command(app, "confirm")
def confirm(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    why: Why,
    chip: ChipsOption = None,
    basis: Annotated[str | None, typer.Option(metavar="B", help="A basis to add to those that it has.")] = None,
    evidence: Cited = None,
) -> "Edit":
    """Mark a field as confirmed, on one chip or on all where it has a place."""
    return editor.confirm(name, why=why, chip=chip, basis=basis, evidence=cited_evidence(evidence), dry_run=dry_run)


@edit_command(app, "reject")
def reject(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    why: Why,
    chip: ChipsOption = None,
    space: Space = None,
    addr: Annotated[str | None, typer.Option(metavar="ADDRESS", help="For an idea that was never promoted.")] = None,
    bits: Bits = None,
    basis: Basis = None,
    source: Sources = None,
    labelled_by: LabelledBy = None,
    evidence: Cited = None,
) -> "Edit":
    """Reject a field or an idea. Its bits are unknown again, and the reason is kept."""
    return editor.reject(
        name,
        why=why,
        chip=chip,
        space=space,
        addr=_optional("--addr", addr),
        bits=bits,
        basis=basis,
        sources=source or (),
        labelled_by=labelled_by,
        evidence=cited_evidence(evidence),
        dry_run=dry_run,
    )


@edit_command(app, "rename")
def rename(
    editor: "Editor",
    dry_run: bool,
    old: Annotated[str, typer.Argument(help="The field, register or device.")],
    new: Annotated[str, typer.Argument(help="Its new name.")],
    why: Why = "A better name.",
) -> "Edit":
    """Rename a field, register or device. The old name keeps working."""
    return editor.rename(old, new, why=why, dry_run=dry_run)


@edit_command(app, "note")
def note(
    editor: "Editor",
    dry_run: bool,
    text: Annotated[str, typer.Argument(help="What was tried.")],
    field: Annotated[str | None, typer.Option(metavar="NAME", help="The field or idea that it is about.")] = None,
    chip: ChipsOption = None,
    conditions: Annotated[str, typer.Option(metavar="TEXT", help="The system, firmware, model and so on.")] = "",
    outcome: Annotated[str, typer.Option(metavar="TEXT", help="What happened.")] = "",
    evidence: Cited = None,
) -> "Edit":
    """Keep a note of an experiment, for `db search` to find."""
    return editor.note(
        text,
        field=field,
        chip=chip,
        conditions=conditions,
        outcome=outcome,
        evidence=cited_evidence(evidence),
        dry_run=dry_run,
    )


@edit_command(app, "undo")
def undo(
    editor: "Editor",
    dry_run: bool,
    revision: Annotated[str | None, typer.Argument(help="Its id; by default the newest that still stands.")] = None,
    why: Why = "",
) -> "Edit":
    """Take back a revision. It stays in the log."""
    return editor.undo(revision, why=why, dry_run=dry_run)
