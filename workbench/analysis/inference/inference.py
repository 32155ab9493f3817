"""From a table of samples to suggestions, one generation at a time."""

from collections.abc import Iterator, Sequence

import register_db
from captures.errors import InputError
from register_db import Database
from workbench.analysis.inference import MAX_CHANCE
from workbench.analysis.inference.generations import carried_labels
from workbench.analysis.inference.labels import Label, LabelTable, read_labels
from workbench.analysis.inference.samples import MAX_ADDRESSES, Samples, open_rows
from workbench.analysis.inference.search import MAX_FACTORS, search
from workbench.analysis.inference.suggestions import Inference, Suggestion, Unfound, suggest
from workbench.analysis.unknowns.activity import chip_for
from workbench.core.loading import DbArgument, PathArgument

__all__ = ["run_inference"]


def _by_generation(
    table: LabelTable, db: Database, chip: str | None, notices: list[str]
) -> Iterator[tuple[Samples, list[Label]]]:
    groups: dict[str, tuple[Samples, list[int]]] = {}
    for at, (row, run) in enumerate(open_rows(table, db, chip, notices)):
        generation = chip_for(run, "task")
        samples, rows = groups.get(generation) or groups.setdefault(generation, (Samples(generation), []))
        samples.add(row, run)
        rows.append(at)
    for samples, rows in groups.values():
        yield samples, [Label(label.name, [label.values[at] for at in rows]) for label in table.labels]


def run_inference(
    labels_csv: PathArgument,
    db: DbArgument = None,
    *,
    chip: str | None = None,
    labels: Sequence[str] = (),
    from_chip: str | None = None,
    max_chance: float = MAX_CHANCE,
) -> Inference:
    """`workbench.infer` without pandas or warnings."""
    if not 0 < max_chance <= 1:
        raise InputError(f"the greatest chance to accept must be above 0 and at most 1, not {max_chance}")
    database, wanted = register_db.load(db), [labels] if isinstance(labels, str) else labels
    database.chip(chip)
    table = read_labels(labels_csv, () if from_chip else wanted, pairing=bool(from_chip))
    notices = [] if from_chip else list(table.notices)
    if from_chip:
        groups = carried_labels(table, database, chip, from_chip, wanted, notices)
    else:
        groups = _by_generation(table, database, chip, notices)
    ranked: list[tuple[float, list[Suggestion]]] = []
    unfound = []
    for samples, sought in groups:
        factors = [label for label in sought if not (from_chip or label.is_words) and len(set(label.values)) > 1]
        if len(factors) > MAX_FACTORS:
            notices.append(f"products are tried only among the first {MAX_FACTORS} numeric labels")
        if samples.skipped:
            notices.append(f"{samples.skipped:,} accesses are left out: they go beyond {MAX_ADDRESSES:,} addresses")
        found = search(samples, sought, max_chance, factors[:MAX_FACTORS])
        ranked += suggest(found.fits, samples, database)
        unfound += [Unfound(label, samples.chip, reason) for label, reason in found.reasons.items()]
    ranked.sort(key=lambda group: round(group[0], 6))
    return Inference([row for _, rows in ranked for row in rows], unfound, list(dict.fromkeys(notices)))
