"""A recording inside m1n1, from loading the script to sealing the capture."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from captures.events import CaptureInfo
from captures.journal import journal_path
from tracers.console import tell
from tracers.hook.ane.direct import DirectPath
from tracers.hook.ane.engine import Engine
from tracers.hook.ane.firmware import FirmwarePath
from tracers.hook.ane.paths import paths_of
from tracers.hook.discovery import FoundEngine, Plan, soc_of, span_text
from tracers.hook.dry_run import describe
from tracers.hook.memory import RAM_TRACERS
from tracers.hook.read_ahead import ReadAhead
from tracers.hook.settings import Profile, Settings
from tracers.hook.tap import Tap
from tracers.recorder import Recorder

__all__ = ["Session", "load"]

_SEAL = "import sys; from captures.recovery import seal; seal(sys.argv[1])"


class _Followed(NamedTuple):
    engine: Engine
    paths: list[DirectPath | FirmwarePath]


def load(hv: Any, modes: type[IntEnum], bundle: Mapping[str, Any]) -> dict[str, Callable[..., None]]:
    """Start recording, or take over from an earlier load. Returns the functions for m1n1's shell."""

    def attempt(step: Callable[[], None]) -> None:
        try:
            if hv.started and hv.ctx is None:
                tell("the guest is running; stop it with Ctrl-C, and load the script from that shell")
            else:
                step()
        except Exception as error:
            tell(f"the hook could not be set up: {error!r}")

    def start_recording() -> None:
        """Record, after a dry run or `stop_recording()`."""
        attempt(lambda: Session(hv, bundle).start(modes))

    def mark(text: str) -> None:
        """Put a note of your own into the capture."""
        session = getattr(hv, "mmio_workbench", None)
        if session is None:
            tell("nothing is being recorded")
        else:
            session.recorder.mark(str(text))

    def stop_recording() -> None:
        """End the recording and seal its capture. The guest runs on."""
        if hasattr(hv, "mmio_workbench"):
            hv.mmio_workbench.close()

    if bundle["settings"]["dry_run"]:
        attempt(partial(_dry_run, hv, bundle))
    else:
        start_recording()
    return {"mark": mark, "start_recording": start_recording, "stop_recording": stop_recording}


def _dry_run(hv: Any, bundle: Mapping[str, Any]) -> None:
    settings, soc = Settings(**bundle["settings"]), soc_of(hv.adt)
    chip = settings.chip or soc
    known = "in the database" if soc in bundle["socs"] else "not in the database"
    tell(f"dry run on {soc or 'an unknown chip'} ({known})" + f", with the offsets of {chip}" * (chip != soc))
    notices: list[str] = []
    plan = Plan(hv.adt, Profile(bundle["profiles"].get(chip, {})), notices.append)
    plan.add(settings)
    for line in describe(hv, plan, settings, _ignored(bundle, chip, plan)):
        tell(line)
    tell(f"would write {_free_path(settings.output, settings.overwrite)}")
    for notice in dict.fromkeys(notices):
        tell(f"notice: {notice}")
    tell("nothing is recorded until you type start_recording() in m1n1's shell, which -S opens before the boot")


def _ignored(bundle: Mapping[str, Any], chip: str | None, plan: Plan) -> list[tuple[int, int]]:
    settings, engines = Settings(**bundle["settings"]), plan.engines
    bases = {"ane": [found.base for found in engines], "dart": [dart for found in engines for dart in found.darts]}
    named = bundle["ignored"].get(chip, [])
    if settings.ignore and not named:
        plan.notice(f"this chip has no register named {', '.join(settings.ignore)} to leave out")
    places = [(base + offset, size) for space, offset, size in named for base in bases.get(space, [0])]
    return places + [(start, size) for start, size in settings.ignore_ranges]


class Session:
    """The hook, as loaded once. It keeps itself in `hv.mmio_workbench`, where the next load finds it."""

    def __init__(self, hv: Any, bundle: Mapping[str, Any]) -> None:
        self.settings = Settings(**bundle["settings"])
        self.followed: dict[str, _Followed] = {}
        self._hv = hv
        self._bundle = bundle
        self._soc = soc_of(hv.adt)
        self._chip = self.settings.chip or self._soc
        self.resolved: Mapping[str, Any] = bundle["profiles"].get(self._chip, {})
        self._profile = Profile(self.resolved)
        self._attached = ExitStack()
        earlier = self._earlier = getattr(hv, "mmio_workbench", None)
        goes_on = earlier is not None and earlier.settings.output == self.settings.output
        self.recorder: Recorder = earlier.recorder if earlier and goes_on else self._open_recorder()
        self.recorder.max_snapshot = self.settings.max_snapshot
        self.recorder.info.labels.update(self.settings.labels)
        self.recorder.info.details.update(_filters(self.settings))

    def start(self, modes: type[IntEnum]) -> None:
        """Put the hook into m1n1's tables."""
        recorder, settings = self.recorder, self.settings
        inherited = self._take_over()
        self._hv.mmio_workbench = self
        atexit.register(self._at_exit)
        tap = Tap(self._hv, modes, recorder, self._forget_memory)
        self._attached.callback(tap.close)
        if settings.read_ahead and hasattr(self._hv.iface, "readfull"):
            self._attached.callback(ReadAhead(self._hv.iface).close)
        plan = Plan(self._hv.adt, self._profile, recorder.notice)
        plan.add(settings)
        if plan.compatible:
            recorder.info.details["compatible"] = {**recorder.info.details.get("compatible", {}), **plan.compatible}
        if plan.shared:
            recorder.info.details["only_power_registers"] = [span_text(*window[:2]) for window in plan.shared]
        for region in plan.regions:
            tap.trace(region, reads=not settings.writes_only)
        for start, size in _ignored(self._bundle, self._chip, plan):
            tap.ignore(start, size)
        handlers: dict[int, Callable[[int], object]] = {
            number: partial(recorder.interrupt, name=name, device=name) for number, name in plan.interrupts.items()
        }
        for found in plan.engines:
            engine, paths = self.followed[found.name] = inherited.get(found.name) or self._follow(found)
            for source in (engine.memory, *paths) if paths else ():
                for watch in source.watches():
                    tap.watch(watch)
            handlers.update(dict.fromkeys(found.interrupts, engine.interrupt))
        for number, handler in handlers.items():
            try:
                tap.trace_interrupt(number, handler)
            except Exception as error:
                recorder.notice(f"m1n1 can't trace interrupt {number} ({error!r}); skipped")
        names = dict.fromkeys(region.name or f"{region.start:#x}" for region in plan.regions)
        if not recorder.info.simulated:
            tell(f"recording {', '.join(names) or 'nothing'} on {self._soc or 'an unknown chip'} to {recorder.path}")
            if plan.shared:
                spans = ", ".join(recorder.info.details["only_power_registers"])
                tell(
                    f"the whole system uses {spans}, so only power registers are recorded there; --range adds the rest"
                )

    def detach(self) -> None:
        """Leave m1n1's tables, with the capture still open."""
        atexit.unregister(self._at_exit)
        self._attached.close()
        if getattr(self._hv, "mmio_workbench", None) is self:
            del self._hv.mmio_workbench

    def close(self) -> None:
        """End the recording, and have our own interpreter seal it."""
        path, sealer = self.recorder.path, self.settings.sealer
        with suppress(Exception):
            self.detach()
        with suppress(Exception):
            self.recorder.close(seal=False)
            if sealer is not None:
                tell(f"sealing {path}")
                command = [sealer, "-E", "-P", "-c", _SEAL, path]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
        if sealer is not None and not os.path.exists(journal_path(path)):
            tell(f"{self.recorder.count:,} events are in {path}")
        elif sealer is not None:
            tell(f"the events are in {journal_path(path)}; opening {path} with mmio seals them")

    def _at_exit(self) -> None:
        # Python keeps the exception that ended the program. m1n1's shell keeps its own there too, from other frames.
        trace = getattr(sys, "last_traceback", None)
        if trace is not None and trace.tb_frame.f_globals.get("__name__") == "__main__":
            with suppress(Exception):
                self.recorder.note_failure(sys.last_value)
        self.close()

    def _take_over(self) -> dict[str, _Followed]:
        """End the earlier load, and keep what it has learnt: tables, rings and programs aren't announced twice."""
        earlier, self._earlier = self._earlier, None
        if earlier is None:
            return {}
        if earlier.recorder is self.recorder:
            earlier.detach()
        else:
            earlier.close()
            for engine, paths in earlier.followed.values():
                engine.move_to(self.recorder)
                for path in paths:
                    path.forget_events()
        return earlier.followed if earlier.resolved == self.resolved else {}

    def _follow(self, found: FoundEngine) -> _Followed:
        reader = partial(_read_ram, self._hv, lambda text: engine.notice(text))
        engine: Engine = Engine(found.name, found.base, found.darts, self._profile, self.recorder, reader)
        if not (paths := paths_of(engine)):
            engine.notice(
                f"the database has no doorbells for {self._chip or 'this chip'}, so only accesses and interrupts are "
                "recorded; `mmio hook --chip` tries another chip's offsets"
            )
        return _Followed(engine, paths)

    def _forget_memory(self) -> None:
        for engine, _ in self.followed.values():
            engine.memory.forget()

    def _open_recorder(self) -> Recorder:
        settings = self.settings
        is_simulated = bool(getattr(self._hv, "simulated", False))
        info = CaptureInfo(
            source="simulated target" if is_simulated else "m1n1",
            chip=self._soc if self._soc in self._bundle["socs"] else settings.chip,
            labels=dict(settings.labels),
            simulated=is_simulated,
            details={"soc": self._soc, **_filters(settings)},
        )
        path = _free_path(settings.output, settings.overwrite)
        recorder = Recorder(path, info, overwrite=settings.overwrite)
        if settings.chip not in (None, self._soc):
            recorder.notice(f"doorbells, rings and page tables were followed with the offsets of {settings.chip}")
        return recorder


def _filters(settings: Settings) -> dict[str, Any]:
    ignored = settings.ignore + [f"{start:#x}+{size:#x}" for start, size in settings.ignore_ranges]
    return {key: value for key, value in (("writes_only", settings.writes_only), ("ignored", ignored)) if value}


def _free_path(wanted: str, overwrite: bool) -> str:
    """The wanted path or the nearest that can be had, since refusing would cost a reboot."""
    folders = (os.path.dirname(wanted) or ".", ".")
    folder = next((folder for folder in folders if _takes_files(folder)), None) or tempfile.gettempdir()
    stem, suffix = os.path.splitext(os.path.abspath(os.path.join(folder, os.path.basename(wanted))))
    for number in count(1):
        path = stem + suffix if number == 1 else f"{stem}-{number}{suffix}"
        may_replace = overwrite and path == wanted and os.path.isfile(path)
        if not os.path.lexists(journal_path(path)) and (may_replace or not os.path.lexists(path)):
            break
    return path


def _takes_files(folder: str) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder):
            return True
    except OSError:
        return False


def _read_ram(hv: Any, notice: Callable[[str], None], addr: int, size: int) -> bytes:
    """Physical memory, for as far as m1n1 has mapped it as the guest's RAM.

    A wrong table entry must reach neither a device nor a protected carve-out: over USB, m1n1 reads without a guard
    against faults (src/uartproxy.c), so the target would reboot.
    """
    stop = addr
    for zone, tracers in hv.mmio_maps.overlaps(range(addr, addr + size)):
        if zone.start > stop or RAM_TRACERS.isdisjoint(tracers):
            break
        stop = min(zone.stop, addr + size)
    if stop < addr + size:
        notice("the engine was pointed at protected memory, or outside RAM; that part is recorded as unmapped")
    try:
        return bytes(hv.iface.readmem(addr, stop - addr)) if stop > addr else b""
    except RuntimeError as error:
        if type(error).__name__ == "UartRemoteError":  # over a UART, a fault is reported
            return b""
        raise
