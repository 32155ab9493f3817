import json

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.tables import BIG, EVENTS, capture_file, program_file

from captures.errors import InputError
from captures.store import Capture
from workbench.api.runs import load_many
from workbench.api.sql import sql

HOSTILE = "x'); DROP VIEW events; --\"*[a]"


@pytest.fixture
def folder(tmp_path):
    capture_file(tmp_path / "a.parquet", labels={"size": "1", HOSTILE: HOSTILE, "Kind": "cold"})
    capture_file(tmp_path / f"{HOSTILE}.parquet", EVENTS[:4], labels={"size": "2"})
    return tmp_path


def rows(frame):
    return [[None if pd.isna(value) else value for value in row] for row in frame.astype(object).values.tolist()]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM events",
        "SELECT run, register, count(*), max(value) FROM events GROUP BY ALL ORDER BY ALL",
        f"SELECT seq FROM events WHERE pc = {BIG} OR value = {BIG} ORDER BY ALL",
        f"SELECT seq FROM events WHERE pc > {1 << 63} AND pc < {BIG} ORDER BY ALL",
        f"SELECT seq FROM events WHERE pc IN ({BIG}, 1, 7) ORDER BY ALL",
        "SELECT seq FROM events WHERE kind IN ('read', 'irq') AND register IS NULL ORDER BY ALL",
        "SELECT seq FROM events WHERE kind <> 'read' AND register >= 'tm' AND size = 1 ORDER BY ALL",
        "SELECT seq FROM events WHERE register LIKE 'tm.%' AND \"offset\" > 1 AND cpu IS NULL ORDER BY ALL",
        "SELECT seq FROM events WHERE name NOT IN ('end', 'submit') OR note = '=1+1' ORDER BY ALL",
        "SELECT a.seq, b.name FROM events a JOIN events b ON a.run = b.run AND b.link = a.seq ORDER BY ALL",
        "SELECT * FROM events ORDER BY time_ns DESC, run LIMIT 2",
    ],
)
def test_pushing_columns_and_filters_down_changes_no_answer(folder, query):
    with duckdb.connect() as plain:
        plain.register("events", load_many(folder).arrow().read_all())
        plain.execute("CREATE TABLE copied AS FROM events")
        expected = plain.sql(query.replace("events", "copied")).fetchall()
    assert expected
    assert rows(sql(query, folder)) == list(map(list, expected))


def test_only_the_columns_of_a_query_are_read(folder, monkeypatch):
    runs, read, original = list(load_many(folder)), set(), Capture.read_group
    monkeypatch.setattr(Capture, "read_group", lambda *args: read.update(args[2]) or original(*args))
    assert rows(sql("SELECT sum(width) FROM events WHERE cpu = 1", runs)) == [[8]]
    assert read == {"width", "cpu"}


def test_names_and_labels_are_data(folder):
    quoted = HOSTILE.replace('"', '""')
    found = sql(f'SELECT run, "{quoted}", kind, events FROM runs ORDER BY size', folder)
    assert rows(found) == [[f"{folder}/a.parquet", HOSTILE, "cold", 11], [f"{folder}/{HOSTILE}.parquet", None, None, 4]]


def test_fields_hex_and_exact_sums(folder):
    query = "SELECT \"tm.queue\", '0x10', 0x10 FROM events WHERE addr = 0x26bc24008 AND size = 1 ORDER BY seq"
    assert rows(sql(query, folder)) == [[4, "0x10", 16], [0, "0x10", 16]]
    assert rows(sql("SELECT sum(value), sum(pc) FROM events WHERE seq IN (1, 9) AND size = 1", folder)) == [
        [BIG + 0x402, BIG]
    ]


def test_tasks_and_writes_across_generations(tmp_path):
    for chip in ("h13", "h18"):
        program_file(tmp_path / f"{chip}.hwx", chip, [{"common.in_width": 77, "pe.op": "max"}])
    found = sql('SELECT chip, "common.in_width" FROM tasks WHERE "pe.op" = \'max\' ORDER BY 1', tmp_path)
    assert rows(found) == [["h13", 77], ["h18", 77]]
    assert rows(sql("SELECT addr FROM writes WHERE value = 77 ORDER BY run", tmp_path)) == [[0], [4]]


def test_pivots_macros_and_plans(folder, mmio):
    pivot = "PIVOT (SELECT kind FROM events WHERE kind IN ('irq', 'read')) ON kind USING count(*)"
    assert sql(pivot, folder).to_dict("records") == [{"irq": 1, "read": 3}]
    assert rows(sql("CREATE MACRO low(x) AS x & 0xff; SELECT low(value) FROM events WHERE seq = 9", folder)) == [[255]]
    assert mmio("sql", "EXPLAIN FROM events", folder)[1].count("\n") > 3


def test_extensions_are_neither_installed_nor_loaded(folder):
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
    assert rows(sql(settings, folder)) == [["false"], ["false"]]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELEC 1", "syntax error"),
        ("", "give a query"),
        ("DROP VIEW events; SELECT 1", "give a query"),
        ("FROM event", "The tables are events, tasks"),
        ("SELECT tm.queue FROM events", "double quotes"),
        ("SELECT vlaue FROM events", "vlaue"),
        ("SELECT kind::INT FROM events", "Conversion"),
        ("SELECT '\udcff'", "not valid text"),
    ],
)
def test_a_bad_query_gets_one_line(folder, mmio, query, words):
    status, _, errors = mmio("sql", query, folder)
    assert (status, errors.count("\n")) == (2, 1)
    assert words in errors


def test_a_damaged_capture_is_named(tmp_path):
    path = capture_file(tmp_path / "a.parquet")
    column = pq.read_metadata(path).row_group(0).column(4)
    data = bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 1] ^= 0xFF
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"a\.parquet: row group 0: damaged"):
        sql("SELECT max(pc) FROM events", path)


def test_the_command_prints_and_saves(folder, mmio, tmp_path_factory):
    query = "SELECT addr, '\x1b[2J' AS text, [1, NULL] AS list, 1.5 AS part FROM events WHERE seq = 7"
    assert mmio("sql", query, folder)[1].split("\n")[1].split()[:2] == ["0x26bc24008", "\\x1b[2J"]
    expected = {"addr": 0x26BC24008, "text": "\x1b[2J", "list": [1, None], "part": 1.5}
    assert json.loads(mmio("sql", query, folder, "--format", "jsonl")[1]) == expected
    output = tmp_path_factory.mktemp("out") / "result.parquet"
    assert mmio("sql", query, folder, "-o", output)[0] == 0
    assert pq.read_table(output).to_pylist() == [expected]
    assert mmio("sql", query, folder, "-o", output)[0] == 2
