"""Fields and registers in partitions that can't affect each other, so that each is read, built and checked alone."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from register_db.errors import DatabaseError
from register_db.files.entries import Entry
from register_db.files.outlines import Outline, block_of
from register_db.loading.stacks import Stacks, stack_entries
from register_db.model.definitions import Field

__all__ = ["MemberStacks", "Partition", "join_blocks"]

Layers = Sequence[Sequence[Outline]]


class Partition:
    """The blocks of one space, and any others that their renames, aliases and registers reach."""

    def __init__(self, blocks: frozenset[str], layers: Layers, key: str = "") -> None:
        self.blocks = blocks
        self.key = key
        """Changes with anything that its fields are built from or checked against."""
        self.built: dict[tuple[str, str], Field | DatabaseError] = {}
        self._layers = layers

    @cached_property
    def _stacked(self) -> tuple[Stacks, list[DatabaseError]]:
        return stack_entries(
            [[e for file in layer for e in file.members if block_of(e.name) in self.blocks] for layer in self._layers]
        )

    def stacks(self, kind: str) -> dict[str, list[Entry]]:
        """The entries of each field, or of each register."""
        return self._stacked[0].get(kind, {})

    @property
    def clashes(self) -> list[DatabaseError]:
        """The faults of entries that claim the same name."""
        return self._stacked[1]


def join_blocks(layers: Layers, spaces: Mapping[str, str]) -> list[frozenset[str]]:
    """The blocks of each partition. `spaces` gives each block's space."""
    by_space: dict[str, list[str]] = {}
    for block, space in spaces.items():
        by_space.setdefault(space, []).append(block)
    linked = ([block, *others] for layer in layers for file in layer for block, others in file.links.items())
    joined: dict[str, frozenset[str]] = {}
    for blocks in (*by_space.values(), *linked):
        if not joined.get(blocks[0], frozenset()).issuperset(blocks):
            whole = frozenset(blocks).union(*(joined.get(block, ()) for block in blocks))
            joined |= dict.fromkeys(whole, whole)
    return sorted(set(joined.values()), key=min)


class MemberStacks(Mapping[str, list[Entry]]):
    """The entries of every field, or of every register. Looking up a name reads only its partition."""

    def __init__(self, kind: str, partitions: Mapping[str, Partition], whole: Partition) -> None:
        self._kind = kind
        self._partitions = partitions
        self._whole = whole

    def __getitem__(self, name: str) -> list[Entry]:
        return self._partitions[block_of(name)].stacks(self._kind)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole.stacks(self._kind))

    def __len__(self) -> int:
        return len(self._whole.stacks(self._kind))
