"""How a DataFrame shows in Jupyter and at the prompt: escaped, and with hex where people expect it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

import pandas as pd

from workbench.core.text import printable
from workbench.tables.hex_columns import is_hex_name

__all__ = ["WRAPPER", "Frame", "table_html"]

# Keeps MathJax from reading a user's dollar signs as mathematics.
WRAPPER = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'


def _hex(value: Any) -> str:
    return "<NA>" if pd.isna(value) else f"{int(value):#x}"


def _text(value: Any) -> str:
    return "<NA>" if value is None or value is pd.NA or value != value else printable(value)


def _formatters(frame: pd.DataFrame, hexadecimal: Collection[str]) -> dict[Any, Callable[[Any], str]]:
    formatters: dict[Any, Callable[[Any], str]] = {}
    for name, kind in frame.dtypes.items():
        # A count or a difference keeps the column's name, but is signed.
        is_hex = is_hex_name(name) and kind.kind == "u"
        if is_hex or (kind.kind in "iu" and str(name).partition("[")[0] in hexadecimal):
            formatters[name] = _hex
        elif isinstance(kind, pd.CategoricalDtype | pd.StringDtype):
            formatters[name] = _text
    return formatters if frame.columns.is_unique else {}


def _with_safe_headings(frame: pd.DataFrame) -> pd.DataFrame:
    unsafe = {name: printable(name) for name in frame.columns if isinstance(name, str) and name != printable(name)}
    return frame.rename(columns=unsafe) if unsafe else frame


def _limits(frame: pd.DataFrame) -> dict[str, Any]:
    most = pd.get_option("display.max_rows")
    rows = (pd.get_option("display.min_rows") or most) if most and len(frame) > most else most
    return {"max_rows": rows, "max_cols": pd.get_option("display.max_columns"), "show_dimensions": "truncate"}


def table_html(frame: pd.DataFrame, hexadecimal: Collection[str] = (), index: bool = False) -> str:
    """A table within pandas' display limits. Unsigned addresses and values, and the named columns, are in hex."""
    frame = _with_safe_headings(frame)
    return WRAPPER.format(
        pd.DataFrame.to_html(frame, formatters=_formatters(frame, hexadecimal), index=index, border=0, **_limits(frame))
    )


class Frame(pd.DataFrame):
    """A DataFrame that shows addresses and values in hex, and knows renamed fields by their earlier names."""

    _metadata: ClassVar[list[str]] = ["_aliases", "_hexadecimal"]
    _aliases: Mapping[str, str] = {}
    _hexadecimal: Collection[str] = ()

    @property
    def _constructor(self) -> type[Frame]:
        return Frame

    def describe_columns(self, aliases: Mapping[str, str], hexadecimal: Collection[str]) -> None:
        """Say which names are earlier names of which, and which more columns hold addresses."""
        self._aliases, self._hexadecimal = dict(aliases), frozenset(hexadecimal)

    def _today(self, key: Any) -> Any:
        if not isinstance(key, str) or key in self.columns:
            return key
        stem, bracket, index = key.partition("[")
        return self._aliases.get(stem, stem) + bracket + index

    def __getitem__(self, key: Any) -> Any:
        if self._aliases:
            key = list(map(self._today, key)) if type(key) is list else self._today(key)
        return super().__getitem__(key)

    def _repr_html_(self) -> str:
        return table_html(self, self._hexadecimal, index=True)

    def __repr__(self) -> str:
        width = pd.get_option("display.width") if pd.get_option("display.expand_frame_repr") else None
        frame = _with_safe_headings(self)
        formatters = _formatters(frame, self._hexadecimal)
        cell = pd.get_option("display.max_colwidth")
        return str(frame.to_string(formatters=formatters, line_width=width, max_colwidth=cell, **_limits(self)))
