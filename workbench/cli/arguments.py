"""Taking plain arguments as they are. Typer checks each with pydantic, whose import is a quarter of a small command."""

from typing import Any, Literal, get_args, get_origin

__all__ = ["skip_needless_checks"]


def skip_needless_checks(command: Any, ctx: Any) -> Any:
    """Leave to Typer only the values that it might refuse or change."""
    for parameter in command.get_params(ctx):
        parameter.get_runtime_param = _Coercion
    return command


class _Coercion:
    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        described = param.type_descriptor
        kind, info = described.annotation, described.parameter_info
        if value is None:
            return () if param.multiple or param.nargs == -1 else None
        if info.parser is None and described.is_list and isinstance(value, list | tuple):
            items = [_plain(item, get_args(kind)[0], info) for item in value]
            if None not in items:
                return items
        elif info.parser is None and (plain := _plain(value, kind, info)) is not None:
            return plain
        return type(param).get_runtime_param(param).coerce(value, param, ctx)


def _plain(value: Any, kind: Any, info: Any) -> Any:
    """A text, a choice or a decimal number that is plainly valid, or else None."""
    if kind is int and (text := str(value)).isascii() and text.isdigit() and len(text) < 20:
        number = int(text)
        return None if number < (info.min or 0) or (info.max is not None and number > info.max) else number
    is_valid = kind is str or (get_origin(kind) is Literal and value in get_args(kind))
    return value if is_valid and isinstance(value, str) else None
