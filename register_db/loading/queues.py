"""The entries of queues and structures, as the model."""

from collections.abc import Callable
from dataclasses import replace

from register_db.files.entries import Entry
from register_db.model.chips import ChipSet
from register_db.model.definitions import STATUSES, Payload, Structure
from register_db.model.queues import (
    DIRECTIONS,
    MAX_MESSAGE,
    TO_DEVICE,
    Address,
    Channels,
    IndexData,
    Queue,
    RegisterWindow,
    Ring,
    Signal,
    Transport,
    WordPair,
)

__all__ = ["TRANSPORT_KEYS", "queue_of", "spaces_of", "structure_of"]

_ALL_BITS = (1 << 64) - 1
_RELEASED_HEADER = "command"
"""The structure that the key `command` extends."""
_LAYOUT_KEYS = ("description", "size", "selector", "payload", "sources")
_QUEUE_KEYS = ("space", "regions", "recorded_by", "chips", "status", "note", "header", "answers", "match", "failed")
TRANSPORT_KEYS = {
    "window": ("window", "doorbell", "reply", "done"),
    "pair": ("send", "receive", "width"),
    "index": ("index", "data", "index_mask", "scale", "increment"),
    "ring": ("tail", "base", "entry_size", "entries", "bytes", "direction", "number", "stride", "head", "phase"),
    "channels": ("channels", "from_device"),
}


def structure_of(entry: Entry, sources: tuple[str, ...]) -> Structure:
    """A `[structure]` entry."""
    entry.allow((*_LAYOUT_KEYS, "extends", "id", "direction", "command"))
    extends, ids = entry.get("extends", str), entry.items("id", int)
    if "command" in entry.table:
        extends, ids = _RELEASED_HEADER, (entry.number("command"),)
    if bool(extends) != bool(ids):
        raise entry.fail("extends and id go together: the structure that it continues, and that one's selector value")
    return replace(
        _layout(entry, sources),
        command=ids[0] if extends == _RELEASED_HEADER else None,
        extends=extends,
        ids=ids,
        direction=entry.choice("direction", DIRECTIONS) if "direction" in entry.table else None,
    )


def spaces_of(queue: Queue, entry: Entry) -> list[Structure]:
    """The structures that come with a queue: that of its messages, and that of its replies."""
    spaces = [_layout(entry, queue.sources)]
    if queue.reply_space:
        spaces.append(Structure(queue.reply_space, f"A reply on {queue.name}.", file=entry.file))
    return spaces


def _layout(entry: Entry, sources: tuple[str, ...]) -> Structure:
    payload = None
    if part := _part(entry, "payload", ("addr", "length", "unit")):
        payload = Payload(_size(part, "addr", 0, 0), part.need("length", str), _size(part, "unit", 1, 1))
    return Structure(
        entry.name,
        entry.get("description", str, default=""),
        entry.number("size") if "size" in entry.table else None,
        sources=sources,
        selector=entry.get("selector", str),
        payload=payload,
        file=entry.file,
    )


def queue_of(entry: Entry, chips: ChipSet, sources: tuple[str, ...]) -> Queue:
    """A `[queue]` entry."""
    entry.allow((*_LAYOUT_KEYS, *_QUEUE_KEYS, *(key for keys in TRANSPORT_KEYS.values() for key in keys)))
    given = {kind: key for kind, keys in TRANSPORT_KEYS.items() for key in reversed(keys) if key in entry.table}
    if not given:
        raise entry.fail("it needs a window and a doorbell, send and receive, an index and data, or a ring's tail")
    if len(given) > 1:
        raise entry.fail(f"{' and '.join(given.values())} belong to different kinds of queue")
    if "space" not in entry.table and "regions" not in entry.table:
        raise entry.fail("space is missing: the device that it belongs to")
    match = entry.get("match", dict, default={})
    if any(type(name) is not str for name in match.values()):
        raise entry.fail(f"match must give a field's name for each field, not {match!r}")
    entry_of = {key: entry.get(key, str) for key in ("space", "header", "answers")}
    return Queue(
        entry.name,
        entry.get("description", str, default=""),
        _TRANSPORTS[next(iter(given))](entry),
        chips,
        entry.choice("status", STATUSES, "hypothesis"),
        regions=entry.items("regions", str),
        recorded_by=entry.items("recorded_by", str),
        match=match,
        failed=entry.items("failed", str),
        sources=sources,
        note=entry.get("note", str, default=""),
        file=entry.file,
        **entry_of,
    )


def _part(entry: Entry, key: str, keys: tuple[str, ...]) -> Entry | None:
    if key not in entry.table:
        return None
    part = replace(entry, name=f"{entry.name}, {key}", table=entry.need(key, dict))
    part.allow(keys)
    return part


def _size(entry: Entry, key: str, least: int = 1, default: int | None = None) -> int:
    if (size := entry.number(key, least, default)) > MAX_MESSAGE:
        raise entry.fail(f"{key} may be at most {MAX_MESSAGE:#x}, not {size:#x}")
    return size


def _address(entry: Entry, key: str) -> Address:
    value: Address = entry.need(key, int, str)
    return value if isinstance(value, str) else entry.number(key)


def _addresses(entry: Entry, key: str) -> tuple[Address, ...]:
    listed = entry.get(key, list, default=[])
    if len(listed) > 16:
        raise entry.fail(f"{key} may have 16 words, not {len(listed)}")
    return tuple(_address(replace(entry, table={key: item}), key) for item in listed)


def _signal(entry: Entry, key: str) -> Signal | None:
    if type(entry.table.get(key)) in (int, str):
        return Signal(_address(entry, key))
    if not (part := _part(entry, key, ("addr", "value", "mask", "bit"))):
        return None
    if "bit" in part.table:
        bit, level = part.number("bit"), part.number("value", default=1)
        if bit > 63 or level > 1 or "mask" in part.table:
            raise part.fail("bit must be from 0 to 63, with a value of 0 or 1 and no mask")
        return Signal(_address(part, "addr"), level << bit, 1 << bit)
    mask = part.number("mask", default=_ALL_BITS if "value" in part.table else 0)
    if (value := part.number("value", default=mask)) & ~mask:
        raise part.fail(f"value {value:#x} has bits outside mask {mask:#x}")
    return Signal(_address(part, "addr"), value, mask)


def _window(entry: Entry) -> RegisterWindow:
    window, reply = (_part(entry, key, ("addr", "size")) for key in ("window", "reply"))
    doorbell = _signal(entry, "doorbell")
    if window is None or doorbell is None:
        raise entry.fail(f"{'doorbell' if window else 'window'} is missing")
    reply_addr, reply_size = (_address(reply, "addr"), _size(reply, "size")) if reply else (None, 0)
    addr, size = _address(window, "addr"), _size(window, "size")
    return RegisterWindow(addr, size, doorbell, reply_addr, reply_size, _signal(entry, "done"))


def _pair(entry: Entry) -> WordPair:
    if (width := entry.number("width", default=8)) not in (1, 2, 4, 8):
        raise entry.fail(f"width must be 1, 2, 4 or 8 bytes, not {width}")
    pair = WordPair(_addresses(entry, "send"), _addresses(entry, "receive"), width)
    if not pair.send and not pair.receive:
        raise entry.fail("send or receive must list the addresses of its words")
    return pair


def _index(entry: Entry) -> IndexData:
    index, data = _address(entry, "index"), _address(entry, "data")
    if index == data:
        raise entry.fail("index and data must be different registers")
    mask = entry.number("index_mask", least=1, default=_ALL_BITS)
    return IndexData(index, data, mask, _size(entry, "scale", 1, 1), _size(entry, "increment", 0, 0))


def _ring(entry: Entry) -> Ring:
    if not 1 <= len(base := entry.items("base", str)) <= 2:
        raise entry.fail("base must name the ring's address, or its low and high halves")
    if ("entries" in entry.table) == ("bytes" in entry.table):
        raise entry.fail("give the ring's size as either entries or bytes")
    optional = {key: _address(entry, key) for key in ("entries", "bytes", "number", "head") if key in entry.table}
    return Ring(
        entry.choice("direction", DIRECTIONS, TO_DEVICE),
        _size(entry, "entry_size"),
        base,
        _address(entry, "tail"),
        optional.get("entries"),
        optional.get("bytes"),
        optional.get("number", 0),
        entry.number("stride", default=0),
        optional.get("head"),
        entry.get("phase", str),
    )


def _channels(entry: Entry) -> Channels:
    entry.need("channels", list, str)
    return Channels(entry.items("channels", str), entry.items("from_device", str))


_TRANSPORTS: dict[str, Callable[[Entry], Transport]] = {
    "window": _window,
    "pair": _pair,
    "index": _index,
    "ring": _ring,
    "channels": _channels,
}
