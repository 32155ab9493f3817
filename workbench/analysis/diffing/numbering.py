"""Giving each place one number in all the runs of a diff."""

import hashlib
import re
from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from captures.arrays import Numbers
from decoders.messages.message import MessageKind
from decoders.mmio.address_map import Target
from register_db.model.queues import FROM_DEVICE
from workbench.analysis.diffing.places import Place, Places

__all__ = ["Numbering"]

_FIRST_ELEMENT = re.compile(r"(\[0\])+$")
_NUMBER = re.compile(r"\b(?:0x)?[0-9a-fA-F]*[0-9][0-9a-fA-F]*\b")


class Numbering:
    """Hands out numbers while runs are read. A place may get several, which `finish` makes one."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.shared: list[Place] = []
        self._codes, self._offsets = array("i"), array("Q")

    def __getitem__(self, number: int) -> Place:
        return self.shared[self._codes[number]]

    @property
    def codes(self) -> Numbers:
        """Each number's position in `shared`."""
        return np.array(self._codes, np.int32)

    def _add(self, key: tuple[Any, ...], place: Place) -> None:
        self._numbers[key] = len(self._codes)
        self._codes.append(len(self.shared))
        self._offsets.append(0)
        self.shared.append(place)

    def access(self, side: int, kind: str, target: Target, width: int) -> int:
        """The number of a register, or of a pool of them."""
        pooled = target.is_pooled
        # One chip's `table_base[0][0]` is another's `table_base[0]`.
        where = _FIRST_ELEMENT.sub("", target.label) if target.register else target.label
        key = (kind, target.device, where, width, pooled)
        if key not in self._numbers:
            place = Place(kind, target.device, target.label, target.block, (target.device,), width, is_pool=pooled)
            self._add(key, place)
        self[self._numbers[key]].targets.setdefault(side, target)
        return self._numbers[key]

    def in_pool(self, pool: int, offsets: Numbers) -> int:
        """Number some registers of a pool one after another, and give the first number."""
        self._codes.extend(array("i", [self._codes[pool]]) * len(offsets))
        self._offsets.frombytes(offsets.tobytes())
        return len(self._codes) - len(offsets)

    def other(self, kind: str, device: str, name: str, queue: str, value: int | None) -> int:
        """The number of a kind of interrupt, queue event, snapshot or mark."""
        if kind == "queue":
            label = f"queue {queue} {name}" if queue else name
        else:
            label = " ".join(filter(None, (kind, name, "" if value is None else str(value))))
        key = (kind, device, label, 0)
        if key not in self._numbers:
            block = f"{device} {kind}".strip()
            self._add(key, Place(kind, device, label, block, (device, kind, queue if kind == "queue" else "")))
        return self._numbers[key]

    def line(self, device: str, text: str) -> tuple[int, int]:
        """A line's number and value."""
        key = ("text", device, _NUMBER.sub("#", text), 0)
        if key not in self._numbers:
            self._add(key, Place("text", device, "text", f"{device} text".strip(), (device, "text")))
        value = int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), "little")
        self[self._numbers[key]].texts[value] = text
        return self._numbers[key], value

    def carrying(self, number: int) -> int:
        """The number for those of a place's events that have bytes."""
        place = self[number]
        key = (place.kind, place.device, place.label, 1)
        if key not in self._numbers:
            self._add(key, replace(place, carrier=place.kind, is_pool=False))
        return self._numbers[key]

    def message(self, kind: MessageKind, carrier: str) -> int:
        """The number of a kind of message, which events of the kind `carrier` send."""
        device, queue, direction = kind.device or "", kind.queue or "", kind.direction or ""
        key = ("message", device, f"{queue} {direction} {kind.name}", 0)
        if key not in self._numbers:
            layout = kind.name * (kind.name != queue)
            label = " ".join(filter(None, (queue or carrier, "<" * (direction == FROM_DEVICE), layout)))
            in_accesses = carrier in ("read", "write")
            block = queue if in_accesses else f"{device} {carrier}".strip()
            stream = (device,) if in_accesses else (device, carrier, queue)
            place = Place("message" if queue else carrier, device, label, block, stream, carrier=carrier)
            place.queue = (device, queue, direction) if queue else ()
            self._add(key, place)
        return self._numbers[key]

    def _leave_pools(self, codes: Numbers, offsets: Numbers) -> None:
        """A register may be in a pool for one run only, as where the other's chip has fields in it."""
        for code, pool in enumerate(self.shared):
            if not pool.is_pool:
                continue
            sample = next(iter(pool.targets.values()))
            own = {
                target.offset: number
                for number, place in enumerate(self.shared)
                if not place.is_pool and (place.kind, place.device, place.width) == (pool.kind, pool.device, pool.width)
                for target in place.targets.values()
                if target.offset is not None and not target.register and sample.at(target.offset).label == place.label
            }
            for row in np.flatnonzero((codes == code) & np.isin(offsets, np.array([*own], np.uint64))).tolist():
                offset = int(offsets[row])
                for side, target in pool.targets.items():
                    self.shared[own[offset]].targets.setdefault(side, target.at(offset))
                codes[row], offsets[row] = own[offset], 0

    def finish(self, by_stream: bool) -> tuple[Places, Numbers]:
        """The places, in an order that doesn't depend on the runs', and the place that each number stands for."""
        codes, offsets = self.codes, np.array(self._offsets, np.uint64)
        self._leave_pools(codes, offsets)
        order = [self._codes[number] for _, number in sorted(self._numbers.items())]
        codes = np.argsort(np.array(order, np.int32)).astype(np.int32)[codes]
        rows = np.lexsort((offsets, codes))
        codes, offsets = codes[rows], offsets[rows]
        is_new = np.ones(len(rows), np.bool_)
        is_new[1:] = (codes[1:] != codes[:-1]) | (offsets[1:] != offsets[:-1])
        final = np.empty(len(rows), np.int32)
        final[rows] = np.cumsum(is_new, dtype=np.int32) - 1
        return Places([self.shared[code] for code in order], codes[is_new], offsets[is_new], by_stream), final
