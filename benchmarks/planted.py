"""One change planted in a noisy driver run: does the diff find it, and what else does it report?

The cases follow docs/guides/diffing.md alone, and avoid only what it says is set aside or cannot be known.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from random import Random
from typing import Any, NamedTuple

import register_db
import workbench
from benchmarks.harness import report, scale_argument
from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import Capture
from register_db.files.selection import SHIPPED
from register_db.history.versions import read_texts

CHANGES = (
    *("changed write", "changed field", "added write", "removed write", "swapped writes", "new read value"),
    *("wait ends otherwise", "wait never ends", "changed word", "inserted word", "dropped word"),
    *("added interrupt", "removed interrupt", "interrupt storm", "no interrupts"),
    *("misaligned buffer", "all-ones buffer", "wrong buffer", "changed message", "added message", "counter slip"),
)
NOISES = ("none", "waits", "buffers", "volatile", "interleaving", "baseline", "background", "all")

DOORBELL, DONE, ACK, SOURCE, TARGET, MODE, UPTIME, START = 0x8, 0xC, 0x10, 0x20, 0x24, 0x28, 0x2C, 0x30
STATUS, EVENTS, ERRORS, LINK, SENSOR, COUNTER, CLOCK, FIFO, UNNAMED_FIFO = range(0x40, 0x64, 4)
SETTINGS, WINDOW, JOB_IRQ, TIMER_IRQ = range(0x80, 0xA0, 4), 0x100, 33, 34

_DATABASE = f"""
device = {{ card = {{}}, pump = {{}} }}
block = {{ card.space = "card", box.space = "box", set.space = "set" }}
structure.set = {{ extends = "box", id = 2 }}
register.card.fifo = {{ role = "fifo", at = [{{ addr = {FIFO}, status = "reported" }}] }}
[queue.box]
space = "card"
window = {{ addr = {WINDOW}, size = 0x20 }}
doorbell = {{ addr = {DOORBELL}, value = 1 }}
done = {{ addr = {DONE}, bit = 3 }}
"""
_FIELDS = (
    ("card.source", SOURCE, "31:0", 'type = "address"'),
    ("card.target", TARGET, "31:0", 'type = "address"'),
    ("card.mode", MODE, "15:0", ""),
    ("card.stamp", MODE, "31:16", "volatile = true"),
    ("card.uptime", UPTIME, "31:0", "volatile = true"),
    ("box.opcode", 0, "15:0", ""),
    ("box.number", 0, "31:16", "volatile = true"),
    ("set.control", 4, "31:0", ""),
    ("set.level", 8, "31:0", ""),
)

Event = dict[str, Any]
Row = dict[str, Any]
Sign = tuple[str, str, str, int | None, int]  # what a row says: side, kind, space, address, value


@dataclass(frozen=True)
class Step:
    """One thing that a driver does, before any noise."""

    what: str
    addr: int = 0
    value: int = 0  # a wait's last value, a buffer's address in A, a message's level
    device: str = "card"
    words: tuple[int, ...] = ()  # a FIFO's words, or the registers that a wait reads besides
    busy: int = 0
    spins: int = 0
    slip: int = 0  # added to a buffer's address or to a counter
    when: float = 0  # from 0 to 1


@dataclass
class Case:
    """The runs, and what the rows of the planted change say."""

    a: list[Event]
    b: list[Event]
    repeat: list[Event] | None
    proof: list[Sign]  # a row must say one of these
    besides: list[Sign] = field(default_factory=list)  # rows may also say these, once each


class Verdict(NamedTuple):
    found: list[Row]
    false: list[Row]


def _script(rng: Random, jobs: int, without: set[str]) -> list[Step]:
    """A card runs jobs that are much alike, and a second device feeds it."""
    buffers = rng.sample(range(0x1000_0000, 0x2000_0000, 0x1000), 3 if jobs < 10 else rng.randint(3, 16))
    usual = {addr: rng.sample([0, 1, 2, 0x40, 0xFF, rng.getrandbits(32)], rng.randint(1, 3)) for addr in SETTINGS}
    settings = rng.sample(SETTINGS, 2 if jobs < 10 else 5)
    busy, done = rng.choice([(0, 1), (1, 0), (0x8000_0000, 0), (2, 6)])
    also, fifo = rng.choice([(), (), (ERRORS,)]), rng.choice([FIFO, UNNAMED_FIFO])
    steps = []
    for job in range(jobs):
        steps += [Step("write", addr, rng.choice(usual[addr])) for addr in settings]
        steps += [Step("buffer", *use) for use in zip((SOURCE, TARGET), rng.sample(buffers, 2), strict=True)]
        steps += [Step("mode", MODE, rng.choice([1, 3])), Step("write", START, 1)]
        steps += [Step("wait", STATUS, done, busy=busy, spins=rng.randint(2, 4), words=also), Step("irq", 0, JOB_IRQ)]
        steps += [Step("counter", COUNTER), Step("clock", CLOCK), Step("sensor", SENSOR, 0x140)]
        if job % 2:
            words = [rng.randrange(1, 1 << 16) if at == 0 or rng.random() < 0.75 else 0 for at in range(16)]
            steps += [Step("fifo", fifo, words=tuple(words[: rng.randint(3, 6 if jobs < 10 else 16)]))]
            steps += [Step("write", SETTINGS[0], job, "pump"), Step("write", START, 1, "pump")]
            steps += [Step("clearing wait", EVENTS, 4, "pump", spins=rng.randint(2, 4))]
        else:
            steps += [Step("read", LINK, 0x11), Step("uptime", UPTIME)]
            steps += [Step("message", rng.randint(1, 6), rng.randrange(4), spins=2)]
    steps = [step for step in steps if step.what not in without]
    return [replace(step, when=at / len(steps)) for at, step in enumerate(steps)]


def _plant(rng: Random, change: str, steps: list[Step], ticks: int) -> tuple[list[Step], list[Sign], list[Sign]]:
    """B's script, and the signs of the change. Those that depend on B's noise are left to `make_case`."""
    steps = steps.copy()

    def pick(*kinds: str) -> tuple[int, Step]:
        return rng.choice([(at, step) for at, step in enumerate(steps) if step.what in kinds])

    def sign(side: str, kind: str, step: Step, value: int | None = None) -> Sign:
        return side, kind, step.device, None if kind == "irq" else step.addr, step.value if value is None else value

    match change:
        case "changed write" | "changed field" | "new read value" | "wait ends otherwise":
            kinds = {"changed write": ["write"], "changed field": ["mode"], "new read value": ["read"]}
            at, old = pick(*kinds.get(change, ["wait", "clearing wait"]))
            kind = "write" if change.startswith("changed") else "read"
            steps[at] = replace(old, value=old.value ^ 1 << rng.randrange(0 if kind == "write" else 3, 16))
            return steps, [sign("b", kind, steps[at])], [sign("a", kind, old)]
        case "added write" | "added interrupt":
            _, new = pick("write" if change == "added write" else "irq")
            if new.what == "write" and rng.random() < 0.5:
                new = replace(new, addr=rng.choice([*SETTINGS, 0xF0]), value=rng.getrandbits(8))
            return [*steps, replace(new, when=rng.random())], [sign("b", new.what, new)], []
        case "removed write" | "removed interrupt":
            old = steps.pop(pick("write" if change == "removed write" else "irq")[0])
            return steps, [sign("a", old.what, old)], []
        case "swapped writes":
            at = rng.choice([at for at in range(len(steps) - 1) if steps[at].what == steps[at + 1].what == "write"])
            one, two = steps[at : at + 2]
            steps[at : at + 2] = replace(two, when=one.when), replace(one, when=two.when)
            return steps, [sign(side, "write", step) for side in "ab" for step in (one, two)], []
        case "wait never ends":
            at, old = pick("wait", "clearing wait")
            steps[at] = replace(old, what="timeout", value=old.busy, spins=rng.choice([10, 30, 100]))
            return steps, [sign("a", "read", old)], [sign("b", "read", steps[at])]
        case "changed word" | "inserted word" | "dropped word":
            at, old = pick("fifo")
            # Where the FIFO is not declared, one more or less of a repeated word can't be told from a wait.
            index = rng.choice([index for index, word in enumerate(old.words) if word or old.addr == FIFO])
            came = () if change == "dropped word" else (rng.randrange(1, 1 << 16),)
            went = () if change == "inserted word" else (old.words[index],)
            steps[at] = replace(old, words=old.words[:index] + came + old.words[index + len(went) :])
            signs = [sign("b", "read", old, word) for word in came] + [sign("a", "read", old, word) for word in went]
            return steps, signs[:1], signs[1:]
        case "interrupt storm":
            new = Step("irq", 0, TIMER_IRQ, when=rng.random())
            return steps + [new] * (4 * ticks + 40), [sign("b", "irq", new)] * (5 * ticks + 50), []
        case "no interrupts":
            return steps, [("a", "irq", "card", None, TIMER_IRQ)] * ticks, []
        case "misaligned buffer" | "all-ones buffer":
            at, old = pick("buffer")
            steps[at] = replace(old, slip=rng.choice([1, 4, 0x40, 0x800]))
            if change == "all-ones buffer":
                steps[at] = replace(old, value=0, slip=0xFFFF_FFFF)
            return steps, [], [sign("a", "write", old)]
        case "wrong buffer":
            # With fewer than three uses, no majority says which of them is the wrong one.
            uses = Counter(step.value for step in steps if step.what == "buffer")
            at, old = rng.choice([(at, s) for at, s in enumerate(steps) if s.what == "buffer" and uses[s.value] > 2])
            steps[at] = replace(old, what="wrong buffer", value=rng.choice([b for b in uses if b != old.value]))
            return steps, [], [sign("a", "write", old)]
        case "changed message":
            at, old = pick("message")
            steps[at] = replace(old, value=old.value ^ rng.randint(1, 7))
            return steps, [("b", "message", "set", 8, steps[at].value)], []
        case "added message":
            new = Step("message", rng.randint(1, 8), rng.randrange(4), spins=2, when=rng.random())
            return [*steps, new], [("b", "message", "card", None, new.addr << 8 | new.value)], []
        case "counter slip":
            # The first value has nothing to be out of step with.
            at = rng.choice([at for at, step in enumerate(steps) if step.what == "counter"][1:])
            steps[at] = replace(steps[at], slip=rng.choice([-3, -1, 1, 2, 7, 100]))
            return steps, [], []
    raise ValueError(change)


def _play(steps: list[Step], seed: int, run: str, noise: set[str], ticks: int) -> list[Event]:
    """One run's events. Each source of chance is the same in all runs, unless it is among the noise."""
    dice = {name: Random(f"{seed} {name} {run if name in noise else ''}") for name in NOISES}
    waits, volatile, baseline, order = dice["waits"], dice["volatile"], dice["baseline"], dice["interleaving"]
    shared = Random(seed)
    stride, jitter, sensor_bits = shared.choice([1, 1, 4, 64]), shared.choice([0.2, 1]), shared.randint(1, 3)
    counter, clock, number = baseline.randrange(0x100, 0x8000), baseline.getrandbits(24), volatile.randrange(0x1000)
    if shared.random() < 0.75:  # most counters have only ever moved by their step
        counter -= counter % stride
    pages = dice["buffers"].sample(range(0x2000_0000, 0x4000_0000, 0x1000), 16)
    moved = dict(zip(sorted({step.value for step in steps if "buffer" in step.what} - {0}), pages, strict=False))
    events: list[Event] = []
    spun: set[int] = set()

    def access(kind: str, addr: int, value: int, planted: bool = False) -> None:
        events.append({"kind": kind, "device": step.device, "offset": addr, "width": 4, "value": value})
        if planted:
            events[-1]["planted"] = True

    def spin(addr: int, busy: int, last: int) -> None:
        spins = step.spins
        if "waits" in noise and step.what != "timeout":
            # Unless some wait on a register spins twice, its busy value can't be known.
            spins = waits.choice([0, 1, 2, 3, 5, 12] if addr in spun else [2, 3, 5, 12])
            spun.add(addr)
        for value in [busy] * spins + [last]:
            access("read", addr, value)
            for other in step.words:
                access("read", other, 0)

    timer, meter = Random(baseline.random()), dice["background"]
    extras = [Step("irq", 0, TIMER_IRQ, when=timer.random()) for _ in range(ticks)]
    if "background" in noise:
        least = 3 * (sum(step.what == "message" for step in steps) + 1)
        polls = meter.randint(least, least + 2 + least // 4)
        extras += [Step("poll", spins=2, when=meter.random()) for _ in range(polls)]
    for step in sorted(steps + extras, key=lambda step: step.when):
        match step.what:
            case "write" | "read":
                access(step.what, step.addr, step.value)
            case "irq":
                events.append({"kind": "irq", "device": step.device, "value": step.value})
            case "buffer" | "wrong buffer":
                address = moved.get(step.value, 0) if "buffers" in noise and run != "a" else step.value
                access("write", step.addr, address + step.slip, step.what != "buffer" or step.slip != 0)
            case "mode":
                access("write", step.addr, volatile.getrandbits(16) << 16 | step.value)
            case "uptime":
                access("read", step.addr, volatile.getrandbits(32))
            case "wait" | "clearing wait" | "timeout":
                spin(step.addr, step.busy, step.value)
                if step.what == "clearing wait":
                    access("read", step.addr, step.busy)
            case "fifo":
                for word in step.words:
                    access("read", step.addr, word)
            case "counter":
                counter += stride
                access("read", step.addr, counter + step.slip, step.slip != 0)
            case "clock":
                clock += baseline.randint(900, 1500)
                access("read", step.addr, clock)
            case "sensor":
                bits = baseline.getrandbits(sensor_bits) if baseline.random() < jitter else 0
                access("read", step.addr, step.value | bits)
            case "message" | "poll":
                number += 1
                words = [number << 16 | 2, step.addr, step.value] if step.what == "message" else [number << 16 | 1]
                for at, word in enumerate(words):
                    access("write", WINDOW + 4 * at, word)
                access("write", DOORBELL, 1)
                spin(DONE, 0, 8)
                access("write", ACK, 8)
    return _interleave(events, order) if "interleaving" in noise else events


def _interleave(events: list[Event], rng: Random) -> list[Event]:
    """Let the second device and the interrupts run early or late, each in its own order."""
    latest: dict[tuple[str, bool], float] = {}
    times = []
    for at, event in enumerate(events):
        stream = event["device"], event["kind"] == "irq"
        drift = 0 if stream == ("card", False) else rng.uniform(-12, 12)
        latest[stream] = max(latest.get(stream, 0), at + drift)
        times.append(latest[stream])
    return [events[at] for at in sorted(range(len(events)), key=times.__getitem__)]


def make_case(seed: int, change: str, noise: str, long: bool) -> Case:
    """Runs of tens of events, or of thousands, that differ by `noise` and one `change`."""
    rng = Random(f"{seed} {change} {noise}")
    noises = set(NOISES if noise == "all" else [noise])
    jobs = rng.randint(60, 160) if long else 4
    # A short run has only the extras that its change or its noise needs.
    without: set[str] = set()
    if not long and "baseline" not in noises and "counter" not in change:
        without |= {"counter", "clock", "sensor"}
    if not long and "background" not in noises and "message" not in change:
        without |= {"message"}
    steps = _script(rng, jobs, without)
    ticks, spread = jobs + 2, rng.randint(1, 1 + jobs // 50) if "baseline" in noises else 0
    changed, proof, besides = _plant(rng, change, steps, ticks)
    ticks_b = 0 if change == "no interrupts" else ticks + rng.randint(-spread, 2 * spread)
    a, b = _play(steps, seed, "a", noises, ticks), _play(changed, seed, "b", noises, ticks_b)
    repeat = _play(steps, seed, "repeat", noises, ticks + spread) if "baseline" in noises else None
    proof += [("b", e["kind"], e["device"], e["offset"], e["value"]) for e in b if e.pop("planted", False)]
    return Case(a, b, repeat, proof, besides)


@cache
def _database() -> register_db.Database:
    text = _DATABASE
    for name, addr, bits, more in _FIELDS:
        text += f'[field.{name}]\n{more}\nat = [{{ addr = {addr}, bits = "{bits}", status = "reported" }}]\n'
    return register_db.Database([read_texts(SHIPPED), {"planted.toml": text}])


def _run(events: list[Event]) -> workbench.Run:
    capture = Capture.in_memory([batch_from_rows(events)], CaptureInfo("planted"), "planted")
    return workbench.Run("planted", capture, _database(), _database().chip(None))


def _signs(row: Row) -> list[Sign]:
    signs = []
    for side in "ab":
        text = row[side] or ""
        if message := re.search(r"control=(\w+) level=(\w+)", text):
            text = str(int(message[1], 0) << 8 | int(message[2], 0))
        if text.isdigit():
            value = int(text) & 0xFFFF if row["addr"] == MODE else int(text)  # without the stamp
            signs.append((side, row["kind"], row["space"], row["addr"], value))
    return signs


def judge(case: Case) -> Verdict:
    """Diff a case. Gives the rows that report the planted change, and those that have nothing to do with it."""
    diff = workbench.diff(_run(case.a), _run(case.b), baseline=_run(case.repeat) if case.repeat else None)
    left, verdict = Counter(case.proof + case.besides), Verdict([], [])
    for row in diff.arrow().read_all().to_pylist():
        signs = [sign for sign in _signs(row) if left[sign] > 0]
        left.subtract(signs)
        if not signs:
            verdict.false.append(row)
        elif any(sign in case.proof for sign in signs):
            verdict.found.append(row)
    return verdict


def main() -> None:
    combinations = list(product((False, True), CHANGES, NOISES))
    totals: dict[str, Counter[str]] = {name: Counter() for name in (*NOISES, "total")}
    for seed in range(max(len(NOISES), round(2000 * scale_argument(__doc__)))):
        long, change, noise = combinations[seed % len(combinations)]
        found, false = judge(make_case(seed, change, noise, long))
        marked = sum(row["probable_noise"] for row in false)
        for total in totals[noise], totals["total"]:
            total.update(cases=1, missed=int(not found), marked=marked, unmarked=len(false) - marked)
            total.update(spoiled=int(len(false) > marked))
    for name, total in totals.items():
        what = f"Noise: {name}" if name in NOISES else "Total"
        figure = f"{total['missed']} missed; false rows: {total['unmarked']} unmarked, {total['marked']} probable noise"
        share = total["spoiled"] / total["cases"]
        report(f"{what}, {total['cases']:,} cases", f"{figure}; {share:.1%} of cases have an unmarked one")


if __name__ == "__main__":
    main()
