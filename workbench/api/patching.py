"""Changing and checking programs, as scripts see it."""

import warnings
from collections.abc import Collection, Mapping

from register_db import Value
from workbench.analysis.ane.checks import Checked, check_program
from workbench.analysis.ane.patching import NewWeights, TaskEdit, chosen_tasks
from workbench.api.run import Run, load
from workbench.core.loading import DbArgument, Notice, PathArgument
from workbench.export.ane.programs import Patched, save_patch
from workbench.render.ane.patches import fault_texts

__all__ = ["check", "patch"]


def patch(
    path: PathArgument | Run,
    output: PathArgument,
    edits: Mapping[str, Value] | None = None,
    where: str | None = None,
    *,
    task: int | Collection[int] = (),
    weights: NewWeights | None = None,
    chip: str | None = None,
    db: DbArgument = None,
    overwrite: bool = False,
) -> Patched:
    """Write a program with fields or raw bits set, in the tasks that `task` or `where` picks, or in all.

    `weights` gives new weights by layer. An output that ends in `.ane` is converted for the Linux driver.
    The faults that `check` finds in the result come as `Notice` warnings too.
    """
    run = path if isinstance(path, Run) else load(path, chip, db)
    tasks = chosen_tasks(run, task if isinstance(task, Collection) else [task], where)
    patched = save_patch(run, [TaskEdit(tasks, *edit) for edit in (edits or {}).items()], output, weights, overwrite)
    for notice in (*patched.notices, *fault_texts(patched.faults)):
        warnings.warn(f"{patched.path}: {notice}", Notice, stacklevel=2)
    return patched


def check(path: PathArgument | Run, chip: str | None = None, db: DbArgument = None) -> Checked:
    """The `faults` of a program that would hang or corrupt a device, and what stayed `unchecked`."""
    return check_program(path if isinstance(path, Run) else load(path, chip, db))
