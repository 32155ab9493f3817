"""Getting runs ready to be compared."""

from captures.errors import InputError
from workbench.core.run import RunData

__all__ = ["on_one_chip", "seq_range"]


def on_one_chip(run: RunData, other: RunData) -> RunData:
    """Give a trace the other's chip where its own is unknown or vaguer, so that one register has one name in both."""
    if run.is_program or other.is_program or not other.chip or run.chip == other.chip:
        return run
    vaguer = other.chip.keys < run.chip.keys or (other.chip.generation and other.chip.generation.name == run.chip.name)
    return run.with_chip(other.chip) if vaguer or not run.chip else run


def seq_range(run: RunData, between: tuple[str | None, str | None] | None) -> range:
    """The events after the first mark with one text, up to the next mark with the other."""
    start, stop = 0, 1 << 62
    if between is None:
        return range(start, stop)
    marks = [(event["seq"], event["name"]) for event in run.capture.rows_of_kind("mark")]

    def find(text: str, least: int) -> int:
        seq = next((seq for seq, name in marks if name == text and seq >= least), None)
        if seq is None:
            known = ", ".join(repr(name) for name in list(dict.fromkeys(name for _, name in marks))[:8]) or "none"
            raise InputError(
                f"no mark {text!r}{f' after {between[0]!r}' if least else ''}; its marks: {known}", run.name
            )
        return int(seq)

    if between[0]:
        start = find(between[0], 0) + 1
    return range(start, find(between[1], start) if between[1] else stop)
