"""A task in one line."""

from collections.abc import Mapping

from register_db import Value

__all__ = ["operation", "summarize"]

_SCALES = ("pre_scale", "scale", "final_scale")


def operation(values: Mapping[str, Value]) -> str:
    """What a task does, such as `conv 3x3` or `add`, from the fields that it writes."""
    kind = values.get("common.task_type")
    if kind == "binary":
        return "sub" if values.get("pe.op") == "add" and values.get("pe.subtract") else str(values.get("pe.op", kind))
    if kind in ("pool", "reduce"):
        return f"{kind} {values.get('pe.pool_mode', '')}".rstrip()
    if kind not in ("ne", None):
        return str(kind) if not str(kind).isdecimal() else f"type {kind}"
    mode = values.get("ne.op_mode")
    if mode == "conv" or (mode is None and "common.kernel_width" in values):
        size = "x".join(str(values.get(f"common.kernel_{side}", "?")) for side in ("height", "width"))
        name = "task" if mode is None else "unity conv" if values.get("ne.kernel_mode") == "unity" else "conv"
        return name if size == "?x?" else f"{name} {size}"
    return str(mode or values.get("pe.op") or "task")


def _shape(values: Mapping[str, Value], side: str) -> str:
    return "x".join(str(values.get(f"common.{side}_{axis}", "?")) for axis in ("channels", "height", "width"))


def summarize(values: Mapping[str, Value]) -> str:
    """Such as `conv 3x3  64x8x8 -> 64x8x8  relu`. Shapes are channels, height, width; `?` is not written."""
    parts = [operation(values), f"{_shape(values, 'in')} -> {_shape(values, 'out')}"]
    if values.get("common.groups", 1) != 1:
        parts.append(f"{values['common.groups']} groups")
    if values.get("common.task_type") in ("ne", None) and values.get("ne.nonlinear_mode", "none") != "none":
        parts.append(str(values["ne.nonlinear_mode"]))
    if values.get("common.task_type") not in ("ne", None):
        # Older compilers subtract and average by scaling an addition.
        parts += [f"{name} {values[f'pe.{name}']:g}" for name in _SCALES if values.get(f"pe.{name}", 1) != 1]
    return "  ".join(parts)
