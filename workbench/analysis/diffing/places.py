"""Where events go: registers, queues, interrupts and the like, numbered alike for all the runs of a diff."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.diffing.options import Options

if TYPE_CHECKING:
    from decoders.mmio.address_map import Target
    from decoders.words import WordField

__all__ = ["Place", "Places"]


@dataclass
class Place:
    """A register, read or written at one width; or one kind of message, interrupt, snapshot or other event."""

    kind: str
    device: str
    label: str
    block: str
    stream: tuple[str, ...]
    """Events of one stream keep their order; separate streams may interleave."""
    width: int = 0
    targets: dict[int, Target] = field(default_factory=dict)
    """An access's target in each run that has it, by the run's position."""
    texts: dict[int, str] = field(default_factory=dict)
    """For lines that differ only in their numbers: each line, by the hash that is its value."""
    carrier: str = ""
    """For what has bytes, whose value is its number among the run's payloads: the kind of event that holds them."""
    queue: tuple[str, ...] = ()
    """A message's device, queue and direction."""
    is_pool: bool = False
    """Whether it stands for all of a device's registers that have no name."""

    @property
    def has_numbers(self) -> bool:
        """Whether its values are numbers, which have bits."""
        return not self.carrier and self.kind in ("read", "write", "queue")

    def is_wanted(self, options: Options) -> bool:
        """Whether it passes the filters by kind and block."""
        return options.wants(self.kind, self.block) or options.wants(self.carrier or self.kind, self.block)

    def fields(self, side: int) -> Sequence[WordField]:
        """The fields of an access in one run."""
        return self.targets[side].fields(self.width) if side in self.targets else []


class Places:
    """Places by number. A framebuffer has millions, so those without a name are a shared `Place` and an offset.

    `codes` gives each one's position in `shared`, and never falls.
    """

    def __init__(self, shared: Sequence[Place], codes: Numbers, offsets: Numbers, by_stream: bool = True) -> None:
        self.shared, self.codes, self.offsets = shared, codes, offsets
        self._counts = np.bincount(codes, minlength=len(shared))
        numbers = {stream: number for number, stream in enumerate(sorted({place.stream for place in shared}))}
        self.streams = self.column(lambda place: numbers[place.stream] * by_stream, np.min_scalar_type(len(numbers)))
        """Each one's stream."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, number: int) -> Place:
        place = self.shared[int(self.codes[number])]
        if not place.is_pool:
            return place
        targets = {side: target.at(int(self.offsets[number])) for side, target in place.targets.items()}
        return replace(place, label=next(iter(targets.values())).label, targets=targets, is_pool=False)

    def column(self, figure: Callable[[Place], Any], dtype: Any) -> Numbers:
        """Something of each place that doesn't depend on its offset."""
        return np.repeat(np.array([figure(place) for place in self.shared], dtype), self._counts)

    def having(self, quality: Callable[[Place], object]) -> Mask:
        """Which places pass a test that doesn't depend on their offset."""
        return self.column(lambda place: bool(quality(place)), np.bool_)
