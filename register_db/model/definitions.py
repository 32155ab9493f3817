"""What the database holds: sources, devices, blocks, and fields with a place on each chip."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from register_db.model.chips import Chip, ChipSet

__all__ = [
    "ACCESSES",
    "BASES",
    "CLAIMS",
    "DESCRIPTOR_SPACES",
    "HEADER",
    "STATUSES",
    "TASK",
    "TYPES",
    "UNBOUNDED",
    "Applies",
    "Block",
    "Device",
    "Field",
    "Instance",
    "Payload",
    "Place",
    "Source",
    "Span",
    "Structure",
    "bits_text",
    "plain_region",
]

TASK = "task"
HEADER = "header"
DESCRIPTOR_SPACES = (HEADER, TASK)

TYPES = ("unsigned", "signed", "flag", "enum", "fp16", "fp32", "address", "scaled")
STATUSES = ("confirmed", "reported", "hypothesis", "rejected")
BASES = ("observation", "disassembly", "documentation", "unstated")
ACCESSES = ("read", "write")
CLAIMS = ("any", "fixed", "own")
"""Whose accesses a base address takes: any; any outside a PCI BAR of another name; or only the device's own."""

UNBOUNDED = 1 << 64
"""The size of a device whose size nobody has given."""


def plain_region(region: str) -> str:
    """A region's name without m1n1's path, tracer class and first range's index."""
    return region.rpartition("@")[2].removeprefix("/arm-io/").removesuffix("[0]").lower()


def bits_text(lsb: int, width: int) -> str:
    """Such as `7:6` or `7`."""
    return str(lsb) if width == 1 else f"{lsb + width - 1}:{lsb}"


@dataclass(frozen=True)
class Source:
    """Someone whose facts we credit."""

    name: str
    title: str
    url: str | None = None
    licence: str | None = None
    basis: str = "unstated"


@dataclass(frozen=True)
class Place:
    """Where a field or register sits on some chips, how its bits read there, and how sure that is."""

    chips: ChipSet
    addr: int
    lsb: int
    width: int
    status: str
    count: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    type: str = "unsigned"
    scale: int | float = 1
    bias: int = 0
    values: Mapping[str, int] = field(default_factory=dict, hash=False)
    default: int | float | str | None = None
    sources: tuple[str, ...] = ()
    basis: tuple[str, ...] = ()
    note: str = ""
    labelled_by: str | None = None
    file: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)
    """Its position in its entry's `at` list."""
    value_aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    access: str | None = None
    """`read` or `write`, if it names only those accesses."""

    def value_name(self, name: str) -> str:
        """What a value is called today."""
        return name if name in self.values else self.value_aliases.get(name, name)

    @property
    def mask(self) -> int:
        """Its bits in the word."""
        return ((1 << self.width) - 1) << self.lsb

    @property
    def bits(self) -> str:
        """Such as `14:0` or `7`."""
        return bits_text(self.lsb, self.width)

    @property
    def last_addr(self) -> int:
        """The address of the last element."""
        return self.addr + sum((count - 1) * stride for count, stride in zip(self.count, self.stride, strict=True))

    def elements(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """The index and address of each element; one, with an empty index, unless it is an array."""
        if not self.count:
            yield (), self.addr
            return
        for index in product(*map(range, self.count)):
            yield index, self.addr + sum(map(int.__mul__, index, self.stride))


@dataclass(frozen=True)
class Field:
    """One identity with a place on each chip. A register is a field that spans a device's whole word."""

    name: str
    space: str
    description: str
    places: tuple[Place, ...]
    type: str = "unsigned"
    unit: str | None = None
    aliases: tuple[str, ...] = ()
    volatile: bool = False
    role: str | None = None
    log_names: tuple[str, ...] = ()
    labelled_by: str | None = None
    file: str = field(default="", compare=False)

    @property
    def block(self) -> str:
        """The first half of its name."""
        return self.name.partition(".")[0]

    def place_on(self, chip: Chip) -> Place | None:
        """Its place on a chip, if it has one that isn't rejected."""
        live = [place for place in self.places if place.status != "rejected" and chip.keys & place.chips]
        if not live or not chip.within(frozenset().union(*(place.chips for place in live))):
            return None
        # A chip that could be several SoCs gets a place only where they all agree.
        shapes = {(p.addr, p.mask, p.count, p.stride, p.scale, p.bias, p.access, *p.values.items()) for p in live}
        return max(live, key=lambda place: STATUSES.index(place.status)) if len(shapes) == 1 else None


@dataclass(frozen=True)
class Span:
    """The addresses that a block takes on some chips."""

    chips: ChipSet
    addr: int
    size: int


@dataclass(frozen=True)
class Block:
    """A group of registers and fields in one space."""

    name: str
    space: str
    description: str
    spans: tuple[Span, ...] = ()
    file: str = field(default="", compare=False)

    def span_on(self, chip: Chip) -> Span | None:
        """Its addresses on a chip, if the database gives them."""
        return next((span for span in self.spans if chip.within(span.chips)), None)


@dataclass(frozen=True)
class Instance:
    """One copy of a device: at a base address, or at an offset within each instance of another device."""

    chips: ChipSet
    name: str
    size: int
    status: str
    base: int | None = None
    within: str | None = None
    offset: int = 0
    sources: tuple[str, ...] = ()
    note: str = ""
    claims: str = "any"


@dataclass(frozen=True)
class Device:
    """A kind of device. Its name is the space of its registers."""

    name: str
    description: str
    size: int
    instances: tuple[Instance, ...] = ()
    regions: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    file: str = field(default="", compare=False)


@dataclass(frozen=True)
class Payload:
    """Bytes that start at `addr`, and that a field counts in steps of `unit`."""

    addr: int
    length: str
    unit: int = 1


@dataclass(frozen=True)
class Structure:
    """A layout in memory, or a part of a message. Its name is the space of its fields."""

    name: str
    description: str
    size: int | None = None
    command: int | None = None
    """Its id, if it extends the structure `command`."""
    sources: tuple[str, ...] = ()
    file: str = field(default="", compare=False)
    extends: str | None = None
    ids: tuple[int, ...] = ()
    """It continues the structure that it extends where that one's selector has one of these values."""
    direction: str | None = None
    selector: str | None = None
    payload: Payload | None = None

    @property
    def selector_name(self) -> str:
        """The field that chooses how it goes on. It need not exist."""
        return self.selector or f"{self.name}.opcode"


@dataclass(frozen=True)
class Applies:
    """Some task fields, by name or pattern, have an effect only on the tasks that match a filter."""

    name: str
    fields: tuple[str, ...]
    when: str
    status: str
    sources: tuple[str, ...] = ()
    note: str = ""
    file: str = field(default="", compare=False)
