"""A simulated machine with the generated script loaded, for tests that play their own steps."""

import json

import register_db
from captures.recovery import open_capture
from tracers.hook_script import Settings, hook_script
from tracers.simulated.ane.direct_driver import DirectDriver
from tracers.simulated.ane.firmware_driver import FirmwareDriver
from tracers.simulated.ane.machine import Machine
from tracers.simulated.ane.network import network_stream
from tracers.simulated.ane.target import load_hook
from tracers.simulated.hypervisor import SimulatedHypervisor


def rows_of(path):
    """A capture's events, with `attrs` parsed and `same_as` followed."""
    rows = [row for batch in open_capture(path).batches() for row in batch.to_pylist()]
    for row in rows:
        row["attrs"] = json.loads(row["attrs"] or "{}")
        row["bytes"] = row["data"] if row["same_as"] is None else rows[row["same_as"]]["data"]
    return rows


def named(rows, name, **wanted):
    return [row for row in rows if row["name"] == name and all(row[key] == value for key, value in wanted.items())]


def accesses(rows):
    return [(row["kind"] == "write", row["addr"], row["value"]) for row in rows if row["kind"] in ("read", "write")]


def played(steps):
    return [step[:3] for step in steps if type(step).__name__ == "Access"]


class Bench:
    def __init__(self, folder, chip="t8103", change_tree=None, before=None, engine=0, load=True, **settings):
        self.db = register_db.load()
        self.machine = Machine(self.db, chip, seed=7, engine=engine)
        self.stream = network_stream(self.db, chip)
        self.output = folder / "run.parquet"
        description = self.machine.describe()
        if change_tree:
            change_tree(description)
        self.hv = SimulatedHypervisor(description)
        self.steps = []
        if before:
            before(self.hv)
        if load:
            self.load(**settings)

    def load(self, output=None, use_chip=None, **settings):
        wanted = Settings(str(output or self.output), chip=use_chip, **settings)
        load_hook(self.hv, hook_script(self.db, wanted, [self.machine.soc]))

    def play(self, *parts):
        """Play steps and generators of steps, and return what the last generator returns."""
        result = None
        for part in parts:
            source = iter([part]) if isinstance(part, tuple) else iter(part)
            while True:
                try:
                    step = next(source)
                except StopIteration as stop:
                    result = stop.value
                    break
                self.steps.append(step)
                self.hv.play([step])
        return result

    def started(self, path):
        """A driver that has started the engine and loaded the network."""
        driver = {"direct": DirectDriver, "firmware": FirmwareDriver}[path](self.machine)
        self.play(self.machine.power_up(), driver.start(), driver.load(self.stream))
        return driver

    def finish(self, output=None):
        self.hv.shell_locals["stop_recording"]()
        assert self.hv.violations == []
        self.info = open_capture(output or self.output).info
        assert not [notice for notice in self.info.notices if "error of its own" in notice]
        return rows_of(output or self.output)

    def noticed(self, words):
        return any(words in notice for notice in self.info.notices)
