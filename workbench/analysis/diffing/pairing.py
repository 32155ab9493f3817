"""Pairing two runs' steps, and judging each: equal, changed, or set aside by a rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from decoders.columns import field_words, natural_values
from decoders.words import WordField
from register_db import Placed
from workbench.analysis.diffing.align import mix, positions_in
from workbench.analysis.diffing.baseline import Tally, Variation, is_cut_short, varying_bits
from workbench.analysis.diffing.buffers import Uses, judge_moves
from workbench.analysis.diffing.change import ADDED, ASIDE, CHANGED, EQUAL, REMOVED
from workbench.analysis.diffing.counters import find_counter
from workbench.analysis.diffing.keys import Masks, rows_by_place
from workbench.analysis.diffing.matching import find_partners
from workbench.analysis.diffing.options import RULES, Options
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.polls import Polling
from workbench.analysis.diffing.split_waits import belong_to_waits
from workbench.analysis.diffing.tracks import Track, Verdicts

__all__ = ["Context", "Noise", "Pairing"]

_RULE = {name: number for number, name in enumerate(RULES)}
_MOST_WIDENED = 4_096
"""Places whose varying bits are looked at one by one."""


class Context(NamedTuple):
    """What all the runs of a diff share."""

    places: Places
    masks: Masks
    polling: Polling
    routine: Numbers
    """The tokens of the accesses that usually follow a message."""
    moves: dict[int, int]
    """Where the buffers of earlier parts of the runs moved to. Pairing adds to it."""
    options: Options


class Noise(NamedTuple):
    """What a baseline showed."""

    variation: Variation
    bits: Numbers
    """For each place, the bits that varied."""
    always: Mask
    """The places whose values mostly varied, so that those bits are no guide to pairing."""
    differed: Mask
    """The steps of the first run that had another value in the repeat."""
    is_cut_short: bool


def _is_lone(state: Numbers) -> Mask:
    return np.asarray((state == ADDED) | (state == REMOVED))


def _latest(chosen: Mask) -> Numbers:
    """For each step, the last chosen one up to it, or -1."""
    return np.maximum.accumulate(np.where(chosen, np.arange(len(chosen), dtype=np.int32), np.int32(-1)))


def _past_the_end(streams: Numbers, paired: Numbers) -> Mask:
    """Which steps come after the last paired step of their stream, if it has any."""
    last = np.full(int(streams.max(initial=0)) + 1, len(streams))
    last[streams[paired]] = paired
    return np.asarray(np.arange(len(streams)) > last[streams])


class Pairing:
    """The verdict on every step of two runs."""

    def __init__(self, a: Track, b: Track, context: Context, noise: Noise | None = None) -> None:
        self._a, self._b, self._context = a, b, context
        self._places, self._masks = context.places, context.masks
        self.layout_differs: Mask = self._places.having(lambda place: self._is_laid_out_anew(place))
        """Registers whose fields lie differently on the two chips."""
        self._keys = guides = [self._keys_of(track) for track in (a, b)]
        if noise and noise.always.any():
            guides = [
                keys & ~(noise.bits * noise.always)[track.place] for keys, track in zip(guides, (a, b), strict=True)
            ]
        self.partner, self.approximate = find_partners((a, b), guides, self._places, context.options)
        """For each step of `a`, its step in `b` or -1."""
        self._paired = np.flatnonzero(self.partner >= 0).astype(np.int32)
        self._paired_b = self.partner[self._paired]
        self.verdicts = [
            Verdicts(np.full(len(t.seq), lone, np.int8), np.zeros(len(t.seq), np.int8), np.zeros(len(t.seq), np.bool_))
            for t, lone in ((a, REMOVED), (b, ADDED))
        ]
        self.wrong_buffers: dict[int, list[str]] = {}
        """For steps that are messages, the fields whose address is no mere move."""
        self._judge_values()
        self._judge_lone_reads()
        self._judge_routine()
        if noise:
            self._judge_by_baseline(noise)
        if not b.is_baseline:
            self._judge_addresses()
            self._mark_clocks()

    def _is_laid_out_anew(self, place: Place) -> bool:
        both = [place.fields(track.side) for track in (self._a, self._b)]
        shapes = [[(p.field.name, p.place.mask, p.place.scale, shift) for p, shift in fields] for fields in both]
        return all(both) and shapes[0] != shapes[1]

    def _shared_fields(self, number: int) -> list[tuple[WordField, WordField]]:
        in_a, in_b = ({f.placed.field.name: f for f in self._places[number].fields(t.side)} for t in (self._a, self._b))
        return [(in_a[name], in_b[name]) for name in sorted(in_a.keys() & in_b.keys())]

    def _keys_of(self, track: Track) -> Numbers:
        address = self._masks.address[track.side]
        keys = track.key & ~address[track.place] if address.any() or self.layout_differs.any() else track.key
        for number, rows in rows_by_place(track.place, self.layout_differs):
            keys[rows] = 0
            for pair in self._shared_fields(number):
                field = pair[track is self._b]
                if not self._masks.is_volatile(field.placed) and not self._masks.is_address(field.placed):
                    natural = natural_values(field.placed, field_words(field, track.value[rows]))
                    keys[rows] = mix(keys[rows], natural.view(np.uint64) if natural.dtype.kind == "f" else natural)
        return keys

    def _set_aside(self, side: int, steps: Numbers, rule: str) -> None:
        self.verdicts[side].state[steps], self.verdicts[side].rule[steps] = ASIDE, _RULE[rule]

    def _judge_values(self) -> None:
        a, b, masks, (state, _, probable) = self._a, self._b, self._masks, self.verdicts[0]
        same = self._keys[0][self._paired] == self._keys[1][self._paired_b]
        state[self._paired] = np.where(same, np.int8(EQUAL), np.int8(CHANGED))
        self.verdicts[1].state[self._paired_b] = EQUAL
        carries = self._places.having(lambda place: place.carrier)
        steps = self._paired[same & carries[a.place[self._paired]]]
        differs = a.payloads.whole[a.value[steps]] != b.payloads.whole[b.value[self.partner[steps]]]
        self._set_aside(0, steps[differs], "volatile")
        plain = ~(carries | self.layout_differs)[a.place[self._paired]]
        differs = a.value[self._paired] != b.value[self._paired_b]
        steps = self._paired[plain & ~same & ~differs]
        recounted = a.reads[steps] != b.reads[self.partner[steps]]
        state[steps[~recounted]], probable[steps[recounted]] = EQUAL, True
        steps = self._paired[plain & same & differs]
        place, differing = a.place[steps], a.value[steps] ^ b.value[self.partner[steps]]
        counting = masks.counting | masks.beside_counter
        for name, bits in (("baseline", counting), ("volatile", masks.volatile[0]), ("addresses", masks.address[0])):
            self._set_aside(0, steps[differing & bits[place] != 0], name)

    def _judge_lone_reads(self) -> None:
        is_read = self._places.having(lambda place: place.kind == "read")
        for side, (track, paired) in enumerate(((self._a, self._paired), (self._b, self._paired_b))):
            state, _, probable = self.verdicts[side]
            lone = np.flatnonzero(_is_lone(state) & is_read[track.place])
            if len(lone):
                # After a write that the other run lacks, a read is no extra turn of a wait.
                before = _latest(~is_read[track.place])[lone]
                probable[lone] = track.spinning[lone] & ((before < 0) | ~_is_lone(state[before]))
            if len(lone) and len(paired):
                self._set_aside(
                    side, lone[belong_to_waits(track, lone, paired, is_read, self._context.polling)], "polls"
                )

    def _judge_routine(self) -> None:
        """The usual accesses after a message that only one run has go with that message's row."""
        for side, track in enumerate((self._a, self._b)) if len(self._context.routine) else ():
            state, streams = self.verdicts[side].state, self._places.streams[track.place]
            message = _latest(self._places.having(lambda place: place.queue)[track.place])
            follows = _is_lone(state) & (message >= 0) & _is_lone(state[message]) & (streams[message] == streams)
            steps = np.flatnonzero(follows)
            tokens = mix(track.place[steps], track.key[steps])
            self._set_aside(side, steps[positions_in(tokens, self._context.routine) >= 0], "polls")

    def _tallies(self) -> tuple[Tally, Tally]:
        unmatched = [(state != EQUAL) & (state != ASIDE) for state, _, _ in self.verdicts]
        unmatched[1][self._paired_b] = unmatched[0][self._paired]
        sides = zip((self._a, self._b), self._keys, unmatched, strict=True)
        first, second = (Tally(mix(track.place, keys), its) for track, keys, its in sides)
        return first, second

    def as_noise(self) -> Noise:
        """Every difference that is left, taken as chance: for two runs of one workload."""
        a, b, streams, count = self._a, self._b, self._places.streams, len(self._places)
        has_accesses = self._places.having(lambda place: place.targets or place.queue)
        lengths = (np.bincount(streams[t.place], minlength=int(streams.max(initial=0)) + 1) for t in (a, b))
        uneven = is_cut_short(*lengths)[streams] & has_accesses
        steps = np.flatnonzero(self.verdicts[0].state == CHANGED)
        always = 2 * np.bincount(a.place[steps], minlength=count) > np.bincount(a.place[self._paired], minlength=count)
        differing = self._keys[0][steps] ^ self._keys[1][self.partner[steps]]
        bits = np.zeros(count, np.uint64)
        np.bitwise_or.at(bits, a.place[steps], differing)
        busiest = np.argsort(-np.bincount(a.place[steps], minlength=count), kind="stable")[:_MOST_WIDENED]
        for number, rows in rows_by_place(a.place[steps], np.bincount(busiest, minlength=count) > 0):
            bits[number] = varying_bits(differing[rows])
        bits[(bits != 0) & ~self._places.having(lambda place: place.has_numbers)] = (1 << 64) - 1
        bits[uneven & ~always] = 0
        unsure = [
            has_accesses[track.place] & (uneven[track.place] | _past_the_end(streams[track.place], paired))
            for track, paired in ((a, self._paired), (b, self._paired_b))
        ]
        variation = Variation(*self._tallies(), (unsure[0], unsure[1]))
        return Noise(variation, bits, always, self.verdicts[0].state == CHANGED, bool(uneven.any()))

    def _judge_by_baseline(self, noise: Noise) -> None:
        tallies = self._tallies()
        changed = np.flatnonzero(self.verdicts[0].state == CHANGED)
        excused, likely = (self._made_of(tokens, tallies) for tokens in noise.variation.judge(*tallies))
        for side in (0, 1):
            self._set_aside(side, excused[side], "baseline")
            self.verdicts[side].probable[likely[side]] = True
        differing, place = self._keys[0][changed] ^ self._keys[1][self.partner[changed]], self._a.place[changed]
        varied = (noise.differed[changed] | noise.always[place]) & (differing & ~noise.bits[place] == 0)
        first = np.zeros(len(self._a.place), np.bool_)
        first[[rows[0] for _, rows in rows_by_place(self._a.place, self._masks.counting != 0)]] = True
        starts_elsewhere = first[changed] & (differing & ~self._masks.beside_counter[place] == 0)
        self.verdicts[0].probable[changed[varied | starts_elsewhere]] = True

    def _made_of(self, tokens: Numbers, tallies: Sequence[Tally]) -> tuple[Numbers, Numbers]:
        """The differing steps of each run that have nothing but some tokens. A pair counts as the first run's."""
        in_a, in_b = (tally.unmatched & (positions_in(tally.tokens, tokens) >= 0) for tally in tallies)
        in_a[self._paired] &= in_b[self._paired_b]
        in_b[self._paired_b] = False
        return np.flatnonzero(in_a), np.flatnonzero(in_b)

    def _address_words(self) -> Iterator[tuple[Numbers, tuple[Placed, Numbers], tuple[Placed, Numbers]]]:
        """For each address field: the paired steps that have it, and the field and its words in each run."""
        a, b = self._a, self._b
        for number, rows in rows_by_place(a.place[self._paired], self._masks.address[0] != 0):
            steps = self._paired[rows]
            for one, other in self._shared_fields(number):
                if self._masks.is_address(one.placed):
                    words = field_words(one, a.value[steps]), field_words(other, b.value[self.partner[steps]])
                    yield steps, (one.placed, words[0]), (other.placed, words[1])
        steps = self._paired[self._places.having(lambda p: p.carrier)[a.place[self._paired]]]
        numbers = a.value[steps].astype(np.int64), b.value[self.partner[steps]].astype(np.int64)
        for placed in a.payloads.fields(self._masks.is_address):
            if its := b.payloads.messages.find(placed.name):
                held = a.payloads.messages.field_words(placed), b.payloads.messages.field_words(its)
                at = [positions_in(rows, holders) for rows, (holders, _) in zip(numbers, held, strict=True)]
                both = (at[0] >= 0) & (at[1] >= 0)
                yield steps[both], (placed, held[0][1][at[0][both]]), (its, held[1][1][at[1][both]])

    def _judge_addresses(self) -> None:
        found, fields = list(self._address_words()), []
        for steps, *sides in found:
            a, b = (natural_values(placed, words).astype(np.uint64) for placed, words in sides)
            ones = np.any([~words & np.uint64(placed.place.mask) == 0 for placed, words in sides], axis=0)
            when = self._a.seq[steps].astype(np.int64) + self._b.seq[self.partner[steps]]
            fields.append(Uses(sides[0][0], when, a, b, ones))
        state, _, probable = self.verdicts[0]
        for (steps, _, _), uses, (wrong, unsure) in zip(
            found, fields, judge_moves(fields, self._context.moves), strict=True
        ):
            self._set_aside(0, steps[(uses.a != uses.b) & (state[steps] != CHANGED)], "addresses")
            probable[steps[unsure & (state[steps] != CHANGED)]] = True
            probable[steps[wrong & ~unsure]] = False
            state[steps[wrong]] = CHANGED
            if len(steps) and self._places[self._a.place[steps[0]]].carrier:
                for step in steps[wrong].tolist():
                    self.wrong_buffers.setdefault(step, []).append(uses.placed.name)

    def _mark_clocks(self) -> None:
        """Without a baseline, a register that counts in both runs is only probably a clock."""
        a, b, (state, _, probable) = self._a, self._b, self.verdicts[0]
        wanted = self._places.having(lambda place: place.kind == "read") & (self._masks.counting == 0)
        wanted &= np.bincount(a.place[state == CHANGED], minlength=len(wanted)) > 2
        in_b = dict(rows_by_place(b.place, wanted))
        for number, rows in rows_by_place(a.place, wanted):
            if counter := find_counter([a.value[rows], b.value[in_b[number]]]):
                steps = rows[state[rows] == CHANGED]
                others = ~np.uint64(counter.bits)
                probable[steps[(a.value[steps] ^ b.value[self.partner[steps]]) & others == 0]] = True
