"""Checking a filter's names and values, so that a misspelling is an error and not an empty result."""

import re

from register_db.errors import did_you_mean
from workbench.where.scopes import Operand, Scope
from workbench.where.syntax import COMPARISONS, Test
from workbench.where.tokens import FilterError, Token

__all__ = ["TRUTHS", "check_test"]

TRUTHS = {"true": 1, "false": 0}

_TEXTUAL = ("text", "enum")
_LISTED_VALUES = 12
_HEX = re.compile(r"[0-9a-f*?]*")


def check_test(text: str, test: Test, scope: Scope) -> Token | None:
    """Raise unless a test makes sense. Returns its right side if that is a second name and not a value."""

    def fault(cause: str, token: Token) -> FilterError:
        return FilterError(cause, text, token.start, token.end)

    name = test.name.text
    operand = scope.find(name)
    if operand is None:
        raise fault(scope.why_unknown(name), test.name)
    if operand.kind == "bytes":
        is_hex = all(value.kind == "text" and _HEX.fullmatch(value.text) for value in test.values)
        if test.bits is not None or test.ranges or test.op in ("true", *COMPARISONS[2:]) or not is_hex:
            raise fault(f'{name} is bytes; compare it with lower-case hexadecimal in quotes, such as "18ff"', test.name)
        return None
    is_numeric = test.bits is not None or operand.kind not in _TEXTUAL
    is_closed = operand.kind == "text" and operand.seen is None
    if test.bits is not None and operand.kind in ("real", "text"):
        raise fault(f"{name} is not a whole number, so it has no bits to test", test.name)
    if test.op == "true" and test.bits is None and operand.kind not in ("flag", "register"):
        raise fault(f"{name} is not a flag; compare it with a value, or write `{name} is present`", test.name)
    if test.op in ("matches", "contains"):
        if is_numeric:
            raise fault(f"{name} is a number, and only text can be matched", test.name)
        return None
    if test.ranges and is_closed:
        raise fault(f"{name} is text, which has no ranges", test.ranges[0][0])
    is_ordering = test.op in COMPARISONS[2:]
    for value in test.values:
        if value.kind == "number" and not is_closed:
            continue
        if operand.kind == "flag" and value.kind == "word" and value.text.lower() in TRUTHS:
            continue
        is_value = not is_numeric and value.text in operand.values
        if value.kind == "word" and test.op in COMPARISONS and not is_value and (other := scope.find(value.text)):
            if is_numeric == (other.kind not in _TEXTUAL) and (is_numeric or not is_ordering):
                if is_numeric or not _is_known(name, operand, value, scope):
                    return value
            elif is_numeric:
                raise fault(f"{name} is a number and {value.text} is text", value)
        if is_numeric:
            if value.kind == "word" and "." in value.text and test.op in COMPARISONS:
                raise fault(scope.why_unknown(value.text), value)
            wanted = "a flag, so it is true or false" if operand.kind == "flag" else "a number, such as 64 or 0x40"
            raise fault(f"{name} is {wanted}, not {value.text[:80]!r}", value)
        if is_ordering:
            raise fault(f"names have no order; compare {name} with ==, != or in", value)
        if not _is_known(name, operand, value, scope):
            raise fault(_no_such_value(name, operand, value), value)
    return None


def _is_known(name: str, operand: Operand, value: Token, scope: Scope) -> bool:
    if value.text in operand.values or (operand.kind == "enum" and value.text.isdecimal()):
        return True
    if operand.seen is None:
        return False
    if name == "register" and any(placed.name == value.text for placed in scope.elements(value.text)):
        return True
    if name == "register" and any(placed.field.name in operand.values for placed in scope.elements(value.text)):
        return True  # an alias
    return value.kind == "text" or value.text in operand.seen()


def _no_such_value(name: str, operand: Operand, value: Token) -> str:
    known = list(dict.fromkeys((*operand.values, *(operand.seen() if operand.seen else ()))))
    hint = did_you_mean(value.text[:80].lower(), known)
    if value.text.lower() in ("absent", "null", "none"):
        hint = f"; did you mean `{name} is absent`?"
    elif not hint and 0 < len(known) <= _LISTED_VALUES:
        hint = f"; it has {', '.join(known)}"
    elif not hint and operand.seen:
        hint = "; put it in quotes to look for it anyway"
    return f"{name} has no value {value.text[:80]!r}{hint}"
