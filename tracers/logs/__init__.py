"""Readers of the logs and tables that people already have."""

from tracers.logs.account import Account
from tracers.logs.delimited import Table, read_table
from tracers.logs.fields import Digits, Fields, Ignored, Span, digits, note_of, unreadable
from tracers.logs.maps import MappedRange, parse_maps
from tracers.logs.pattern import Patterns
from tracers.logs.reader import Evidence, LineReader, Reader
from tracers.logs.reading import NO_FORMAT, read_log
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk

__all__ = [
    "NO_FORMAT",
    "Account",
    "Chunk",
    "Digits",
    "Evidence",
    "Fields",
    "Ignored",
    "LineReader",
    "MappedRange",
    "Patterns",
    "Reader",
    "Rows",
    "Span",
    "Table",
    "digits",
    "note_of",
    "parse_maps",
    "read_log",
    "read_table",
    "unreadable",
]
