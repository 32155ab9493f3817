"""Queues: how a device's messages travel. What is in a message is told by structures."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from register_db.model.chips import ChipSet

__all__ = [
    "DIRECTIONS",
    "FROM_DEVICE",
    "MAX_MESSAGE",
    "RING_NUMBER",
    "TO_DEVICE",
    "Address",
    "Channels",
    "IndexData",
    "Queue",
    "RegisterWindow",
    "Ring",
    "Signal",
    "Transport",
    "WordPair",
    "addresses_of",
]

TO_DEVICE, FROM_DEVICE = DIRECTIONS = ("to_device", "from_device")
MAX_MESSAGE = 1 << 16
"""The most bytes that a window or a ring's entry may have."""
RING_NUMBER = "ring"
"""In `match`, stands for the number of the request's ring."""

Address = int | str
"""An offset in the queue's device, or the name of a register there."""


@dataclass(frozen=True)
class Signal:
    """An access to a register whose bits under `mask` are `value`. With a mask of 0, any access is."""

    addr: Address
    value: int = 0
    mask: int = 0


@dataclass(frozen=True)
class RegisterWindow:
    """Registers that the driver fills, and a doorbell that sends them."""

    addr: Address
    size: int
    doorbell: Signal
    reply_addr: Address | None = None
    reply_size: int = 0
    done: Signal | None = None


@dataclass(frozen=True)
class WordPair:
    """Words that are written to send and read to receive. The access to the last one moves the message."""

    send: tuple[Address, ...]
    receive: tuple[Address, ...]
    width: int


@dataclass(frozen=True)
class IndexData:
    """An index register that chooses which register of an inner space the data register reaches."""

    index: Address
    data: Address
    mask: int
    scale: int
    """Bytes of the inner space for each step of the index."""
    increment: int
    """What the device adds to the index after each access to the data."""


@dataclass(frozen=True)
class Ring:
    """Entries in guest memory. Names are of the device's registers and fields, or of the fields of another queue."""

    direction: str
    entry_size: int
    base: tuple[str, ...]
    """The address, or its low and high halves."""
    tail: Address
    """Where the driver writes the index after the last entry that it has filled, or has taken."""
    entries: str | int | None = None
    bytes: str | int | None = None
    """The ring's size, where `entries` doesn't give it."""
    number: str | int = 0
    stride: int = 0
    """Ring n has its `tail` this many bytes after that of ring n - 1."""
    head: Address | None = None
    phase: str | None = None
    """A bit of each entry that the device flips on each lap."""


@dataclass(frozen=True)
class Channels:
    """Rings that a tracer follows by itself, and records as `queue` events. Names may be patterns."""

    names: tuple[str, ...]
    from_device: tuple[str, ...]


Transport = RegisterWindow | WordPair | IndexData | Ring | Channels


@dataclass(frozen=True)
class Queue:
    """A way that messages reach a device or come from it. Its name is the space of their fields."""

    name: str
    description: str
    transport: Transport
    chips: ChipSet
    status: str
    space: str | None = None
    """Its device."""
    regions: tuple[str, ...] = ()
    """Patterns for the names of further devices that have it, which the database need not know."""
    recorded_by: tuple[str, ...] = ()
    """`regions` holds only for captures from these sources."""
    header: str | None = None
    """A structure that its messages share with those of other queues."""
    answers: str | None = None
    """The queue whose messages these reply to."""
    match: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Fields of a reply, each with the field of the request that it repeats."""
    failed: tuple[str, ...] = ()
    """Fields of a reply that are all 0 unless the request failed."""
    sources: tuple[str, ...] = ()
    note: str = ""
    file: str = field(default="", compare=False)

    @property
    def is_on_any_device(self) -> bool:
        """Whether it is looked for on every device, named or not."""
        return "*" in self.regions

    @property
    def reply_space(self) -> str | None:
        """The space of its replies, if they have a window of their own."""
        window = self.transport
        is_apart = isinstance(window, RegisterWindow) and window.reply_addr not in (None, window.addr)
        return f"{self.name}_reply" if is_apart else None


def addresses_of(way: Transport) -> list[Address | None]:
    """The places in its device that a queue gives."""
    if isinstance(way, RegisterWindow):
        return [way.addr, way.doorbell.addr, way.reply_addr, way.done.addr if way.done else None]
    if isinstance(way, WordPair):
        return [*way.send, *way.receive]
    if isinstance(way, IndexData):
        return [way.index, way.data]
    return [way.tail, way.head] if isinstance(way, Ring) else []
