"""The rules that suggest what a register is for, from its tallies."""

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.survey.claims import Claim, claim
from workbench.analysis.survey.tallies import Tallies
from workbench.analysis.survey.trace import Trace

__all__ = ["busiest", "doorbells", "hints", "tables"]

_TABLE_WRITTEN, _TABLE_READ = 16, 64  # registers
_REGISTERS_STUDIED = 512
_LARGEST_QUEUE_NUMBER = 32
_FIRST_ACCESSES = 8


def busiest(chosen: Mask, counts: Numbers) -> list[int]:
    """The chosen registers, or the busiest few hundred of them, for the rules that look at one at a time."""
    registers = np.flatnonzero(chosen)
    return sorted(registers[np.argsort(-counts[registers], kind="stable")[:_REGISTERS_STUDIED]].tolist())


def tables(trace: Trace, tallies: Tallies) -> tuple[Claim, Numbers]:
    """Long stretches of neighbouring registers that are used alike, and the first register of each."""
    is_written = tallies.writes > 0
    uses = np.where(is_written, tallies.writes, tallies.reads)
    joins = (np.diff(trace.device) == 0) & (np.diff(trace.offset) == tallies.widths[:-1])
    joins &= (is_written[1:] == is_written[:-1]) & (uses[1:] <= 4 * uses[:-1] + 8) & (uses[:-1] <= 4 * uses[1:] + 8)
    starts = np.flatnonzero(np.concatenate([[True], ~joins])[: len(uses)])
    lengths = np.diff(starts, append=len(uses))
    length, start = np.repeat(lengths, lengths), np.repeat(trace.offset[starts], lengths)
    chosen = length >= np.where(is_written, _TABLE_WRITTEN, _TABLE_READ)
    return claim("table", chosen, "one of {} in a row from {x}, used alike", length, start), starts[chosen[starts]]


def _echoes(trace: Trace, register: int) -> bool:
    """Whether it is mostly given what was just read, as an acknowledgement is."""
    rows = trace.writes(register)
    before, exists = trace.beside(rows, -1)
    same = exists & ~trace.is_write[before] & (trace.value[before] == trace.value[rows]) & (trace.value[rows] != 0)
    return bool(2 * same.sum() >= len(rows))


def _sets_up(trace: Trace, register: int, is_pointer: Mask) -> bool:
    """Whether it is mostly followed by a write to a register close by, as a setting or a selector is."""
    after, exists = trace.beside(trace.writes(register), 1)
    other = trace.register[after]
    is_close = (other != register) & (abs(trace.offset[other] - trace.offset[register]) <= 0x40) & ~is_pointer[other]
    return bool(2 * (exists & is_close & trace.is_write[after]).sum() > len(after))


def doorbells(trace: Trace, tallies: Tallies, eligible: Mask, is_pointer: Mask) -> list[Claim]:
    """Registers that take a ring's next index, or whose writes set the device to work."""
    writes, steps = tallies.writes, tallies.steps
    eligible = eligible & ~is_pointer & (writes >= 4) & (tallies.acknowledgements * 2 < writes)
    advances = eligible & (tallies.highest_written < 1 << 16) & (steps >= 3) & (steps >= tallies.wraps)
    advances &= (10 * (steps + tallies.wraps) >= 7 * (writes - 1)) & (tallies.modifications * 10 < 9 * writes)
    # 0, 1, 0, 1 is a ring of two entries, but also a bit that is switched on and off.
    advances &= (steps > 2 * tallies.wraps) | ((tallies.reads == 0) & (writes >= 8))
    eligible &= ~advances & (tallies.modifications * 2 < writes)
    interrupts = eligible & (tallies.interrupts >= 5) & (10 * tallies.interrupts >= 6 * writes)
    clears = eligible & ~interrupts & (tallies.self_cleared >= 5) & (10 * tallies.self_cleared >= 7 * writes)
    kicks = eligible & ~interrupts & (tallies.reads == 0) & (writes >= 6) & (2 * tallies.repeats >= writes)
    kicks &= (tallies.common_values[:, 0] | tallies.varying) < _LARGEST_QUEUE_NUMBER
    is_last = np.zeros(len(writes), np.bool_)
    for register in busiest(kicks | clears, writes):
        is_last[register] = not _echoes(trace, register) and not _sets_up(trace, register, is_pointer)
    return [
        claim("doorbell", advances, "{} of {} writes step on like a ring's index", steps + tallies.wraps, writes),
        claim("doorbell", interrupts, "an interrupt follows {} of {} writes", tallies.interrupts, writes),
        claim("doorbell", clears & is_last, "the device clears {} of {} writes", tallies.self_cleared, writes),
        claim("doorbell", kicks & is_last, "given a small number {} times, and never read", writes),
    ]


def hints(trace: Trace, tallies: Tallies, eligible: Mask) -> list[Claim]:
    """The roles that a trace can only hint at."""
    reads, writes, acknowledged = tallies.reads, tallies.writes, tallies.acknowledgements
    is_cleared = (
        (tallies.cleared > tallies.kept) & (4 * acknowledged >= writes) & (tallies.modifications <= tallies.kept)
    )
    is_answered = (acknowledged >= 4) & (2 * acknowledged >= writes)
    is_answered &= (4 * tallies.modifications < writes) | (10 * tallies.repeats >= 9 * writes)
    is_w1c = eligible & (acknowledged > 0) & (is_cleared | is_answered)
    is_read_clear = eligible & (writes == 0) & (tallies.cleared_rereads > 0)
    is_read_clear &= 3 * tallies.cleared_rereads > tallies.set_rereads
    changes = eligible & (tallies.changed_rereads > 0) & (8 * tallies.changed_rereads >= writes)
    changes &= ~is_read_clear | (tallies.cleared_rereads > 1)
    is_polled = eligible & ~changes & (writes == 0) & (reads >= 16)
    is_id = np.zeros(len(reads), np.bool_)
    constant = eligible & (writes == 0) & (tallies.varying == 0) & (tallies.common_values[:, 0] != 0) & (reads < 16)
    early = np.flatnonzero(constant)
    is_id[early] = ~trace.beside(tallies.first[early], -_FIRST_ACCESSES)[1]
    return [
        claim("id", is_id, "read at the start, and always {x}", tallies.common_values[:, 0]),
        claim("status", changes, "changes by itself in {} of {} reads", tallies.changed_rereads, reads),
        claim("status", is_polled, "read {} times, and never written", reads),
        claim("w1c", is_w1c, "{} of {} writes give back bits just read", acknowledged, writes),
        claim(
            "read_clear", is_read_clear, "0 after {} of {} other values", tallies.cleared_rereads, tallies.set_rereads
        ),
    ]
