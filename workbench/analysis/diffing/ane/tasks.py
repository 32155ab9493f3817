"""The comparison of two runs' tasks: paired by layer or in sequence, then compared field by field."""

from collections.abc import Iterator, Set
from functools import cached_property

import numpy as np

from captures.arrays import Mask, Numbers
from register_db.model.definitions import TASK
from workbench.analysis.diffing.ane.alignment import Alignment, out_of_order
from workbench.analysis.diffing.ane.constants import CONSTANTS, ConstantsDiff, compare_constants
from workbench.analysis.diffing.ane.differences import Difference, TaskPairs
from workbench.analysis.diffing.ane.generation_rules import GenerationRules
from workbench.analysis.diffing.ane.plans import Plans
from workbench.analysis.diffing.ane.task_items import Item, Reading, same_generation, task_items
from workbench.analysis.diffing.change import ADDED, ASIDE, CHANGED, EQUAL, REMOVED, Change, change_of
from workbench.analysis.diffing.inputs import seq_range
from workbench.analysis.diffing.options import TASK_KIND, Options
from workbench.core.run import RunData

__all__ = ["ORDER", "TaskDiff", "TaskPairs", "seq_of"]

ORDER = f"{TASK} (order)"
"""The name of a row for a task that runs at another point."""

_INFERRED = (
    "Defaults are inferred from what the compiler leaves out, as are unused fields; no device has confirmed them."
)


def _chosen(runs: tuple[RunData, RunData], options: Options) -> Iterator[Numbers]:
    """Each run's tasks that pass the filters."""
    for run in runs:
        found, span = run.run_tasks, seq_range(run, options.between)
        seq = np.where(found.submission >= 0, found.submission, found.snapshot)
        passes = (seq >= span.start) & (seq < span.stop) & options.wants_tasks
        if options.wants_tasks and options.where and options.where.strip():
            from workbench.where.filters import TaskFilter  # which needs Arrow

            passes &= TaskFilter(options.where, *runs).mask(run)
        yield np.flatnonzero(passes)


def _side_by_side(partner: Numbers, chosen_a: Numbers, chosen_b: Numbers) -> TaskPairs:
    """A's tasks in order. One that only B has goes before the first whose partner follows it."""
    task_b = partner[chosen_a]
    added = np.setdiff1d(chosen_b, task_b[task_b >= 0], assume_unique=True)
    slots = np.searchsorted(np.maximum.accumulate(task_b), added)
    task_a, task_b = np.insert(chosen_a, slots, -1), np.insert(task_b, slots, added)
    return TaskPairs(task_a, task_b, np.where(task_a < 0, ADDED, np.where(task_b < 0, REMOVED, EQUAL)).astype(np.int8))


def _task_numbers(run: RunData) -> Reading:
    return Reading(np.arange(len(run.task_set)), np.ones(len(run.task_set), np.bool_), int, str)


class TaskDiff:
    """Two runs' tasks, paired and judged. `noisy` names what a baseline showed to vary.

    `partner` gives the task of B for each task of A, or -1, where that is already settled.
    """

    def __init__(
        self, a: RunData, b: RunData, options: Options, noisy: Set[str] = frozenset(), partner: Numbers | None = None
    ) -> None:
        self.a, self.b, self._options, self.noisy = a, b, options, noisy
        if partner is None:
            in_a, in_b = _chosen((a, b), options)
        else:
            in_a, in_b = np.flatnonzero(partner >= 0), partner[partner >= 0]
        chosen = in_a, in_b
        self._alignment = Alignment(a, b, chosen, noisy, partner)
        self.approximate = self._alignment.approximate
        self.pairs = _side_by_side(self._alignment.partner, *chosen)
        self._notices: list[str] = []
        self.differences: list[Difference] = []
        """Each item that differs somewhere, once for each rule that sets it aside and once for where none does."""
        state = self.pairs.state
        for item, rule, rows in self._compared() if self.pairs.paired.any() else ():
            if rows.any() and options.wants(TASK_KIND, item.block):
                rule = rule or ("baseline" if item.name in noisy else None)
                self.differences.append(Difference(item, rule, rows))
                state[rows & (state != CHANGED)] = ASIDE if rule else CHANGED

    def _compared(self) -> Iterator[Difference]:
        a, b, pairs, rules = self.a, self.b, self.pairs, self._options.rules
        order = Item(ORDER, TASK, None, TASK, _task_numbers(a), _task_numbers(b), _task_numbers)
        yield Difference(order, None, self._moved())
        across = None if same_generation(a, b) else GenerationRules(a, b, pairs, rules)
        for item in task_items(a, b, rules):
            if across and not item.rule:
                yield from across.judge(item)
            else:
                yield Difference(item, item.rule, pairs.differing(item))
        if across:
            yield from across.beyond_shared_fields()
            self._notices = across.notices

    def _moved(self) -> Mask:
        moved = self.pairs.paired
        places = self.pairs.task_b[moved]
        moved[moved.copy()] = out_of_order(places.tolist()) if (np.diff(places) < 0).any() else False
        return moved

    @cached_property
    def _constants(self) -> ConstantsDiff:
        options = self._options
        if not options.wants(CONSTANTS, CONSTANTS) or not options.wants_device(TASK_KIND):
            return ConstantsDiff([], [])
        if options.where and self.a.is_program and self.b.is_program:
            return ConstantsDiff([], ["Weights and other constants were not compared, since a filter chooses tasks."])
        return compare_constants(self.a, self.b)

    @property
    def loose_rows(self) -> list[Change]:
        """The changes in weights and other constants, which are read only now."""
        return self._constants.rows

    @cached_property
    def notices(self) -> list[str]:
        """What was assumed, or could not be compared."""
        found = [_INFERRED] * any(rule in ("defaults", "unused") for _, rule, _ in self.differences)
        return [*found, *self._alignment.notices, *self._notices, *self._constants.notices]

    @cached_property
    def plans(self) -> Plans:
        """The two networks layer by layer, and how each is carried out. Empty if the tasks aren't paired by layer."""
        pairs = self.pairs if self._alignment.has_layers else TaskPairs(*(side[:0] for side in self.pairs))
        return Plans(self.a, self.b, pairs, self._alignment.layers, with_weights=self._constants.read)

    def varying_names(self) -> set[str]:
        """What differs in any pair."""
        return {item.name for item, _, _ in self.differences}

    def counts(self) -> Iterator[tuple[str, str, int]]:
        """The block, the change and the number of rows, perhaps in several parts."""
        task_a, task_b, state = self.pairs
        if self._options.wants(TASK_KIND, TASK):
            yield from (
                (TASK, name, int((state == lone).sum())) for name, lone in (("added", ADDED), ("removed", REMOVED))
            )
        for item, rule, differs in self.differences:
            if rule is None:
                in_a, in_b = item.a.present[task_a[differs]], item.b.present[task_b[differs]]
                for name, chosen in (("changed", in_a & in_b), ("added", ~in_a), ("removed", ~in_b)):
                    yield item.block, name, int(chosen.sum())

    def aside_counts(self) -> Iterator[tuple[str, int]]:
        """The rule and the number of rows that it set aside, perhaps in several parts."""
        return ((rule, int(differs.sum())) for _, rule, differs in self.differences if rule)

    def rows(self, aside: bool) -> Iterator[Change]:
        """The rows that are set aside, or the others."""
        differences = [each for each in self.differences if bool(each.rule) == aside]
        state = self.pairs.state
        for pair in np.flatnonzero(np.isin(state, (ASIDE, CHANGED) if aside else (CHANGED, ADDED, REMOVED))).tolist():
            yield from self.rows_of(pair, differences)

    def rows_of(self, pair: int, differences: list[Difference] | None = None) -> list[Change]:
        """A pair's rows for some differences, or for all. A whole task that one run lacks is one row."""
        task_a, task_b = (None if tasks[pair] < 0 else int(tasks[pair]) for tasks in self.pairs[:2])
        where = (seq_of(self.a, task_a), seq_of(self.b, task_b), task_a, task_b)
        if task_a is None or task_b is None:
            a, b = (None if task is None else run.summary(task) for run, task in ((self.a, task_a), (self.b, task_b)))
            whole = Change(
                change_of(a, b), TASK, TASK, None, a, b, TASK_KIND, None, TASK, *where, a_text=a or "", b_text=b or ""
            )
            return [whole] if self._options.wants(TASK_KIND, TASK) else []
        rows = []
        for item, rule, differs in self.differences if differences is None else differences:
            if differs[pair]:
                first, second = item.a.at(task_a), item.b.at(task_b)
                texts = ("" if first is None else item.a.text(first), "" if second is None else item.b.text(second))
                named = (item.name, item.space, item.addr, first, second, TASK_KIND, None, item.block)
                note = item.note or self._default(item.a if first is None else item.b if second is None else None)
                row = Change(change_of(first, second), *named, *where, rule=rule, detail_text=note)
                rows.append(
                    row._replace(lsb=item.lsb, width=item.width, status=item.status, a_text=texts[0], b_text=texts[1])
                )
        return rows

    def _default(self, absent: Reading | None) -> str:
        if absent is None or absent.default is None or same_generation(self.a, self.b):
            return ""
        return f"default {absent.text(absent.default)}"


def seq_of(run: RunData, task: int | None) -> int | None:
    """The event that submits or holds a task."""
    if task is None or run.is_program:
        return None
    submission = int(run.run_tasks.submission[task])
    return submission if submission >= 0 else int(run.run_tasks.snapshot[task])
