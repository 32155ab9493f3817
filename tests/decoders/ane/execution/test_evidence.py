"""Which fields running the corpus supports.

A field is supported on a generation if real programs give it several values, and one of them stops computing its model
when its value is replaced by the most usual one. A refusal of something that isn't modelled doesn't count. Weights are
given as arrays, so nothing here says how they are stored.
"""

import re
from collections import Counter
from functools import cached_property

import numpy as np
import pytest
from support.models import by_slot, case_for, with_known_models
from support.programs import GENERATIONS

import register_db
import workbench
from decoders.ane.execution.machine import Machine
from decoders.ane.operands import Operands
from decoders.ane.task_fields import task_words
from decoders.ane.task_set import TaskSet
from decoders.ane.weights import Constants
from register_db import Layout
from workbench.analysis.ane.weights import given_by_task
from workbench.api.execution import machine_for

SOURCE = "execution"
WRONG_DATA = re.compile(r"nothing wrote|unwritten|can't take an array|it computes|has no input|each input once")


class Program:
    def __init__(self, corpus, file, chip):
        self.corpus, self.file, self.run = corpus, file, workbench.load(corpus / file, chip)
        self.machine, tasks = machine_for(self.run), self.run.task_set
        self.size = sum(np.prod(step.result.shape) for step in self.machine.steps)
        self.words = {}
        for number in range(len(tasks)):
            for word in task_words(tasks.framing, tasks.task(number)):
                self.words.setdefault((word.space, word.addr), []).append((tasks.offsets[number] + word.offset) // 4)

    def values(self, placed):
        """Its raw values, with the default if some task leaves it out."""
        places = self.words.get((placed.field.space, placed.addr), [])
        values = {placed.raw(word) for word in np.frombuffer(self.run.task_set.data, "<u4")[places].tolist()}
        if len(places) < len(self.run.task_set) and placed.place.default is not None:
            values.add(placed.raw(placed.encode(placed.place.default)))
        return values

    @cached_property
    def case(self):
        case = case_for(self.corpus, self.file, self.run)
        given = given_by_task(self.run, case.weights)
        assert self.matches(self.machine, self.run.operands, case, given), self.file
        return case, given

    def matches(self, machine, operands, case, given):
        results = machine.run(by_slot(self.machine, case), Constants(operands, self.run.program), *given)
        return [case.error(output) <= case.tolerance for output in results.outputs.values()] == [True]

    def breaks(self, placed, raw):
        tasks = self.run.task_set
        words = np.frombuffer(tasks.data, "<u4").astype(np.int64)
        places = self.words.get((placed.field.space, placed.addr), [])
        words[places] = words[places] & ~placed.place.mask | raw << placed.place.lsb
        stream = self.run.program.stream._replace(data=words.astype("<u4").tobytes())
        if stream.data == tasks.data:
            return False
        operands = Operands(self.run.db, self.run.chip, TaskSet(tasks.framing, [stream]))
        try:
            machine = Machine(operands, self.run.program.container)
            return plan(machine) != plan(self.machine) and not self.matches(machine, operands, *self.case)
        except workbench.InputError as error:
            return bool(WRONG_DATA.search(error.cause))


def plan(machine):
    """What a run depends on, apart from where weights lie. The same plan needn't be run again."""
    settings = [{k: v for k, v in vars(step.arithmetic).items() if k != "_settings"} for step in machine.steps]
    tensors = [tensor for step in machine.steps for tensor in (*step.sources, step.result)]
    return settings, [tensor._replace(views=list(map(without_idle_strides, tensor.views))) for tensor in tensors]


def without_idle_strides(view):
    """The stride of an axis of one step is never used."""
    return view._replace(strides=[stride * (size > 1) for stride, size in zip(view.strides, view.shape, strict=True)])


def supported_fields(corpus, chip, monkeypatch):
    """Each field that no other test confirms and that running supports, with the program that needs it."""
    consulted, find = set(), Layout.find
    with monkeypatch.context() as patch:
        # A field that is never looked up can't change a result.
        patch.setattr(Layout, "find", lambda layout, name: consulted.add(found := find(layout, name)) or found)
        programs = [Program(corpus, file, chip) for file, of in with_known_models(corpus).items() if of == chip]
    programs.sort(key=lambda program: program.size)
    found = {}
    for placed in filter(None, consulted):
        if placed.index or (placed.place.status == "confirmed" and SOURCE not in placed.place.sources):
            continue
        counts = Counter(value for program in programs for value in sorted(program.values(placed)))
        if len(counts) > 1:
            ((usual, _),) = counts.most_common(1)
            if witness := next((program for program in programs if program.breaks(placed, usual)), None):
                found[placed.name] = witness.file
    return found


@pytest.mark.slow
@pytest.mark.parametrize("chip", GENERATIONS)
def test_the_fields_that_cite_running_are_those_that_it_supports(corpus, chip, monkeypatch):
    db = register_db.load()
    fields = [placed for space in ("header", "task") for placed in db.layout(space, chip).fields.values()]
    citing = {placed.name: placed.place.status for placed in fields if SOURCE in placed.place.sources}
    assert citing == dict.fromkeys(supported_fields(corpus, chip, monkeypatch), "confirmed")
