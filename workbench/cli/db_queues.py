"""Commands that declare queues and the layouts of their messages."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from register_db.errors import DatabaseError
from workbench.cli.db_edit import Cited, Why, cited_evidence
from workbench.cli.db_options import edit_command

if TYPE_CHECKING:
    from register_db import Edit, Editor

__all__ = ["app"]

app = typer.Typer()

_WINDOW, _PAIR, _INDEX, _RING = "A window", "A pair of words", "An index and a data register", "A ring"

Name = Annotated[str, typer.Argument(metavar="NAME", help="In lower snake case. It becomes a space and a block.")]
Description = Annotated[str | None, typer.Option(metavar="TEXT", help="What it is.")]
Selector = Annotated[
    str | None, typer.Option(metavar="FIELD", help="The field that tells messages apart; by default NAME.opcode.")
]
Length = Annotated[
    str | None, typer.Option(metavar="FIELD[*UNIT][+START]", help="A field that counts the bytes from START on.")
]
Direction = Annotated[Literal["to_device", "from_device"] | None, typer.Option(help="Which way the messages go.")]


def _option(metavar: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=panel)


def _parts(option: str, text: str | None, pattern: str, example: str) -> dict[str, int | str] | None:
    """The groups of a pattern in which `N` is a number and `A` is a number or a name."""
    if text is None:
        return None
    spelt = pattern.replace(">A)", r">N|[a-z][\w.\[\]]*)").replace(">N", r">0[xX][0-9a-fA-F_]*[0-9a-fA-F]|\d{1,20}")
    if not (match := re.fullmatch(spelt, text.replace(" ", ""), re.ASCII)):
        raise DatabaseError(f"{option} takes something like {example}, not {text!r}")
    given = {key: part for key, part in match.groupdict().items() if part is not None}
    return {
        key: int(p.replace("_", ""), 16 if "x" in p.lower() else 10) if p[0].isdigit() else p
        for key, p in given.items()
    }


def _one(option: str, text: str | None) -> int | str | None:
    return None if text is None else (_parts(option, text, "(?P<it>A)", "0x40 or a register's name") or {})["it"]


def _several(option: str, text: str | None) -> list[int | str | None] | None:
    return None if text is None else [_one(option, part) for part in text.split(",")]


def _signal(option: str, text: str | None) -> dict[str, int | str] | None:
    pattern = r"(?P<addr>A)(?::(?P<bit>N)|&(?P<mask>N))?(?:=(?P<value>N))?"
    return _parts(option, text, pattern, "0x408, 0x408=1, 0x100:29 or 0x408&0xff=1")


def _window(option: str, text: str | None) -> dict[str, int | str] | None:
    return _parts(option, text, r"(?P<addr>A)\+(?P<size>N)", "0x8020+0x410")


def _payload(text: str | None) -> dict[str, int | str] | None:
    return _parts("--length", text, r"(?P<length>A)(?:\*(?P<unit>N))?(?:\+(?P<addr>N))?", "mailbox.length+0x10")


@edit_command(app, "queue")
def queue(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    why: Why,
    space: Annotated[str | None, _option("DEVICE", "Its device, or a region as `mmio unknowns` shows it.")] = None,
    description: Description = None,
    header: Annotated[str | None, _option("STRUCTURE", "A header that other queues share, such as rtkit.")] = None,
    selector: Selector = None,
    length: Length = None,
    size: Annotated[str | None, _option("BYTES", "The size of every message.")] = None,
    answers: Annotated[str | None, _option("QUEUE", "The queue whose messages these reply to.")] = None,
    match: Annotated[
        list[str] | None, _option("FIELD=FIELD", "A reply's field, and the request's. Repeatable.")
    ] = None,
    failed: Annotated[str | None, _option("FIELD,...", "Fields of a reply that are 0 unless it failed.")] = None,
    status: Annotated[str | None, _option("S", "hypothesis (the default), reported, confirmed or rejected.")] = None,
    evidence: Cited = None,
    window: Annotated[str | None, _option("ADDR+SIZE", "The registers that hold a message.", _WINDOW)] = None,
    doorbell: Annotated[str | None, _option("ADDR[=VALUE]", "The write that sends it.", _WINDOW)] = None,
    reply: Annotated[str | None, _option("ADDR+SIZE", "The registers that hold the reply.", _WINDOW)] = None,
    done: Annotated[str | None, _option("ADDR:BIT[=0]", "The bit that says that it is done.", _WINDOW)] = None,
    send: Annotated[str | None, _option("ADDR,ADDR", "The words that are written, in order.", _PAIR)] = None,
    receive: Annotated[str | None, _option("ADDR,ADDR", "The words that are read, in order.", _PAIR)] = None,
    width: Annotated[int | None, _option("BYTES", "Each word's size, if not 8.", _PAIR)] = None,
    index: Annotated[str | None, _option("ADDR", "The register that chooses.", _INDEX)] = None,
    data: Annotated[str | None, _option("ADDR", "The register that reaches what is chosen.", _INDEX)] = None,
    index_mask: Annotated[str | None, _option("MASK", "The bits of the index, if not all.", _INDEX)] = None,
    scale: Annotated[int | None, _option("BYTES", "4 if the index counts 32-bit registers.", _INDEX)] = None,
    increment: Annotated[int | None, _option("N", "What each access adds to the index.", _INDEX)] = None,
    base: Annotated[str | None, _option("NAME[,NAME]", "Its address, or the low and high halves.", _RING)] = None,
    entries: Annotated[str | None, _option("NAME|N", "How many entries it has.", _RING)] = None,
    ring_bytes: Annotated[
        str | None, typer.Option("--bytes", metavar="NAME|N", help="Or its size in bytes.", rich_help_panel=_RING)
    ] = None,
    entry_size: Annotated[str | None, _option("BYTES", "The size of an entry.", _RING)] = None,
    tail: Annotated[str | None, _option("ADDR", "Its doorbell, which takes the next index.", _RING)] = None,
    head: Annotated[str | None, _option("ADDR", "The register that says where it starts.", _RING)] = None,
    direction: Direction = None,
) -> "Edit":
    """Declare a queue, or change one. An ADDR is an offset in the device, or a register's name."""
    return editor.queue(
        name,
        why=why,
        evidence=cited_evidence(evidence),
        dry_run=dry_run,
        space=space,
        description=description,
        window=_window("--window", window),
        doorbell=_signal("--doorbell", doorbell),
        reply=_window("--reply", reply),
        done=_signal("--done", done),
        send=_several("--send", send),
        receive=_several("--receive", receive),
        width=width,
        index=_one("--index", index),
        data=_one("--data", data),
        index_mask=_one("--index-mask", index_mask),
        scale=scale,
        increment=increment,
        base=_several("--base", base),
        entries=_one("--entries", entries),
        bytes=_one("--bytes", ring_bytes),
        entry_size=_one("--entry-size", entry_size),
        tail=_one("--tail", tail),
        head=_one("--head", head),
        direction=direction,
        header=header,
        selector=selector,
        payload=_payload(length),
        size=_one("--size", size),
        answers=answers,
        match={pair.partition("=")[0]: pair.partition("=")[2] for pair in match} if match else None,
        failed=_several("--failed", failed),
        status=status,
    )


@edit_command(app, "structure")
def structure(
    editor: "Editor",
    dry_run: bool,
    name: Name,
    why: Why,
    extends: Annotated[str | None, _option("SPACE", "The queue or structure that it continues.")] = None,
    ids: Annotated[str | None, typer.Option("--id", metavar="N,...", help="For which values of its selector.")] = None,
    direction: Direction = None,
    description: Description = None,
    selector: Selector = None,
    length: Length = None,
    size: Annotated[str | None, _option("BYTES", "Its size.")] = None,
    evidence: Cited = None,
) -> "Edit":
    """Declare the layout of one kind of message or snapshot, or change one. `db promote` gives it fields."""
    return editor.structure(
        name,
        why=why,
        evidence=cited_evidence(evidence),
        dry_run=dry_run,
        description=description,
        extends=extends,
        id=_several("--id", ids),
        direction=direction,
        selector=selector,
        payload=_payload(length),
        size=_one("--size", size),
    )
