"""The noise rules and filters of a diff."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from captures.errors import InputError
from captures.events import KINDS
from captures.progress import Progress

__all__ = ["ROW_KINDS", "RULES", "TASK_KIND", "Options"]

RULES = {
    "polls": "waits, each folded into its final read",
    "addresses": "buffers that only moved",
    "volatile": "counters, timestamps and sequence numbers",
    "baseline": "what also varies in the baseline",
    "interleaving": "places where separate devices took turns in another order",
    "position": "header fields that only give a task's size or its place in the stream",
    "defaults": "fields that one generation leaves out and the other writes at their inferred default",
    "unused": "fields that have no effect on their task",
    "slots": "buffers that have the same use under another slot's number",
}
TASK_KIND = "task"
ROW_KINDS = (*KINDS, TASK_KIND, "constants", "message", "unreadable")


def _names(given: Collection[str]) -> frozenset[str]:
    texts = [given] if isinstance(given, str) else given
    return frozenset(name.strip() for text in texts for name in text.split(",") if name.strip())


def _pairs(given: Mapping[str, str] | Collection[str]) -> tuple[tuple[str, str], ...]:
    if isinstance(given, Mapping):
        return tuple(given.items())
    pairs = []
    for text in [given] if isinstance(given, str) else given:
        a, _, b = str(text).partition("=")
        if not a.strip() or not b.strip():
            raise InputError(f"{text!r} is no pair of devices; write NAME_A=NAME_B")
        pairs.append((a.strip(), b.strip()))
    return tuple(pairs)


@dataclass(frozen=True)
class Options:
    """Which rules are on, and what to compare. An empty filter lets everything through."""

    rules: frozenset[str] = frozenset(RULES)
    devices: frozenset[str] = frozenset()
    blocks: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()
    between: tuple[str | None, str | None] | None = None
    progress: Progress | None = field(default=None, compare=False)
    """Told how much of the current stage is done. It may raise to cancel."""
    where: str | None = None
    """A filter that both runs pass through before they are compared."""
    same_devices: tuple[tuple[str, str], ...] = ()
    """Devices that are one, by their names in A and in B."""
    has_tasks: bool = True
    """False where `where` speaks of another table."""

    @classmethod
    def of(
        cls,
        off: Collection[str] = (),
        strict: bool = False,
        devices: Collection[str] = (),
        blocks: Collection[str] = (),
        kinds: Collection[str] = (),
        between: tuple[str | None, str | None] | None = None,
        progress: Progress | None = None,
        where: str | None = None,
        same_devices: Mapping[str, str] | Collection[str] | None = None,
    ) -> Options:
        """Check what a user gave. Names may also be joined with commas."""
        for what, given, known in (("rule", off, tuple(RULES)), ("kind", kinds, ROW_KINDS)):
            if strays := _names(given) - set(known):
                raise InputError(f"unknown {what} {min(strays)!r}; the {what}s are {', '.join(known)}")
        rules = frozenset() if strict else frozenset(RULES) - _names(off)
        return cls(
            rules, _names(devices), _names(blocks), _names(kinds), between, progress, where, _pairs(same_devices or ())
        )

    def only(self, *kinds: str) -> Options:
        """The same options, for some kinds."""
        return replace(self, kinds=frozenset(kinds))

    def report(self, done: int, total: int) -> None:
        """Pass on progress, if anyone listens."""
        if self.progress:
            self.progress(done, total)

    def wants_device(self, device: str) -> bool:
        """Whether a device passes. `ane` also stands for `ane.dart0` and `ane[1]`."""
        return not self.devices or bool(self.devices & self.spellings(device))

    @property
    def wants_tasks(self) -> bool:
        """Whether tasks pass. To a filter by device, they belong to the device `task`."""
        return self.has_tasks and self.wants_device(TASK_KIND) and (not self.kinds or TASK_KIND in self.kinds)

    def wants(self, kind: str, block: str) -> bool:
        """Whether a kind and a block pass."""
        return (not self.kinds or kind in self.kinds) and (not self.blocks or block in self.blocks)

    @staticmethod
    def spellings(device: str) -> set[str]:
        """The names by which a filter can ask for a device."""
        return {device, device.partition(".")[0], device.partition("[")[0]}
