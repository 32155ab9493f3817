"""What could be typed next in a filter."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from workbench.core.run import RunData
from workbench.where.checking import TRUTHS
from workbench.where.filters import task_scope
from workbench.where.scopes import EventScope, MessageScope, Scope, TableScope
from workbench.where.syntax import COMPARISONS
from workbench.where.tokens import MAX_LENGTH, Token, spelling, tokenize

__all__ = ["Completion", "complete"]

_BEING_TYPED = re.compile(r"[\w.\[\]]*")
_AFTER_NAME = ("==", "!=", ">", ">=", "<", "<=", "in", "not in", "is absent", "is present", "contains", "matches")
# Beyond this many events, finding the values that occur would hold up a key press.
_SCANNED_EVENTS = 200_000


class Completion(NamedTuple):
    """Any of `options`, best first, can replace the text from `start` to the cursor."""

    start: int
    options: list[str]


def complete(text: str, *runs: RunData, table: str | pa.Table | None = None) -> Completion:
    """Complete the text before the cursor, for a table or its name; by default for `events` and `tasks`."""
    if len(text) > MAX_LENGTH:
        return Completion(len(text), [])
    typed = next(_BEING_TYPED.finditer(text[::-1]))[0][::-1]
    start = len(text) - len(typed)
    if isinstance(table, pa.Table):
        scopes: list[Scope] = [TableScope([table], runs)]
    elif table == "messages":
        scopes = [MessageScope(runs)]
    else:
        scopes = [make(runs) for name, make in (("events", EventScope), ("tasks", task_scope)) if table in (name, None)]
    tokens = list(tokenize(text[:start]))[:-1]
    options = () if any(token.kind == "stray" for token in tokens) else _options(tokens, typed, scopes)
    wanted = typed.lower()
    fitting = [option for option in dict.fromkeys(options) if wanted in option.lower()]
    return Completion(start, sorted(fitting, key=lambda option: not option.lower().startswith(wanted)))


def _options(tokens: Sequence[Token], typed: str, scopes: Sequence[Scope]) -> Iterable[str]:
    test = tokens[max((at + 1 for at, token in enumerate(tokens) if token.kind in ("and", "or")), default=0) :]
    while test and test[0].kind in ("(", "not"):
        test = test[1:]
    if not test:
        if "[" in typed:
            return [placed.name for scope in scopes for placed in scope.elements(typed.partition("[")[0])]
        return [name for scope in scopes for name in scope.names]
    last = test[-1].kind
    if len(test) == 1:
        return (*_AFTER_NAME, "and", "or")
    if last == "is" or (last == "not" and test[-2].kind == "is"):
        return ("absent", "present")
    if last in (*COMPARISONS, "(", ","):
        return [value for scope in scopes for value in _values(test[0].text, scope)]
    return {"not": ("in",), "in": ("(",)}.get(last, ("and", "or") if last in ("word", "number", "text", ")") else ())


def _values(name: str, scope: Scope) -> Iterable[str]:
    operand = scope.find(name)
    if operand is None:
        return ()
    if operand.kind == "flag":
        return TRUTHS
    is_small = not isinstance(scope, EventScope) or sum(len(run.capture) for run in scope.runs) <= _SCANNED_EVENTS
    return map(spelling, (*(operand.seen() if operand.seen and is_small else ()), *operand.values))
