"""The fields known on one generation, as labels for the same models on the others."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import PurePath

from captures.errors import InputError
from register_db import Database, Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.inference.labels import Label, LabelledSample, LabelTable, LabelValue
from workbench.analysis.inference.samples import Samples, open_rows
from workbench.analysis.unknowns.activity import chip_for
from workbench.analysis.unknowns.unnamed_bits import descriptor_words
from workbench.core.loading import allow_open_files
from workbench.core.run import RunData

__all__ = ["carried_labels"]

MAX_PAIRED_TASKS = 64
"""How many of a model's tasks are compared."""

_Opened = list[tuple[LabelledSample, RunData]]


def _label_value(placed: Placed, value: Value | None) -> LabelValue | None:
    if isinstance(value, str):
        return placed.encode(value) >> placed.place.lsb
    if isinstance(value, float):
        return Fraction(value) if math.isfinite(value) else None
    return None if value is None else int(value)


def _models(table: LabelTable, by_chip: dict[str, _Opened], source: str) -> dict[LabelledSample, object]:
    """What makes rows the same model: the `model` column, or else the file's name, or else the labels."""
    if any(row.model for row in table.rows):
        return {row: row.model and (row.model.casefold(), row.task) for row in table.rows}
    ways: list[dict[LabelledSample, object]] = [{row: (PurePath(row.file).name, row.task) for row in table.rows}]
    if table.labels:
        ways.append({row: tuple(label.values[at] for label in table.labels) for at, row in enumerate(table.rows)})
    for models in ways:
        known = [models[row] for row, _ in by_chip[source]]
        others = [models[row] for chip, opened in by_chip.items() if chip != source for row, _ in opened]
        if set(known) & set(others) and len(set(known)) == len(known):
            return models
    raise InputError(
        f"no file of {source} can be paired with one of another generation; add a model column", table.name
    )


def carried_labels(
    table: LabelTable, db: Database, chip: str | None, from_chip: str, wanted: Sequence[str], notices: list[str]
) -> Iterator[tuple[Samples, list[Label]]]:
    """For each other generation, its tasks that have a counterpart, labelled with the counterparts' fields."""
    generation = db.chip(from_chip).generation
    source = generation.name if generation else from_chip
    by_chip: dict[str, _Opened] = {}
    allow_open_files(len(table.rows))
    for row, run in open_rows(table, db, chip, notices):
        by_chip.setdefault(chip_for(run, "task"), []).append((row, run))
    if source not in by_chip or len(by_chip) < 2:
        raise InputError(
            f"it needs files of {source} and of another generation; it has {', '.join(by_chip)}", table.name
        )
    models = _models(table, by_chip, source)
    originals: dict[object, tuple[LabelledSample, RunData]] = {}
    for row, run in by_chip.pop(source):
        if models[row] and (first := originals.setdefault(models[row], (row, run))[0]) is not row:
            raise InputError(f"line {first.line} has the same model on {source}", table.name, f"line {row.line}")
    names = {db.field(name.partition("[")[0]).name for name in wanted}
    fields = [placed for space in DESCRIPTOR_SPACES for placed in db.layout(space, source).fields.values()]
    fields = [placed for placed in fields if not names or placed.field.name in names]
    for target, opened in by_chip.items():
        samples, decoded = Samples(target), []
        for row, run in opened:
            if models[row] not in originals:
                continue
            original_row, original = originals[models[row]]
            if row.task is not None and original_row.task is not None:
                pairs = [(original_row.task, row.task)]
            elif len(original.task_set) == len(run.task_set):
                pairs = [(task, task) for task in range(min(len(run.task_set), MAX_PAIRED_TASKS))]
            else:
                notices.append(f"{row.file} is left out: it has not as many tasks as {original_row.file}")
                continue
            words = list(descriptor_words(run))
            for theirs, ours in pairs:
                samples.add(row._replace(task=ours), run, words)
                decoded.append(original.task_values(theirs))
        if not decoded:
            notices.append(f"no file of {target} has a counterpart on {source}")
            continue
        labels = [
            Label(placed.name, [_label_value(placed, values.get(placed.name)) for values in decoded], placed)
            for placed in fields
        ]
        yield samples, [label for label in labels if names or len(set(label.values) - {None}) > 1]
