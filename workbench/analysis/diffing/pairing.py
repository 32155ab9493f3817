"""Pairing two runs' steps, and judging each: equal, changed, or set aside by a rule."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from captures.arrays import Mask, Numbers, rows_by_key
from decoders.columns import field_words, natural_values
from decoders.words import WordField
from register_db import Placed
from workbench.analysis.diffing.align import Aligner, mix, pair_equal
from workbench.analysis.diffing.baseline import Noise, varying_bits
from workbench.analysis.diffing.buffers import is_upper_half, names_another_buffer
from workbench.analysis.diffing.change import ADDED, ASIDE, CHANGED, EQUAL, REMOVED
from workbench.analysis.diffing.options import RULES, Options
from workbench.analysis.diffing.payloads import Difference
from workbench.analysis.diffing.places import Place
from workbench.analysis.diffing.polls import Polling
from workbench.analysis.diffing.split_waits import UnpairedReads, belong_to_waits
from workbench.analysis.diffing.steps import Track

__all__ = ["Pairing"]

_RULE = {name: number for number, name in enumerate(RULES)}
_UNPAIRED_FACTOR = 3
"""Up to this many times the baseline's unpaired events are still put down to chance."""
_SHORT_STREAM = 2048
_BASELINE = 2
"""The baseline's position among the runs."""


def _rows_by_place(places: Numbers, wanted: Mask) -> Iterator[tuple[int, Numbers]]:
    rows = np.flatnonzero(wanted[places])
    for same in rows_by_key(rows, places[rows]):
        yield int(places[same[0]]), same


class Pairing:
    """The verdict on every step of two runs."""

    def __init__(
        self,
        a: Track,
        b: Track,
        places: Sequence[Place],
        streams: Numbers,
        polling: Polling,
        noise: Noise,
        options: Options,
    ) -> None:
        self._a, self._b, self._places, self._noise, self._rules = a, b, places, noise, options.rules
        self.approximate = False
        self.partner: Numbers = np.full(len(a.seq), -1, np.int32)
        """For each step of `a`, its step in `b` or -1."""
        self.differences: dict[int, list[tuple[Difference, str | None]]] = {}
        """For steps of `a` that carry bytes: how they differ, and any rule that sets that aside."""
        self._classify_bits()
        tokens_a, tokens_b = self._tokens(a), self._tokens(b)
        self._align(tokens_a, tokens_b, streams, options)
        self._paired = np.flatnonzero(self.partner >= 0).astype(np.int32)
        self._paired_b = self.partner[self._paired]
        self.verdicts = [
            (np.full(len(track.seq), lone, np.int8), np.zeros(len(track.seq), np.int8))
            for track, lone in ((a, REMOVED), (b, ADDED))
        ]
        state = self.verdicts[0][0]
        state[self._paired] = np.where(
            tokens_a[self._paired] == tokens_b[self._paired_b], np.int8(EQUAL), np.int8(CHANGED)
        )
        self.verdicts[1][0][self._paired_b] = EQUAL
        del tokens_a, tokens_b
        self._judge_hidden_bits()
        self._judge_addresses()
        self._judge_payloads()
        if polling.polled.any():
            self._set_aside_split_waits(polling)
        self._set_aside_unpaired_noise()

    def _classify_bits(self) -> None:
        count = len(self._places)
        self._volatile, self._address, self._noisy = (np.zeros(count, np.uint64) for _ in range(3))
        self.layout_differs = np.zeros(count, np.bool_)
        """Registers whose fields lie differently on the two chips."""
        for number, place in enumerate(self._places):
            fields_a, fields_b = place.fields(self._a.side), place.fields(self._b.side)
            if fields := fields_a or fields_b:
                self._volatile[number] = sum(field.mask for field in fields if self._is_volatile(field.placed))
                self._address[number] = sum(field.mask for field in fields if self._is_address(field.placed))
                shapes = [[(p.field.name, p.place.mask, p.place.scale, s) for p, s in f] for f in (fields_a, fields_b)]
                self.layout_differs[number] = bool(fields_a and fields_b) and shapes[0] != shapes[1]
        self._noisy[list(self._noise.bits)] = list(self._noise.bits.values())

    def _is_volatile(self, placed: Placed) -> bool:
        return placed.field.volatile and "volatile" in self._rules

    def _is_address(self, placed: Placed) -> bool:
        return placed.field.type == "address" and "addresses" in self._rules

    def _shared_fields(self, number: int) -> list[tuple[WordField, WordField]]:
        in_a, in_b = ({f.placed.field.name: f for f in self._places[number].fields(t.side)} for t in (self._a, self._b))
        return [(in_a[name], in_b[name]) for name in sorted(in_a.keys() & in_b.keys())]

    def _tokens(self, track: Track) -> Numbers:
        hidden = self._volatile | self._address | self._noisy
        keys = track.value & ~hidden[track.place] if hidden.any() else track.value.copy()
        for number, rows in _rows_by_place(track.place, self.layout_differs):
            keys[rows] = 0
            for pair in self._shared_fields(number):
                field = pair[track is self._b]
                if not self._is_volatile(field.placed) and not self._is_address(field.placed):
                    natural = natural_values(field.placed, field_words(field, track.value[rows]))
                    keys[rows] = mix(keys[rows], natural.view(np.uint64) if natural.dtype.kind == "f" else natural)
        digests = {
            id(payload): payload.digest(self._rules) for payload in {id(p): p for p in track.payloads.values()}.values()
        }
        for step, payload in track.payloads.items():
            keys[step] ^= np.uint64(digests[id(payload)])
        return mix(track.place, keys)

    def _align(self, tokens_a: Numbers, tokens_b: Numbers, streams: Numbers, options: Options) -> None:
        numbers = np.arange(int(streams.max(initial=0)) + 2)
        bounds_a, bounds_b = (np.searchsorted(streams[track.place], numbers).tolist() for track in (self._a, self._b))
        for stream in range(len(numbers) - 1):
            options.report(bounds_a[stream], len(tokens_a))
            in_a, in_b = slice(*bounds_a[stream : stream + 2]), slice(*bounds_b[stream : stream + 2])
            sides = [(tokens_a[in_a], self._a.place[in_a]), (tokens_b[in_b], self._b.place[in_b])]
            if self._b.side == _BASELINE and np.array_equal(sides[0][1], sides[1][1]):
                # A repeat did the same things. Going by values would slide a counter against itself.
                self.partner[in_a] = np.arange(in_b.start, in_b.stop)
                continue
            # Ties are broken by content rather than by side, so that swapping the runs mirrors the result.
            swapped = _goes_first(sides[1][0], sides[0][0])
            (first, first_places), (second, second_places) = sides[::-1] if swapped else sides
            aligner = Aligner(first, second, partial(_pair_by_place, first_places, second_places))
            self.approximate |= aligner.approximate
            rows = np.flatnonzero(aligner.partner >= 0)
            pairs = rows, aligner.partner[rows]
            if len(rows) < min(len(first), len(second)) <= _SHORT_STREAM:
                # To edit distance, another register in a register's stead is one edit, but it makes two rows.
                pairs = max(pairs, pair_equal(first_places, second_places), key=partial(_rows_saved, first, second))
            rows_a, rows_b = pairs[::-1] if swapped else pairs
            self.partner[in_a.start + rows_a] = in_b.start + rows_b

    def _judge_hidden_bits(self) -> None:
        state, rule = self.verdicts[0]
        steps = self._paired[self._a.value[self._paired] != self._b.value[self._paired_b]]
        steps = steps[state[steps] == EQUAL]
        place, differing = self._a.place[steps], self._a.value[steps] ^ self._b.value[self.partner[steps]]
        for name, bits in (("baseline", self._noisy), ("volatile", self._volatile), ("addresses", self._address)):
            chosen = steps[(differing & bits[place] != 0) & ~self.layout_differs[place]]
            state[chosen], rule[chosen] = ASIDE, _RULE[name]

    def _judge_addresses(self) -> None:
        uses: list[tuple[Numbers, Numbers, Numbers]] = []
        for number, rows in _rows_by_place(self._a.place[self._paired], self._address != 0):
            steps = self._paired[rows]
            for field_a, field_b in self._shared_fields(number):
                varies = self._noise.bits.get(number, 0) & field_a.mask
                if self._is_address(field_a.placed) and not is_upper_half(field_a.placed) and not varies:
                    in_a = natural_values(field_a.placed, field_words(field_a, self._a.value[steps]))
                    in_b = natural_values(field_b.placed, field_words(field_b, self._b.value[self.partner[steps]]))
                    uses.append((steps, in_a.astype(np.uint64), in_b.astype(np.uint64)))
        carried = [
            (step, name, value, other.fields[name][1])
            for step, payload in self._a.payloads.items()
            if (other := self._b.payloads.get(int(self.partner[step])))
            for name, (placed, value) in payload.fields.items()
            if self._is_address(placed) and name in other.fields and not is_upper_half(placed)
        ]
        columns = ([use[0] for use in carried], [use[2] for use in carried], [use[3] for use in carried])
        uses.insert(
            0, (np.array(columns[0], np.int32), np.array(columns[1], np.uint64), np.array(columns[2], np.uint64))
        )
        steps, in_a, in_b = (np.concatenate(column) for column in zip(*uses, strict=True))
        order = np.argsort(self._a.seq[steps].astype(np.int64) + self._b.seq[self.partner[steps]], kind="stable")
        wrong = np.empty(len(steps), np.bool_)
        wrong[order] = names_another_buffer(in_a[order], in_b[order])
        state, rule = self.verdicts[0]
        moved = steps[(in_a != in_b) & (state[steps] == EQUAL)]
        state[moved], rule[moved] = ASIDE, _RULE["addresses"]
        state[steps[wrong]] = CHANGED
        self._wrong_buffers = {(use[0], use[1]) for use, is_wrong in zip(carried, wrong, strict=False) if is_wrong}

    def _judge_payloads(self) -> None:
        state = self.verdicts[0][0]
        for step, payload in self._a.payloads.items():
            other = self._b.payloads.get(int(self.partner[step]))
            if other is None:
                continue
            found = {difference.name: difference for difference in payload.against(other)}
            for name, (placed, value) in payload.fields.items():
                if (step, name) in self._wrong_buffers:
                    found.setdefault(name, Difference(name, placed.addr, value, other.fields[name][1], placed))
            if found:
                self.differences[step] = [
                    (difference, self._rule_for(step, difference)) for difference in found.values()
                ]
                state[step] = ASIDE if all(rule for _, rule in self.differences[step]) else CHANGED

    def _rule_for(self, step: int, difference: Difference) -> str | None:
        placed = difference.placed
        if placed and difference.a is not None and difference.b is not None:
            if self._is_volatile(placed):
                return "volatile"
            if self._is_address(placed) and (step, difference.name) not in self._wrong_buffers:
                return "addresses"
        return "baseline" if self._noise_name(step, difference) in self._noise.names else None

    def _noise_name(self, step: int, difference: Difference) -> str:
        return f"{self._a.place[step]} {self._a.value[step]} {difference.name}"

    def _set_aside_split_waits(self, polling: Polling) -> None:
        is_read = np.array([place.kind == "read" for place in self._places], np.bool_)
        tracks, paired = (self._a, self._b), (self._paired, self._paired_b)
        for side, (steps, places) in enumerate(self._unpaired_steps()):
            lone = steps[is_read[places]]
            if len(lone) and len(self._paired):
                reads = UnpairedReads(lone, tracks[side], tracks[1 - side], paired[side], paired[1 - side])
                excused = lone[belong_to_waits(reads, polling)]
                state, rule = self.verdicts[side]
                state[excused], rule[excused] = ASIDE, _RULE["polls"]

    def _unpaired_steps(self) -> list[tuple[Numbers, Numbers]]:
        lone = (np.flatnonzero((state == ADDED) | (state == REMOVED)) for state, _ in self.verdicts)
        return [(steps, track.place[steps]) for steps, track in zip(lone, (self._a, self._b), strict=True)]

    def _unpaired_counts(self) -> Numbers:
        return np.bincount(
            np.concatenate([places for _, places in self._unpaired_steps()]), minlength=len(self._places)
        )

    def _set_aside_unpaired_noise(self) -> None:
        counts, excused = self._unpaired_counts(), np.zeros(len(self._places), np.bool_)
        for number, in_baseline in self._noise.unpaired.items():
            excused[number] = self._places[number].kind == "irq" or counts[number] <= _UNPAIRED_FACTOR * in_baseline
        for (steps, places), (state, rule) in zip(self._unpaired_steps(), self.verdicts, strict=True):
            state[steps[excused[places]]], rule[steps[excused[places]]] = ASIDE, _RULE["baseline"]

    def as_noise(self, later: Track) -> Noise:
        """Every difference that is left, taken as chance: for two runs of one workload, to judge `later` by."""
        noise = Noise(unpaired={number: int(count) for number, count in enumerate(self._unpaired_counts()) if count})
        steps = np.flatnonzero(self.verdicts[0][0] == CHANGED)
        differing = self._a.value[steps] ^ self._b.value[self.partner[steps]]
        noisy = np.isin(np.arange(len(self._places)), self._a.place[steps[differing != 0]])
        values = [
            {number: track.value[rows] for number, rows in _rows_by_place(track.place, noisy)}
            for track in (self._a, self._b, later)
        ]
        for number, rows in _rows_by_place(self._a.place[steps], noisy):
            # Only a register is made of bits; a queue event's value is one number.
            noise.bits[number] = (1 << 64) - 1
            if self._places[number].targets:
                noise.bits[number] = varying_bits(differing[rows], *(run.get(number, differing[:0]) for run in values))
        for step, found in self.differences.items():
            noise.names |= {self._noise_name(step, difference) for difference, rule in found if rule is None}
        return noise


def _goes_first(tokens: Numbers, others: Numbers) -> bool:
    if len(tokens) != len(others) or not len(tokens):
        return len(tokens) < len(others)
    first = (tokens != others).argmax()
    return bool(tokens[first] < others[first])


def _pair_by_place(first: Numbers, second: Numbers, in_first: slice, in_second: slice) -> tuple[Numbers, Numbers]:
    left, right = first[in_first], second[in_second]
    if len(left) == len(right) and (left == right).all():
        return np.arange(len(left)), np.arange(len(left))
    return pair_equal(left, right)


def _rows_saved(first: Numbers, second: Numbers, pairs: tuple[Numbers, Numbers]) -> int:
    return len(pairs[0]) + int(np.count_nonzero(first[pairs[0]] == second[pairs[1]]))
